import { forEachSpan, operationAt } from "./data.js";
import { button, card, choice, columns, factList, fill, h, hint } from "./dom.js";
import { numbers, searchBox, shareTable, toolbar } from "./dom.js";
import { compact, duration, integer, percent, size } from "./format.js";
import { LaneChart, laneLegend, lanesOf } from "./lanes.js";
import { preferences } from "./session.js";
import { gestureHint, rangeControls } from "./time_axis.js";
import { STEP_KINDS, ipuOf, kindOf, lengthOf } from "./trace.js";

/** @import {Step} from "./data.js" */
/** @import {Child, Share} from "./dom.js" */
/** @import {Session} from "./session.js" */
/** @import {TraceEvent} from "./trace.js" */

/** @type {(session: Session, event: TraceEvent) => Child[]} */
function details(session, event) {
  const { step } = event;
  const operation = operationAt(session.profile, step.operation);
  const { busy, bytesIn, bytesOut } = session.trace.partOf(event);
  let [tiles, busyCycles] = [0, 0];
  forEachSpan(busy, (first, end, cycles) => {
    if (cycles > 0) tiles += end - first;
    busyCycles += (end - first) * cycles;
  });
  const exposure = step.kind.startsWith("stream") ? session.trace.exposureOf(event) : undefined;
  const exposed = Object.entries(exposure ?? {})
    .filter(([cause]) => cause !== "hidden")
    .map(([cause, cycles]) => `${session.report.words.exposures[cause]}: ${integer(cycles)} cycles`);
  const hidden = exposure?.hidden ?? 0;
  return [
    factList({
      Step: step.name,
      Kind: `${kindOf(event).name} on the ${event.group % 2 ? "IO" : "compute"} tiles of IPU ${ipuOf(event)}`,
      Start: `cycle ${integer(event.start)}`,
      Length: `${integer(lengthOf(event))} cycles (${duration(lengthOf(event) / session.machine.clock_hz)})`,
      Hidden: exposure !== undefined && `${integer(hidden)} cycles (${percent(hidden / (lengthOf(event) || 1))})`,
      "Not hidden": exposed.join("; "),
      "Lower bound": step.bound > 0 && `${integer(step.bound)} cycles`,
      Tiles: tiles > 0 && `${integer(tiles)}, busy for a mean of ${integer(busyCycles / tiles)} cycles`,
      Vertex: step.vertex,
      FLOPs: step.flops > 0 && compact(step.flops),
      Data: bytesIn + bytesOut > 0 && `${size(bytesIn)} in, ${size(bytesOut)} out`,
      Op: step.operation >= 0 && operation.title,
      Stage: operation.stage !== null && String(operation.stage),
      Source: operation.source,
    }),
    toolbar(
      button("Zoom to it", () => session.range.frame(event, 0.5)),
      button("Show its tiles", () => session.goToTilesOf(event)),
    ),
  ];
}

/** @param {Session} session */
function criticalPathCard({ trace, machine, ipu }) {
  /** @type {Map<string, Share>} */
  const byKind = new Map();
  let rest = trace.end;
  for (const event of trace.criticalPath) {
    const kind = kindOf(event);
    const share = byKind.get(kind.name) ?? { ...kind, cycles: 0 };
    byKind.set(kind.name, share);
    share.cycles += lengthOf(event);
    rest -= lengthOf(event);
  }
  const shares = [...byKind.values()].sort((a, b) => b.cycles - a.cycles);
  if (rest > 0) shares.push({ name: "Between steps", colour: "wait", cycles: rest });
  const note = `The chain of ${integer(trace.criticalPath.size)} steps in which each waited for the one before.`;
  /** @param {number} index */
  const replicaOf = (index) => Math.floor(index / machine.ipus);
  const unseen = [...trace.criticalPath].filter((event) => replicaOf(ipuOf(event)) !== replicaOf(ipu)).length;
  return card(
    "Critical path",
    unseen ? `${note} Other replicas ran ${integer(unseen)} of them.` : note,
    shareTable("Kind", shares, trace.end),
  );
}

/** The steps whose name, op or source line contains `text`. @type {(session: Session, text: string) => Set<Step>} */
function stepsMatching({ profile }, text) {
  return new Set(
    profile.steps.filter((step) => {
      const { title, type, source } = operationAt(profile, step.operation);
      const names = [step.name, step.vertex, STEP_KINDS[step.kind]?.name, title, type, source];
      return names.join("\n").toLowerCase().includes(text);
    }),
  );
}

class Timeline {
  /** @type {Set<Step> | undefined} */
  #found;
  #details = h("div", { "aria-live": "polite" });
  #foundCount = h("output", { "aria-label": "Matches" });
  #onlyCritical = h("input", { type: "checkbox", change: () => this.#highlight() });

