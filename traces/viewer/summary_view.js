import { operationAt } from "./data.js";
import { bar, card, columns, factList, h, link, shareTable, stack, table } from "./dom.js";
import { duration, integer, percent, rate, size } from "./format.js";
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

/** @type {(report: Report, ipu: Pick<Figures, "breakdown">) => Share[]} */
export const kindShares = (report, { breakdown }) => shares(breakdown, report.words.kinds);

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
  const { batches_per_second: batches, host_time: host, precision, partials } = figures;
  return [
    headline("Cycles", integer(figures.cycles), `${duration(figures.seconds)} on the machine`),
    batches !== null && headline("Batches a second", rate(batches), `Precision ${precision}, ${partials} partials`),
    headline(
      machine.ipus > 1 ? `Overlap on IPU ${host.ipu}` : "Overlap",
      figures.ipus[host.ipu].overlap.toFixed(3),
      `${percent(host.hidden_share)} of host time is hidden`,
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

/** A glance at the IPU with the most exposed host time, which leads into the timeline. @param {Session} session */
function glance(session) {
  const { ipu } = session.figures.host_time;
  const chart = new LaneChart(lanesOf(session.trace, ipu, ""), new TimeRange(session.trace.end));
  chart.canvas.classList.remove("keyed");
  chart.onClick = (x, y) => session.goToEvent(chart.blockAt(x, y)?.event, ipu);
  return card(`IPU ${ipu} over time`, "", chart.canvas, laneLegend(chart.lanes));
}

/** @param {Session} session */
function operationCards(session) {
  const { figures, profile, run } = session;
  const all = run.costs.reduce((total, { cycles }) => total + cycles, 0);
  /** @type {(title: string, heading: string, rows: [name: string, cycles: number, open: () => void][]) => Child} */
  const ranking = (title, heading, rows) => {
    const first = rows
      .slice(0, SHOWN_OPERATIONS)
      .map(([name, cycles, open]) => ({ name, cycles, open, colour: "neutral" }));
    return rows.length > 0 && card(title, "Shares are of all ops' cycles.", shareTable(heading, first, all));
  };
  return [
    ranking(
      "Ops by type",
      "Type",
      figures.operation_types.map(({ type, cycles }) => [type, cycles, () => session.goToOperations("Type")]),
    ),
    ranking(
      "Repeated layers",
      "Layer",
      figures.repeated_layers.map(({ name, repeats, cycles }) => [
        `${name} (${integer(repeats)} times)`,
        cycles,
        () => session.goToOperations("Repeated layer"),
      ]),
    ),
    ranking(
      "Costliest ops",
      "Op",
      run.costs.map(({ operation, cycles }) => [
        operationAt(profile, operation).title,
        cycles,
        () => session.goTo({ operation }),
      ]),
    ),
  ];
}

/** @param {Session} session */
function gainsCard({ profile }) {
  const rows = profile.gains.map(({ resource, seconds, saved }) => [
    resource,
    duration(seconds),
    percent(saved),
    bar(Math.max(saved, 0), "overlap"),
  ]);
  const gains = table(["Twice the", "Time", "Saved", ""], ["name", "number", "number", "graphic"], rows);
  return rows.length > 0 && card("What would help", "Each row is a timing-only run with one resource doubled.", gains);
}

/** @param {Session} session */
function ipusCard(session) {
  const { report, figures } = session;
  const rows = figures.ipus.map(({ host_time: host, overlap }, ipu) => [
    link(`IPU ${ipu}`, () => session.goTo({ ipu })),
    percent(figures.work_by_ipu[ipu] / figures.cycles),
    percent((host.cycles - host.hidden) / figures.cycles),
    overlap.toFixed(3),
    stack(kindShares(report, figures.ipus[ipu]), figures.cycles),
  ]);
  const headings = ["IPU", "Works", "Exposed host time", "Overlap", "Cycles by kind"];
  return (
    rows.length > 1 &&
    card(
      "Each IPU",
      "As shares of the run.",
      table(headings, ["text", "number", "number wraps", "number", "graphic"], rows),
    )
  );
}

/** @param {Session} session */
function timingCards(session) {
  const { report, figures } = session;
  const busiest = figures.work_by_ipu.indexOf(Math.max(...figures.work_by_ipu));
  const kinds = kindShares(report, figures.ipus[busiest]);
  const host = [
    { name: "Hidden", cycles: figures.host_time.hidden, colour: "overlap" },
    ...shares(figures.host_time.exposed, report.words.exposures, "host_io"),
  ];
  return columns(
    ...operationCards(session),
    gainsCard(session),
    card(
      "Cycles by kind",
      `The mean compute tile of IPU ${busiest}.`,
      stack(kinds, figures.cycles),
      shareTable("Kind", kinds, figures.cycles),
    ),
    figures.host_time.cycles > 0 &&
      card(
        "Host time",
        `IPU ${figures.host_time.ipu} spent ${integer(figures.host_time.cycles)} cycles in stream copies.`,
        stack(host, figures.host_time.cycles),
        shareTable("Part", host, figures.host_time.cycles),
      ),
    card(
      "Lower bounds",
      "No schedule of these steps could be shorter than any of them.",
      shareTable("At the peak rate of", shares(figures.lower_bounds, report.words.bounds, "neutral"), figures.cycles),
    ),
    ipusCard(session),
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
