// The network: a heat map for each unit, and a line for each weight.

import {
  ARROWS,
  clamp,
  clearCanvas,
  colourOf,
  cssColour,
  decodeBytes,
  drawLabel,
  drawSquare,
  heatMapImage,
  truncate,
} from "./canvas.js";
import { byId } from "./elements.js";

const OUTER_MARGIN = 0.055; // from the canvas's edge to an outer layer's middle, as a share
const HIDDEN_LAYER_SHARE = 0.55; // of the distance between two layers. The lines get the rest.

// A unit's cell is its heat map with the gap around it.
const MAX_CELL = 56;
const MIN_GOOD_CELL = 26; // a layer with smaller cells is spread over more columns
const MIN_GAIN = 1.15; // in the cells' size, for which a further column is worth it
const HEAT_MAP_SHARE = 0.86; // of its cell
const CAPTION_HEIGHT = 17;
const MAX_CAPTIONS = 10; // in a layer
const POINTER_REACH = 2; // pixels around a heat map that still point at it

const N_THICKNESSES = 8;
const STRONG_WEIGHT = 3; // gets the thickest line
const MAX_UNCROWDED_LINES = 60; // between two layers. More are drawn thinner and paler.

const canvas = byId("network");
let layout = []; // for each layer, a box for each unit

/** Returns the middle of a layer, as a share of the canvas's width. */
export function layerMiddle(layer, nLayers) {
  return OUTER_MARGIN + (layer * (1 - 2 * OUTER_MARGIN)) / (nLayers - 1);
}

export function drawNetwork(setup, images) {
  const { context, width, height } = clearCanvas(canvas);
  layout = layOutLayers(setup.network?.widths ?? [], width, height);
  if (!images) return;
  images.weights.forEach((matrix, layer) => drawWeights(context, matrix, layer));
  drawHeatMaps(context, images);
  drawNames(context, setup);
}

/** `onPoint` gets the [layer, index] of the unit that is pointed at, or null. */
export function listenToNetwork(onPoint) {
  let unit = null;
  function pointAt(next) {
    if (String(next) === String(unit)) return;
    unit = next;
    onPoint(unit);
  }
  const followPointer = (event) => pointAt(unitAt(event.offsetX, event.offsetY));
  canvas.onpointermove = followPointer;
  canvas.onpointerdown = followPointer;
  canvas.onpointerleave = () => pointAt(null);
  canvas.onblur = () => pointAt(null);
  canvas.onkeydown = (event) => {
    if (event.key === "Escape") pointAt(null);
    const arrow = ARROWS[event.key];
    if (!arrow || !layout.length) return;
    event.preventDefault();
    pointAt(unit ? neighbour(unit, arrow) : [1, 0]);
  };
}

/** Returns the unit whose heat map lies at this pixel, or null. */
function unitAt(x, y) {
  function isNear(value, start, length) {
    return start - POINTER_REACH <= value && value <= start + length + POINTER_REACH;
  }
  const isPointedAt = (box) => isNear(x, box.x, box.width) && isNear(y, box.y, box.height);
  for (const [layer, boxes] of layout.entries()) {
    const index = boxes.findIndex(isPointedAt);
    if (index >= 0) return [layer, index];
  }
  return null;
}

/** Returns the unit that an arrow key leads to. */
function neighbour([layer, index], [right, down]) {
  const nextLayer = clamp(layer + right, 0, layout.length - 1);
  return [nextLayer, clamp(index + down, 0, layout[nextLayer].length - 1)];
}

function layOutLayers(layerSizes, width, height) {
  const nLayers = layerSizes.length;
  return layerSizes.map((nUnits, layer) => {
    const room = {
      middle: layerMiddle(layer, nLayers) * width,
      width: (HIDDEN_LAYER_SHARE * width) / (nLayers - 1),
      height: height - 4,
      captionHeight: 0,
    };
    if (layer === 0 || layer === nLayers - 1) {
      room.width = 2 * OUTER_MARGIN * width;
      if (nUnits <= MAX_CAPTIONS) room.captionHeight = CAPTION_HEIGHT;
    }
    return layOutUnits(nUnits, room);
  });
}

/**
 * Returns a box for each of a layer's units. Columns are staggered, so that each unit has a height
 * of its own, at which its lines meet the layer's `left` and `right` edges.
 */
