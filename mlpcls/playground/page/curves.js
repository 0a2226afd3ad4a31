// The two loss curves, with the best epoch and the one on show.

import { byId, short } from "./elements.js";
import { begin, colourOf, label, ticks } from "./canvas.js";

const canvas = byId("curves");
const LEFT = 34;
const BEST = "#e69f00";

export function drawCurves(frame) {
  const { context, width, height } = begin(canvas);
  const { epochs, train, dev } = frame?.curves ?? { epochs: [], train: [], dev: [] };
  const top = 1.05 * Math.max(0, ...train, ...dev) || 1;
  const last = Math.max(frame?.latest ?? 0, 10);
  const bottom = height - 17;
  const xOf = (epoch) => LEFT + (epoch / last) * (width - LEFT - 2);
  const yOf = (loss) => bottom - (loss / top) * (bottom - 6);
  const stroke = (points, colour, thickness, dashes = []) => {
    context.beginPath();
    for (const point of points) context.lineTo(...point);
    Object.assign(context, { strokeStyle: colour, lineWidth: thickness, lineJoin: "round" });
    context.setLineDash(dashes);
    context.stroke();
  };

  for (const loss of ticks(0, top, 4)) {
    stroke([[LEFT, yOf(loss)], [width, yOf(loss)]], colourOf("line"), loss ? 0.5 : 1);
    label(context, loss < 1000 ? short(loss) : loss.toExponential(0).replace("+", ""), LEFT - 3, yOf(loss), "right");
  }
  for (const epoch of ticks(0, (1 - 70 / width) * last, 5)) {
    label(context, epoch.toLocaleString("en"), xOf(epoch), height - 7, "center");
  }
  label(context, "epoch", width, height - 7, "right");
  if (!frame?.latest) return;

  const upright = (epoch) => [[xOf(epoch), 4], [xOf(epoch), bottom]];
  if (frame.best) stroke(upright(frame.best), BEST, 2);
  if (frame.epoch < frame.latest && frame.epoch !== frame.best) stroke(upright(frame.epoch), colourOf("quiet"), 1);
  const along = (losses) => losses.flatMap((loss, i) => (loss === null ? [] : [[xOf(epochs[i]), yOf(loss)]]));
  stroke(along(train), colourOf("quiet"), 2, [4, 3]);
  stroke(along(dev), colourOf("ink"), 2);
}
