// What the page says in words: the epoch, the scores, the formulas, the findings and a saved run.

import { byId, counted, element, refill, showText, threeDigits, withCommas } from "./elements.js";

const ENDINGS = { finished: "Finished at", diverged: "Diverged at" };
const AFTER_CLAUSE = /(?<=, {2})/; // formulas.py ends a clause with a comma and two spaces
// What is shown while there is too little to train on.
const NO_FRAME = {
  epoch: 0,
  epochsTrained: 0,
  best: 0,
  scores: [null, null, null, null],
  findings: [],
};

export function describeSetup(setup) {
  const [nTrain, nDev, nTest] = setup.splitSizes;
  const lines = [`${withCommas(nTrain)} train, ${withCommas(nDev)} dev`];
  if (nTest) lines.push(`${withCommas(nTest)} test, unseen until saved`);
  if (setup.nOutside) lines.push(`${counted(setup.nOutside, "outlier")}, drawn at the edge`);
  byId("split").textContent = lines.join("\n");
  refill(byId("formulas"), setup.formulas, () => Object.entries(setup.formulas).flatMap(formula));
}

/** Returns a formula's title and its text, whose lines break between clauses if they can. */
function formula([title, text]) {
  const clauses = text.split(AFTER_CLAUSE).map((clause) => element("span", {}, clause));
  return [element("dt", {}, title), element("dd", {}, ...clauses)];
}

export function showSlider(frame) {
  const { epoch, epochsTrained } = frame ?? NO_FRAME;
  const slider = byId("slider");
  slider.max = epochsTrained;
  if (!slider.matches(":active")) slider.value = epoch; // it stays under a pointer that drags it
}

/** `onApply` gets the settings that a finding advises. */
export function describeFrame(setup, frame, onApply) {
  showEpoch(frame ?? NO_FRAME);
  showScores(frame ?? NO_FRAME);
  showFindings(frame ?? NO_FRAME, onApply);
  showText("caption", planeCaption(setup, frame));
}

function showEpoch({ epoch, epochsTrained, best, ending }) {
  byId("epoch").textContent = withCommas(epoch);
  byId("state").textContent = ending && epoch === epochsTrained ? ENDINGS[ending] : "Epoch";
  const bestMark = byId("best");
  bestMark.hidden = !best;
  if (best) {
    bestMark.textContent = "▲ best";
    bestMark.ariaLabel = `Go to the best epoch, ${best}`;
    bestMark.style.left = `${(100 * best) / epochsTrained}%`;
  }
}

function showScores({ scores }) {
  const [trainLoss, trainAccuracy, devLoss, devAccuracy] = scores;
  byId("train-score").textContent = scoreText(trainLoss, trainAccuracy);
  byId("dev-score").textContent = scoreText(devLoss, devAccuracy);
}

function scoreText(loss, accuracy) {
  if (loss === null || accuracy === null) return "loss –";
  const fitsThreeDecimals = 0.001 <= loss && loss < 1000;
  const lossText = fitsThreeDecimals ? loss.toFixed(3) : loss.toExponential(0);
  return `loss ${lossText}, ${percent(accuracy)}`;
}

function percent(share) {
  return `${(100 * share).toFixed(1)}%`;
}

function showFindings({ epoch, epochsTrained, findings }, onApply) {
  let shown = findings;
  if (epoch < epochsTrained) {
    // The evidence is about the last weights, so it doesn't stand beside an earlier epoch's.
    const evidence = `Slide to epoch ${withCommas(epochsTrained)} to see why.`;
    shown = findings.map((finding) => ({ ...finding, evidence }));
  }
  refill(byId("findings"), shown, () => shown.map((finding) => findingBox(finding, onApply)));
}

function findingBox({ code, evidence, changes }, onApply) {
  const text = element("p", {}, element("b", {}, `${code}. `), evidence);
  const box = element("div", { className: "finding" }, text);
  const advice = Object.entries(changes).map(([key, value]) => `${key} = ${value}`);
  if (advice.length) {
    const properties = { id: `apply-${code}`, onclick: () => onApply(changes) };
    box.append(element("button", properties, ["Apply", ...advice].join("\n")));
  }
  return box;
}

/** Returns what the plane shows, if that isn't the decision regions. */
function planeCaption(setup, frame) {
  if (!frame) return "Draw points of two classes or more.";
  if (!frame.images) return "These weights overflow. Slide back to see the earlier ones.";
  const unit = frame.images.unit;
  if (!unit) return null;
  const [least, greatest] = unit.range.map(threeDigits);
  return `${unitName(setup, unit.at)}: from ${least} to ${greatest}`;
}

function unitName(setup, [layer, index]) {
  if (layer === 0) return `Input ${setup.network.inputs[index]}`;
  if (layer > setup.hidden.length) return `Logit of ${setup.network.outputs[index]}`;
  return `Unit ${index + 1} of layer ${layer}`;
}

export function describeSaved(saved) {
  byId("saved-folder").textContent = saved.folder;
  byId("saved-score").textContent = "";
  if (saved.testAccuracy !== null) {
    byId("saved-score").textContent = `Test accuracy: ${percent(saved.testAccuracy)}.`;
  }
  byId("saved-report").href = saved.report;
  byId("saved-edited").hidden = !saved.tableDiffers;
  byId("saved-command").textContent = saved.command;
  byId("saved-config").textContent = saved.config;
  byId("saved").showModal();
}
