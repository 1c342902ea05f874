// A run drawn as lanes: for each IPU its pipeline stages, tile groups, links and overlapped spans.

import { operationAt } from "./data.js";
import { addTooltip, legend } from "./dom.js";
import { integer } from "./format.js";
import { AXIS_HEIGHT, GUTTER, TimeChart } from "./time_axis.js";
import { STEP_KINDS, firstEndingAfter, kindOf, lengthOf, within } from "./trace.js";

/** @import {TimeRange} from "./time_axis.js" */
/** @import {Span, Trace, TraceEvent} from "./trace.js" */

/**
 * @typedef {Span & {text: string, brief?: string, colour: string, event?: TraceEvent}} Block
 * @typedef {{heading?: string, name: string, height: number, blocks: Block[], undrawn?: Span}} Lane
 */

const HEADING_HEIGHT = 26;
const LANE_GAP = 4;
const STAGE_COLOURS = 4;
/** Narrower blocks are not drawn one by one: each column of pixels shows their shares. */
const THINNEST_BLOCK = 1.5;
const DIMMED = 0.18;
/** A label that is cut short keeps the first. */
const PHASES = ["backward", "forward", "recompute", "update"];

/** @type {(event: TraceEvent) => Block} */
const toBlock = (event) => ({
  start: event.start,
  end: event.end,
  text: event.step.name,
  colour: kindOf(event).colour,
  event,
});

/** Neighbouring work of one stage is one block. @type {(trace: Trace, ipu: number) => Block[]} */
function stageBlocks(trace, ipu) {
  /** @type {Block[]} */
  const blocks = [];
  /** Of the last block. @type {Set<string>} */
  const phases = new Set();
  let isOpen = false;
  for (const { step, start, end } of trace.ofGroup(2 * ipu)) {
    const { stage, phase } = operationAt(trace.profile, step.operation);
    if (step.kind === "link_exchange") isOpen = false;
    if (stage === null || (step.kind !== "compute" && step.kind !== "exchange")) continue;
    const brief = String(stage);
    if (!isOpen || blocks.at(-1)?.brief !== brief) {
      blocks.push({ start, end, text: "", brief, colour: `stage-${stage % STAGE_COLOURS}` });
      phases.clear();
    }
    phases.add(phase);
    Object.assign(blocks[blocks.length - 1], {
      end,
      text: `Stage ${stage}, ${PHASES.filter((p) => phases.has(p)).join(", ")}`,
    });
    isOpen = true;
  }
  return blocks;
}

/** @type {(trace: Trace, ipu: number, heading: string) => Lane[]} */
export function lanesOf(trace, ipu, heading) {
  const overlaps = trace.overlaps(ipu).map((span) => ({ ...span, text: "Overlap", colour: "overlap" }));
  /** @type {Lane[]} */
  const lanes = [
    { name: "Stage", height: 18, blocks: stageBlocks(trace, ipu) },
    { name: "Compute tiles", height: 36, blocks: trace.ofGroup(2 * ipu).map(toBlock) },
    { name: "Overlap", height: 10, blocks: overlaps },
    { name: "IO tiles", height: 36, blocks: trace.ofGroup(2 * ipu + 1).map(toBlock) },
    { name: "Host link", height: 18, blocks: trace.ofIpu(ipu, "stream_mid").map(toBlock) },
    { name: "IPU links", height: 18, blocks: trace.ofIpu(ipu, "link_exchange").map(toBlock) },
  ].filter((lane) => lane.blocks.length > 0);
  if (lanes.length > 0) lanes[0].heading = heading;
  const undrawn = trace.isWhole ? undefined : { start: trace.end, end: trace.cycles };
  return lanes.map((lane) => ({ ...lane, undrawn }));
}

/** @param {Lane[]} lanes */
export function laneLegend(lanes) {
  const used = new Set(lanes.flatMap(({ blocks }) => blocks.map(({ colour }) => colour)));
  const kinds = [...Object.values(STEP_KINDS), { name: "Compute during a host transfer", colour: "overlap" }];
  return legend(kinds.filter(({ colour }) => used.has(colour)));
}

export class LaneChart extends TimeChart {
  /** @type {TraceEvent | undefined} */
  selected;
  /** If there is one, events that fail it are dimmed. @type {((event: TraceEvent) => boolean) | undefined} */
  highlights;

