// Making and filling elements. Text goes in as text, never as markup.

const shownIn = new WeakMap(); // for each container, what it was last filled from, as JSON

export function byId(id) {
  return document.getElementById(id);
}

export function element(tag, properties = {}, ...children) {
  const created = Object.assign(document.createElement(tag), properties);
  created.append(...children);
  return created;
}

/** Rebuilds a container if what it shows has changed, and keeps the keyboard's focus. */
export function refill(container, shown, makeChildren) {
  const json = JSON.stringify(shown);
  if (shownIn.get(container) === json) return;
  shownIn.set(container, json);
  const hadFocus = container.contains(document.activeElement);
  const focusedId = document.activeElement?.id;
  container.replaceChildren(...makeChildren());
  if (hadFocus && focusedId) byId(focusedId)?.focus();
}

/** Shows the text in the element with this id, or hides that element if there is no text. */
export function showText(id, text) {
  const target = byId(id);
  target.hidden = !text;
  // A screen reader would read the same text out again.
  if (target.textContent !== (text ?? "")) target.textContent = text;
}

export function withCommas(count) {
  return count.toLocaleString("en");
}

/** Returns a text such as "1 layer" or "1,000 layers". */
export function counted(count, noun) {
  const ending = count === 1 ? "" : "s";
  return `${withCommas(count)} ${noun}${ending}`;
}

export function threeDigits(number) {
  return String(Number(number.toPrecision(3))).replace("-", "−");
}
