// The plane: regions, boundaries and points, or one unit at full size. Points are drawn here too.
// A position runs from [0, 0] at the plot's bottom left to [1, 1] at its top right.

import {
  ARROWS,
  clamp,
  clearCanvas,
  colourOf,
  cssColour,
  decodeBytes,
  drawLabel,
  drawSquare,
  freshContext,
  heatMapImage,
  ticks,
  tintedImage,
  truncate,
} from "./canvas.js";
import { byId } from "./elements.js";

const MARGIN = { left: 34, bottom: 32 }; // for the axes
const MAX_LARGE_POINTS = 400; // more are drawn smaller
const MAX_UNNAMED_CLASSES = 10; // colours tell no more apart, so more are also named on the plane

// These are shares of the plot.
const ERASER_RADIUS = 0.04; // as in drawing.py
const PEN_RADIUS = 0.015;
const KEY_STEP = 0.025;
const STROKE_SPACING = 0.02;

const canvas = byId("plane");
// The points and the axes don't change from frame to frame, so they are kept on a second canvas.
const overlay = document.createElement("canvas");
let overlaySetup = null;
let penPosition = [0.5, 0.5];

export function drawPlane(setup, images, isErasing) {
  const { context, width, height } = clearCanvas(canvas);
  const box = plotBox();
  if (images?.unit) {
    drawUnit(context, box, images.unit);
  } else if (images) {
    drawRegions(context, box, setup, images);
  }
  updateOverlay(setup, box);
  context.drawImage(overlay, 0, 0, width, height);
  if (images && !images.unit) drawBoundaries(context, box, images.boundaries);

  const usesKeyboard = canvas.matches(":focus-visible");
  if (usesKeyboard || (isErasing && canvas.matches(":hover"))) {
    drawPen(context, box, isErasing ? ERASER_RADIUS : PEN_RADIUS);
  }
}

/** `onDraw` gets each position that is drawn on, with its stroke's number. */
export function listenToPlane(onDraw, onPenMoved) {
  let lastDrawn = null; // in this stroke
  let stroke = 0;

  function followPointer(event) {
    const position = positionAt(plotBox(), event.offsetX, event.offsetY);
    const isPressed = canvas.hasPointerCapture(event.pointerId);
    const isInside = position.every((share) => 0 <= share && share <= 1);
    const hasMovedOn = !lastDrawn || distance(position, lastDrawn) >= STROKE_SPACING;
    if (isPressed && isInside && hasMovedOn) {
      lastDrawn = position;
      onDraw(position, stroke);
    }
    movePen(position);
  }
  function movePen(position) {
    penPosition = position.map((share) => clamp(share, 0, 1));
    onPenMoved();
  }

  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    lastDrawn = null;
    stroke++;
    followPointer(event);
  };
  canvas.onpointermove = followPointer;
  for (const type of ["pointerleave", "focus", "blur"]) canvas.addEventListener(type, onPenMoved);
  canvas.onkeydown = (event) => {
    if (event.key in ARROWS) {
      event.preventDefault();
      const [right, down] = ARROWS[event.key];
      const [x, y] = penPosition;
      movePen([x + KEY_STEP * right, y - KEY_STEP * down]);
    } else if (event.key === "Enter" || event.key === " ") {
      event.preventDefault();
      stroke++;
      onDraw(penPosition, stroke);
    }
  };
}

function plotBox() {
  const width = canvas.clientWidth - MARGIN.left - 1;
  const height = canvas.clientHeight - MARGIN.bottom;
  return { x: MARGIN.left, y: 1, width, height };
}

function pixelAt(box, [x, y]) {
  return [box.x + x * box.width, box.y + (1 - y) * box.height];
}

function positionAt(box, pixelX, pixelY) {
  return [(pixelX - box.x) / box.width, 1 - (pixelY - box.y) / box.height];
}

function distance([x1, y1], [x2, y2]) {
  return Math.hypot(x1 - x2, y1 - y2);
}

function drawUnit(context, box, unit) {
  const shades = decodeBytes(unit.image);
  const side = Math.sqrt(shades.length);
  drawSquare(context, heatMapImage(shades, side, 0.5), 0, box);
}

/** Tints the plane in the predicted class's colour, more strongly where the network is sure. */
function drawRegions(context, box, setup, images) {
  const predictions = decodeBytes(images.predictions);
  const confidence = decodeBytes(images.confidence);
  const side = Math.sqrt(predictions.length);
  const colourAt = (i) => setup.colours[predictions[i]];
  const strengthAt = (i) => 0.04 + (0.3 * confidence[i]) / 255;
  drawSquare(context, tintedImage(side, side, colourAt, strengthAt), 0, box);
}

