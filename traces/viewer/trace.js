// A run's events, and what can be worked out from them.

/** @import {Place, Profile, Run, Step} from "./data.js" */

/**
 * @typedef {{start: number, end: number}} Span
 * @typedef {Span & {index: number, step: Step, group: number}} TraceEvent Group 2i + 1 is the IO tiles of IPU i.
 */

/** @type {Record<string, {name: string, colour: string}>} */
export const STEP_KINDS = {
  compute: { name: "Compute", colour: "compute" },
  exchange: { name: "Exchange", colour: "exchange" },
  link_exchange: { name: "IPU link", colour: "ipu_link" },
  stream_mid: { name: "Host transfer", colour: "host_io" },
  stream_begin: { name: "Host sync", colour: "host_sync" },
  stream_end: { name: "Host sync", colour: "host_sync" },
};
const SYNC = { name: "Sync", colour: "wait" };

/** @type {(event: TraceEvent) => {name: string, colour: string}} */
export const kindOf = (event) => STEP_KINDS[event.step.kind] ?? SYNC;

/** @type {(span: Span) => number} */
export const lengthOf = (span) => span.end - span.start;

/** @type {(event: TraceEvent) => number} */
export const ipuOf = (event) => event.group >> 1;

/** The index of the first span that ends after `time`. @type {(spans: Span[], time: number) => number} */
export function firstEndingAfter(spans, time) {
  let low = 0;
  for (let high = spans.length; low < high;) {
    const middle = (low + high) >> 1;
    if (spans[middle].end > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Of spans that are in order and apart, those that reach into `range`. @type {<S extends Span>(spans: S[], range: Span) => S[]} */
export function within(spans, range) {
  const first = firstEndingAfter(spans, range.start);
  let end = first;
  while (end < spans.length && spans[end].start < range.end) end++;
  return spans.slice(first, end);
}

/** @type {(some: Span[], others: Span[]) => Span[]} */
const intersection = (some, others) =>
  some.flatMap((span) =>
    within(others, span).map(({ start, end }) => ({
      start: Math.max(start, span.start),
      end: Math.min(end, span.end),
    })),
  );

/** @type {(spans: Span[]) => number} */
export const totalLength = (spans) => spans.reduce((total, span) => total + lengthOf(span), 0);

/** @type {<T>(items: T[], score: (item: T) => number) => T | undefined} */
const best = (items, score) => {
  const scores = items.map(score);
  return items[scores.reduce((top, each, index) => (each > scores[top] ? index : top), 0)];
};

export class Trace {
  /** @type {Map<number, TraceEvent[]>} */
  #byGroup = new Map();
  /** @type {Set<TraceEvent> | undefined} */
  #criticalPath;

  /**
   * @param {Profile} profile
   * @param {Run} run
   */
  constructor(profile, run) {
    this.profile = profile;
    this.machine = run.figures.machine;
    const { step, group, end_delta, duration } = run.events;
    let end = 0;
    /** In order of their ends. @type {TraceEvent[]} */
    this.events = step.map((id, index) => {
      end += end_delta[index];
      return { index, step: profile.steps[id], group: group[index], start: end - duration[index], end };
    });
    for (const event of this.events) {
      const events = this.ofGroup(event.group);
      if (events.push(event) === 1) this.#byGroup.set(event.group, events);
    }
    this.isWhole = step.length === run.event_count;
    this.cycles = run.figures.cycles;
    this.end = this.isWhole ? run.figures.cycles : end;
  }

  /** @type {(group: number, kind?: string) => TraceEvent[]} */
  ofGroup(group, kind) {
    const events = this.#byGroup.get(group) ?? [];
    return kind ? events.filter((event) => event.step.kind === kind) : events;
  }

  /** @type {(ipu: number, kind: string) => TraceEvent[]} */
  ofIpu(ipu, kind) {
    return [...this.ofGroup(2 * ipu, kind), ...this.ofGroup(2 * ipu + 1, kind)].sort((a, b) => a.index - b.index);
  }

  /** Where an IPU is in both a compute set and a host transfer. @param {number} ipu */
  overlaps(ipu) {
    return [0, 1]
      .flatMap((io) =>
        intersection(this.ofGroup(2 * ipu + io, "compute"), this.ofGroup(2 * ipu + 1 - io, "stream_mid")),
      )
      .sort((a, b) => a.end - b.end);
  }

  /** The half-open range of a group's tiles. @param {number} group */
  tilesOf(group) {
    const firstIoTile = this.machine.tiles - this.machine.io_tiles;
    return group % 2 ? [firstIoTile, this.machine.tiles] : [0, firstIoTile];
  }

  /** @param {TraceEvent} event */
  partOf(event) {
    const group = event.group % (2 * this.machine.ipus);
    const [, table, bytesIn, bytesOut] = event.step.parts.find((part) => part[0] === group) ?? [group, -1, 0, 0];
    const [first, end] = this.tilesOf(group);
    return { busy: this.profile.tables[table] ?? [first, end - first, lengthOf(event)], bytesIn, bytesOut };
  }

  /** From the last event back, each time to the event whose end let it start. */
  get criticalPath() {
    if (!this.#criticalPath) {
      this.#criticalPath = new Set();
      const last = best(this.#lastToEnd(this.events.length), ({ group }) => -group);
      for (let event = last; event; event = this.#cause(event)) this.#criticalPath.add(event);
    }
    return this.#criticalPath;
  }

  /** Of the first `count` events, those that end last, in reverse. @param {number} count */
  #lastToEnd(count) {
    const first = count && firstEndingAfter(this.events, this.events[count - 1].end - 1);
    return this.events.slice(first, count).reverse();
  }

  /** The latest event to end before one starts; among equals, the nearest to it. @param {TraceEvent} event */
  #cause(event) {
    const latest = this.#lastToEnd(Math.min(firstEndingAfter(this.events, event.start), event.index));
    /** @type {(other: TraceEvent, groups: number) => number} */
    const shares = (other, groups) => Number(Math.floor(other.group / groups) === Math.floor(event.group / groups));
    return best(latest, (other) => shares(other, 1) + shares(other, 2) + shares(other, 2 * this.machine.ipus));
  }

  /** The event that best shows a finding or an op. @param {Place} place */
  locate({ kind, operation, ipu, exposure }) {
    if (exposure) return this.#exposedTransfer(exposure, ipu ?? 0);
    if (ipu !== undefined) return best(this.ofGroup(2 * ipu, "compute"), lengthOf);
    const matches = this.events.filter(({ step }) => step.kind === kind || step.operation === operation);
    return best(matches, lengthOf);
  }

  /**
   * The cycles of a host step that were hidden, and the rest by the causes that traces/summary.cc knows.
   * @param {TraceEvent} copy
   */
  exposureOf(copy) {
    /** @type {Record<string, number>} */
    const cycles = {};
    /** @type {(cause: string, span: Span) => void} */
    const count = (cause, span) => {
      const length = totalLength(intersection([copy], [span]));
      if (length > 0) cycles[cause] = (cycles[cause] ?? 0) + length;
    };
    const work = copy.group % 2 ? this.ofGroup(copy.group - 1) : [copy];
    const firstCompute = work.findIndex(({ step }) => step.kind === "compute");
    for (let index = firstEndingAfter(work, copy.start); (work[index - 1]?.end ?? 0) < copy.end; index++) {
      const [start, event] = [work[index - 1]?.end ?? 0, work[index]];
      if (!event) {
        count("after_compute", { start, end: copy.end });
        break;
      }
      const { kind } = event.step;
      const waiting = kind === "link_exchange" ? "at_other_ipus" : "at_hand_over";
      count(firstCompute < 0 || index <= firstCompute ? "before_compute" : waiting, { start, end: event.start });
      count(kind.startsWith("stream") ? "on_compute_tiles" : kind === "branch" ? "at_other_ipus" : "hidden", event);
    }
    return cycles;
  }

  /** @type {(cause: string, ipu: number) => TraceEvent | undefined} */
  #exposedTransfer(cause, ipu) {
    return best(this.ofIpu(ipu, "stream_mid"), (transfer) => this.exposureOf(transfer)[cause] ?? 0);
  }
}
