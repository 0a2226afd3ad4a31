// What the three canvases share.

const style = getComputedStyle(document.documentElement);
export const colourOf = (name) => style.getPropertyValue(`--${name}`);
export const css = (rgb) => `rgb(${rgb.join(" ")})`;
export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const NEGATIVE = channels(colourOf("negative"));
const POSITIVE = channels(colourOf("positive"));

/** A cleared canvas's context, on which a unit is a CSS pixel. */
export function begin(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const wanted = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== wanted[0] || canvas.height !== wanted[1]) [canvas.width, canvas.height] = wanted;
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${style.fontFamily}`;
  context.textBaseline = "middle";
  return { context, width, height };
}

export function label(context, text, x, y, align, colour = "quiet") {
  context.fillStyle = colourOf(colour);
  context.textAlign = align;
  context.fillText(text, x, y);
}

export function truncated(context, text, room) {
  const letters = [...text].slice(0, 80);
  if (context.measureText(text).width <= room) return text;
  while (letters.length && context.measureText(`${letters.join("")}…`).width > room) letters.pop();
  return `${letters.join("")}…`;
}

/** Round values from `low` to `high`, about `n` of them. */
export function ticks(low, high, n) {
  const power = 10 ** Math.floor(Math.log10((high - low) / n));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= (high - low) / n);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(12)));
}

export function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

const scratch = document.createElement("canvas");

/** An image that is good until the next is made. Each pixel is white, tinted with a colour at some strength. */
export function tinted(width, height, colourAt, strengthAt) {
  const image = new ImageData(width, height);
  const pixels = image.data;
  for (let i = 0; i < width * height; i++) {
    const colour = colourAt(i);
    const strength = strengthAt(i);
    for (let channel = 0; channel < 3; channel++) pixels[4 * i + channel] = 255 - strength * (255 - colour[channel]);
    pixels[4 * i + 3] = 255;
  }
  Object.assign(scratch, { width, height });
  scratch.getContext("2d").putImageData(image, 0, 0);
  return scratch;
}

/** Units' outputs, in which 128 is zero. */
export function shaded(shades, width, mostStrength) {
  const colourAt = (i) => (shades[i] < 128 ? NEGATIVE : POSITIVE);
  return tinted(width, shades.length / width, colourAt, (i) => (mostStrength * Math.abs(shades[i] - 128)) / 127);
}

/** Draws the `index`th of an image's stacked squares. Its outermost pixels' centres lie on the box's edges. */
export function drawSquare(context, image, index, box) {
  const side = image.width;
  context.drawImage(image, 0.5, index * side + 0.5, side - 1, side - 1, box.x, box.y, box.width, box.height);
}
