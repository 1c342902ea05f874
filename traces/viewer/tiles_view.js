import { chipMap } from "./chip_map.js";
import { figureOnTile, forEachSpan } from "./data.js";
import { addTooltip, card, choice, h, hint, legend, link, numbers, toolbar } from "./dom.js";
import { integer, percent, size } from "./format.js";
import { preferences } from "./session.js";
import { ticks } from "./surface.js";
import { AXIS_HEIGHT, GUTTER, TimeChart, gestureHint, rangeControls } from "./time_axis.js";
import { STEP_KINDS, firstEndingAfter, kindOf, within } from "./trace.js";

/** @import {Shading} from "./chip_map.js" */
/** @import {Child} from "./dom.js" */
/** @import {Session} from "./session.js" */
/** @import {TraceEvent} from "./trace.js" */

const RASTER_HEIGHT = 368;

/** @type {(events: TraceEvent[], time: number) => TraceEvent | undefined} */
function eventAt(events, time) {
  const event = events[firstEndingAfter(events, time)];
  return event && event.start <= time ? event : undefined;
}

/** One row for each tile and one column for each instant. @type {(session: Session, chart: TimeChart) => void} */
function paintRaster({ trace, machine, ipu, alone }, chart) {
  const { plotWidth } = chart;
  const image = new ImageData(plotWidth, machine.tiles);
  const pixels = new Uint32Array(image.data.buffer);
  for (const group of [2 * ipu, 2 * ipu + 1]) {
    for (let x = 0; x < plotWidth; x++) {
      const time = chart.timeAt(GUTTER + x + 0.5);
      const event = eventAt(trace.ofGroup(group), time);
      if (!event || (alone && event !== alone)) continue;
      const [pixel] = new Uint32Array(Uint8Array.of(...chart.channels(kindOf(event).colour), 255).buffer);
      forEachSpan(trace.partOf(event).busy, (first, end, busy) => {
        if (event.start + busy > time) for (let tile = first; tile < end; tile++) pixels[tile * plotWidth + x] = pixel;
      });
    }
  }
  const full = new OffscreenCanvas(plotWidth, machine.tiles);
  full.getContext("2d")?.putImageData(image, 0, 0);
  chart.box("track", GUTTER, AXIS_HEIGHT, plotWidth, RASTER_HEIGHT);
  chart.pen.imageSmoothingEnabled = machine.tiles > RASTER_HEIGHT;
  chart.pen.drawImage(full, GUTTER, AXIS_HEIGHT, plotWidth, RASTER_HEIGHT);

  /** @param {number} tile */
  const yOf = (tile) => AXIS_HEIGHT + (RASTER_HEIGHT * tile) / machine.tiles;
  for (const tile of ticks(0, machine.tiles - 1, 8))
    chart.text("faint", integer(tile), GUTTER - 8, yOf(tile + 0.5), "right");
  const [firstIoTile] = trace.tilesOf(1);
  chart.text("ink", "Compute", 0, yOf(firstIoTile / 2) - 8);
  chart.text("ink", "tiles", 0, yOf(firstIoTile / 2) + 8);
  if (machine.io_tiles === 0) return;
  chart.text("ink", "IO tiles", 0, yOf(firstIoTile + machine.io_tiles / 2));
  chart.box("faint", GUTTER, Math.round(yOf(firstIoTile)), plotWidth, 1);
}

/** @param {Session} session */
function raster(session) {
  const { trace, machine, ipu, range } = session;
  const chart = new TimeChart("Tiles over time", range, RASTER_HEIGHT + 8, (self) => paintRaster(session, self));
  addTooltip(chart.canvas, (x, y) => {
    const tile = Math.floor(((y - AXIS_HEIGHT) / RASTER_HEIGHT) * machine.tiles);
    if (x < GUTTER || tile < 0 || tile >= machine.tiles) return undefined;
    const time = chart.timeAt(x);
    const event = eventAt(trace.ofGroup(2 * ipu + Number(tile >= trace.tilesOf(1)[0])), time);
    if (!event || (session.alone && event !== session.alone)) return [`Tile ${tile}: waiting`];
    const isBusy = event.start + figureOnTile(trace.partOf(event).busy, tile) > time;
    return [`Tile ${tile}: ${isBusy ? kindOf(event).name : "waiting"}`, event.step.name];
  });
  return chart;
}