function layOutUnits(nUnits, room) {
  const nColumns = countColumns(nUnits, room);
  const cell = cellSize(nUnits, nColumns, room);
  const side = Math.round(HEAT_MAP_SHARE * cell);
  const rise = (cell + room.captionHeight) / nColumns; // from one unit to the next
  const middleY = 2 + (room.height - room.captionHeight) / 2;
  const halfWidth = ((nColumns - 1) * cell + side) / 2;
  return Array.from({ length: nUnits }, (_, index) => {
    const column = index % nColumns;
    const centreX = room.middle + (column - (nColumns - 1) / 2) * cell;
    const centreY = middleY + (index - (nUnits - 1) / 2) * rise;
    return {
      x: Math.round(centreX - side / 2),
      y: Math.round(centreY - side / 2),
      width: side,
      height: side,
      left: room.middle - halfWidth,
      right: room.middle + halfWidth,
      hasCaption: room.captionHeight > 0,
    };
  });
}

function countColumns(nUnits, room) {
  if (room.captionHeight) return 1;
  for (let nColumns = 1; ; nColumns++) {
    const cell = cellSize(nUnits, nColumns, room);
    const isWorthMore = cellSize(nUnits, nColumns + 1, room) > MIN_GAIN * cell;
    if (cell >= MIN_GOOD_CELL || !isWorthMore) return nColumns;
  }
}

function cellSize(nUnits, nColumns, room) {
  const nRows = (nUnits + nColumns - 1) / nColumns; // with the stagger
  return Math.min(room.width / nColumns, room.height / nRows - room.captionHeight, MAX_CELL);
}

/** Draws the lines from one layer to the next, the thickest on top. */
function drawWeights(context, matrix, layer) {
  const nLines = matrix.length * matrix[0].length;
  const sparseness = Math.min(1, Math.sqrt(MAX_UNCROWDED_LINES / nLines));
  groupByThickness(matrix).forEach((bySign, thickness) => {
    const strength = (thickness + 1) / N_THICKNESSES;
    context.lineWidth = 0.4 + 3.2 * sparseness * strength ** 2;
    context.globalAlpha = (0.15 + 0.65 * strength) * Math.sqrt(sparseness);
    for (const [sign, lines] of Object.entries(bySign)) {
      context.strokeStyle = colourOf(sign);
      for (const [from, to] of lines) connect(context, layout[layer][from], layout[layer + 1][to]);
    }
  });
  context.globalAlpha = 1;
}

/** Returns each weight's [from, to], by the thickness of its line and then by its sign. */
function groupByThickness(matrix) {
  const groups = Array.from({ length: N_THICKNESSES }, () => ({ negative: [], positive: [] }));
  for (const [from, row] of matrix.entries()) {
    for (const [to, weight] of row.entries()) {
      const strength = Math.sqrt(Math.abs(weight) / STRONG_WEIGHT);
      const thickness = Math.min(Math.floor(N_THICKNESSES * strength), N_THICKNESSES - 1);
      const sign = weight > 0 ? "positive" : "negative";
      groups[thickness][sign].push([from, to]);
    }
  }
  return groups;
}

/** Each line is a stroke of its own, since one path of many crossing lines is far slower. */
function connect(context, from, to) {
  context.beginPath();
  context.moveTo(from.right, from.y + from.height / 2);
  context.lineTo(to.left, to.y + to.height / 2);
  context.stroke();
}

function drawHeatMaps(context, images) {
  const boxes = layout.flat();
  const shades = decodeBytes(images.heatMaps);
  const side = Math.sqrt(shades.length / boxes.length);
  const image = heatMapImage(shades, side, 0.85);
  let enlargedBox = null;
  if (images.unit) {
    const [layer, index] = images.unit.at;
    enlargedBox = layout[layer][index];
  }

  // In a layer of several columns, a thin line leads from each unit to the layer's edges.
  context.fillStyle = colourOf("line");
  for (const box of boxes) {
    context.fillRect(box.left, box.y + box.height / 2 - 0.5, box.right - box.left, 1);
  }
  context.strokeStyle = colourOf("ink");
  boxes.forEach((box, index) => {
    drawSquare(context, image, index, box);
    context.lineWidth = box === enlargedBox ? 3 : 0.6;
    outline(context, box, 0.3);
  });
}

/** Names the inputs and the outputs, and frames each output in its class's colour. */
function drawNames(context, setup) {
  const { inputs, outputs } = setup.network;
  layout[0].forEach((box, index) => drawCaption(context, box, inputs[index]));
  layout.at(-1).forEach((box, index) => {
    drawCaption(context, box, outputs[index]);
    const label = setup.classes.indexOf(outputs[index]);
    context.strokeStyle = cssColour(setup.colours[label]);
    context.lineWidth = 3;
    outline(context, box, 1.5);
  });
}

function drawCaption(context, box, text) {
  if (!box.hasCaption) return;
  const shown = truncate(context, text, 2 * OUTER_MARGIN * canvas.clientWidth);
  drawLabel(context, shown, box.x + box.width / 2, box.y + box.height + 10, "center", "ink");
}

function outline(context, box, gap) {
  context.strokeRect(box.x - gap, box.y - gap, box.width + 2 * gap, box.height + 2 * gap);
}
