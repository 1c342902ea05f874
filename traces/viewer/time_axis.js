// The stretch of a run that is in view, and the charts that zoom and pan it.

import { button, h, hint } from "./dom.js";
import { integer } from "./format.js";
import { Surface, clamp, ticks } from "./surface.js";

/** @import {Span} from "./trace.js" */

export const GUTTER = 132;
export const AXIS_HEIGHT = 26;
const FEWEST_CYCLES = 20;
const CLICK_SLACK = 4;

export class TimeRange {
  start = 0;
  /** Called after each change. @type {(() => void)[]} */
  watchers = [];

  /** @param {number} limit */
  constructor(limit) {
    this.limit = this.end = Math.max(limit, 1);
  }

  get length() {
    return this.end - this.start;
  }

  /** @type {(start: number, length: number) => void} */
  set(start, length) {
    length = Math.min(Math.max(length, FEWEST_CYCLES), this.limit);
    this.start = clamp(start, 0, this.limit - length);
    this.end = this.start + length;
    for (const watcher of this.watchers) watcher();
  }

  reset() {
    this.set(0, this.limit);
  }

  /** @type {(factor: number, pivot?: number) => void} */
  zoom(factor, pivot = this.start + this.length / 2) {
    factor = Math.max(factor, FEWEST_CYCLES / this.length);
    this.set(pivot - (pivot - this.start) * factor, this.length * factor);
  }

  /** @param {number} share Of the length in view. */
  pan(share) {
    this.set(this.start + share * this.length, this.length);
  }

  /** @type {(span: Span, margin: number) => void} `margin` is in lengths of the span, on each side. */
  frame({ start, end }, margin) {
    this.set(start - margin * (end - start), (1 + 2 * margin) * (end - start));
  }

  /** @param {Span} span */
  reveal({ start, end }) {
    if (end <= this.start || start >= this.end) this.set((start + end - this.length) / 2, this.length);
  }
}

/** Zoom buttons, and the range in words. @param {TimeRange} range */
export function rangeControls(range) {
  const readout = h("output", { "aria-label": "Range in view" });
  const update = () => (readout.textContent = `Cycles ${integer(range.start)} to ${integer(range.end)}`);
  range.watchers.push(update);
  update();
  return h(
    "span",
    { class: "range" },
    readout,
    button("Zoom in", () => range.zoom(0.5)),
    button("Zoom out", () => range.zoom(2)),
    button("Whole run", () => range.reset()),
  );
}

/** @param {string} more */
export const gestureHint = (more = "") =>
  hint(`Drag or A, D to pan. Ctrl-scroll, Shift-drag or W, S to zoom; 0 shows all. ${more}`);

/** A canvas with labels on its left and cycles along its top. */
export class TimeChart extends Surface {
  /** @type {(x: number, y: number) => void} */
  onClick = () => {};
  /** @type {Span | undefined} */
  #marked;

  /**
   * @param {string} label
   * @param {TimeRange} range
   * @param {number} height Below the axis.
   * @param {(chart: TimeChart) => void} paint
   */
  constructor(label, range, height, paint) {
    super(
      label,
      () => AXIS_HEIGHT + height,
      () => {
        this.#paintAxis();
        paint(this);
        this.#paintMark();
      },
    );
    this.range = range;
    range.watchers.push(() => this.repaint());
    this.canvas.classList.add("pannable", "keyed");
    this.canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.canvas.addEventListener("pointerdown", (event) => this.#drag(event));
    this.canvas.addEventListener("keydown", (event) => this.#key(event));
  }

  get plotWidth() {
    return Math.max(this.width - GUTTER, 1);
  }

  /** Kept within the plot. @param {number} time */
  xOf(time) {
    return GUTTER + this.plotWidth * clamp((time - this.range.start) / this.range.length, 0, 1);
  }

  /** @param {number} x */
  timeAt(x) {
    return this.range.start + (this.range.length * (x - GUTTER)) / this.plotWidth;
  }

  #paintAxis() {
    this.text("faint", "cycles", GUTTER - 32, 9, "right");
    for (const time of ticks(this.range.start, this.range.end, this.plotWidth / 110)) {
      this.box("line", Math.round(this.xOf(time)), AXIS_HEIGHT - 7, 1, this.height);
      this.tickLabel(integer(time), this.xOf(time), 9);
    }
  }

  #paintMark() {
    if (!this.#marked) return;
    const left = this.xOf(this.#marked.start);
    this.pen.globalAlpha = 0.2;
    this.box("accent", left, AXIS_HEIGHT, this.xOf(this.#marked.end) - left, this.height);
  }

  /** A plain turn of the wheel is left to scroll the page. @param {WheelEvent} event */
  #wheel(event) {
    if (event.ctrlKey || event.metaKey) {
      this.range.zoom(Math.exp(clamp(event.deltaY / 100, -0.4, 0.4)), this.timeAt(event.offsetX));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.range.pan(event.deltaX / this.plotWidth);
    } else return;
    event.preventDefault();
  }

  /** @param {PointerEvent} down */
  #drag(down) {
    const held = this.timeAt(down.offsetX);
    let hasMoved = false;
    this.canvas.setPointerCapture(down.pointerId);
    this.canvas.onpointermove = ({ offsetX }) => {
      hasMoved ||= Math.abs(offsetX - down.offsetX) > CLICK_SLACK;
      if (!hasMoved) return;
      const time = this.timeAt(offsetX);
      if (down.shiftKey) this.#marked = { start: Math.min(held, time), end: Math.max(held, time) };
      else this.range.pan((held - time) / this.range.length);
      this.repaint();
    };
    this.canvas.onlostpointercapture = () => {
      if (this.#marked) this.range.frame(this.#marked, 0);
      if (!hasMoved) this.onClick(down.offsetX, down.offsetY);
      this.#marked = undefined;
      this.canvas.onpointermove = null;
    };
  }

  /** @param {KeyboardEvent} event */
  #key({ key, ctrlKey, metaKey }) {
    if (ctrlKey || metaKey) return;
    if (["w", "+", "="].includes(key)) this.range.zoom(0.7);
    if (["s", "-"].includes(key)) this.range.zoom(1 / 0.7);
    if (key === "a" || key === "d") this.range.pan(key === "a" ? -0.15 : 0.15);
    if (key === "0") this.range.reset();
  }
}
