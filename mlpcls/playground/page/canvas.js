// What the three canvases share. A box is { x, y, width, height }, in CSS pixels.

export const ARROWS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const ZERO_SHADE = 128; // in a heat map's bytes, which reach 127 from it either way
const MAX_LABEL_LETTERS = 80; // more fit nowhere, and would be slow to measure one by one

const pageStyle = getComputedStyle(document.documentElement);
const NEGATIVE = parseHex(colourOf("negative"));
const POSITIVE = parseHex(colourOf("positive"));
const scratch = document.createElement("canvas");

/** Returns one of the colours that style.css names. */
export function colourOf(name) {
  return pageStyle.getPropertyValue(`--${name}`);
}

export function cssColour([red, green, blue]) {
  return `rgb(${red} ${green} ${blue})`;
}

/** Turns "#rrggbb" into [red, green, blue]. */
function parseHex(hex) {
  return [1, 3, 5].map((start) => parseInt(hex.slice(start, start + 2), 16));
}

export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** Clears a canvas, and returns its size and a context on which a unit is a CSS pixel. */
export function clearCanvas(canvas) {
  const width = canvas.clientWidth;
  const height = canvas.clientHeight;
  const deviceWidth = Math.round(width * devicePixelRatio);
  const deviceHeight = Math.round(height * devicePixelRatio);
  if (canvas.width !== deviceWidth || canvas.height !== deviceHeight) {
    canvas.width = deviceWidth;
    canvas.height = deviceHeight;
  }
  return { context: freshContext(canvas), width, height };
}

/** Returns a canvas's context, cleared, scaled to CSS pixels, and with the page's font. */
export function freshContext(canvas) {
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${pageStyle.fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

export function drawLabel(context, text, x, y, align, colour = "quiet") {
  context.fillStyle = colourOf(colour);
  context.textAlign = align;
  context.fillText(text, x, y);
}

/** Returns the text, or as much of its start as fits that width with an ellipsis. */
export function truncate(context, text, maxWidth) {
  const fits = (candidate) => context.measureText(candidate).width <= maxWidth;
  if (fits(text)) return text;
  const letters = [...text].slice(0, MAX_LABEL_LETTERS);
  while (letters.length && !fits(`${letters.join("")}…`)) letters.pop();
  return `${letters.join("")}…`;
}

/** Returns about `count` round values from `low` to `high`. */
export function ticks(low, high, count) {
  const minStep = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= minStep);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  // Rounding turns 0.30000000000000004 into 0.3.
  return Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(12)));
}

export function decodeBytes(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/**
 * Returns an image in which pixel i is white, tinted with colourAt(i) at strengthAt(i).
 * It is valid only until the next one is made.
 */
export function tintedImage(width, height, colourAt, strengthAt) {
  const image = new ImageData(width, height);
  const pixels = image.data;
  for (let i = 0; i < width * height; i++) {
    const colour = colourAt(i);
    const strength = strengthAt(i);
    for (let channel = 0; channel < 3; channel++) {
      pixels[4 * i + channel] = 255 - strength * (255 - colour[channel]);
    }
    pixels[4 * i + 3] = 255; // opaque
  }
  scratch.width = width;
  scratch.height = height;
  scratch.getContext("2d").putImageData(image, 0, 0);
  return scratch;
}

/** Returns an image of units' outputs, with one colour for each sign. */
export function heatMapImage(shades, width, maxStrength) {
  const colourAt = (i) => (shades[i] < ZERO_SHADE ? NEGATIVE : POSITIVE);
  const strengthAt = (i) => (maxStrength * Math.abs(shades[i] - ZERO_SHADE)) / (ZERO_SHADE - 1);
  return tintedImage(width, shades.length / width, colourAt, strengthAt);
}

/** Draws one of an image's stacked squares, with its outer pixels' centres on the box's edges. */
export function drawSquare(context, image, index, box) {
  const side = image.width;
  const source = [0.5, index * side + 0.5, side - 1, side - 1];
  context.drawImage(image, ...source, box.x, box.y, box.width, box.height);
}
