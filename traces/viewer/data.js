// The data that tilestep/profile/_page.py puts in the page. Times are cycles and sizes are bytes.

/**
 * @typedef {object} Report
 * @property {Profile[]} profiles
 * @property {Comparison | null} comparison
 * @property {Record<"kinds" | "bounds" | "exposures", Record<string, string>>} words
 */

/**
 * @typedef {Record<"totals" | "kinds" | "types" | "operations", Difference[]> & {
 *   notices: string[], is_comparable: boolean, settings: Record<string, (string | null)[]>}} Comparison
 */

/**
 * @typedef {object} Profile
 * @property {string} name
 * @property {string} system
 * @property {string} target
 * @property {Record<string, string>} options
 * @property {Operation[]} operations
 * @property {Step[]} steps
 * @property {number[][]} tables See forEachSpan.
 * @property {number[]} liveness
 * @property {TileBuffer[]} buffers
 * @property {{including_gaps: number[], excluding_gaps: number[]}[]} memory
 * @property {{name: string, ipu: number, bytes: number}[]} off_chip
 * @property {Network} network
 * @property {{matrix: number, exchange: number}} peaks FLOPs and bytes a cycle on the compute tiles, or 0 if not known.
 * @property {{resource: string, seconds: number, saved: number}[]} gains
 * @property {Run[]} runs
 * @property {string[]} omissions
 */

/**
 * @typedef {object} Run
 * @property {string} name
 * @property {Figures} figures
 * @property {Finding[]} findings
 * @property {(Costs & {operation: number})[]} costs
 * @property {[bytes: number, busyCycles: number][]} links
 * @property {number} event_count Of the whole run; `events` may hold only the first ones.
 * @property {Record<"step" | "group" | "end_delta" | "duration", number[]>} events
 */

/**
 * @typedef {object} Figures
 * @property {number} cycles
 * @property {number} seconds
 * @property {?number} batches_per_second
 * @property {string} precision
 * @property {string} partials
 * @property {{type: string, cycles: number}[]} operation_types
 * @property {{name: string, repeats: number, cycles: number}[]} repeated_layers
 * @property {number} max_tile_bytes
 * @property {Record<string, number>} breakdown
 * @property {HostTime & {ipu: number}} host_time
 * @property {{overlap: number, breakdown: Record<string, number>, host_time: HostTime}[]} ipus
 * @property {number[]} work_by_ipu
 * @property {Record<string, number>} lower_bounds
 * @property {{fits: boolean, mean_tile_bytes: number, fullest_ipu: number, fullest_tile: number}} memory
 * @property {Machine} machine
 */

/**
 * @typedef {object} Step
 * @property {string} kind
 * @property {string} name
 * @property {number} operation
 * @property {string} vertex
 * @property {number} flops
 * @property {number} bound
 * @property {[group: number, table: number, bytesIn: number, bytesOut: number][]} parts
 */

/**
 * @typedef {object} TileBuffer
 * @property {string} name
 * @property {string} kind
 * @property {number} operation
 * @property {number} ipu
 * @property {number} table
 * @property {number} bytes
 * @property {[number, number][]} live Half-open ranges of `liveness`. None means always.
 */

/**
 * @typedef {Record<"clock_hz" | "tiles" | "io_tiles" | "tile_bytes" | "ipus" | "replicas", number>} Machine
 * @typedef {{cycles: number, hidden: number, hidden_share: number, exposed: Record<string, number>}} HostTime
 * @typedef {{topology: string, ipus_per_rack: number, nodes: {name: string, rack: number}[], links: number[][]}} Network
 * @typedef {Record<"name" | "title" | "type" | "scope" | "layer" | "phase", string>} Names
 * @typedef {Names & {stage: ?number, source: ?string}} Operation
 * @typedef {Record<"cycles" | "compute_cycles" | "flops" | "bytes", number>} Costs
 * @typedef {{view?: string, kind?: string, operation?: number, ipu?: number, exposure?: string}} Place
 * @typedef {{level: string, headline: string, detail: string, place: Place}} Finding
 * @typedef {{name: string, before: number, after: number, unit: "cycles" | "bytes" | "share" | "seconds" | "rate"}} Difference
 */

/**
 * Visits each half-open span of tiles that have the same figure in a table.
 * @param {number[]} table The first tile, then pairs of a count of tiles and their figure.
 * @param {(first: number, end: number, figure: number) => void} visit
 */
export function forEachSpan(table, visit) {
  for (let i = 1, first = table[0]; i < table.length; first += table[i], i += 2) {
    visit(first, first + table[i], table[i + 1]);
  }
}

/** @type {(table: number[], tile: number) => number} */
export function figureOnTile(table, tile) {
  let found = 0;
  forEachSpan(table, (first, end, figure) => {
    if (first <= tile && tile < end) found = figure;
  });
  return found;
}

/** @type {Operation} */
const NO_OPERATION = {
  ...{ name: "(no op)", title: "(no op)", layer: "(no op)" },
  ...{ type: "", scope: "", phase: "", stage: null, source: null },
};

/** @type {(profile: Profile, index: number) => Operation} */
export const operationAt = (profile, index) => profile.operations[index] ?? NO_OPERATION;
