// The two kinds of field: a list of choices, and a number with buttons for less and more.
// A field's `data-sent` is the value that the server was last told, or last said.

import { byId, element } from "./elements.js";

const WITH_THOUSANDS = /^[1-9]\d{0,2}(,\d{3})+$/; // as in 1,000
const WITH_DECIMAL_COMMA = /^(\d*),(\d+)$/; // as in 0,05

/** Shows the server's value in a field. Text that is still being typed is left alone. */
export function setValue(id, value) {
  const field = byId(id);
  if (field.tagName === "INPUT" && field.dataset.sent === value) return;
  field.value = value;
  field.dataset.sent = value;
}

export function withLabel(field, id, text, help) {
  const label = element("label", { htmlFor: id }, text);
  return element("div", { className: "control", title: help }, label, field);
}

export function choiceList(id, choices, onChange) {
  const options = choices.map((choice) => new Option(choice, choice));
  return element("select", { id, onchange: (event) => onChange(event.target.value) }, ...options);
}

/** Returns a field to type in. Its buttons, and the up and down keys, go through `steps`. */
export function stepper(id, label, steps, onChange) {
  const input = element("input", { id, ariaLabel: label, autocomplete: "off" });

  function send(text) {
    const isNew = text !== input.dataset.sent;
    input.value = text;
    input.dataset.sent = text;
    if (isNew) onChange(text);
  }
  function stepUp() {
    const next = steps.find((step) => sizeOf(step) > sizeOf(input.value));
    if (next !== undefined) send(next);
  }
  function stepDown() {
    const next = steps.findLast((step) => sizeOf(step) < sizeOf(input.value));
    if (next !== undefined) send(next);
  }
  function confirm() {
    input.blur(); // which sends what was typed
  }
  function cancel() {
    input.value = input.dataset.sent;
    input.blur();
  }

  const actionOfKey = { ArrowUp: stepUp, ArrowDown: stepDown, Enter: confirm, Escape: cancel };
  input.onchange = () => send(withoutCommas(input.value.trim()));
  input.onkeydown = (event) => {
    const action = actionOfKey[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  };
  const less = element("button", { tabIndex: -1, ariaLabel: "Less", onclick: stepDown }, "−");
  const more = element("button", { tabIndex: -1, ariaLabel: "More", onclick: stepUp }, "+");
  return element("div", { className: "stepper" }, less, input, more);
}

/** A word, such as the batch size `full`, is larger than any number. */
function sizeOf(text) {
  const number = Number(text);
  return Number.isNaN(number) ? Infinity : number;
}

function withoutCommas(text) {
  if (WITH_THOUSANDS.test(text)) return text.replaceAll(",", "");
  return text.replace(WITH_DECIMAL_COMMA, "$1.$2");
}
