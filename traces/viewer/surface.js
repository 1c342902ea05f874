// A canvas that fills its container's width, with the theme's colours and the page's type.

import { h } from "./dom.js";

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/**
 * Round whole numbers in [low, high], at most about `count` of them.
 * @type {(low: number, high: number, count: number, binary?: boolean) => number[]}
 */
export function ticks(low, high, count, binary = false) {
  const least = Math.max((high - low) / Math.max(count, 1), 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = binary ? 2 ** Math.ceil(Math.log2(least)) : decade * ([1, 2, 5].find((n) => n * decade >= least) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step + 0);
}

export class Surface {
  /** @type {Map<string, string>} */
  #colours = new Map();
  #isDue = false;
  width = 0;

  /**
   * @param {string} label
   * @param {(width: number) => number} heightFor
   * @param {(surface: Surface) => void} paint
   */
  constructor(label, heightFor, paint) {
    this.canvas = h("canvas", { role: "img", "aria-label": label, tabindex: 0, repaint: () => this.repaint() });
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.heightFor = heightFor;
    this.paint = paint;
    this.canvas.style.height = `${heightFor(800)}px`;
    new ResizeObserver(() => this.repaint()).observe(this.canvas);
  }

  get height() {
    return this.heightFor(this.width);
  }

  repaint() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      this.width = this.canvas.clientWidth;
      if (this.width === 0) return;
      this.canvas.style.height = `${this.height}px`;
      this.canvas.width = Math.round(this.width * devicePixelRatio);
      this.canvas.height = Math.round(this.height * devicePixelRatio);
      this.pen.scale(devicePixelRatio, devicePixelRatio);
      this.pen.font = `12px ${getComputedStyle(this.canvas).fontFamily}`;
      this.pen.textBaseline = "middle";
      this.#colours.clear();
      this.paint(this);
    });
  }

  /** The value of a CSS variable, as #rrggbb. @param {string} name */
  colour(name) {
    const value = this.#colours.get(name) ?? getComputedStyle(this.canvas).getPropertyValue(`--${name}`).trim();
    this.#colours.set(name, value);
    return value;
  }

  /** @param {string} name */
  channels(name) {
    return [1, 3, 5].map((at) => parseInt(this.colour(name).slice(at, at + 2), 16));
  }

  /** @type {(colour: string, x: number, y: number, width: number, height: number) => void} */
  box(colour, x, y, width, height) {
    this.pen.fillStyle = this.colour(colour);
    this.pen.fillRect(x, y, width, height);
  }

  /** @type {(x: number, y: number, width: number, height: number) => void} */
  outline(x, y, width, height) {
    this.pen.strokeStyle = this.colour("ink");
    this.pen.lineWidth = 2;
    this.pen.strokeRect(x, y, width, height);
  }

  /** @type {(colour: string, text: string, x: number, y: number, align?: CanvasTextAlign) => void} */
  text(colour, text, x, y, align = "left") {
    this.pen.fillStyle = this.colour(colour);
    this.pen.textAlign = align;
    this.pen.fillText(text, x, y);
  }

  /** An axis label, unless the canvas's edge would cut it. @type {(text: string, x: number, y: number) => void} */
  tickLabel(text, x, y) {
    if (x + this.pen.measureText(text).width / 2 <= this.width) this.text("faint", text, x, y, "center");
  }

  /**
   * As much of a path as fits. Neighbours differ in their numbers and their ends, so the parts with neither go first.
   * @type {(text: string, width: number) => string}
   */
  shorten(text, width) {
    const parts = text.split("/");
    const joined = () => parts.join("/").replace(/…(\/…)+/g, "…");
    const overflow = () => this.pen.measureText(joined()).width / width;
    for (let index = 0; index < parts.length - 2 && overflow() > 1; index++) {
      if (!/\d/.test(parts[index])) parts[index] = "…";
    }
    if (overflow() <= 1) return joined();
    const numbered = `${parts
      .slice(0, -1)
      .filter((part) => /\d/.test(part))
      .join("/")}…`.replace(/^.*?(?=.{12}$)/, "");
    const kept = Math.floor(joined().length / overflow()) - 2 - numbered.length;
    return kept > 2 ? numbered + joined().slice(-kept) : "";
  }
}
