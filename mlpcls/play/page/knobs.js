// The controls that a scene describes: knobs, layers, the data set and its columns.

import { byId, counted, element, refill } from "./elements.js";
import { layerAt } from "./network.js";

const WIDTHS = ["1", "2", "3", "4", "5", "6", "7", "8", "10", "12", "16", "24", "32", "48", "64", "100", "128"];
const FIRST_WIDTH = 4;

/** `ask` sends a request. `isRefused` puts back what was typed, although the scene is as it was. */
export function showKnobs(scene, ask, isRefused) {
  const turn = (key) => (value) => ask({ do: "turn", key, value });
  const knob = (each) => labelled(each.label, each.key, each.help, control(each, turn(each.key)));
  const ofData = scene.knobs.filter((each) => each.key.startsWith("dataset."));
  const ofTraining = scene.knobs.filter((each) => !ofData.includes(each));
  const fill = (id, shown, makeChildren) => refill(byId(id), [shown, isRefused && performance.now()], makeChildren);

  fill("knobs", ofTraining, () => ofTraining.map(knob));
  fill("data-knobs", [ofData, scene.offered, scene.columns, scene.others], () => [
    ...ofData.map(knob),
    ...(scene.offered.length > 2 ? [0, 1].map((axis) => columnPicker(scene, axis, ask)) : []),
    ...Object.entries(scene.others).map(([key, value]) => chip(key, value, turn(key))),
  ]);
  fill("widths", scene.hidden, () => scene.hidden.map((_, layer) => widthStepper(scene.hidden, layer, turn("hidden_size"))));
  fill("source", scene.sources, () => Object.entries(scene.sources).map(([value, text]) => new Option(text, value)));
  byId("source").value = scene.source;
  byId("source").onchange = (event) => ask({ do: "data", name: event.target.value });

  const setLayers = (widths) => turn("hidden_size")(widths.map(String));
  byId("more-layers").onclick = () => setLayers([...scene.hidden, scene.hidden.at(-1) ?? FIRST_WIDTH]);
  byId("fewer-layers").onclick = () => scene.hidden.length && setLayers(scene.hidden.slice(0, -1));
  const size = scene.network ? `, ${counted(scene.network.parameters, "parameter")}` : "";
  byId("depth").textContent = counted(scene.hidden.length, "hidden layer") + size;
}

function labelled(text, id, help, field) {
  return element("div", { className: "knob", title: help }, element("label", { htmlFor: id }, text), field);
}

function control({ key, label, value, choices, stops }, onChange) {
  return choices ? select(key, choices, value, onChange) : stepper({ id: key, label, value, stops }, onChange);
}

function select(id, choices, value, onChange) {
  const options = choices.map((choice) => new Option(choice, choice, false, choice === value));
  return element("select", { id, onchange: (event) => onChange(event.target.value) }, ...options);
}

/** A field to type in. Its buttons, and the up and down keys, go to the next of the usual values. */
function stepper({ id, label, value, stops }, onChange) {
  const input = element("input", { id, value, ariaLabel: label, autocomplete: "off" });
  const size = (text) => (Number.isNaN(Number(text)) ? Infinity : Number(text)); // as in `full`
  let sent = value;
  const send = (text) => {
    if (text === undefined || text === sent) return;
    input.value = sent = text;
    onChange(text);
  };
  const up = () => send(stops.find((stop) => size(stop) > size(input.value)));
  const down = () => send(stops.findLast((stop) => size(stop) < size(input.value)));
  input.onchange = () => send(input.value.trim());
  input.onkeydown = (event) => {
    const step = { ArrowUp: up, ArrowDown: down }[event.key];
    if (step) event.preventDefault();
    step?.();
  };
  const button = (text, name, onclick) => element("button", { tabIndex: -1, ariaLabel: name, onclick }, text);
  return element("div", { className: "stepper" }, button("−", "Less", down), input, button("+", "More", up));
}

function widthStepper(hidden, layer, onChange) {
  const field = { id: `width-${layer}`, label: `Units in layer ${layer + 1}`, value: String(hidden[layer]), stops: WIDTHS };
  const made = stepper(field, (width) => onChange(hidden.map(String).with(layer, width)));
  made.style.left = `${100 * layerAt(layer + 1, hidden.length + 2)}%`;
  made.style.setProperty("--room", `${85 / (hidden.length + 1)}%`);
  return made;
}

function columnPicker(scene, axis, ask) {
  const pick = (name) => {
    const isTheOther = name === scene.columns[1 - axis];
    ask({ do: "axes", columns: isTheOther ? scene.columns.toReversed() : scene.columns.with(axis, name) });
  };
  const id = `axis-${axis}`;
  return labelled(["Across", "Up"][axis], id, "A column of numbers", select(id, scene.offered, scene.columns[axis], pick));
}

/** A setting that has no knob. A click takes it back to its default. */
function chip(key, value, onChange) {
  const properties = { className: "chip", title: "Take this back to its default", onclick: () => onChange(null) };
  return element("button", properties, `${key} = ${value}  ×`);
}