/** The share of the range in view that each tile spent in one kind of step. @type {(session: Session, kind: string) => Shading} */
function load({ trace, machine, ipu, range, alone }, kind) {
  const changes = new Float64Array(machine.tiles + 1);
  for (const event of alone ? [alone] : [0, 1].flatMap((io) => within(trace.ofGroup(2 * ipu + io), range))) {
    if (event.step.kind !== kind) continue;
    forEachSpan(trace.partOf(event).busy, (first, end, busy) => {
      const cycles = Math.max(Math.min(event.start + busy, range.end) - Math.max(event.start, range.start), 0);
      changes[first] += cycles;
      changes[end] -= cycles;
    });
  }
  let cycles = 0;
  const values = changes.map((change) => Math.max((cycles += change), 0) / range.length);
  return { values, top: values.reduce((a, b) => Math.max(a, b)) || 1, format: percent };
}

/** Of the compute tiles, or of those of the step that is shown alone. @type {(session: Session, shading: Shading) => string} */
function extremes({ trace, alone }, { values, format }) {
  const [first, end] = trace.tilesOf(alone?.group ?? 0);
  let [most, least] = [first, first];
  for (let tile = first; tile < end; tile++) {
    if (values[tile] > values[most]) most = tile;
    if (values[tile] < values[least]) least = tile;
  }
  if (values[most] === values[least]) return `Every tile has ${format(values[most])}.`;
  return `Tile ${most} has the most, ${format(values[most])}, and tile ${least} the least, ${format(values[least])}.`;
}

/** @type {(session: Session) => Child[]} */
export function tilesView(session) {
  const { machine, profile, range, hasRun, alone } = session;
  const values = profile.memory[session.ipu % machine.ipus].including_gaps;
  /** @type {Record<string, () => Shading>} */
  const shadings = {
    ...(alone && { "The step": () => load(session, alone.step.kind) }),
    ...(hasRun &&
      !alone && {
        "Compute, in the range above": () => load(session, "compute"),
        "Exchange, in the range above": () => load(session, "exchange"),
      }),
    Memory: () => ({ values, top: machine.tile_bytes, format: size }),
  };
  const names = Object.keys(shadings);
  const chosen = () => (names.includes(preferences.shading) ? preferences.shading : names[0]);
  const balance = h("p", { class: "hint", role: "status" });
  const map = chipMap(machine, () => {
    const shading = shadings[chosen()]();
    balance.textContent = extremes(session, shading);
    return shading;
  });
  range.watchers.push(() => map.repaint());
  const shadeBy = choice("Shade by", names, names.indexOf(chosen()), (index) => {
    preferences.shading = names[index];
    map.repaint();
  });
  const showAll = () => session.show("tiles", () => (session.alone = undefined));
  const ipus = choice("IPU", numbers(machine.ipus * machine.replicas), session.ipu, (ipu) => {
    session.select(undefined);
    session.ipu = ipu;
    session.show("tiles");
  });
  if (!hasRun)
    return [card("Chip map", "Memory by tile. Red tiles are over capacity.", toolbar(ipus), map.canvas, balance)];

  return [
    h(
      "section",
      { class: "card" },
      toolbar(h("h2", {}, "Each tile over time"), ipus, rangeControls(range)),
      alone !== undefined && hint(`Only ${alone.step.name} is shown. `, link("Show every step", showAll)),
      raster(session).canvas,
      legend([...Object.values(STEP_KINDS), { name: "Sync or idle", colour: "track" }]),
      gestureHint("Each column is one instant, so zoom in to see every step."),
    ),
    h("section", { class: "card" }, toolbar(h("h2", {}, "Chip map"), shadeBy), map.canvas, balance),
  ];
}
