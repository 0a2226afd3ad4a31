// Keeps the settings in the address, where a reload, Back and a link find them. Also undo and redo.

import { byId } from "./elements.js";

const STROKE_DELAY = 100; // milliseconds. Browsers refuse a change of address for every point.
const READABLE_MARKS = /%(2C|5B|5D|3A)/g; // , [ ] and : need no escaping after the #

// Each state is the text after the address's #.
const past = [];
const future = [];
let present = null;
let strokeTimer = null;

export function addressSettings() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/**
 * Notes the settings that the page now shows. Their `cause` is an "edit", a "stroke" that continues
 * the last edit, the "address", or a request that was "refused".
 */
export function record(settings, cause) {
  const hash = toHash(settings);
  if (present !== null && hash !== present && cause !== "stroke") {
    past.push(present);
    future.length = 0;
  }
  present = hash;
  // A refused address stays as it is, since it may hold a drawing.
  if (cause !== "refused") show(cause);
}

/** Both return whether the address has changed. */
export const undo = () => move(past, future);
export const redo = () => move(future, past);

function move(from, to) {
  if (!from.length) return false;
  to.push(present);
  present = from.pop();
  show("edit");
  return true;
}

/** Brings the two buttons and the address up to date. Only an edit is a step for Back. */
function show(cause) {
  byId("undo").disabled = !past.length;
  byId("redo").disabled = !future.length;
  clearTimeout(strokeTimer);
  if (location.hash === `#${present}`) return;
  if (cause === "edit") {
    history.pushState(null, "", `#${present}`);
  } else if (cause === "stroke") {
    strokeTimer = setTimeout(replaceAddress, STROKE_DELAY);
  } else {
    replaceAddress();
  }
}

function replaceAddress() {
  history.replaceState(null, "", `#${present}`);
}

function toHash(settings) {
  const escape = (text) => encodeURIComponent(text).replace(READABLE_MARKS, decodeURIComponent);
  const pairs = Object.entries(settings).map(([key, text]) => `${escape(key)}=${escape(text)}`);
  return pairs.join("&");
}
