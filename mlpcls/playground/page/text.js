// What the page says in words: the epoch, scores, formulas, findings, messages and the saved run.

import { byId, counted, element, refill, short } from "./elements.js";

const ENDINGS = { finished: "Finished at", diverged: "Diverged at" };

export function describeSetup(setup) {
  const [train, dev, test] = setup.splitSizes.map((n) => n.toLocaleString("en"));
  const unseen = setup.splitSizes[2] ? `\n${test} test, unseen until saved` : "";
  const outside = setup.nOutside ? `\n${counted(setup.nOutside, "outlier")}, drawn at the edge` : "";
  byId("split").textContent = `${train} train, ${dev} dev${unseen}${outside}`;
  refill(byId("formulas"), setup.formulas, () =>
    Object.entries(setup.formulas).flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, ...clauses(text))]),
  );
}

/** A line breaks between these rather than inside one. */
const clauses = (formula) => formula.split(/(?<=, {2})/).map((text) => element("span", {}, text));

export function showSlider(frame) {
  byId("slider").max = frame?.latest ?? 0;
  if (!byId("slider").matches(":active")) byId("slider").value = frame?.epoch ?? 0;
}

export function describeFrame(setup, frame, onApply) {
  const { epoch, latest, best, ending, scores, findings } = frame ?? { epoch: 0, latest: 0, findings: [] };
  byId("epoch").textContent = epoch.toLocaleString("en");
  byId("state").textContent = (epoch === latest && ENDINGS[ending]) || "Epoch";
  byId("best").hidden = !best;
  if (best) {
    byId("best").textContent = "▲ best";
    byId("best").ariaLabel = `Go to the best epoch, ${best}`;
    byId("best").style.left = `${(100 * best) / latest}%`;
  }
  byId("train-score").textContent = score(scores?.slice(0, 2));
  byId("dev-score").textContent = score(scores?.slice(2));
  // A finding's figures are those of the last weights, so they don't stand beside an earlier epoch's.
  const note = ending && epoch < latest ? { evidence: `Slide to epoch ${latest.toLocaleString("en")} to see why.` } : {};
  refill(byId("findings"), [findings, note], () => findings.map((each) => finding({ ...each, ...note }, onApply)));
  showText(byId("caption"), caption(setup, frame));
}

/** Shows the text, or hides its place if there is none. */
export function showText(place, text) {
  place.hidden = !text;
  if (place.textContent !== (text ?? "")) place.textContent = text;
}

export function describeSaved(saved) {
  byId("saved-folder").textContent = saved.folder;
  byId("saved-score").textContent = saved.testAccuracy === null ? "" : `Test accuracy: ${percent(saved.testAccuracy)}.`;
  byId("saved-report").href = saved.report;
  byId("saved-edited").hidden = !saved.tableWasEdited;
  byId("saved-command").textContent = saved.command;
  byId("saved-config").textContent = saved.config;
  byId("saved").showModal();
}

const percent = (share) => `${(100 * share).toFixed(1)}%`;

function score([loss, accuracy] = [null, null]) {
  if (loss === null || accuracy === null) return "loss –";
  return `loss ${loss >= 0.001 && loss < 1000 ? loss.toFixed(3) : loss.toExponential(0)}, ${percent(accuracy)}`;
}

function finding({ code, evidence, changes }, onApply) {
  const text = element("p", {}, element("b", {}, `${code}. `), evidence);
  const advice = ["Apply", ...Object.entries(changes).map(([key, value]) => `${key} = ${value}`)].join("\n");
  const button = element("button", { id: `apply-${code}`, onclick: () => onApply(changes) }, advice);
  return element("div", { className: "finding" }, text, ...(Object.keys(changes).length ? [button] : []));
}

function caption(setup, frame) {
  if (!frame) return "Draw points of two classes or more.";
  if (!frame.images) return "These weights overflow. Slide back to see the earlier ones.";
  if (!frame.images.unit) return null;
  const { at: [layer, place], range } = frame.images.unit;
  let name = `Unit ${place + 1} of layer ${layer}`;
  if (layer === 0) name = `Input ${setup.network.inputs[place]}`;
  if (layer > setup.hidden.length) name = `Logit of ${setup.network.outputs[place]}`;
  return `${name}: from ${short(range[0])} to ${short(range[1])}`;
}
