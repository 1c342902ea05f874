// Stacked sizes along tiles or steps, against a capacity, with one position selected.

import { addTooltip } from "./dom.js";
import { integer, size } from "./format.js";
import { Surface, clamp, ticks } from "./surface.js";

/**
 * @typedef {object} Plot
 * @property {{colour: string, values: ArrayLike<number>}[]} layers From the bottom up.
 * @property {number} capacity
 * @property {number} selected
 */

const [LEFT, TOP, BOTTOM, HEIGHT] = [64, 24, 40, 250];
/** A capacity that is this many times the peak is left off the chart, which it would flatten. */
const FAR = 8;

/** @type {(layers: Plot["layers"], index: number) => number} */
export const totalAt = (layers, index) => layers.reduce((total, { values }) => total + values[index], 0);

/** The position in [first, end) with the greatest total. @type {(layers: Plot["layers"], first?: number, end?: number) => number} */
export function peakOf(layers, first = 0, end = layers[0].values.length) {
  let peak = first;
  for (let index = first + 1; index < end; index++) if (totalAt(layers, index) > totalAt(layers, peak)) peak = index;
  return peak;
}

/**
 * @param {string} label
 * @param {string} axis What the positions are.
 * @param {() => Plot} plot
 * @param {(index: number) => string[]} describe
 * @param {(index: number) => void} select
 */
export function byteChart(label, axis, plot, describe, select) {
  const count = plot().layers[0].values.length;
  /** A column of pixels stands for the fullest position in it. @param {number} x */
  function positionAt(x) {
    const [first, end] = [x, x + 1].map((edge) => Math.floor(((edge - LEFT) * count) / (surface.width - LEFT)));
    return peakOf(plot().layers, clamp(first, 0, count - 1), Math.min(end, count));
  }

  function paint() {
    const { layers, capacity, selected } = plot();
    const { width } = surface;
    const peak = Math.max(totalAt(layers, peakOf(layers)), 1);
    const top = 1.08 * (capacity > FAR * peak ? peak : Math.max(peak, capacity));
    /** @param {number} bytes */
    const yOf = (bytes) => HEIGHT - BOTTOM - ((HEIGHT - BOTTOM - TOP) * bytes) / top;
    /** @param {number} index */
    const xOf = (index) => LEFT + ((width - LEFT) * (index + 0.5)) / count;

    for (const bytes of ticks(0, top, 6, true)) {
      surface.box("line", LEFT, Math.round(yOf(bytes)), width, 1);
      surface.text("faint", size(bytes), LEFT - 8, yOf(bytes), "right");
    }
    for (const index of ticks(0, count - 1, width / 90)) surface.tickLabel(integer(index), xOf(index), yOf(0) + 13);
    surface.text("faint", axis, (LEFT + width) / 2, HEIGHT - 8, "center");

    for (let x = LEFT; x < width; x++) {
      const index = positionAt(x);
      let below = 0;
      for (const { colour, values } of layers) {
        surface.box(colour, x, yOf(below + values[index]), 1, yOf(below) - yOf(below + values[index]));
        below += values[index];
      }
    }
    if (capacity <= top) {
      for (let x = LEFT; x < width; x += 10) surface.box("ink", x, yOf(capacity) - 1, 6, 2);
    }
    const note = capacity > top ? "is above this scale" : "is the dashed line";
    surface.text("faint", `The capacity, ${size(capacity)}, ${note}`, width, 8, "right");
    surface.box("ink", xOf(selected) - 0.75, TOP, 1.5, yOf(0) - TOP + 4);
  }

  const surface = new Surface(label, () => HEIGHT, paint);
  const { canvas } = surface;
  canvas.classList.add("pickable", "keyed");
  addTooltip(canvas, (x) => (x < LEFT ? undefined : describe(positionAt(x))));
  canvas.addEventListener("click", ({ offsetX }) => select(positionAt(offsetX)));
  canvas.addEventListener("keydown", ({ key, shiftKey }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (by) select(clamp(plot().selected + by * (shiftKey ? 32 : 1), 0, count - 1));
  });
  return surface;
}
