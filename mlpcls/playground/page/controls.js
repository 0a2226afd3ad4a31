// The controls: hyperparameters, layers, the data set and its columns.

import { byId, counted, element, refill } from "./elements.js";
import { layerAt } from "./network.js";

const WIDTHS = ["1", "2", "3", "4", "5", "6", "7", "8", "10", "12", "16", "24", "32", "48", "64", "100", "128"];
const FIRST_WIDTH = "4";

/** Controls are built anew only when others are needed, so that an answer never closes a list that was just opened. */
export function showControls(setup, change) {
  const setter = (key) => (value) => change({ [key]: value });
  const control = (each) => labelled(each.label, each.key, each.help, field(each, setter(each.key)));
  const ofData = setup.controls.filter((each) => each.key.startsWith("dataset."));
  const ofTraining = setup.controls.filter((each) => !ofData.includes(each));
  const keysOf = (controls) => controls.map((each) => each.key);
  const axes = setup.offered.length > 2 ? [0, 1] : [];
  const layers = [...setup.hidden.keys()];
  const widths = () => layers.map((layer) => byId(`width-${layer}`).value); // with any change that is still under way
  const setWidths = (list) => change({ hidden_size: `[${list}]` });

  refill(byId("controls"), keysOf(ofTraining), () => ofTraining.map(control));
  const isDrawnOn = (id) => Object.keys(setup.settings).some((key) => key.startsWith(`drawing.${id}.`));
  const sources = Object.entries(setup.sources).map(([id, text]) => [isDrawnOn(id) ? `${text} (drawn on)` : text, id]);
  refill(byId("source"), sources, () => sources.map((each) => new Option(...each)));
  refill(byId("data-controls"), [keysOf(ofData), setup.offered, setup.others], () => [
    ...ofData.map(control),
    ...axes.map((axis) => columnPicker(setup.offered, axis)),
    ...Object.entries(setup.others).map(([key, value]) => chip(key, value, setter(key))),
  ]);
  refill(byId("widths"), layers, () => layers.map((layer) => widthStepper(layer, layers, () => setWidths(widths()))));

  for (const { key, value } of setup.controls) setValue(key, value);
  for (const layer of layers) setValue(`width-${layer}`, String(setup.hidden[layer]));
  setValue("source", setup.settings.dataset);
  byId("source").onchange = (event) => change({ dataset: event.target.value });
  for (const axis of axes) {
    setValue(`axis-${axis}`, setup.columns[axis]);
    byId(`axis-${axis}`).onchange = ({ target: { value } }) => {
      const isTheOther = value === setup.columns[1 - axis];
      const [x, y] = isTheOther ? setup.columns.toReversed() : setup.columns.with(axis, value);
      change({ x, y });
    };
  }
  byId("more-layers").onclick = () => setWidths([...widths(), widths().at(-1) ?? FIRST_WIDTH]);
  byId("fewer-layers").onclick = () => layers.length && setWidths(widths().slice(0, -1));
  const size = setup.network ? `, ${counted(setup.network.parameters, "parameter")}` : "";
  byId("depth").textContent = counted(layers.length, "hidden layer") + size;
}

/** `data-sent` is what the server was last told, or last said. Text that is still being typed is left alone. */
function setValue(id, value) {
  const field = byId(id);
  if (field.dataset.sent !== value || field.tagName === "SELECT") field.value = field.dataset.sent = value;
}

function labelled(text, id, help, field) {
  return element("div", { className: "control", title: help }, element("label", { htmlFor: id }, text), field);
}

function field({ key, label, choices, steps }, onChange) {
  if (!choices) return stepper(key, label, steps, onChange);
  return Object.assign(select(key, choices), { onchange: (event) => onChange(event.target.value) });
}

function select(id, choices) {
  return element("select", { id }, ...choices.map((choice) => new Option(choice, choice)));
}

/** A field to type in. Its buttons, and the up and down keys, go to the next of the usual values. */
function stepper(id, label, steps, onChange) {
  const input = element("input", { id, ariaLabel: label, autocomplete: "off" });
  const size = (text) => (Number.isNaN(Number(text)) ? Infinity : Number(text)); // as in `full`
  const send = (text) => {
    if (text === undefined) return;
    const isNew = text !== input.dataset.sent;
    input.value = input.dataset.sent = text;
    if (isNew) onChange(text);
  };
  const up = () => send(steps.find((step) => size(step) > size(input.value)));
  const down = () => send(steps.findLast((step) => size(step) < size(input.value)));
  input.onchange = () => send(withoutCommas(input.value.trim()));
  input.onkeydown = (event) => {
    const leave = () => input.blur(); // which sends what was typed
    const cancel = () => {
      input.value = input.dataset.sent;
      leave();
    };
    const action = { ArrowUp: up, ArrowDown: down, Enter: leave, Escape: cancel }[event.key];
    if (action) event.preventDefault();
    action?.();
  };
  const button = (text, name, onclick) => element("button", { tabIndex: -1, ariaLabel: name, onclick }, text);
  return element("div", { className: "stepper" }, button("−", "Less", down), input, button("+", "More", up));
}

/** `1,000` is a thousand, and `0,05` has a decimal comma. */
function withoutCommas(text) {
  return /^[1-9]\d{0,2}(,\d{3})+$/.test(text) ? text.replaceAll(",", "") : text.replace(/^(\d*),(\d+)$/, "$1.$2");
}

function widthStepper(layer, layers, onChange) {
  const made = stepper(`width-${layer}`, `Units in layer ${layer + 1}`, WIDTHS, onChange);
  made.style.left = `${100 * layerAt(layer + 1, layers.length + 2)}%`;
  made.style.setProperty("--room", `${85 / (layers.length + 1)}%`);
  return made;
}

function columnPicker(offered, axis) {
  const id = `axis-${axis}`;
  return labelled(["X axis", "Y axis"][axis], id, "A numeric column", select(id, offered));
}

/** A setting that has no control. A click takes it back to its default. */
function chip(key, value, onChange) {
  const properties = { className: "chip", title: "Take this back to its default", onclick: () => onChange(null) };
  return element("button", properties, `${key} = ${value}  ×`);
}
