// Ties the page together: controls make requests, and answers are drawn. The server trains.

import { Connection } from "./connection.js";
import { showControls } from "./controls.js";
import { drawCurves } from "./curves.js";
import { byId, element, refill, showText } from "./elements.js";
import { openRequest, record, redo, undo } from "./history.js";
import { drawNetwork, listenToNetwork } from "./network.js";
import { ERASER, showPens } from "./pens.js";
import { drawPlane, listenToPlane } from "./plane.js";
import { describeFrame, describeSaved, describeSetup, showSlider } from "./text.js";

// The milliseconds from one frame's request to the next, and a factor on a frame's epochs.
const SPEEDS = {
  slow: { interval: 200, factor: 1 },
  normal: { interval: 30, factor: 1 },
  fast: { interval: 30, factor: 10 },
};
const BUTTON_OF_KEY = { p: "play", n: "step", r: "reset" };

let setup = null; // what stays the same through a run
let frame = null;
let needsDrawing = false;
let isPlaying = false;
let hasTrained = false; // the first epoch waits for PyTorch to load
let lastAdvanceTime = 0;
let pen = 0; // the index of the class that is drawn, or ERASER
let lastStroke = null; // that changed the points

const connection = new Connection({ onOpen: openAddress, onAnswer: receive, onClose: showClosed });

// Requests

function change(settings) {
  connection.send({ do: "change", settings });
}

function sendAndPlay(request) {
  connection.send(request);
  setPlaying(true);
}

function sendAndPause(request) {
  connection.send(request);
  setPlaying(false);
}

function openAddress() {
  sendAndPause(openRequest());
}

/** Changes the settings to what `makeChanges` returns once the earlier changes are on show. */
function changeInTurn(makeChanges) {
  connection.inTurn(() => change(makeChanges()));
}

function playOrPause() {
  showText("message", null);
  if (looksPlaying()) {
    setPlaying(false); // at once, since the epoch that is under way may be the last
    return;
  }
  connection.inTurn(() => {
    if (isAtEnd()) playPastEnd();
    else setPlaying(!isPlaying);
  });
}

/** A finished run goes on to the next of the usual numbers of epochs, or else is replayed. */
function playPastEnd() {
  const { steps } = setup.controls.find(({ key }) => key === "epochs");
  const epochs = steps.find((step) => step > frame.epochsTrained);
  if (frame.canExtend && epochs) sendAndPlay({ do: "change", settings: { epochs } });
  else sendAndPlay({ do: "seek", epoch: 0 });
}

function stepOneEpoch() {
  if (isAtEnd() && frame.canExtend) change({ epochs: String(frame.epochsTrained + 1) });
  sendAndPause({ do: "step" });
}

function draw(position, stroke) {
  if (setup) connection.send({ do: "draw", positions: [position], label: pen, stroke });
}

function save() {
  if (byId("save").ariaDisabled === "true" || !connection.isOpen) return;
  setSaving(true);
  sendAndPause({ do: "save" });
}

// Answers

function receive(answer, request) {
  byId("ended").hidden = true;
  frame = answer.frame;
  if (frame?.epochsTrained) hasTrained = true;
  if (answer.setup) {
    setup = answer.setup;
    // While another address is opening, this one is already out of date.
    if (!connection.awaits("open")) record(setup.settings, answer.runId, causeOf(request, answer));
    if (request.do === "draw") lastStroke = request.stroke;
    if (pen >= setup.classes.length) pen = 0;
    if (request.do === "add class" && !answer.message) pen = setup.classes.length - 1;
    showSetup();
  }
  // A message stays through playing and pointing, so that it can be read.
  if (answer.setup || request.do === "step" || request.do === "save") {
    showText("message", answer.message);
    showText("note", answer.note);
  }
  if (request.do === "save") setSaving(false);
  if (answer.saved) describeSaved(answer.saved);
  needsDrawing = true;
}

/** Returns why the settings are what they are, in the terms of history.js. */
function causeOf(request, answer) {
  if (answer.message) return "refused";
  if (request.do === "open") return "address";
  if (request.do === "draw" && request.stroke === lastStroke) return "stroke";
  return "edit";
}

