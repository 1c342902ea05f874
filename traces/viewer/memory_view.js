import { byteChart, peakOf, totalAt } from "./byte_chart.js";
import { figureOnTile, operationAt } from "./data.js";
import { bar, card, choice, fill, h, hint, legend, numbers, table, toolbar } from "./dom.js";
import { integer, shortSource, size } from "./format.js";

/** @import {Plot} from "./byte_chart.js" */
/** @import {TileBuffer} from "./data.js" */
/** @import {Child} from "./dom.js" */
/** @import {Session} from "./session.js" */

const SHOWN_TENSORS = 12;
/** The layers of the liveness chart, from the bottom, each with its kinds of buffer. */
const LAYERS = [
  { name: "Stacks and reserve", colour: "wait", kinds: ["stack", "reserved"] },
  { name: "Vertex and control code", colour: "overlap", kinds: ["vertex_code", "control_code"] },
  { name: "Vertex state", colour: "host_sync", kinds: ["vertex_state"] },
  { name: "Exchange code", colour: "ipu_link", kinds: ["exchange_code", "link_exchange_code", "host_exchange_code"] },
  { name: "Constant", colour: "neutral", kinds: ["constant"] },
  { name: "Variable", colour: "host_io", kinds: ["variable"] },
  { name: "Activation", colour: "compute", kinds: ["activation"] },
  { name: "Exchanged operand", colour: "exchange", kinds: ["message"] },
];
const LAYER_OF_KIND = Object.fromEntries(LAYERS.flatMap((layer) => layer.kinds.map((kind) => [kind, layer])));

/** @typedef {{buffer: TileBuffer, bytes: number}} Resident */

/** The live bytes of each kind at each position in the program. @type {(residents: Resident[], count: number) => Plot["layers"]} */
function livenessLayers(residents, count) {
  return LAYERS.map(({ kinds, colour }) => {
    const changes = new Float64Array(count);
    for (const { buffer, bytes } of residents) {
      if (!kinds.includes(buffer.kind)) continue;
      for (const [start, end] of buffer.live.length ? buffer.live : [[0, count]]) {
        if (start < count) changes[start] += bytes;
        if (end < count) changes[end] -= bytes;
      }
    }
    let live = 0;
    return { colour, values: changes.map((change) => (live += change)) };
  });
}

/** @type {(session: Session, residents: Resident[], position: number) => HTMLElement} */
function tensorTable({ profile }, residents, position) {
  const live = residents
    .filter(
      ({ buffer }) => !buffer.live.length || buffer.live.some(([start, end]) => start <= position && position < end),
    )
    .sort((a, b) => b.bytes - a.bytes);
  const rest = live.slice(SHOWN_TENSORS);
  const rows = live.slice(0, SHOWN_TENSORS).map(({ buffer, bytes }) => {
    const { name, colour } = LAYER_OF_KIND[buffer.kind];
    const source = shortSource(operationAt(profile, buffer.operation).source);
    return [buffer.name, name, source, integer(bytes), bar(bytes / live[0].bytes, colour)];
  });
  const restBytes = rest.reduce((total, { bytes }) => total + bytes, 0);
  if (rest.length) rows.push([`${integer(rest.length)} smaller ones`, "", "", integer(restBytes), ""]);
  return table(["Tensor", "Kind", "Source", "Bytes", ""], ["name", "text", "text", "number", "graphic"], rows);
}

class Memory {
  #wholeIpu = false;
  #position = 0;
  /** @type {Resident[]} */
  #residents = [];
  /** @type {Plot["layers"]} */
  #layers = [];
  #title = h("h2");
  #tensors = h("div", { "aria-live": "polite" });

