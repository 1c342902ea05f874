// Each op's arithmetic against the bytes that it moves, under the rates that the chip allows.

import { operationAt } from "./data.js";
import { addTooltip, card, legend } from "./dom.js";
import { compact, percent, rate } from "./format.js";
import { Surface } from "./surface.js";

/** @import {Child} from "./dom.js" */
/** @import {Session} from "./session.js" */

const [LEFT, TOP, BOTTOM, HEIGHT] = [56, 26, 40, 320];
const MOST_POINTS = 2000;

/** The powers of ten around some figures, as exponents. @param {number[]} figures */
function decades(figures) {
  const low = Math.floor(Math.log10(Math.min(...figures)) - 0.1);
  return Array.from({ length: Math.ceil(Math.log10(Math.max(...figures)) + 0.1) - low + 1 }, (_, index) => low + index);
}

/** @type {(session: Session) => Child} */
export function rooflineCard(session) {
  const { profile, run, machine } = session;
  const products = profile.steps.filter(({ kind, bound }) => kind === "compute" && bound > 0);
  const multiplies = new Set(products.map(({ operation }) => operation));
  const points = run.costs
    .filter(({ flops, bytes, cycles }) => flops > 0 && bytes > 0 && cycles > 0)
    .slice(0, MOST_POINTS)
    .map(({ operation, flops, bytes, cycles }) => ({ operation, cycles, x: flops / bytes, y: flops / cycles }));
  if (points.length === 0) return null;
  const { matrix, exchange } = profile.peaks;
  const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => y)];
  const [across, up] = [
    decades([...xs, ...(matrix && exchange ? [matrix / exchange] : [])]),
    decades([...ys, ...(matrix ? [matrix] : [])]),
  ];

  /** @type {(figure: number, exponents: number[]) => number} */
  const along = (figure, exponents) => (Math.log10(figure) - exponents[0]) / (exponents.length - 1);
  /** @param {number} x */
  const xOf = (x) => LEFT + (surface.width - LEFT - 16) * along(x, across);
  /** @param {number} y */
  const yOf = (y) => HEIGHT - BOTTOM - (HEIGHT - BOTTOM - TOP) * along(y, up);
  /** @param {number} x */
  const roofAt = (x) => Math.min(matrix || Infinity, exchange * x || Infinity);

  function paint() {
    const { pen, width } = surface;
    for (const exponent of across) {
      surface.box("line", Math.round(xOf(10 ** exponent)), TOP, 1, HEIGHT - BOTTOM - TOP);
      surface.tickLabel(compact(10 ** exponent), xOf(10 ** exponent), HEIGHT - BOTTOM + 13);
    }
    for (const exponent of up) {
      surface.box("line", LEFT, Math.round(yOf(10 ** exponent)), width - LEFT - 16, 1);
      surface.text("faint", compact(10 ** exponent), LEFT - 8, yOf(10 ** exponent), "right");
    }
    surface.text("faint", "FLOPs a cycle", 0, 8);
    surface.text("faint", "FLOPs for each byte moved", (LEFT + width) / 2, HEIGHT - 8, "center");
    for (let step = 0; step <= 2 * width; step++) {
      const x = 10 ** (across[0] + ((across.length - 1) * step) / (2 * width));
      const y = yOf(roofAt(x));
      if (y >= TOP && y <= HEIGHT - BOTTOM) surface.box("ink", xOf(x) - 0.75, y - 0.75, 1.5, 1.5);
    }
    pen.globalAlpha = 0.65;
    for (const { operation, cycles, x, y } of points) {
      pen.fillStyle = surface.colour(multiplies.has(operation) ? "compute" : "host_io");
      pen.beginPath();
      pen.arc(xOf(x), yOf(y), 2.5 + 7 * Math.sqrt(cycles / points[0].cycles), 0, 2 * Math.PI);
      pen.fill();
    }
  }

  /** @type {(x: number, y: number) => (typeof points)[number] | undefined} */
  const pointAt = (x, y) => points.findLast((point) => Math.hypot(xOf(point.x) - x, yOf(point.y) - y) < 7);
  const surface = new Surface("Roofline", () => HEIGHT, paint);
  surface.canvas.classList.add("pickable");
  surface.canvas.addEventListener("click", ({ offsetX, offsetY }) => {
    const point = pointAt(offsetX, offsetY);
    if (point) session.goTo({ operation: point.operation });
  });
  addTooltip(surface.canvas, (x, y) => {
    const point = pointAt(x, y);
    if (!point) return undefined;
    const reached = Number.isFinite(roofAt(point.x)) ? `, ${percent(point.y / roofAt(point.x))} of its roof` : "";
    return [
      operationAt(profile, point.operation).title,
      `${compact(point.y)} FLOPs a cycle${reached}`,
      `${rate(point.x)} for each byte`,
    ];
  });
  return card(
    "Roofline",
    `The slope is the exchange of ${machine.tiles - machine.io_tiles} tiles, and the flat is their matrix units. ` +
      "Larger dots take longer. An op far below both is held back by barriers, or by idle tiles.",
    surface.canvas,
    legend([
      { name: "Products", colour: "compute" },
      { name: "Other arithmetic", colour: "host_io" },
    ]),
  );
}
