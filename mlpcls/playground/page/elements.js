// Making and filling elements. Text goes in as text, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const shownIn = new WeakMap();

/** Rebuilds a container only if what it shows has changed, and keeps the keyboard's focus where it was. */
export function refill(container, shown, makeChildren) {
  const text = JSON.stringify(shown);
  if (shownIn.get(container) === text) return;
  shownIn.set(container, text);
  const focusedId = container.contains(document.activeElement) ? document.activeElement.id : null;
  container.replaceChildren(...makeChildren());
  if (focusedId) byId(focusedId)?.focus();
}

export const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export const short = (number) => String(Number(number.toPrecision(3))).replace("-", "−");