  /** @param {Session} session */
  constructor(session) {
    this.session = session;
    const { ipus } = session.machine;
    this.replica = Math.floor(session.ipu / ipus);
    this.ipus = Array.from({ length: ipus }, (_, index) => this.replica * ipus + index);
    this.chart = new LaneChart(
      this.ipus.flatMap((ipu) => lanesOf(session.trace, ipu, `IPU ${ipu}`)),
      session.range,
    );
    this.chart.onClick = (x, y) => this.#select(this.chart.blockAt(x, y)?.event);
    this.chart.canvas.addEventListener("keydown", (event) => this.#key(event));
    this.#select(session.selected);
    this.#onlyCritical.checked = preferences.showsCriticalPath;
    this.#search(preferences.search);
  }

  render() {
    const { session, chart } = this;
    const search = searchBox("Search steps, ops and source lines", (text) => this.#search(text), preferences.search);
    search.addEventListener("keydown", ({ key, shiftKey }) => key === "Enter" && this.#nextMatch(shiftKey ? -1 : 1));
    const replicas = choice("Replica", numbers(session.machine.replicas), this.replica, (replica) => {
      session.select(undefined);
      session.ipu = replica * session.machine.ipus;
      session.show("timeline");
    });
    const ownLane = chart.lanes.find(({ heading }) => heading === `IPU ${session.ipu}`);
    // A link may lead to an IPU that is far down the page.
    requestAnimationFrame(() => {
      const top = chart.canvas.getBoundingClientRect().top + (ownLane?.top ?? 0);
      if (session.selected && top > 0.7 * innerHeight) scrollBy(0, top - 0.4 * innerHeight);
    });
    const critical = h("label", {}, this.#onlyCritical, "Critical path");
    return [
      h(
        "section",
        { class: "card" },
        toolbar(search, this.#foundCount, critical, replicas, rangeControls(session.range)),
        chart.canvas,
        laneLegend(chart.lanes),
        gestureHint("Click or use the arrow keys to select; F zooms to the selection."),
      ),
      columns(card("Selection", "", this.#details), criticalPathCard(session)),
    ];
  }

  /** @param {TraceEvent | undefined} event */
  #select(event) {
    this.session.select((this.chart.selected = event));
    if (event) this.session.range.reveal(event);
    fill(this.#details, ...(event ? details(this.session, event) : [hint("Select a step in the timeline.")]));
    this.chart.repaint();
  }

  /** @param {string} text */
  #search(text) {
    preferences.search = text;
    this.#found = text ? stepsMatching(this.session, text) : undefined;
    this.#foundCount.textContent = text && `${integer(this.#matches().length)} found; Enter goes to the next`;
    this.#highlight();
  }

  #matches() {
    return this.session.trace.events.filter(
      (event) => this.#found?.has(event.step) && this.ipus.includes(ipuOf(event)),
    );
  }

  /** @param {number} direction */
  #nextMatch(direction) {
    const matches = direction > 0 ? this.#matches() : this.#matches().reverse();
    const from = this.session.selected?.index ?? -direction * Infinity;
    const next = matches.find(({ index }) => direction * (index - from) > 0) ?? matches.at(0);
    if (next && lengthOf(next) < this.session.range.length / 200) this.session.range.frame(next, 10);
    this.#select(next);
  }

  #highlight() {
    preferences.showsCriticalPath = this.#onlyCritical.checked;
    const [found, path] = [this.#found, this.#onlyCritical.checked ? this.session.trace.criticalPath : undefined];
    this.chart.highlights =
      (found ?? path) && ((event) => (found?.has(event.step) ?? true) && (path?.has(event) ?? true));
    this.chart.repaint();
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const { selected, range } = this.session;
    if (event.key === "Escape") this.#select(undefined);
    if (event.key === "f" && selected && !event.ctrlKey && !event.metaKey) range.frame(selected, 0.5);
    // With nothing selected, up and down are left to scroll the page.
    if (!event.key.startsWith("Arrow") || (!selected && ["ArrowUp", "ArrowDown"].includes(event.key))) return;
    event.preventDefault();
    this.#select(this.#neighbour(event.key) ?? selected);
  }

  /** Left and right move along a tile group; up and down move between groups. @param {string} arrow */
  #neighbour(arrow) {
    const { selected, trace, range } = this.session;
    const groups = this.ipus
      .flatMap((ipu) => [trace.ofGroup(2 * ipu), trace.ofGroup(2 * ipu + 1)])
      .filter((g) => g.length);
    if (!selected) return groups[0]?.find(({ end }) => end > range.start);
    const own = trace.ofGroup(selected.group);
    const by = arrow === "ArrowLeft" || arrow === "ArrowUp" ? -1 : 1;
    if (arrow === "ArrowLeft" || arrow === "ArrowRight") return own[own.indexOf(selected) + by];
    const other = groups[groups.indexOf(own) + by];
    return other?.find(({ end }) => end > selected.start) ?? other?.at(-1);
  }
}

/** @type {(session: Session) => Child[]} */
export const timelineView = (session) => new Timeline(session).render();
