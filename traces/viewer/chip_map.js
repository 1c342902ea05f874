// An IPU's tiles as a grid, shaded by one figure.

import { addTooltip } from "./dom.js";
import { integer } from "./format.js";
import { Surface, clamp } from "./surface.js";

/** @import {Machine} from "./data.js" */
/** @import {Format} from "./format.js" */

/** @typedef {{values: ArrayLike<number>, top: number, format: Format}} Shading Values over `top` are faults. */

/** As on the chip: sixteen columns of four tiles. */
const TILES_PER_ROW = 64;
const LEFT = 72;
const SCALE_HEIGHT = 34;
const SCALE_WIDTH = 140;

/** @type {(machine: Machine, shade: () => Shading) => Surface} */
export function chipMap(machine, shade) {
  const perRow = Math.min(TILES_PER_ROW, machine.tiles);
  const rows = Math.ceil(machine.tiles / perRow);
  /** @param {number} width */
  const cellSize = (width) => clamp(Math.floor((width - LEFT) / perRow), 2, 20);
  let shading = shade();

  /** @param {Surface} surface */
  function paint(surface) {
    shading = shade();
    const { values, top, format } = shading;
    const [low, high] = [surface.channels("ramp-low"), surface.channels("ramp-high")];
    /** @type {(share: number, x: number, y: number, width: number, height: number) => void} */
    const shaded = (share, ...box) => {
      const mixed = low.map((channel, index) => Math.round(channel + share * (high[index] - channel)));
      surface.pen.fillStyle = share > 1 ? surface.colour("bad") : `rgb(${mixed.join(" ")})`;
      surface.pen.fillRect(...box);
    };
    const cell = cellSize(surface.width);
    for (let tile = 0; tile < machine.tiles; tile++) {
      const [x, y] = [LEFT + cell * (tile % perRow), cell * Math.floor(tile / perRow)];
      shaded(values[tile] / top, x, y, cell - 1, cell - 1);
      if (tile >= machine.tiles - machine.io_tiles) surface.box("host_io", x, y + cell - 4, cell - 1, 3);
      if (tile % ((cell < 5 ? 8 : 4) * perRow) === 0)
        surface.text("faint", `tile ${integer(tile)}`, LEFT - 8, Math.max(y + cell / 2, 7), "right");
    }
    const y = rows * cell + SCALE_HEIGHT / 2;
    for (let x = 0; x < SCALE_WIDTH; x++) shaded(x / SCALE_WIDTH, LEFT + x, y - 5, 2, 10);
    surface.text("faint", "0", LEFT - 8, y, "right");
    surface.text("faint", format(top), LEFT + SCALE_WIDTH + 8, y);
    if (machine.io_tiles === 0 || surface.width < LEFT + SCALE_WIDTH + 150) return;
    surface.box("host_io", LEFT + SCALE_WIDTH + 90, y - 1, 12, 3);
    surface.text("faint", "IO tile", LEFT + SCALE_WIDTH + 108, y);
  }

  const surface = new Surface("Chip map", (width) => rows * cellSize(width) + SCALE_HEIGHT, paint);
  addTooltip(surface.canvas, (x, y) => {
    const [column, row] = [x - LEFT, y].map((offset) => Math.floor(offset / cellSize(surface.width)));
    const tile = row * perRow + column;
    if (column < 0 || column >= perRow || tile >= machine.tiles) return undefined;
    return [`Tile ${tile}`, shading.format(shading.values[tile])];
  });
  return surface;
}
