// The rows of the Operations view. Every op counts in exactly one row of a grouping, or in one leaf of its tree.

import { operationAt } from "./data.js";

/** @import {Costs, Operation} from "./data.js" */
/** @import {Session} from "./session.js" */

/**
 * One op, or the sum of several. `operation` is the costliest of them.
 * @typedef {object} Grouped
 * @property {string} name
 * @property {string} path
 * @property {string} source
 * @property {number} memory
 * @property {number} operation
 * @property {Map<string, Row>} children
 * @typedef {Costs & Grouped} Row
 */

const ZERO = { cycles: 0, compute_cycles: 0, flops: 0, bytes: 0, memory: 0 };
const SUMMED = /** @type {(keyof typeof ZERO)[]} */ (Object.keys(ZERO));

/** Each gives the path to an op's row. @type {Record<string, (operation: Operation) => string[]>} */
export const GROUPINGS = {
  Op: ({ title }) => [title],
  Type: ({ type }) => [type || "(no op)"],
  "Repeated layer": ({ layer }) => [layer],
  Scope: ({ scope, title }) =>
    scope
      ? [...scope.split("/"), title.slice(title.startsWith(`${scope}/`) ? scope.length + 1 : 0)]
      : ["(no scope)", title],
  "Source line": ({ source }) => [source ?? "(no source line)"],
  Phase: ({ phase }) => [phase || "(no op)"],
  Stage: ({ stage }) => [stage === null ? "(no stage)" : `Stage ${stage}`],
};

/** The row of all the ops that match, with the others under it. @type {(session: Session, grouping: string, filter: string) => Row} */
export function treeOf({ profile, run }, grouping, filter) {
  const entries = [
    ...run.costs.map((cost) => ({ ...ZERO, ...cost })),
    ...profile.buffers
      .filter(({ kind }) => ["variable", "constant", "activation", "message"].includes(kind))
      .map(({ operation, bytes }) => ({ ...ZERO, operation, memory: bytes })),
  ];
  /** @type {Row} */
  const root = { ...ZERO, name: "Total", path: "", source: "", operation: -1, children: new Map() };
  for (const entry of entries) {
    const operation = operationAt(profile, entry.operation);
    const [source, names] = [operation.source ?? "", GROUPINGS[grouping](operation)];
    if (![operation.title, operation.type, source, ...names].join("\n").toLowerCase().includes(filter)) continue;
    const rows = [root];
    for (const name of names) {
      const { children, path } = rows[rows.length - 1];
      const row = children.get(name) ?? {
        ...ZERO,
        name,
        path: `${path}/${name}`,
        source,
        operation: entry.operation,
        children: new Map(),
      };
      children.set(name, row);
      if (row.source !== source) row.source = "several";
      rows.push(row);
    }
    for (const row of rows) for (const key of SUMMED) row[key] += entry[key];
  }
  return root;
}
