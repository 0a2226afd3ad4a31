// Keeps the settings in the address, where a reload, Back and a link find them. Also undo and redo.

import { byId } from "./elements.js";

const STROKE_DELAY = 100; // milliseconds. Browsers refuse a change of address for every point.
const READABLE_MARKS = /%(2C|5B|5D|3A)/g; // , [ ] and : need no escaping after the #

// Each state is { hash, runId }: the text after the address's #, and the server's id of the run.
const past = [];
const future = [];
let present = null;
let strokeTimer = null;

/** Returns the request that shows what the address holds, with its run if the server has it. */
export function openRequest() {
  const settings = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { do: "open", settings, run_id: history.state?.runId ?? null };
}

/**
 * Notes the settings and the run that the page now shows. Their `cause` is an "edit", a "stroke"
 * that continues the last edit, the "address", or a request that was "refused".
 */
export function record(settings, runId, cause) {
  const state = { hash: toHash(settings), runId };
  if (present !== null && isStepToUndo(state, cause)) {
    past.push(present);
    future.length = 0;
  }
  present = state;
  // A refused address stays as it is, since it may hold a drawing.
  if (cause !== "refused") show(cause);
}

function isStepToUndo(state, cause) {
  if (cause === "stroke") return false;
  const isReset = cause === "edit" && state.runId !== present.runId;
  return isReset || state.hash !== present.hash;
}

/** Both return whether there was a step to take. */
export const undo = () => move(past, future);
export const redo = () => move(future, past);

function move(from, to) {
  if (!from.length) return false;
  to.push(present);
  present = from.pop();
  show("edit");
  return true;
}

/** Brings the two buttons and the address up to date. Only new settings are a step for Back. */
function show(cause) {
  byId("undo").disabled = !past.length;
  byId("redo").disabled = !future.length;
  clearTimeout(strokeTimer);
  if (cause === "edit" && location.hash !== `#${present.hash}`) {
    history.pushState({ runId: present.runId }, "", `#${present.hash}`);
  } else if (cause === "stroke") {
    strokeTimer = setTimeout(replaceAddress, STROKE_DELAY);
  } else {
    replaceAddress();
  }
}

function replaceAddress() {
  history.replaceState({ runId: present.runId }, "", `#${present.hash}`);
}

function toHash(settings) {
  const escape = (text) => encodeURIComponent(text).replace(READABLE_MARKS, decodeURIComponent);
  const pairs = Object.entries(settings).map(([key, text]) => `${escape(key)}=${escape(text)}`);
  return pairs.join("&");
}