function showSetup() {
  // A control that was changed twice would jump back to its first new value.
  if (!connection.awaits("change")) showControls(setup, change, changeInTurn);
  describeSetup(setup);
  showLabs();
  choosePen(pen);
}

function showLabs() {
  const currentLab = setup.task ? setup.settings.lab : null;
  function labItem(title) {
    const onclick = () => sendAndPlay({ do: "change", settings: { lab: title } });
    const properties = { id: `lab-${title}`, ariaCurrent: title === currentLab, onclick };
    return element("li", {}, element("button", properties, title));
  }
  refill(byId("labs"), currentLab, () => setup.labs.map(labItem));
  showText("task", setup.task);
}

function choosePen(chosen) {
  pen = chosen;
  showPens(setup, pen, choosePen, () => connection.send({ do: "add class" }));
}

function setSaving(isSaving) {
  byId("save").textContent = isSaving ? "Saving…" : "Save run";
  byId("save").ariaDisabled = isSaving;
}

/** A socket that has answered is replaced at once, so only a failed new one is worth a word. */
function showClosed(hasAnswered) {
  setPlaying(false);
  setSaving(false);
  byId("ended").hidden = hasAnswered;
}

// Playing

function isAtEnd() {
  return Boolean(frame?.ending) && frame.epoch === frame.epochsTrained;
}

/** A run that has ended looks paused, but the next change of a control plays at once. */
function looksPlaying() {
  return isPlaying && !isAtEnd();
}

function setPlaying(wanted) {
  isPlaying = wanted && connection.isOpen;
  byId("play").ariaPressed = looksPlaying();
}

/** Runs before each repaint. A hidden tab has none, so its training waits. */
function tick(now) {
  requestAnimationFrame(tick);
  const speed = SPEEDS[byId("speed").value];
  const isDue = now - lastAdvanceTime >= speed.interval;
  if (frame && looksPlaying() && connection.isIdle && isDue) {
    lastAdvanceTime = now;
    connection.send({ do: "advance", speed: speed.factor });
  }
  if (!hasTrained && (connection.awaits("advance") || connection.awaits("step"))) {
    showText("state", "Starting…");
  }
  if (needsDrawing && setup) drawFrame();
}

function drawFrame() {
  needsDrawing = false;
  drawPlane(setup, frame?.images, pen === ERASER);
  drawNetwork(setup, frame?.images);
  drawCurves(frame);
  if (!connection.awaits("seek")) showSlider(frame); // or it would jump back under the keys
  describeFrame(setup, frame, (settings) => sendAndPlay({ do: "change", settings }));
  byId("play").ariaPressed = looksPlaying();
}

function redraw() {
  needsDrawing = true;
}

// Buttons and keys

/** Returns the id of the button that a key stands for, if there is one. */
function buttonOfShortcut(event) {
  const isTyping = event.target.matches("input:not([type=range]), dialog *");
  if (isTyping || event.altKey) return null;
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) {
    if (key === "z") return event.shiftKey ? "redo" : "undo";
    return key === "y" ? "redo" : null;
  }
  if (event.target.matches("select")) return null; // there, a letter picks an option
  return BUTTON_OF_KEY[key];
}

document.onkeydown = (event) => {
  const id = buttonOfShortcut(event);
  if (!id) return;
  event.preventDefault();
  byId(id).click();
};
byId("play").onclick = playOrPause;
byId("step").onclick = () => connection.inTurn(stepOneEpoch);
byId("undo").onclick = () => connection.inTurn(() => undo() && openAddress());
byId("redo").onclick = () => connection.inTurn(() => redo() && openAddress());
byId("clear").onclick = () => change({ [setup.drawingKey]: null });
byId("reset").onclick = () => sendAndPause({ do: "reset" });
byId("slider").oninput = () => sendAndPause({ do: "seek", epoch: byId("slider").valueAsNumber });
byId("best").onclick = () => sendAndPause({ do: "seek", epoch: frame.best });
byId("save").onclick = save;
listenToPlane(draw, redraw);
listenToNetwork((unit) => connection.send({ do: "inspect", unit }));
for (const id of ["plane", "network"]) new ResizeObserver(redraw).observe(byId(id));
window.onpopstate = openAddress; // Back, Forward, or an address that was typed

requestAnimationFrame(tick);
