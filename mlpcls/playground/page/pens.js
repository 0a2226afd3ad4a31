// The buttons above the plane: a pen for each class, one to add a class, and the eraser.

import { cssColour } from "./canvas.js";
import { byId, element, refill } from "./elements.js";

export const ERASER = null; // in the place of a class's index

/** `pen` is the chosen one, and `onChoose` gets the one that is clicked. */
export function showPens(setup, pen, onChoose, onAddClass) {
  function penButton(id, value, ...content) {
    const properties = { id, ariaPressed: value === pen, onclick: () => onChoose(value) };
    return element("button", properties, ...content);
  }
  function classButton(name, label) {
    const dot = element("i");
    dot.style.background = cssColour(setup.colours[label]);
    const button = penButton(`pen-${label}`, label, dot, name);
    button.title = name; // a long one is cut off
    return button;
  }
  refill(byId("pens"), [setup.classes, setup.colours, pen], () => [
    ...setup.classes.map(classButton),
    element("button", { id: "add-class", ariaLabel: "Add a class", onclick: onAddClass }, "+"),
    penButton("pen-eraser", ERASER, "Erase"),
  ]);
  const showsDrawing = setup.drawingKey in setup.settings && !setup.settings.lab;
  byId("clear").disabled = !showsDrawing;
}