  /**
   * @param {Session} session
   * @param {number} ipu
   */
  constructor(session, ipu) {
    this.session = session;
    this.ipu = ipu;
    const { including_gaps: all, excluding_gaps: live } = session.profile.memory[ipu];
    const { tile_bytes: capacity, tiles } = session.machine;
    const layers = [
      { colour: "neutral", values: live.map((bytes) => Math.min(bytes, capacity)) },
      { colour: "wait", values: all.map((bytes, tile) => Math.max(Math.min(bytes, capacity) - live[tile], 0)) },
      { colour: "bad", values: all.map((bytes) => Math.max(bytes - capacity, 0)) },
    ];
    this.tile = peakOf(layers);
    this.#gather();
    this.byTile = byteChart(
      "Memory by tile",
      "tile",
      () => ({ layers, capacity, selected: this.tile }),
      (tile) => [`Tile ${tile}`, `${integer(all[tile])} bytes with gaps, ${integer(live[tile])} without`],
      (tile) => {
        this.tile = tile;
        this.#gather();
        this.#update();
      },
    );
    this.byStep = byteChart(
      "Liveness",
      "step, in program order",
      () => ({ layers: this.#layers, capacity: capacity * (this.#wholeIpu ? tiles : 1), selected: this.#position }),
      (position) => [this.#stepName(position), `${size(totalAt(this.#layers, position))} live`],
      (position) => {
        this.#position = position;
        this.#update();
      },
    );
  }

  /** @param {Child} ipus */
  render(ipus) {
    const scope = choice("Show", ["The selected tile", "The whole IPU"], 0, (index) => {
      this.#wholeIpu = index === 1;
      this.#gather();
      this.#update();
    });
    this.#update();
    return [
      h(
        "section",
        { class: "card" },
        toolbar(h("h2", {}, "Memory by tile"), ipus),
        this.byTile.canvas,
        legend([
          { name: "Most live at once", colour: "neutral" },
          { name: "Gaps", colour: "wait" },
          { name: "Over capacity", colour: "bad" },
        ]),
        hint("Click or use the arrow keys to choose a tile here, and a step below. They start at the peak."),
      ),
      h(
        "section",
        { class: "card" },
        toolbar(this.#title, scope),
        this.byStep.canvas,
        legend(LAYERS),
      ),
      card("Largest live tensors", "", this.#tensors),
    ];
  }

  #gather() {
    const { buffers, tables, liveness } = this.session.profile;
    this.#residents = buffers
      .filter((buffer) => buffer.ipu === this.ipu)
      .map((buffer) => ({
        buffer,
        bytes: this.#wholeIpu ? buffer.bytes : figureOnTile(tables[buffer.table], this.tile),
      }))
      .filter(({ bytes }) => bytes > 0);
    this.#layers = livenessLayers(this.#residents, Math.max(liveness.length, 1));
    this.#position = peakOf(this.#layers);
  }

  /** @param {number} position */
  #stepName(position) {
    const { steps, liveness } = this.session.profile;
    return `step ${integer(position)}, ${steps[liveness[position]]?.name || "unnamed"}`;
  }

  #update() {
    const where = this.#wholeIpu ? `IPU ${this.ipu}` : `tile ${this.tile}`;
    const live = integer(totalAt(this.#layers, this.#position));
    this.#title.textContent = `Liveness on ${where}`;
    const peak = this.session.profile.memory[this.ipu].excluding_gaps[this.tile];
    const isPeakUnseen = !this.#wholeIpu && totalAt(this.#layers, peakOf(this.#layers)) < peak;
    fill(
      this.#tensors,
      isPeakUnseen &&
        hint(`Liveness shows a called graph at its first call. At a later one, ${integer(peak)} bytes are live.`),
      hint(`${live} bytes are live on ${where} at ${this.#stepName(this.#position)}.`),
      tensorTable(this.session, this.#residents, this.#position),
    );
    this.byTile.repaint();
    this.byStep.repaint();
  }
}

/** @type {(session: Session) => Child[]} */
export function memoryView(session) {
  const view = h("div", { class: "rows" });
  /** @param {number} ipu */
  const show = (ipu) => {
    fill(view, ...new Memory(session, ipu).render(choice("IPU", numbers(session.machine.ipus), ipu, show)));
  };
  show(session.figures.memory.fullest_ipu);
  return [view];
}
