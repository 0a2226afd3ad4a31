// The two loss curves, with a line at the best epoch and one at the epoch on show.

import { clearCanvas, colourOf, drawLabel, ticks } from "./canvas.js";
import { byId, threeDigits, withCommas } from "./elements.js";

const MARGIN = { left: 34, right: 2, top: 6, bottom: 17 };
const TITLE_WIDTH = 70; // no tick comes this near the right end, where "epoch" stands
const MIN_EPOCHS = 10; // on the axis
const BEST_COLOUR = "#e69f00";

export function drawCurves(frame) {
  const { context, width, height } = clearCanvas(byId("curves"));
  const { epochs, train, dev } = frame?.curves ?? { epochs: [], train: [], dev: [] };
  const maxLoss = 1.05 * Math.max(0, ...train, ...dev) || 1;
  const maxEpoch = Math.max(frame?.epochsTrained ?? 0, MIN_EPOCHS);
  const bottom = height - MARGIN.bottom;
  const xOf = (epoch) => MARGIN.left + (epoch / maxEpoch) * (width - MARGIN.left - MARGIN.right);
  const yOf = (loss) => bottom - (loss / maxLoss) * (bottom - MARGIN.top);

  for (const loss of ticks(0, maxLoss, 4)) {
    const y = yOf(loss);
    const thickness = loss === 0 ? 1 : 0.5;
    drawLine(context, [MARGIN.left, width], [y, y], colourOf("line"), thickness);
    drawLabel(context, lossLabel(loss), MARGIN.left - 3, y, "right");
  }
  for (const epoch of ticks(0, (1 - TITLE_WIDTH / width) * maxEpoch, 5)) {
    drawLabel(context, withCommas(epoch), xOf(epoch), height - 7, "center");
  }
  drawLabel(context, "epoch", width, height - 7, "right");
  if (!frame?.epochsTrained) return;

  function markEpoch(epoch, colour, thickness) {
    drawLine(context, [xOf(epoch), xOf(epoch)], [4, bottom], colour, thickness);
  }
  function drawCurve(losses, colour, dashes) {
    // A loss is null where it overflowed, or where there are no dev points.
    const xs = epochs.filter((_, i) => losses[i] !== null).map(xOf);
    const ys = losses.filter((loss) => loss !== null).map(yOf);
    drawLine(context, xs, ys, colour, 2, dashes);
  }
  if (frame.best) markEpoch(frame.best, BEST_COLOUR, 2);
  if (frame.epoch < frame.epochsTrained && frame.epoch !== frame.best) {
    markEpoch(frame.epoch, colourOf("quiet"), 1);
  }
  drawCurve(train, colourOf("quiet"), [4, 3]);
  drawCurve(dev, colourOf("ink"), []);
}

function drawLine(context, xs, ys, colour, thickness, dashes = []) {
  context.beginPath();
  xs.forEach((x, i) => context.lineTo(x, ys[i]));
  context.strokeStyle = colour;
  context.lineWidth = thickness;
  context.lineJoin = "round";
  context.setLineDash(dashes);
  context.stroke();
}

/** Returns a text that fits the margin, such as "0.25" or "2e6". */
function lossLabel(loss) {
  if (loss < 1000) return threeDigits(loss);
  return loss.toExponential(0).replace("+", "");
}
