// Ties the page together: controls make requests, and answers are drawn. Nothing here computes a network.

import { drawCurves } from "./curves.js";
import { byId, element, refill } from "./elements.js";
import { showControls } from "./controls.js";
import { Connection } from "./connection.js";
import { drawNetwork, listenToNetwork } from "./network.js";
import { css } from "./canvas.js";
import { addressSettings, record, redo, undo } from "./history.js";
import { drawPlane, listenToPlane } from "./plane.js";
import { describeFrame, describeSaved, describeSetup, showSlider, showText } from "./text.js";

// The milliseconds from one frame's request to the next, and a factor on the epochs that a frame gets.
const SPEEDS = { slow: { interval: 200, factor: 1 }, normal: { interval: 30, factor: 1 }, fast: { interval: 30, factor: 10 } };

let setup = null; // what stays the same through a run
let frame = null;
let needsDrawing = false;
let isPlaying = false;
let hasTrained = false; // the first epoch waits for PyTorch to load
let lastAsked = 0;
let pen = 0; // the class that is drawn, or null for the eraser
let lastStroke = null; // that changed the points

const connection = new Connection(receive, () => {
  setPlaying(false);
  setSaving(false);
  byId("ended").hidden = false;
});
const send = (request) => connection.send(request);
const change = (settings) => send({ do: "change", settings });
const openAddress = () => pauseWith({ do: "open", settings: addressSettings() });
const isAtEnd = () => Boolean(frame?.ending) && frame.epoch === frame.latest;

function receive(answer, request) {
  frame = answer.frame;
  hasTrained ||= frame?.latest > 0;
  if (answer.setup) {
    setup = answer.setup;
    remember(request, answer.message);
    if (pen >= setup.classes.length) pen = 0;
    if (request.do === "add class" && !answer.message) pen = setup.classes.length - 1;
    if (!connection.awaits("change")) showControls(setup, change); // or a control that was changed twice would jump back
    describeSetup(setup);
    showLabs();
    showPens();
  }
  if (answer.setup || answer.message || ["step", "save"].includes(request.do)) showText(byId("message"), answer.message);
  if (request.do === "save") setSaving(false);
  if (answer.saved) describeSaved(answer.saved);
  needsDrawing = true;
}

function remember(request, isRefused) {
  let how = request.do === "open" ? "address" : "edit";
  if (request.do === "draw" && request.stroke === lastStroke) how = "stroke";
  if (request.do === "draw") lastStroke = request.stroke;
  if (!connection.awaits("open")) record(setup.settings, isRefused ? "refused" : how);
}

/** Browsers don't call this for a hidden tab, whose training therefore waits. */
function tick(now) {
  requestAnimationFrame(tick);
  const speed = SPEEDS[byId("speed").value];
  if (connection.isIdle && isPlaying && frame && !isAtEnd() && now - lastAsked >= speed.interval) {
    lastAsked = now;
    send({ do: "advance", speed: speed.factor });
  }
  if (!hasTrained && ["advance", "step"].some((kind) => connection.awaits(kind))) showText(byId("state"), "Starting…");
  if (!needsDrawing || !setup) return;
  needsDrawing = false;
  drawPlane(setup, frame?.images, pen === null);
  drawNetwork(setup, frame?.images);
  drawCurves(frame);
  if (!connection.awaits("seek")) showSlider(frame); // or it would jump back under the keys
  describeFrame(setup, frame, (settings) => startWith({ do: "change", settings }));
  showPlaying();
}

/** A run that has ended looks paused, but the next change of a control plays at once. */
function showPlaying() {
  byId("play").ariaPressed = isPlaying && !isAtEnd();
}

function setPlaying(wanted) {
  isPlaying = wanted && !connection.isClosed;
  showPlaying();
}

function setSaving(isSaving) {
  Object.assign(byId("save"), { textContent: isSaving ? "Saving…" : "Save run", ariaDisabled: isSaving });
}

/** A finished run goes on to the next of the usual numbers of epochs. One that can't is replayed from its start. */
function playOn() {
  const epochs = setup.controls.find((each) => each.key === "epochs").steps.find((each) => each > frame.latest);
  startWith(frame.canExtend && epochs ? { do: "change", settings: { epochs } } : { do: "seek", epoch: 0 });
}

function startWith(request) {
  send(request);
  setPlaying(true);
}

function pauseWith(request) {
  send(request);
  setPlaying(false);
}

function showLabs() {
  const lab = setup.task && setup.settings.lab;
  const button = (title) => {
    const onclick = () => startWith({ do: "change", settings: { lab: title } });
    return element("button", { id: `lab-${title}`, ariaCurrent: title === lab, onclick }, title);
  };
  refill(byId("labs"), [lab], () => setup.labs.map((title) => element("li", {}, button(title))));
  showText(byId("task"), setup.task);
}

function showPens() {
  byId("clear").disabled = !(setup.drawingKey in setup.settings);
  const button = (label, ...content) => {
    const onclick = () => {
      pen = label;
      showPens();
    };
    return element("button", { id: `pen-${label ?? "eraser"}`, ariaPressed: label === pen, onclick }, ...content);
  };
  const dot = (label) => {
    const made = element("i");
    made.style.background = css(setup.colours[label]);
    return made;
  };
  refill(byId("pens"), [setup.classes, setup.colours, pen], () => [
    ...setup.classes.map((name, label) => Object.assign(button(label, dot(label), name), { title: name })),
    element("button", { id: "add-class", ariaLabel: "Add a class", onclick: () => send({ do: "add class" }) }, "+"),
    button(null, "Erase"),
  ]);
}

byId("play").onclick = () => {
  showText(byId("message"), null);
  if (isAtEnd()) playOn();
  else setPlaying(!isPlaying);
};
byId("step").onclick = () => {
  if (isAtEnd() && frame.canExtend && !connection.awaits("change")) change({ epochs: String(frame.latest + 1) });
  pauseWith({ do: "step" });
};
byId("undo").onclick = () => undo() && openAddress();
byId("redo").onclick = () => redo() && openAddress();
byId("clear").onclick = () => change({ [setup.drawingKey]: null });
byId("reset").onclick = () => pauseWith({ do: "reset" });
byId("slider").oninput = (event) => pauseWith({ do: "seek", epoch: event.target.valueAsNumber });
byId("best").onclick = () => pauseWith({ do: "seek", epoch: frame.best });
byId("save").onclick = () => {
  if (byId("save").ariaDisabled === "true" || connection.isClosed) return;
  setSaving(true);
  pauseWith({ do: "save" });
};
document.onkeydown = (event) => {
  if (event.altKey || event.target.matches("input:not([type=range]), dialog *")) return;
  const withControl = { z: event.shiftKey ? "redo" : "undo", y: "redo" };
  const plain = event.target.matches("select") ? {} : { p: "play", n: "step", r: "reset" };
  const button = byId((event.ctrlKey || event.metaKey ? withControl : plain)[event.key.toLowerCase()]);
  if (button) event.preventDefault();
  button?.click();
};

const redraw = () => (needsDrawing = true);
listenToPlane((position, stroke) => setup && send({ do: "draw", positions: [position], label: pen, stroke }), redraw);
listenToNetwork((unit) => send({ do: "inspect", unit }));
for (const id of ["plane", "network"]) new ResizeObserver(redraw).observe(byId(id));
window.onhashchange = openAddress;
openAddress();
requestAnimationFrame(tick);