  /**
   * @param {Lane[]} lanes
   * @param {TimeRange} range
   */
  constructor(lanes, range) {
    let bottom = AXIS_HEIGHT;
    const placed = lanes.map((lane) => {
      const top = bottom + (lane.heading ? HEADING_HEIGHT : 0);
      bottom = top + lane.height + LANE_GAP;
      return { ...lane, top };
    });
    super("Timeline", range, bottom - AXIS_HEIGHT, () => placed.forEach((lane) => this.#paintLane(lane)));
    this.lanes = placed;
    addTooltip(this.canvas, (x, y) => {
      const block = this.blockAt(x, y);
      const kind = block?.event ? `${kindOf(block.event).name}, ` : "";
      return block && [block.text, `${kind}${integer(lengthOf(block))} cycles from ${integer(block.start)}`];
    });
  }

  /** The block under a point, or else within two pixels of it. @type {(x: number, y: number) => Block | undefined} */
  blockAt(x, y) {
    const blocks = this.lanes.find(({ top, height }) => x >= GUTTER && top <= y && y < top + height)?.blocks ?? [];
    return [0, 2]
      .map((slack) => ({ block: blocks[firstEndingAfter(blocks, this.timeAt(x - slack))], slack }))
      .find(({ block, slack }) => block && block.start <= this.timeAt(x + slack))?.block;
  }

  /** @param {Lane & {top: number}} lane */
  #paintLane(lane) {
    const { heading, name, top, height, blocks } = lane;
    if (heading) this.text("ink", this.shorten(heading, this.width), 0, top - 11);
    this.text("faint", name, 12, top + height / 2 + 1);
    this.box("track", GUTTER, top, this.plotWidth, height);
    if (lane.undrawn && lane.undrawn.start < this.range.end) {
      const left = this.xOf(lane.undrawn.start);
      const block = { ...lane.undrawn, text: "not drawn", colour: "wait" };
      this.#paintBlock(block, left, this.xOf(lane.undrawn.end) - left, lane);
    }

    /** By colour, how much of each column of pixels the thin blocks cover. @type {Map<string, Float32Array>[]} */
    const thin = [new Map(), new Map()];
    for (const block of within(blocks, this.range)) {
      const isDim = this.highlights !== undefined && block.event !== undefined && !this.highlights(block.event);
      const [left, right] = [this.xOf(block.start), this.xOf(block.end)];
      if (right - left >= THINNEST_BLOCK) {
        this.pen.globalAlpha = isDim ? DIMMED : 1;
        this.#paintBlock(block, left, right - left, lane);
        continue;
      }
      const byColour = thin[Number(isDim)];
      const cover = byColour.get(block.colour) ?? new Float32Array(this.width + 1);
      byColour.set(block.colour, cover);
      for (let x = Math.floor(left); x < right; x++) cover[x] += Math.min(right, x + 1) - Math.max(left, x);
    }
    this.#paintThin(thin, lane);

    const chosen = this.selected && blocks[firstEndingAfter(blocks, this.selected.end - 0.5)];
    if (chosen && chosen.event === this.selected && chosen.end > this.range.start && chosen.start < this.range.end) {
      this.outline(this.xOf(chosen.start), top, this.xOf(chosen.end) - this.xOf(chosen.start), height);
    }
  }

  /** @type {(block: Block, left: number, width: number, lane: {top: number, height: number}) => void} */
  #paintBlock({ colour, text, brief }, left, width, { top, height }) {
    this.box(colour, left, top, width > 6 ? width - 0.75 : width, height);
    if (height < 16) return;
    if (brief && width >= 10 && this.pen.measureText(text).width > width - 10) {
      this.text("on-light", brief, left + width / 2, top + height / 2 + 1, "center");
      return;
    }
    if (width < 40) return;
    this.text(
      colour === "compute" ? "on-dark" : "on-light",
      this.shorten(text, width - 10),
      left + 5,
      top + height / 2 + 1,
    );
  }

  /** @type {(thin: Map<string, Float32Array>[], lane: {top: number, height: number}) => void} */
  #paintThin(thin, { top, height }) {
    const stacked = new Float32Array(this.width + 1);
    thin.forEach((byColour, isDim) => {
      this.pen.globalAlpha = isDim ? DIMMED : 1;
      for (const [colour, cover] of [...byColour].sort(([a], [b]) => a.localeCompare(b))) {
        cover.forEach((share, x) => {
          // What a search finds stays visible, however brief it is.
          if (share > 0 && this.highlights && !isDim) share = Math.max(share, 0.25);
          share = Math.min(share, 1 - stacked[x]);
          stacked[x] += share;
          if (share > 0) this.box(colour, x, top + height * (1 - stacked[x]), 1, height * share);
        });
      }
    });
    this.pen.globalAlpha = 1;
  }
}
