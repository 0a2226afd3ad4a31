// Ties the page together: controls make requests, and answers are drawn. Nothing here computes a network.

import { drawCurves } from "./curves.js";
import { byId, element, refill } from "./elements.js";
import { showKnobs } from "./knobs.js";
import { Link } from "./link.js";
import { drawNetwork, listenToNetwork } from "./network.js";
import { css } from "./paint.js";
import { drawPlane, listenToPlane } from "./plane.js";
import { describeFrame, describeSaved, describeScene, say } from "./words.js";

// The milliseconds from one frame's request to the next, and a factor on the epochs that a frame gets.
const PACES = { slow: { gap: 200, speed: 1 }, normal: { gap: 30, speed: 1 }, fast: { gap: 30, speed: 10 } };

let scene = null; // what stays the same through a run
let frame = null;
let needsDrawing = false;
let isPlaying = false;
let lastAsked = 0;
let pen = 0; // the class that is drawn, or null for the eraser
let lab = null;

const link = new Link(take, () => {
  setPlaying(false);
  say(byId("message"), "The playground has ended. Start it again with `mlpcls play`, and reload this page.");
});
const ask = (request) => link.ask(request);

function take(answer, request) {
  frame = answer.frame;
  if (answer.scene) {
    scene = answer.scene;
    if (["data", "lab"].includes(request.do) && !answer.message) {
      lab = request.do === "lab" ? scene.labs.find((each) => each.title === request.name) : null;
      pen = 0;
    }
    if (request.do === "add class" && !answer.message) pen = scene.classes.length - 1;
    if (!link.awaits("turn")) showKnobs(scene, ask); // or a knob that was turned twice would jump back
    describeScene(scene);
    showLabs();
    showPens();
  }
  if (answer.scene || answer.message || ["step", "save"].includes(request.do)) say(byId("message"), answer.message);
  if (request.do === "save") Object.assign(byId("save"), { textContent: "Save run", ariaDisabled: false });
  if (answer.saved) describeSaved(answer.saved);
  needsDrawing = true;
}

/** Browsers don't call this for a hidden tab, whose training therefore waits. */
function tick(now) {
  requestAnimationFrame(tick);
  const pace = PACES[byId("speed").value];
  if (link.isIdle && frame && !frame.ending && now - lastAsked >= pace.gap && (isPlaying || frame.isBusy)) {
    lastAsked = now;
    ask(isPlaying ? { do: "advance", speed: pace.speed } : { do: "look" });
  }
  if (!needsDrawing || !scene) return;
  needsDrawing = false;
  drawPlane(scene, frame?.picture, pen === null);
  drawNetwork(scene, frame?.picture);
  drawCurves(frame);
  describeFrame(scene, frame, (code) => startWith({ do: "apply", name: code }));
  showPlaying();
}

/** A run that has ended looks paused, but the next turn of a knob plays at once. */
function showPlaying() {
  byId("play").ariaPressed = isPlaying && !frame?.ending;
}

function setPlaying(wanted) {
  isPlaying = wanted;
  showPlaying();
}

function startWith(request) {
  ask(request);
  setPlaying(true);
}

function pauseWith(request) {
  ask(request);
  setPlaying(false);
}

function showLabs() {
  const button = ({ title }) =>
    element(
      "button",
      { id: `lab-${title}`, ariaCurrent: title === lab?.title, onclick: () => startWith({ do: "lab", name: title }) },
      title,
    );
  refill(byId("labs"), [scene.labs, lab], () => scene.labs.map((each) => element("li", {}, button(each))));
  say(byId("task"), lab?.task);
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
    made.style.background = css(scene.colours[label]);
    return made;
  };
  refill(byId("pens"), [scene.classes, pen], () => [
    ...scene.classes.map((name, label) => Object.assign(button(label, dot(label), name), { title: name })),
    element("button", { id: "add-class", ariaLabel: "Add a class", onclick: () => ask({ do: "add class" }) }, "+"),
    button(null, "Erase"),
  ]);
}

byId("play").onclick = () => {
  say(byId("message"), null);
  if (frame?.ending) startWith({ do: "reset" });
  else if (isPlaying) pauseWith({ do: "pause" });
  else setPlaying(true);
};
byId("step").onclick = () => pauseWith({ do: "step" });
byId("reset").onclick = () => pauseWith({ do: "reset" });
byId("slider").oninput = (event) => pauseWith({ do: "rewind", epoch: event.target.valueAsNumber });
byId("best").onclick = () => pauseWith({ do: "rewind", epoch: frame.best });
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
listenToPlane((place) => scene && ask({ do: "draw", places: [place], label: pen }), redraw);
listenToNetwork((unit) => ask({ do: "point", unit }));
for (const id of ["plane", "network"]) new ResizeObserver(redraw).observe(byId(id));
ask({ do: "look" });
requestAnimationFrame(tick);
