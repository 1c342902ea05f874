import { bar, button, choice, fill, h, hint, link, searchBox, table, toolbar } from "./dom.js";
import { compact, integer, percent, shortSource, size } from "./format.js";
import { GROUPINGS, treeOf } from "./operation_rows.js";
import { rooflineCard } from "./roofline.js";
import { preferences } from "./session.js";

/** @import {Child} from "./dom.js" */
/** @import {Format} from "./format.js" */
/** @import {Row} from "./operation_rows.js" */
/** @import {Session} from "./session.js" */

/**
 * @typedef {{key: Exclude<keyof Row, "children">, heading: string, style: string, format?: Format}} Column
 * @typedef {{row: Row, depth: number, isOpen: boolean}} Line
 */

const ROWS_AT_A_TIME = 200;
const INDENT = 14;

/** The cycles come first, and a narrow page drops the minor columns. @type {Column[]} */
const COLUMNS = [
  { key: "name", heading: "Name", style: "name" },
  { key: "cycles", heading: "Cycles", style: "number", format: integer },
  { key: "compute_cycles", heading: "Compute cycles", style: "number minor", format: integer },
  { key: "flops", heading: "FLOPs", style: "number minor", format: compact },
  { key: "bytes", heading: "Bytes moved", style: "number minor", format: size },
  { key: "memory", heading: "Buffers", style: "number minor", format: size },
  { key: "source", heading: "Source", style: "text least" },
];

/** @type {(session: Session) => Child[]} */
export function operationsView(session) {
  const body = h("div");
  let shown = ROWS_AT_A_TIME;
  const order = () => preferences.order ?? { key: session.hasRun ? "cycles" : "memory", sign: -1 };
  const { compare } = new Intl.Collator("en", { numeric: true });

  /** A scope starts open if it is alone, or if there is a filter. @type {(parent: Row, depth: number) => Line[]} */
  function linesUnder(parent, depth) {
    const key = COLUMNS.find((column) => column.key === order().key)?.key ?? "name";
    const { sign } = order();
    const rows = [...parent.children.values()].sort(({ [key]: a }, { [key]: b }) =>
      typeof a === "number" ? sign * (a - Number(b)) : sign * compare(a, String(b)),
    );
    return rows.flatMap((row) => {
      const isOpen = (rows.length === 1 || preferences.filter !== "") !== preferences.toggled.has(row.path);
      return [{ row, depth, isOpen }, ...(isOpen ? linesUnder(row, depth + 1) : [])];
    });
  }

  /** @param {Column} column */
  function heading({ key, heading, format }) {
    const arrow = key !== order().key ? "" : order().sign < 0 ? " ↓" : " ↑";
    const click = () => {
      preferences.order = { key, sign: key === order().key ? -order().sign : format ? -1 : 1 };
      update(`sort-${key}`);
    };
    return h("button", { id: `sort-${key}`, class: "sort", click }, heading + arrow);
  }

  /** @param {Line} line */
  function nameOf({ row, depth, isOpen }) {
    const id = `scope-${row.path}`;
    const click = () => {
      if (!preferences.toggled.delete(row.path)) preferences.toggled.add(row.path);
      update(id);
    };
    const leaf = row.cycles > 0 ? link(row.name, () => session.goTo({ operation: row.operation })) : row.name;
    const name = row.children.size
      ? h("button", { id, class: "branch", "aria-expanded": String(isOpen), click }, row.name)
      : leaf;
    return h("div", { style: `padding-left: ${INDENT * depth}px` }, name);
  }

  /** @type {(row: Row, column: Column) => Child} */
  function cell(row, { key, format }) {
    if (format) return row[key] ? h("span", { title: integer(Number(row[key])) }, format(Number(row[key]))) : "";
    return h("span", { title: row.source }, shortSource(row.source));
  }

  /** @param {string} [focused] */
  function update(focused) {
    const root = treeOf(session, preferences.grouping, preferences.filter);
    const lines = linesUnder(root, 0);
    const all = session.run.costs.reduce((total, { cycles }) => total + cycles, 0);
    const [name, ...figures] = COLUMNS.filter(({ key }) => key === "name" || lines.some(({ row }) => row[key]));
    /** The share follows the cycles. @type {<Cell>(cells: Cell[], share: Cell[]) => Cell[]} */
    const withShare = (cells, share) => (root.cycles ? cells.toSpliced(2, 0, ...share) : cells);
    /** @type {(first: Child, row: Row) => Child[]} */
    const cells = (first, row) =>
      withShare(
        [first, ...figures.map((column) => cell(row, column))],
        row.cycles ? [percent(row.cycles / all), bar(row.cycles / all, "neutral")] : ["", ""],
      );
    const styles = [name, ...figures].map(({ style }) => (root.cycles ? style : style.replace(" minor", "")));
    const more = () => {
      shown += ROWS_AT_A_TIME;
      update();
    };
    fill(
      body,
      table(
        withShare(/** @type {Child[]} */ ([name, ...figures].map(heading)), ["Share", ""]),
        withShare(styles, ["number", "graphic"]),
        lines.slice(0, shown).map((line) => cells(nameOf(line), line.row)),
        cells(root.name, root),
      ),
      lines.length === 0 && hint("Nothing matches."),
      lines.length > shown && toolbar(button(`Show more of the ${integer(lines.length)} rows`, more)),
    );
    if (focused) document.getElementById(focused)?.focus();
  }

  /** @param {string} text */
  const filter = (text) => {
    preferences.filter = text;
    update();
  };
  const groupings = Object.keys(GROUPINGS);
  const groupBy = choice("Group by", groupings, groupings.indexOf(preferences.grouping), (index) => {
    preferences.grouping = groupings[index];
    update();
  });
  update();
  const note = hint(
    "For one replica. Ops on different tiles run at once, so the total can exceed the run's cycles; shares are of the " +
      "total. Buffers need not be live at once.",
  );
  const search = searchBox("Filter by name, type or source line", filter, preferences.filter);
  return [
    h("section", { class: "card", "aria-label": "Ops" }, toolbar(search, groupBy), body, session.hasRun && note),
    session.hasRun && rooflineCard(session),
  ];
}
