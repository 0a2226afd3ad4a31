// The controls: hyperparameters, layers, the data set and its columns.

import { byId, counted, element, refill } from "./elements.js";
import { choiceList, setValue, stepper, withLabel } from "./fields.js";
import { layerMiddle } from "./network.js";

const WIDTHS = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, 64, 100, 128].map(String);
const FIRST_WIDTH = "4"; // of a hidden layer that is added where there was none
const AXIS_LABELS = ["X axis", "Y axis"];

/**
 * Shows the setup's values. Controls are built anew only when others are needed, so that an answer
 * never closes a list that was just opened.
 *
 * `change` gets the settings that the user changes. `changeInTurn` gets a function that returns
 * them, for a change that builds on the one before it.
 */
export function showControls(setup, change, changeInTurn) {
  const ofData = setup.controls.filter(({ key }) => key.startsWith("dataset."));
  const ofTraining = setup.controls.filter(({ key }) => !key.startsWith("dataset."));
  showSettings(byId("controls"), ofTraining, change);
  showSources(setup, change);
  showSettings(byId("data-controls"), ofData, change);
  showAxes(setup, change);
  showOtherSettings(setup, change);
  showOtherDrawings(setup, change);
  showLayers(setup, change, changeInTurn);
}

function showSettings(container, controls, change) {
  const keys = controls.map(({ key }) => key);
  refill(container, keys, () => controls.map((control) => settingControl(control, change)));
  for (const { key, value } of controls) setValue(key, value);
}

function settingControl({ key, label, help, choices, steps }, change) {
  const onChange = (value) => change({ [key]: value });
  const field = choices ? choiceList(key, choices, onChange) : stepper(key, label, steps, onChange);
  return withLabel(field, key, label, help);
}

function showSources(setup, change) {
  const keys = Object.keys(setup.settings);
  const sources = Object.entries(setup.sources).map(([value, label]) => {
    const isDrawnOn = keys.some((key) => key.startsWith(`drawing.${value}.`));
    return { value, label: isDrawnOn ? `${label} (drawn on)` : label };
  });
  const list = byId("source");
  refill(list, sources, () => sources.map(({ label, value }) => new Option(label, value)));
  setValue("source", setup.settings.dataset);
  list.onchange = () => change({ dataset: list.value });
}

/** Shows a list of columns for each axis, if there are more than two columns. */
function showAxes(setup, change) {
  const axes = setup.offered.length > 2 ? [0, 1] : [];
  function axisControl(axis) {
    const id = `axis-${axis}`;
    const list = choiceList(id, setup.offered, () => change(chooseAxis(axis)));
    return withLabel(list, id, AXIS_LABELS[axis], "A numeric column");
  }
  refill(byId("axes"), setup.offered, () => axes.map(axisControl));
  for (const axis of axes) setValue(`axis-${axis}`, setup.columns[axis]);
}

/** Returns the settings for the axis that was just chosen. The other's column swaps the two. */
function chooseAxis(axis) {
  const chosen = byId(`axis-${axis}`);
  const other = byId(`axis-${1 - axis}`);
  if (chosen.value === other.value) setValue(other.id, chosen.dataset.sent);
  setValue(chosen.id, chosen.value);
  return { x: byId("axis-0").value, y: byId("axis-1").value };
}

/** Shows each setting that has no control, as a button that takes it back to its default. */
function showOtherSettings(setup, change) {
  function resetButton([key, value]) {
    const title = "Take this back to its default";
    const onclick = () => change({ [key]: null });
    return element("button", { className: "chip", title, onclick }, `${key} = ${value}  ×`);
  }
  refill(byId("others"), setup.others, () => Object.entries(setup.others).map(resetButton));
}

/** Shows a button for each drawing on this data set that is out of sight. */
function showOtherDrawings(setup, change) {
  function showButton([x, y]) {
    // Leaving a lab shows its plane's drawing again.
    const onclick = () => change({ x, y, lab: null });
    return element("button", { className: "chip", onclick }, `Show your drawing on ${x} and ${y}`);
  }
  refill(byId("drawings"), setup.otherDrawings, () => setup.otherDrawings.map(showButton));
}

function showLayers(setup, change, changeInTurn) {
  const nLayers = setup.hidden.length;
  const asSetting = (widths) => ({ hidden_size: `[${widths}]` });
  const onChange = () => change(asSetting(typedWidths()));
  refill(byId("widths"), nLayers, () =>
    setup.hidden.map((_, layer) => widthStepper(layer, nLayers, onChange)),
  );
  setup.hidden.forEach((width, layer) => setValue(`width-${layer}`, String(width)));

  function addLayer() {
    const widths = typedWidths();
    return asSetting([...widths, widths.at(-1) ?? FIRST_WIDTH]);
  }
  const removeLayer = () => asSetting(typedWidths().slice(0, -1));
  byId("more-layers").onclick = () => changeInTurn(addLayer);
  byId("fewer-layers").onclick = () => nLayers && changeInTurn(removeLayer);

  const sizes = [counted(nLayers, "hidden layer")];
  if (setup.network) sizes.push(counted(setup.network.parameters, "parameter"));
  byId("depth").textContent = sizes.join(", ");
}

/** Returns the widths in the fields, which include any change that is still under way. */
function typedWidths() {
  return [...byId("widths").querySelectorAll("input")].map((input) => input.value);
}

/** Returns the field for a hidden layer's width, placed above that layer. */
function widthStepper(layer, nHidden, onChange) {
  const field = stepper(`width-${layer}`, `Units in layer ${layer + 1}`, WIDTHS, onChange);
  field.style.left = `${100 * layerMiddle(layer + 1, nHidden + 2)}%`;
  field.style.setProperty("--room", `${85 / (nHidden + 1)}%`);
  return field;
}
