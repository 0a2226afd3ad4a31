// The plane: regions, boundaries and points, or one unit at full size. It is also where points are drawn.

import { byId } from "./elements.js";
import { ARROWS, begin, colourOf, css, drawSquare, truncated, label, shaded, ticks, tinted, unpack } from "./canvas.js";

const canvas = byId("plane");
const LEFT = 34;
const BOTTOM = 32;
const ERASER = 0.04; // its radius, as in session.py
const KEY_STEP = 0.025;
const STROKE_SPACING = 0.02;
const MOST_UNLABELLED_CLASSES = 10; // with more classes than this, each is also named on the plane

let pen = [0.5, 0.5]; // a position: from [0, 0] at the bottom left to [1, 1]
let pointsLayer = { setup: null };

const frameBox = () => ({ x: LEFT, y: 1, width: canvas.clientWidth - LEFT - 1, height: canvas.clientHeight - BOTTOM });
const pixel = (box, [x, y]) => [box.x + x * box.width, box.y + (1 - y) * box.height];
const clamped = (value) => Math.min(1, Math.max(0, value));

export function drawPlane(setup, images, isErasing) {
  const { context, width, height } = begin(canvas);
  const box = frameBox();
  if (images?.unit) {
    const shades = unpack(images.unit.image);
    drawSquare(context, shaded(shades, Math.sqrt(shades.length), 0.5), 0, box);
  } else if (images) {
    drawRegions(context, box, setup, images);
  }
  context.drawImage(pointsAndAxes(setup, box), 0, 0, width, height);
  if (images && !images.unit) drawBoundaries(context, box, images.boundaries);
  if (canvas.matches(":focus-visible") || (isErasing && canvas.matches(":hover"))) {
    const radius = isErasing ? ERASER : 0.015;
    context.beginPath();
    context.ellipse(...pixel(box, pen), radius * box.width, radius * box.height, 0, 0, 2 * Math.PI);
    context.stroke();
  }
}

/** `onDraw` gets each position that is drawn on and its stroke's number, and `onMove` hears that the pen has moved. */
export function listenToPlane(onDraw, onMove) {
  let lastDrawn = null;
  let stroke = 0;
  const follow = (event) => {
    const box = frameBox();
    pen = [(event.offsetX - box.x) / box.width, 1 - (event.offsetY - box.y) / box.height];
    const isInside = pen.every((value) => value === clamped(value));
    const hasMovedOn = !lastDrawn || Math.hypot(pen[0] - lastDrawn[0], pen[1] - lastDrawn[1]) >= STROKE_SPACING;
    if (canvas.hasPointerCapture(event.pointerId) && isInside && hasMovedOn) onDraw((lastDrawn = pen), stroke);
    pen = pen.map(clamped);
    onMove();
  };
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    lastDrawn = null;
    stroke++;
    follow(event);
  };
  canvas.onpointermove = follow;
  canvas.onpointerleave = canvas.onfocus = canvas.onblur = onMove;
  canvas.onkeydown = (event) => {
    const arrow = ARROWS[event.key];
    if (arrow) pen = [clamped(pen[0] + KEY_STEP * arrow[0]), clamped(pen[1] - KEY_STEP * arrow[1])];
    else if (event.key === "Enter" || event.key === " ") onDraw(pen, ++stroke);
    else return;
    event.preventDefault();
    onMove();
  };
}

function drawRegions(context, box, setup, images) {
  const predictions = unpack(images.predictions);
  const confidence = unpack(images.confidence);
  const side = Math.sqrt(predictions.length);
  const colourAt = (i) => setup.colours[predictions[i]];
  drawSquare(context, tinted(side, side, colourAt, (i) => 0.04 + (0.3 * confidence[i]) / 255), 0, box);
}

function drawBoundaries(context, box, boundaries) {
  context.beginPath();
  for (const line of boundaries) {
    context.moveTo(...pixel(box, line));
    for (let i = 2; i < line.length; i += 2) context.lineTo(...pixel(box, [line[i], line[i + 1]]));
  }
  Object.assign(context, { strokeStyle: colourOf("ink"), lineWidth: 1.6, lineJoin: "round" });
  context.stroke();
}

/** These don't change from frame to frame, so they are drawn once for each setup and size. */
function pointsAndAxes(setup, box) {
  const { width, height } = canvas;
  if (pointsLayer.setup !== setup || pointsLayer.image.width !== width || pointsLayer.image.height !== height) {
    const image = Object.assign(pointsLayer.image ?? document.createElement("canvas"), { width, height });
    const context = image.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { font: canvas.getContext("2d").font, textBaseline: "middle" });
    drawPoints(context, box, setup);
    if (setup.classes.length > MOST_UNLABELLED_CLASSES) nameClasses(context, box, setup);
    drawAxes(context, box, setup);
    pointsLayer = { setup, image };
  }
  return pointsLayer.image;
}

function drawPoints(context, box, setup) {
  const radius = setup.positions.length > 400 ? 3 : 4;
  for (const ofDev of [false, true]) {
    setup.positions.forEach((position, i) => {
      if (setup.isDev[i] !== ofDev) return;
      const [x, y] = pixel(box, position);
      const colour = css(setup.colours[setup.labels[i]]);
      context.beginPath();
      if (ofDev) context.rect(x - 0.8 * radius, y - 0.8 * radius, 1.6 * radius, 1.6 * radius);
      else context.arc(x, y, radius, 0, 2 * Math.PI);
      context.fillStyle = ofDev ? "white" : colour;
      context.strokeStyle = ofDev ? colour : "white";
      context.lineWidth = ofDev ? 1.5 : 0.7;
      context.fill();
      context.stroke();
    });
  }
}

function nameClasses(context, box, setup) {
  const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
  Object.assign(context, { strokeStyle: "white", lineWidth: 3, textAlign: "center" });
  setup.classes.forEach((name, index) => {
    const own = setup.positions.filter((_, i) => setup.labels[i] === index);
    if (!own.length) return;
    const [x, y] = pixel(box, [0, 1].map((axis) => median(own.map((position) => position[axis]))));
    const text = truncated(context, name, 80);
    context.strokeText(text, x, y);
    label(context, text, x, y, "center", "ink");
  });
}

function drawAxes(context, box, setup) {
  const [least, greatest] = setup.bounds;
  const share = (value, axis) => (value - least[axis]) / (greatest[axis] - least[axis]);
  const text = (value) => value.toLocaleString("en", { maximumSignificantDigits: 8 }).replace("-", "−");
  const bottom = box.y + box.height;
  Object.assign(context, { strokeStyle: colourOf("line"), lineWidth: 1 });
  context.strokeRect(box.x - 0.5, box.y - 0.5, box.width + 1, box.height + 1);
  for (const value of ticks(least[0], greatest[0], 6)) {
    label(context, text(value), box.x + share(value, 0) * box.width, bottom + 10, "center");
  }
  label(context, truncated(context, setup.columns[0], box.width), box.x + box.width / 2, bottom + 24, "center", "ink");
  context.rotate(-Math.PI / 2);
  for (const value of ticks(least[1], greatest[1], 6)) {
    label(context, text(value), share(value, 1) * box.height - bottom, box.x - 10, "center");
  }
  label(context, truncated(context, setup.columns[1], box.height), box.height / 2 - bottom, box.x - 26, "center", "ink");
}
