import { card, columns, fillBar, h, hint, legend, stack, table, toolbar } from "./dom.js";
import { integer, percent, signed } from "./format.js";
import { LaneChart, laneLegend, lanesOf } from "./lanes.js";
import { kindShares } from "./summary_view.js";
import { TimeRange, gestureHint, rangeControls } from "./time_axis.js";
import { Trace } from "./trace.js";

/** @import {Difference, Profile, Report} from "./data.js" */
/** @import {Child} from "./dom.js" */
/** @import {Format} from "./format.js" */
/** @import {Session} from "./session.js" */

const SHOWN_DIFFERENCES = 40;
/** @type {Record<Difference["unit"], Format>} */
const FORMATS = { cycles: integer, bytes: (bytes) => `${integer(bytes)} B`, share: (share) => share.toFixed(3) };

/** @type {(profile: Profile, index: number) => string} */
export const lettered = (profile, index) => `${"AB"[index]}: ${profile.name}`;

/** @param {Profile} profile */
const lastRun = ({ runs }) => runs[runs.length - 1];

/** @type {(difference: Difference) => string[]} */
function cells({ name, before, after, unit }) {
  const format = FORMATS[unit];
  const relative = unit !== "share" && after < 10 * before ? signed(percent, after / before - 1) : "";
  return [name, format(before), format(after), signed(format, after - before), relative];
}

/** @type {(heading: string, rows: Child[][]) => HTMLElement} */
const differenceTable = (heading, rows) =>
  table([heading, "A", "B", "Change", ""], ["name", "number", "number", "number", "number", "graphic"], rows);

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

/** The lines of the options and the target that differ. @param {Profile[]} profiles */
function settingsCard(profiles) {
  const [a, b] = profiles.map((profile) => {
    const { io_tiles, ipus, replicas } = lastRun(profile).figures.machine;
    const given = Object.entries({ io_tiles, ipus, replicas, ...profile.options });
    const settings = new Map(given.map(([key, value]) => [key, String(value)]));
    let section = "";
    for (const line of profile.target.split("\n")) {
      section = line.match(/^\[(.*)\]/)?.[1].concat(".") ?? section;
      const [, key, value] = line.match(/^(\w+) = (.*)/) ?? [];
      if (key) settings.set(section + key, value);
    }
    return settings;
  });
  const rows = [...new Set([...a.keys(), ...b.keys()])]
    .filter((key) => a.get(key) !== b.get(key))
    .map((key) => [key, a.get(key) ?? "", b.get(key) ?? ""]);
  return card("Settings that differ", "", rows.length ? table(["Setting", "A", "B"], ["text"], rows) : hint("None."));
}

/** @param {Profile[]} profiles */
function timelines(profiles) {
  const traces = profiles.map((profile) => new Trace(profile, lastRun(profile)));
  const range = new TimeRange(Math.max(...traces.map(({ end }) => end)));
  const lanes = traces.flatMap((trace, index) => lanesOf(trace, 0, lettered(trace.profile, index)));
  const cut = traces.every(({ isWhole }) => isWhole) ? "" : "Only the start of a long run is drawn.";
  return h(
    "section",
    { class: "card" },
    toolbar(h("h2", {}, "IPU 0, on one scale"), rangeControls(range)),
    new LaneChart(lanes, range).canvas,
    laneLegend(lanes),
    gestureHint(cut),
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
  const totals = columns(
    card("Totals", note, differenceTable("", comparison.totals.map(cells))),
    settingsCard(profiles),
  );
  if (profiles.some((profile) => lastRun(profile).figures.cycles === 0)) return [totals];
  return [
    totals,
    timelines(profiles),
    card("Cycles by kind", "Largest change first.", ...stacks(report), ...ranked("Kind", comparison.kinds)),
    card("Cycles by op", "Largest change first.", ...ranked("Op", comparison.operations)),
  ];
}
