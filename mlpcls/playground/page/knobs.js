// The controls that a scene describes: knobs, layers, the data set and its columns.

import { byId, counted, element, refill } from "./elements.js";
import { layerAt } from "./network.js";

const WIDTHS = ["1", "2", "3", "4", "5", "6", "7", "8", "10", "12", "16", "24", "32", "48", "64", "100", "128"];
const FIRST_WIDTH = "4";

/** Controls are built anew only when others are needed, so that an answer never closes a list that was just opened. */
export function showKnobs(scene, ask) {
  const turn = (key) => (value) => ask({ do: "turn", key, value });
  const knob = (each) => labelled(each.label, each.key, each.help, control(each, turn(each.key)));
  const ofData = scene.knobs.filter((each) => each.key.startsWith("dataset."));
  const ofTraining = scene.knobs.filter((each) => !ofData.includes(each));
  const keysOf = (knobs) => knobs.map((each) => each.key);
  const axes = scene.offered.length > 2 ? [0, 1] : [];
  const layers = [...scene.hidden.keys()];
  const widths = () => layers.map((layer) => byId(`width-${layer}`).value); // with any change that is still under way
  const setWidths = turn("hidden_size");

  refill(byId("knobs"), keysOf(ofTraining), () => ofTraining.map(knob));
  refill(byId("source"), scene.sources, () => Object.entries(scene.sources).map(([id, text]) => new Option(text, id)));
  refill(byId("data-knobs"), [keysOf(ofData), scene.offered, scene.others], () => [
    ...ofData.map(knob),
    ...axes.map((axis) => columnPicker(scene.offered, axis)),
    ...Object.entries(scene.others).map(([key, value]) => chip(key, value, turn(key))),
  ]);
  refill(byId("widths"), layers, () => layers.map((layer) => widthStepper(layer, layers, () => setWidths(widths()))));

  for (const { key, value } of scene.knobs) setValue(key, value);
  for (const layer of layers) setValue(`width-${layer}`, String(scene.hidden[layer]));
  setValue("source", scene.source);
  byId("source").onchange = (event) => ask({ do: "data", name: event.target.value });
  for (const axis of axes) {
    setValue(`axis-${axis}`, scene.columns[axis]);
    byId(`axis-${axis}`).onchange = ({ target: { value } }) => {
      const isTheOther = value === scene.columns[1 - axis];
      ask({ do: "axes", columns: isTheOther ? scene.columns.toReversed() : scene.columns.with(axis, value) });
    };
  }
  byId("more-layers").onclick = () => setWidths([...widths(), widths().at(-1) ?? FIRST_WIDTH]);
  byId("fewer-layers").onclick = () => layers.length && setWidths(widths().slice(0, -1));
  const size = scene.network ? `, ${counted(scene.network.parameters, "parameter")}` : "";
  byId("depth").textContent = counted(layers.length, "hidden layer") + size;
}

/** `data-sent` is what the server was last told, or last said. Text that is still being typed is left alone. */
function setValue(id, value) {
  const field = byId(id);
  if (field.dataset.sent !== value || field.tagName === "SELECT") field.value = field.dataset.sent = value;
}

function labelled(text, id, help, field) {
  return element("div", { className: "knob", title: help }, element("label", { htmlFor: id }, text), field);
}

function control({ key, label, choices, stops }, onChange) {
  if (!choices) return stepper(key, label, stops, onChange);
  return Object.assign(select(key, choices), { onchange: (event) => onChange(event.target.value) });
}

function select(id, choices) {
  return element("select", { id }, ...choices.map((choice) => new Option(choice, choice)));
}

/** A field to type in. Its buttons, and the up and down keys, go to the next of the usual values. */
function stepper(id, label, stops, onChange) {
  const input = element("input", { id, ariaLabel: label, autocomplete: "off" });
  const size = (text) => (Number.isNaN(Number(text)) ? Infinity : Number(text)); // as in `full`
  const send = (text) => {
    if (text === undefined || text === input.dataset.sent) return;
    input.value = input.dataset.sent = text;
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

function widthStepper(layer, layers, onChange) {
  const made = stepper(`width-${layer}`, `Units in layer ${layer + 1}`, WIDTHS, onChange);
  made.style.left = `${100 * layerAt(layer + 1, layers.length + 2)}%`;
  made.style.setProperty("--room", `${85 / (layers.length + 1)}%`);
  return made;
}

function columnPicker(offered, axis) {
  const id = `axis-${axis}`;
  return labelled(["Across", "Up"][axis], id, "A column of numbers", select(id, offered));
}

/** A setting that has no knob. A click takes it back to its default. */
function chip(key, value, onChange) {
  const properties = { className: "chip", title: "Take this back to its default", onclick: () => onChange(null) };
  return element("button", properties, `${key} = ${value}  ×`);
}
