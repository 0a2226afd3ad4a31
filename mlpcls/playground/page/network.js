// The network: a heat map for each unit, and a line for each weight.

import { byId } from "./elements.js";
import { ARROWS, begin, colourOf, css, drawSquare, truncated, label, shaded, unpack } from "./canvas.js";

const canvas = byId("network");
const LARGEST_HEAT_MAP = 56;
const SMALLEST_GOOD_HEAT_MAP = 26; // a layer whose heat maps would be smaller is spread over more columns
const N_THICKNESSES = 8;
const STRONG_WEIGHT = 3; // gets the thickest line

let layout = []; // for each layer, a box for each unit

/** The middle of a layer, as a share of the canvas's width. */
export function layerAt(layer, nLayers) {
  const margin = 0.055;
  return margin + (layer * (1 - 2 * margin)) / (nLayers - 1);
}

export function drawNetwork(setup, images) {
  const { context, width, height } = begin(canvas);
  const widths = setup.network?.widths ?? [];
  layout = widths.map((nUnits, layer) => {
    const isOuter = layer === 0 || layer === widths.length - 1;
    const room = { width: isOuter ? 2 * layerAt(0, 2) * width : (0.55 * width) / (widths.length - 1), height: height - 4 };
    return arrange(nUnits, layerAt(layer, widths.length) * width, room, isOuter && nUnits <= 10 ? 17 : 0);
  });
  if (!images) return;
  drawWeights(context, images.weights);
  drawHeatMaps(context, images);
  drawNames(context, setup);
}

/** `onPoint` gets the layer and place of the unit that is pointed at, or null. */
export function listenToNetwork(onPoint) {
  let unit = null;
  const pointAt = (next) => {
    if (String(next) !== String(unit)) onPoint((unit = next));
  };
  canvas.onpointermove = canvas.onpointerdown = ({ offsetX: x, offsetY: y }) => {
    const spans = (start, length, value) => start - 2 <= value && value <= start + length + 2;
    const holds = (box) => spans(box.x, box.width, x) && spans(box.y, box.height, y);
    const layer = layout.findIndex((boxes) => boxes.some(holds));
    pointAt(layer < 0 ? null : [layer, layout[layer].findIndex(holds)]);
  };
  canvas.onpointerleave = canvas.onblur = () => pointAt(null);
  canvas.onkeydown = (event) => {
    if (event.key === "Escape") pointAt(null);
    const arrow = ARROWS[event.key];
    if (!arrow || !layout.length) return;
    event.preventDefault();
    const within = (index, list) => Math.min(Math.max(index, 0), list.length - 1);
    const layer = within(unit ? unit[0] + arrow[0] : 1, layout);
    pointAt([layer, within(unit ? unit[1] + arrow[1] : 0, layout[layer])]);
  };
}

/** Columns are staggered, so that each unit has a height of its own at which its lines meet the layer's edges. */
function arrange(nUnits, middle, room, captionHeight) {
  const nRows = (nColumns) => (nUnits + nColumns - 1) / nColumns;
  const pitchOf = (n) => Math.min(room.width / n, room.height / nRows(n) - captionHeight, LARGEST_HEAT_MAP);
  let nColumns = 1;
  const isWorthMore = (n) => pitchOf(n) < SMALLEST_GOOD_HEAT_MAP && pitchOf(n + 1) > 1.15 * pitchOf(n);
  while (!captionHeight && isWorthMore(nColumns)) nColumns++;
  const pitch = pitchOf(nColumns);
  const side = Math.round(0.86 * pitch);
  const rise = (pitch + captionHeight) / nColumns;
  return Array.from({ length: nUnits }, (_, i) => ({
    x: Math.round(middle + ((i % nColumns) - (nColumns - 1) / 2) * pitch - side / 2),
    y: Math.round(2 + (room.height - captionHeight) / 2 + (i - (nUnits - 1) / 2) * rise - side / 2),
    width: side,
    height: side,
    left: middle - ((nColumns - 1) * pitch + side) / 2,
    right: middle + ((nColumns - 1) * pitch + side) / 2,
    hasCaption: captionHeight > 0,
  }));
}

function drawWeights(context, weights) {
  weights.forEach((matrix, layer) => {
    const crowding = Math.min(1, Math.sqrt(60 / (matrix.length * matrix[0].length)));
    const colours = [colourOf("negative"), colourOf("positive")];
    const groups = Array.from({ length: 2 * N_THICKNESSES }, () => []); // by thickness, then by sign
    matrix.forEach((row, from) =>
      row.forEach((weight, to) => {
        const thickness = Math.floor(N_THICKNESSES * Math.sqrt(Math.abs(weight) / STRONG_WEIGHT));
        const group = groups[2 * Math.min(thickness, N_THICKNESSES - 1) + (weight > 0 ? 1 : 0)];
        group.push([layout[layer][from], layout[layer + 1][to]]);
      }),
    );
    groups.forEach((group, index) => {
      const strength = ((index >> 1) + 1) / N_THICKNESSES;
      context.strokeStyle = colours[index % 2];
      context.lineWidth = 0.4 + 3.2 * crowding * strength ** 2;
      context.globalAlpha = (0.15 + 0.65 * strength) * Math.sqrt(crowding);
      for (const [from, to] of group) {
        // A stroke for each line: one path of many crossing lines is far slower to fill.
        context.beginPath();
        context.moveTo(from.right, from.y + from.height / 2);
        context.lineTo(to.left, to.y + to.height / 2);
        context.stroke();
      }
    });
  });
  context.globalAlpha = 1;
}

function drawHeatMaps(context, images) {
  const boxes = layout.flat();
  const shades = unpack(images.heatMaps);
  const image = shaded(shades, Math.sqrt(shades.length / boxes.length), 0.85);
  const pointedAt = images.unit && layout[images.unit.at[0]][images.unit.at[1]];
  context.fillStyle = colourOf("line");
  for (const box of boxes) context.fillRect(box.left, box.y + box.height / 2 - 0.5, box.right - box.left, 1);
  context.strokeStyle = colourOf("ink");
  boxes.forEach((box, index) => {
    drawSquare(context, image, index, box);
    context.lineWidth = box === pointedAt ? 3 : 0.6;
    context.strokeRect(box.x - 0.3, box.y - 0.3, box.width + 0.6, box.height + 0.6);
  });
}

function drawNames(context, setup) {
  const name = (box, text) => {
    const shown = truncated(context, text, 2 * layerAt(0, 2) * canvas.clientWidth);
    if (box.hasCaption) label(context, shown, box.x + box.width / 2, box.y + box.height + 10, "center", "ink");
  };
  layout[0].forEach((box, i) => name(box, setup.network.inputs[i]));
  layout.at(-1).forEach((box, i) => {
    name(box, setup.network.outputs[i]);
    context.strokeStyle = css(setup.colours[setup.classes.indexOf(setup.network.outputs[i])]);
    context.lineWidth = 3;
    context.strokeRect(box.x - 1.5, box.y - 1.5, box.width + 3, box.height + 3);
  });
}
