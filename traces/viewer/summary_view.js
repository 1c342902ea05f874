import { operationAt } from "./data.js";
import { card, columns, factList, h, link, shareTable, stack } from "./dom.js";
import { duration, integer, percent, size } from "./format.js";
import { LaneChart, laneLegend, lanesOf } from "./lanes.js";
import { TimeRange } from "./time_axis.js";

/** @import {Figures, Finding, Report} from "./data.js" */
/** @import {Child, Share} from "./dom.js" */
/** @import {Session} from "./session.js" */

const SHOWN_OPERATIONS = 6;
/** @type {Record<string, string>} */
const LEVELS = { error: "Error", warning: "Warning", good: "Good", note: "Note" };

/** @type {(cycles: Record<string, number>, names: Record<string, string>, colour?: string) => Share[]} */
const shares = (cycles, names, colour) =>
  Object.entries(cycles)
    .filter(([, part]) => part > 0)
    .map(([key, part]) => ({ name: names[key], cycles: part, colour: colour ?? key }));

/** @type {(report: Report, figures: Figures) => Share[]} */
export const kindShares = (report, figures) => shares(figures.breakdown, report.words.kinds);

/** @type {(name: string, value: string, note: string, isBad?: boolean) => HTMLElement} */
const headline = (name, value, note, isBad = false) =>
  h(
    "div",
    { class: isBad ? "card headline bad" : "card headline", role: "group", "aria-label": name },
    h("span", {}, name),
    h("strong", {}, value),
    h("span", {}, note),
  );

/** @param {Session} session */
function headlines({ figures, machine, hasRun, report }) {
  const used = `${percent(figures.max_tile_bytes / machine.tile_bytes)} of the tile's ${size(machine.tile_bytes)}`;
  const memory = headline("Fullest tile", size(figures.max_tile_bytes), used, !figures.memory.fits);
  if (!hasRun) {
    const mean = figures.memory.mean_tile_bytes;
    return [
      memory,
      headline("Mean tile", size(mean), `${percent(mean / machine.tile_bytes)} of the tile`, mean > machine.tile_bytes),
    ];
  }
  const [[bound, cycles]] = Object.entries(figures.lower_bounds).sort((a, b) => b[1] - a[1]);
  return [
    headline("Cycles", integer(figures.cycles), `${duration(figures.seconds)} on the machine`),
    headline(
      "Overlap",
      figures.overlap.toFixed(3),
      `${percent(figures.host_time.hidden_share)} of host time is hidden`,
    ),
    headline("Utilisation", percent(cycles / figures.cycles), `${report.words.bounds[bound]} is the tightest bound`),
    memory,
  ];
}

/** @type {(session: Session, finding: Finding) => HTMLElement} */
const findingItem = (session, { level, headline, detail, place }) =>
  h(
    "li",
    {},
    h("span", { class: `badge ${level}` }, LEVELS[level]),
    h("span", {}, h("b", {}, headline), ` ${detail}`),
    link(`Show ${place.view ?? "in timeline"}`, () => session.goTo(place)),
  );

/** A glance at IPU 0, which leads into the timeline. @param {Session} session */
function glance(session) {
  const chart = new LaneChart(lanesOf(session.trace, 0, ""), new TimeRange(session.trace.end));
  chart.onClick = (x, y) => session.goToEvent(chart.blockAt(x, y)?.event);
  return card("IPU 0 over time", "", chart.canvas, laneLegend(chart.lanes));
}

/** @param {Session} session */
function timingCards(session) {
  const { report, figures, profile, run } = session;
  const kinds = kindShares(report, figures);
  const host = [
    { name: "Hidden", cycles: figures.host_time.hidden, colour: "overlap" },
    ...shares(figures.host_time.exposed, report.words.exposures, "host_io"),
  ];
  const costliest = run.costs.slice(0, SHOWN_OPERATIONS).map(({ operation, cycles }) => ({
    name: operationAt(profile, operation).title,
    cycles,
    colour: "neutral",
    open: () => session.goTo({ operation }),
  }));
  return columns(
    card(
      "Cycles by kind",
      "The mean compute tile of IPU 0.",
      stack(kinds, figures.cycles),
      shareTable("Kind", kinds, figures.cycles),
    ),
    figures.host_time.cycles > 0 &&
      card(
        "Host time",
        `IPU 0 spent ${integer(figures.host_time.cycles)} cycles in stream copies.`,
        stack(host, figures.host_time.cycles),
        shareTable("Part", host, figures.host_time.cycles),
      ),
    card(
      "Lower bounds",
      "No schedule of these steps could be shorter than any of them.",
      shareTable("At the peak rate of", shares(figures.lower_bounds, report.words.bounds, "neutral"), figures.cycles),
    ),
    card("Costliest ops", "Ops on different tiles can run at once.", shareTable("Op", costliest, figures.cycles)),
  );
}

/** @type {(session: Session) => Child[]} */
export function summaryView(session) {
  const { profile, run } = session;
  return [
    h("div", { class: "headlines" }, ...headlines(session)),
    run.findings.length > 0 &&
      card("Findings", "", h("ul", { class: "findings" }, ...run.findings.map((one) => findingItem(session, one)))),
    session.hasRun && glance(session),
    session.hasRun && timingCards(session),
    card(
      "Machine and options",
      "",
      factList({ machine: profile.system, ...profile.options }),
      profile.target !== "" && h("details", {}, h("summary", {}, "The target in full"), h("pre", {}, profile.target)),
    ),
  ];
}
