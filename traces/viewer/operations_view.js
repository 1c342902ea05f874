import { operationAt } from "./data.js";
import { bar, button, choice, fill, h, hint, link, searchBox, table, toolbar } from "./dom.js";
import { compact, integer, percent, shortSource, size } from "./format.js";

/** @import {Costs, Operation} from "./data.js" */
/** @import {Child} from "./dom.js" */
/** @import {Format} from "./format.js" */
/** @import {Session} from "./session.js" */

/**
 * One op, or the sum of several. `operation` is the costliest of them.
 * @typedef {Costs & {name: string, source: string, memory: number, operation: number}} Row
 */

const ROWS_AT_A_TIME = 200;
const SUMMED = /** @type {const} */ (["cycles", "compute_cycles", "flops", "bytes", "memory"]);

/** Each gives the rows that an op counts in. @type {Record<string, (operation: Operation) => string[]>} */
const GROUPINGS = {
  Op: (operation) => [operation.title],
  Scope: ({ scope }) =>
    (scope || "(no scope)").split("/").map((_, depth, parts) => parts.slice(0, depth + 1).join("/")),
  Type: ({ type }) => [type || "(no op)"],
  "Source line": ({ source }) => [source ?? "(no source line)"],
  Phase: ({ phase }) => [phase || "(no op)"],
  Stage: ({ stage }) => [stage === null ? "(no stage)" : `Stage ${stage}`],
};

/** @type {{key: keyof Row, heading: string, format?: Format}[]} */
const COLUMNS = [
  { key: "name", heading: "Name" },
  { key: "source", heading: "Source" },
  { key: "flops", heading: "FLOPs", format: compact },
  { key: "bytes", heading: "Bytes moved", format: size },
  { key: "memory", heading: "Buffers", format: size },
  { key: "compute_cycles", heading: "Compute cycles", format: integer },
  { key: "cycles", heading: "Cycles", format: integer },
];

/** @type {(session: Session, grouping: string, filter: string) => Row[]} */
function rowsOf({ profile, run }, grouping, filter) {
  const zero = { cycles: 0, compute_cycles: 0, flops: 0, bytes: 0, memory: 0 };
  const entries = [
    ...run.costs.map((cost) => ({ ...zero, ...cost })),
    ...profile.buffers
      .filter(({ kind }) => ["variable", "constant", "activation", "message"].includes(kind))
      .map(({ operation, bytes }) => ({ ...zero, operation, memory: bytes })),
  ];
  /** @type {Map<string, Row>} */
  const rows = new Map();
  for (const entry of entries) {
    const operation = operationAt(profile, entry.operation);
    const source = operation.source ?? "";
    if (!`${operation.title}\n${source}`.toLowerCase().includes(filter)) continue;
    for (const name of GROUPINGS[grouping](operation)) {
      const row = rows.get(name) ?? { ...zero, name, source, operation: entry.operation };
      rows.set(name, row);
      for (const key of SUMMED) row[key] += entry[key];
      if (row.source !== source) row.source = "several";
    }
  }
  return [...rows.values()];
}

/** @type {(session: Session) => Child[]} */
export function operationsView(session) {
  const body = h("div", { class: "scrolls" });
  let [grouping, filter, shown] = ["Op", "", ROWS_AT_A_TIME];
  /** @type {{key: keyof Row, sign: number}} */
  let order = { key: session.hasRun ? "cycles" : "memory", sign: -1 };

  /** @param {(typeof COLUMNS)[number]} column */
  function heading({ key, heading, format }) {
    const arrow = key !== order.key ? "" : order.sign < 0 ? " ↓" : " ↑";
    const click = () => {
      order = { key, sign: key === order.key ? -order.sign : format ? -1 : 1 };
      update();
      document.getElementById(`sort-${key}`)?.focus();
    };
    return h("button", { id: `sort-${key}`, class: "sort", click }, heading + arrow);
  }

  /** @type {(row: Row, column: (typeof COLUMNS)[number]) => Child} */
  function cell(row, { key, format }) {
    if (format) return row[key] ? h("span", { title: integer(Number(row[key])) }, format(Number(row[key]))) : "";
    if (key === "source") return h("span", { title: row.source }, shortSource(row.source));
    if (key === "name" && row.cycles > 0) return link(row.name, () => session.goTo({ operation: row.operation }));
    return String(row[key]);
  }

  function update() {
    const { key, sign } = order;
    const { compare } = new Intl.Collator("en", { numeric: true });
    const rows = rowsOf(session, grouping, filter).sort(({ [key]: a }, { [key]: b }) =>
      typeof a === "number" ? sign * (a - Number(b)) : sign * compare(a, String(b)),
    );
    const used = COLUMNS.filter((column) => column.key === "name" || rows.some((row) => row[column.key]));
    /** @type {(row: Row) => Child[]} */
    const share = ({ cycles }) => {
      const part = cycles / session.figures.cycles;
      return cycles ? [percent(part), bar(part, "neutral")] : ["", ""];
    };
    const more = () => {
      shown += ROWS_AT_A_TIME;
      update();
    };
    fill(
      body,
      table(
        [...used.map(heading), session.hasRun && "Share", ""],
        [...used.map(({ key, format }) => (format ? "number" : key === "name" ? "name" : "text")), "number", "graphic"],
        rows.slice(0, shown).map((row) => [...used.map((column) => cell(row, column)), ...share(row)]),
      ),
      rows.length === 0 && hint("Nothing matches."),
      rows.length > shown && toolbar(button(`Show more of the ${integer(rows.length)} rows`, more)),
    );
  }

  const search = searchBox("Filter by name, type or source line", (text) => {
    filter = text;
    update();
  });
  const groupBy = choice("Group by", Object.keys(GROUPINGS), 0, (index) => {
    grouping = Object.keys(GROUPINGS)[index];
    update();
  });
  update();
  const note = hint(
    "For one replica. Shares can add up to over 100%, since ops run at once; buffers need not be live at once.",
  );
  return [h("section", { class: "card" }, toolbar(search, groupBy), body, session.hasRun && note)];
}
