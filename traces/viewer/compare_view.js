import { card, columns, fillBar, h, hint, legend, notice, stack, table, toolbar } from "./dom.js";
import { duration, integer, percent, rate, signed } from "./format.js";
import { LaneChart, laneLegend, lanesOf } from "./lanes.js";
import { kindShares } from "./summary_view.js";
import { TimeRange, gestureHint, rangeControls } from "./time_axis.js";
import { Trace } from "./trace.js";

/** @import {Comparison, Difference, Profile, Report} from "./data.js" */
/** @import {Child} from "./dom.js" */
/** @import {Format} from "./format.js" */
/** @import {Session} from "./session.js" */

const SHOWN_DIFFERENCES = 40;
/** @type {Record<Difference["unit"], Format>} */
const FORMATS = {
  cycles: integer,
  bytes: (bytes) => `${integer(bytes)} B`,
  share: (share) => share.toFixed(3),
  seconds: duration,
  rate,
};

/** @type {(profile: Profile, index: number) => string} */
export const lettered = (profile, index) => `${"AB"[index]}: ${profile.name}`;

/** @param {Profile} profile */
const lastRun = ({ runs }) => runs[runs.length - 1];

/** @type {(difference: Difference) => string[]} */
function cells({ name, before, after, unit }) {
  const format = FORMATS[unit];
  const change = signed(format, after - before);
  const isRelative = unit !== "share" && after < 10 * before;
  return [
    name,
    format(before),
    format(after),
    isRelative ? change : "",
    isRelative ? signed(percent, after / before - 1) : change,
  ];
}

/** @type {(heading: string, rows: Child[][]) => HTMLElement} */
const differenceTable = (heading, rows) =>
  table([heading, "A", "B", "", "Change"], ["name", "number", "number", "number minor", "number", "graphic"], rows);

/** @type {(heading: string, differences: Difference[]) => Child[]} */
function ranked(heading, differences) {
  if (differences.length === 0) return [hint("Nothing differs.")];
  const largest = Math.abs(differences[0].after - differences[0].before);
  const rows = differences.slice(0, SHOWN_DIFFERENCES).map((difference) => {
    const share = (difference.after - difference.before) / largest;
    const bar = fillBar(Math.abs(share) / 2, share < 0 ? "compute" : "bad");
    return [...cells(difference), h("div", { class: share < 0 ? "bar change down" : "bar change" }, bar)];
  });
  const rest = differences.length - rows.length;
  return [differenceTable(heading, rows), rest > 0 && hint(`${integer(rest)} smaller differences are left out.`)];
}

/** @param {Comparison} comparison */
function settingsCard({ settings }) {
  const rows = Object.entries(settings).map(([name, values]) => [name, ...values.map((value) => value ?? "not set")]);
  const styles = ["value", "value", "value"];
  return card("Settings that differ", "", rows.length ? table(["Setting", "A", "B"], styles, rows) : hint("None."));
}

/** @param {Comparison} comparison */
function totalsTable({ totals, is_comparable }) {
  if (is_comparable) return differenceTable("", totals.map(cells));
  return table(
    ["", "A", "B"],
    ["name", "number", "number"],
    totals.map((total) => cells(total).slice(0, 3)),
  );
}

/** @param {Profile[]} profiles */
function timelines(profiles) {
  const traces = profiles.map((profile) => new Trace(profile, lastRun(profile)));
  const range = new TimeRange(Math.max(...traces.map(({ cycles }) => cycles)));
  const lanes = traces.flatMap((trace, index) => {
    const { ipu } = lastRun(trace.profile).figures.host_time;
    return lanesOf(trace, ipu, lettered(trace.profile, index) + (trace.machine.ipus > 1 ? `, IPU ${ipu}` : ""));
  });
  const cut = traces.flatMap(({ isWhole, end }, index) =>
    isWhole ? [] : `${"AB"[index]} up to cycle ${integer(end)}`,
  );
  return h(
    "section",
    { class: "card" },
    toolbar(h("h2", {}, "On one scale of cycles"), rangeControls(range)),
    cut.length > 0 && notice(`Only the start is drawn: ${cut.join(", and ")}. The lanes have their whole lengths.`),
    new LaneChart(lanes, range).canvas,
    laneLegend(lanes),
    gestureHint(),
  );
}

/** @param {Report} report */
function stacks(report) {
  const figures = report.profiles.map((profile) => lastRun(profile).figures);
  const longest = Math.max(...figures.map(({ cycles }) => cycles));
  const shares = figures.map((one) => kindShares(report, one));
  return [
    ...shares.map((parts, index) => h("div", { class: "lettered" }, "AB"[index], stack(parts, longest))),
    legend(shares.flat()),
  ];
}

/** @type {(session: Session) => Child[]} */
export function compareView({ report }) {
  const { comparison, profiles } = report;
  if (!comparison) return [];
  const note = `The last runs of ${profiles.map(lettered).join(" and ")}.`;
  const first = [
    ...comparison.notices.map(notice),
    columns(card("Totals", note, totalsTable(comparison)), settingsCard(comparison)),
  ];
  if (profiles.some((profile) => lastRun(profile).figures.cycles === 0)) return first;
  return [
    ...first,
    timelines(profiles),
    card("Cycles by op type", "Largest change first.", ...ranked("Type", comparison.types)),
    card("Cycles by kind", "The mean compute tile of IPU 0.", ...stacks(report), ...ranked("Kind", comparison.kinds)),
    card("Cycles by op", "Largest change first.", ...ranked("Op", comparison.operations)),
  ];
}
