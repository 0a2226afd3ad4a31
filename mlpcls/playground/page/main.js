// Ties the page together: controls make requests, and answers are drawn. Nothing here computes a network.

import { drawCurves } from "./curves.js";
import { byId, element, refill } from "./elements.js";
import { showControls } from "./controls.js";
import { Connection } from "./connection.js";
import { drawNetwork, listenToNetwork } from "./network.js";
import { css } from "./canvas.js";
import { drawPlane, listenToPlane } from "./plane.js";
import { describeFrame, describeSaved, describeSetup, showText } from "./text.js";

// The milliseconds from one frame's request to the next, and a factor on the epochs that a frame gets.
const SPEEDS = { slow: { interval: 200, factor: 1 }, normal: { interval: 30, factor: 1 }, fast: { interval: 30, factor: 10 } };

let setup = null; // what stays the same through a run
let frame = null;
let needsDrawing = false;
let isPlaying = false;
let lastAsked = 0;
let pen = 0; // the class that is drawn, or null for the eraser

const connection = new Connection(receive, () => {
  setPlaying(false);
  showText(byId("message"), "The playground has ended. Start it again with `mlpcls play`, and reload this page.");
});
const send = (request) => connection.send(request);
const change = (settings) => send({ do: "change", settings });

function receive(answer, request) {
  frame = answer.frame;
  if (answer.setup) {
    setup = answer.setup;
    if (pen >= setup.classes.length) pen = 0;
    if (request.do === "add class" && !answer.message) pen = setup.classes.length - 1;
    if (!connection.awaits("change")) showControls(setup, change); // or a control that was changed twice would jump back
    describeSetup(setup);
    showLabs();
    showPens();
  }
  if (answer.setup || answer.message || ["step", "save"].includes(request.do)) showText(byId("message"), answer.message);
  if (request.do === "save") Object.assign(byId("save"), { textContent: "Save run", ariaDisabled: false });
  if (answer.saved) describeSaved(answer.saved);
  needsDrawing = true;
}

/** Browsers don't call this for a hidden tab, whose training therefore waits. */
function tick(now) {
  requestAnimationFrame(tick);
  const speed = SPEEDS[byId("speed").value];
  if (connection.isIdle && frame && !frame.ending && now - lastAsked >= speed.interval && (isPlaying || frame.isBusy)) {
    lastAsked = now;
    send(isPlaying ? { do: "advance", speed: speed.factor } : { do: "poll" });
  }
  if (!needsDrawing || !setup) return;
  needsDrawing = false;
  drawPlane(setup, frame?.images, pen === null);
  drawNetwork(setup, frame?.images);
  drawCurves(frame);
  describeFrame(setup, frame, (settings) => startWith({ do: "change", settings }));
  showPlaying();
}

/** A run that has ended looks paused, but the next change of a control plays at once. */
function showPlaying() {
  byId("play").ariaPressed = isPlaying && !frame?.ending;
}

function setPlaying(wanted) {
  isPlaying = wanted;
  showPlaying();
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
  const { lab } = setup.settings;
  const button = (title) => {
    const onclick = () => startWith({ do: "change", settings: { lab: title } });
    return element("button", { id: `lab-${title}`, ariaCurrent: title === lab, onclick }, title);
  };
  refill(byId("labs"), [lab], () => Object.keys(setup.labs).map((title) => element("li", {}, button(title))));
  showText(byId("task"), setup.labs[lab]);
}

function showPens() {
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
  refill(byId("pens"), [setup.classes, pen], () => [
    ...setup.classes.map((name, label) => Object.assign(button(label, dot(label), name), { title: name })),
    element("button", { id: "add-class", ariaLabel: "Add a class", onclick: () => send({ do: "add class" }) }, "+"),
    button(null, "Erase"),
  ]);
}

byId("play").onclick = () => {
  showText(byId("message"), null);
  if (frame?.ending) startWith({ do: "reset" });
  else if (isPlaying) pauseWith({ do: "pause" });
  else setPlaying(true);
};
byId("step").onclick = () => pauseWith({ do: "step" });
byId("reset").onclick = () => pauseWith({ do: "reset" });
byId("slider").oninput = (event) => pauseWith({ do: "seek", epoch: event.target.valueAsNumber });
byId("best").onclick = () => pauseWith({ do: "seek", epoch: frame.best });
byId("save").onclick = () => {
  if (byId("save").ariaDisabled === "true") return;
  Object.assign(byId("save"), { textContent: "Saving…", ariaDisabled: true });
  pauseWith({ do: "save" });
};
document.onkeydown = (event) => {
  const isTaken = event.target.matches("input:not([type=range]), select, dialog *");
  if (isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
  byId({ p: "play", n: "step", r: "reset" }[event.key.toLowerCase()])?.click();
};

const redraw = () => (needsDrawing = true);
listenToPlane((position) => setup && send({ do: "draw", positions: [position], label: pen }), redraw);
listenToNetwork((unit) => send({ do: "inspect", unit }));
for (const id of ["plane", "network"]) new ResizeObserver(redraw).observe(byId(id));
send({ do: "poll" });
requestAnimationFrame(tick);
