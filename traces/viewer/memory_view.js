import { byteChart, peakOf, totalAt } from "./byte_chart.js";
import { figureOnTile, operationAt } from "./data.js";
import { bar, card, choice, columns, fill, h, hint, legend, numbers, table, toolbar } from "./dom.js";
import { integer, shortSource, size } from "./format.js";
import { preferences } from "./session.js";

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
const TENSOR_KINDS = ["variable", "constant", "activation", "message"];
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

/** @type {(residents: {bytes: number}[]) => number} */
const totalOf = (residents) => residents.reduce((total, { bytes }) => total + bytes, 0);

/** @type {(headings: string[], rows: {name: string, notes: string[], bytes: number, colour: string}[]) => HTMLElement} */
function largestTable(headings, rows) {
  const ranked = rows.toSorted((a, b) => b.bytes - a.bytes);
  const rest = ranked.slice(SHOWN_TENSORS);
  const blank = headings.slice(1).map(() => "");
  /** @type {Child[][]} */
  const shown = ranked
    .slice(0, SHOWN_TENSORS)
    .map(({ name, notes, bytes, colour }) => [name, ...notes, integer(bytes), bar(bytes / ranked[0].bytes, colour)]);
  if (rest.length) shown.push([`${integer(rest.length)} smaller ones`, ...blank, integer(totalOf(rest)), ""]);
  return table([...headings, "Bytes", ""], ["name", ...blank.map(() => "text minor"), "number", "graphic"], shown);
}

/** @type {(session: Session, tensors: Resident[]) => HTMLElement} */
const tensorTable = ({ profile }, tensors) =>
  largestTable(
    ["Tensor", "Kind", "Source"],
    tensors.map(({ buffer, bytes }) => {
      const { name, colour } = LAYER_OF_KIND[buffer.kind];
      return {
        name: buffer.name,
        notes: [name, shortSource(operationAt(profile, buffer.operation).source)],
        bytes,
        colour,
      };
    }),
  );

/** @param {Resident[]} code */
const codeTable = (code) =>
  largestTable(
    ["Kind"],
    LAYERS.map(({ name, colour, kinds }) => {
      const bytes = totalOf(code.filter(({ buffer }) => kinds.includes(buffer.kind)));
      return { name, notes: [], bytes, colour };
    }).filter(({ bytes }) => bytes > 0),
  );

/** @type {(session: Session, ipu: number) => Child} */
function offChipCard({ profile }, ipu) {
  const buffers = profile.off_chip.filter((buffer) => buffer.ipu === ipu);
  const rows = buffers.map(({ name, bytes }) => ({ name, notes: [], bytes, colour: "host_io" }));
  const note = `IPU ${ipu} keeps ${size(totalOf(buffers))} in streaming memory.`;
  return buffers.length > 0 && card("Off the chip", note, largestTable(["Buffer"], rows));
}

class Memory {
  #position = 0;
  /** @type {Resident[]} */
  #residents = [];
  /** @type {Plot["layers"]} */
  #layers = [];
  #title = h("h2");
  #tensors = h("div", { "aria-live": "polite" });
  #code = h("div");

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
      () => ({
        layers: this.#layers,
        capacity: capacity * (preferences.showsWholeIpu ? tiles : 1),
        selected: this.#position,
      }),
      (position) => [this.#stepName(position), `${size(totalAt(this.#layers, position))} live`],
      (position) => {
        this.#position = position;
        this.#update();
      },
    );
  }

  /** @param {Child} ipus */
  render(ipus) {
    const scope = choice("Show", ["The selected tile", "The whole IPU"], Number(preferences.showsWholeIpu), (index) => {
      preferences.showsWholeIpu = index === 1;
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
      h("section", { class: "card" }, toolbar(this.#title, scope), this.byStep.canvas, legend(LAYERS)),
      card("Largest live tensors", "", this.#tensors),
      columns(card("Code and stacks", "These are always live.", this.#code), offChipCard(this.session, this.ipu)),
    ];
  }

  #gather() {
    const { buffers, tables, liveness } = this.session.profile;
    this.#residents = buffers
      .filter((buffer) => buffer.ipu === this.ipu)
      .map((buffer) => ({
        buffer,
        bytes: preferences.showsWholeIpu ? buffer.bytes : figureOnTile(tables[buffer.table], this.tile),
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
    const where = preferences.showsWholeIpu ? `IPU ${this.ipu}` : `tile ${this.tile}`;
    const live = integer(totalAt(this.#layers, this.#position));
    this.#title.textContent = `Liveness on ${where}`;
    const memory = this.session.profile.memory[this.ipu];
    const [peak, needed] = [memory.excluding_gaps[this.tile], memory.including_gaps[this.tile]];
    const isOneTile = !preferences.showsWholeIpu;
    const isPeakUnseen = isOneTile && totalAt(this.#layers, peakOf(this.#layers)) < peak;
    const capacity = this.session.machine.tile_bytes;
    const blame = peak <= capacity && needed > capacity ? " So it is the gaps that do not fit." : "";
    const there = this.#residents.filter(
      ({ buffer }) => !buffer.live.length || buffer.live.some(([a, b]) => a <= this.#position && this.#position < b),
    );
    /** @param {Resident} resident */
    const isTensor = ({ buffer }) => TENSOR_KINDS.includes(buffer.kind);
    fill(
      this.#tensors,
      hint(`${live} bytes are live on ${where} at ${this.#stepName(this.#position)}.`),
      isPeakUnseen &&
        hint(`Liveness shows a called graph at its first call. At a later one, ${integer(peak)} bytes are live.`),
      isOneTile &&
        needed > peak &&
        hint(
          `The tile needs ${integer(needed)} bytes, of which ${integer(needed - peak)} are gaps: a buffer has one ` +
            `address on all its tiles, and keeps it for as long as it lives.${blame}`,
        ),
      tensorTable(this.session, there.filter(isTensor)),
    );
    fill(this.#code, codeTable(there.filter((resident) => !isTensor(resident))));
    this.byTile.repaint();
    this.byStep.repaint();
  }
}

/** @type {(session: Session) => Child[]} */
export function memoryView(session) {
  const { memoryIpu, machine } = session;
  const ipus = choice("IPU", numbers(machine.ipus), memoryIpu, (ipu) =>
    session.show("memory", () => (session.memoryIpu = ipu)),
  );
  return new Memory(session, memoryIpu).render(ipus);
}
