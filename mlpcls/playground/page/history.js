// The settings in the address, where a reload, Back and a link find them, and the lists for undo and redo.

import { byId } from "./elements.js";

const past = [];
const future = [];
let present = null; // each of these is the text after the address's #
let timer = null;

const escape = (text) => encodeURIComponent(text).replace(/%(2C|5B|5D|3A)/g, decodeURIComponent);
const asText = (settings) => Object.entries(settings).map((pair) => pair.map(escape).join("=")).join("&");

export const addressSettings = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** `how` is "edit", "stroke" for more of the last edit, "address" for what the address asked for, or "refused". */
export function record(settings, how) {
  const text = asText(settings);
  if (text !== present && present !== null && how !== "stroke") {
    past.push(present);
    future.length = 0;
  }
  present = text;
  if (how !== "refused") show(how);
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

function show(how) {
  byId("undo").disabled = !past.length;
  byId("redo").disabled = !future.length;
  clearTimeout(timer);
  if (location.hash === `#${present}`) return;
  const write = () => history[how === "edit" ? "pushState" : "replaceState"](null, "", `#${present}`);
  if (how === "stroke") timer = setTimeout(write, 100); // browsers refuse a change of address for every point
  else write();
}