/** Each boundary is a list x, y, x, y… */
function drawBoundaries(context, box, boundaries) {
  context.beginPath();
  for (const line of boundaries) {
    context.moveTo(...pixelAt(box, [line[0], line[1]]));
    for (let i = 2; i < line.length; i += 2) {
      context.lineTo(...pixelAt(box, [line[i], line[i + 1]]));
    }
  }
  context.strokeStyle = colourOf("ink");
  context.lineWidth = 1.6;
  context.lineJoin = "round";
  context.stroke();
}

function drawPen(context, box, radius) {
  const [x, y] = pixelAt(box, penPosition);
  context.beginPath();
  context.ellipse(x, y, radius * box.width, radius * box.height, 0, 0, 2 * Math.PI);
  context.stroke();
}

/** Draws the points and the axes again, if the setup or the size has changed. */
function updateOverlay(setup, box) {
  const hasSameSize = overlay.width === canvas.width && overlay.height === canvas.height;
  if (overlaySetup === setup && hasSameSize) return;
  overlaySetup = setup;
  overlay.width = canvas.width;
  overlay.height = canvas.height;
  const context = freshContext(overlay);
  drawPoints(context, box, setup);
  if (setup.classes.length > MAX_UNNAMED_CLASSES) nameClasses(context, box, setup);
  drawAxes(context, box, setup);
}

/** Draws the training points as dots, and the dev points as hollow squares on top of them. */
function drawPoints(context, box, setup) {
  const radius = setup.positions.length > MAX_LARGE_POINTS ? 3 : 4;
  const points = setup.positions.map((position, i) => ({
    pixel: pixelAt(box, position),
    colour: cssColour(setup.colours[setup.labels[i]]),
    isDev: setup.isDev[i],
  }));
  for (const { pixel, colour } of points.filter((point) => !point.isDev)) {
    context.beginPath();
    context.arc(...pixel, radius, 0, 2 * Math.PI);
    paint(context, colour, "white", 0.7);
  }
  const side = 1.6 * radius;
  for (const { pixel, colour } of points.filter((point) => point.isDev)) {
    const [x, y] = pixel;
    context.beginPath();
    context.rect(x - side / 2, y - side / 2, side, side);
    paint(context, "white", colour, 1.5);
  }
}

function paint(context, fillColour, edgeColour, edgeWidth) {
  context.fillStyle = fillColour;
  context.strokeStyle = edgeColour;
  context.lineWidth = edgeWidth;
  context.fill();
  context.stroke();
}

/** Writes each class's name in the middle of its points, with a white edge. */
function nameClasses(context, box, setup) {
  context.strokeStyle = "white";
  context.lineWidth = 3;
  context.textAlign = "center";
  for (const [label, name] of setup.classes.entries()) {
    const positions = setup.positions.filter((_, i) => setup.labels[i] === label);
    if (!positions.length) continue;
    const middleX = median(positions.map((position) => position[0]));
    const middleY = median(positions.map((position) => position[1]));
    const [x, y] = pixelAt(box, [middleX, middleY]);
    const text = truncate(context, name, 80);
    context.strokeText(text, x, y);
    drawLabel(context, text, x, y, "center", "ink");
  }
}

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.floor(sorted.length / 2)];
}

function drawAxes(context, box, setup) {
  context.strokeStyle = colourOf("line");
  context.lineWidth = 1;
  context.strokeRect(box.x - 0.5, box.y - 0.5, box.width + 1, box.height + 1);

  // Each axis is written from the plot's bottom left corner, and the y axis runs upwards.
  context.translate(box.x, box.y + box.height);
  drawAxis(context, setup, 0, box.width, { ticks: 10, title: 24 });
  context.rotate(-Math.PI / 2);
  drawAxis(context, setup, 1, box.height, { ticks: -10, title: -26 });
}

/** Writes an axis's ticks and its column's name, at these offsets from the plot's edge. */
function drawAxis(context, setup, axis, length, offsets) {
  const least = setup.bounds[0][axis];
  const greatest = setup.bounds[1][axis];
  for (const value of ticks(least, greatest, 6)) {
    const share = (value - least) / (greatest - least);
    const text = value.toLocaleString("en", { maximumSignificantDigits: 8 }).replace("-", "−");
    drawLabel(context, text, share * length, offsets.ticks, "center");
  }
  const title = truncate(context, setup.columns[axis], length);
  drawLabel(context, title, length / 2, offsets.title, "center", "ink");
}
