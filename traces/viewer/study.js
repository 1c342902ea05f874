// The charts of a study's report: one for each axis, and cycles against memory.

import { card, choice, fill, h } from "./dom.js";
import { loadData, themeButton } from "./page.js";

/**
 * The data of tilestep/studies/_report.py. A point's `place` is the index of its value on each axis.
 * @typedef {{name: string, labels: string[], isInert: boolean}} Axis
 * @typedef {{place: number[], figures: (number | null)[], hasRun: boolean, isOnFront: boolean}} Point
 */

/** @type {{axes: Axis[], figures: string[], time: string, points: Point[]}} */
const { axes, figures, time, points } = await loadData();

/** @type {{react: (chart: HTMLElement, traces: object[], layout: object, config: object) => void}} */
const Plotly = Reflect.get(window, "Plotly");

const SERIES_COLOURS = ["compute", "host_io", "overlap", "ipu_link", "exchange", "bad", "neutral"];
const SERIES_SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x"];
const MOST_TICKS = 16;

const varied = [...axes.keys()].filter((index) => axes[index].labels.length > 1);
/** @param {number} index */
const isNumeric = (index) => Number(axes[index].labels.every((label) => /^-?\d/.test(label)));
// Colours go to the axis with the fewest values, and first to one whose values are names.
const colourable = varied
  .filter((index) => varied.length > 1 && !axes[index].isInert && axes[index].labels.length <= SERIES_COLOURS.length)
  .sort((a, b) => isNumeric(a) - isNumeric(b) || axes[a].labels.length - axes[b].labels.length);

let plotted = figures[0];
let colouredAxis = colourable.at(0);

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} name */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
/** Plotly reads its labels as HTML. @param {string} text */
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
/** @param {string} text */
const short = (text) => plain(text.length > 28 ? `${text.slice(0, 10)}…${text.slice(-17)}` : text);
/** @type {(point: Point, figure: string) => number} */
const valueOf = (point, figure) => point.figures[figures.indexOf(figure)] ?? NaN;

/** @type {<Key>(members: Point[], keyOf: (point: Point) => Key) => [Key, Point[]][]} */
function grouped(members, keyOf) {
  const groups = new Map();
  for (const point of members) {
    const key = keyOf(point);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(point);
  }
  return [...groups];
}

/** @type {(point: Point, shown: string[]) => string} */
function hoverText(point, shown) {
  const place = axes.map((axis, index) => `${plain(axis.name)} = ${plain(axis.labels[point.place[index]])}`);
  /** @type {Intl.NumberFormatOptions} */
  const format = { maximumSignificantDigits: 4, maximumFractionDigits: 0, roundingPriority: "morePrecision" };
  const values = shown.map((name) => `<b>${plain(name)}: ${valueOf(point, name).toLocaleString("en", format)}</b>`);
  return [...values, ...place].join("<br>");
}

/** The points by their value on the axis that is chosen for colours, each group with its look. */
function series() {
  const by = colouredAxis;
  return grouped(points, (point) => (by === undefined ? 0 : point.place[by]))
    .sort(([a], [b]) => a - b)
    .map(([index, members]) => ({
      members,
      name: by === undefined ? "" : short(axes[by].labels[index]),
      showlegend: by !== undefined,
      marker: { color: colour(SERIES_COLOURS[index]), symbol: SERIES_SYMBOLS[index], size: 7 },
      hoverinfo: "text",
    }));
}

/** @type {(chart: HTMLElement, traces: object[], xTitle: string, yTitle: string, xaxis?: object) => void} */
function plot(chart, traces, xTitle, yTitle, xaxis = {}) {
  const frame = { gridcolor: colour("track"), linecolor: colour("line"), zeroline: false, automargin: true };
  const text = colouredAxis === undefined ? "" : short(axes[colouredAxis].name);
  const title = { text, font: { size: 12, color: colour("faint") } };
  const layout = {
    margin: { l: 10, r: 10, t: 36, b: 10 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("faint") },
    legend: { title, orientation: "h", x: 0, y: 1.02, yanchor: "bottom", font: { color: colour("ink") } },
    hovermode: "closest",
    hoverlabel: { bgcolor: colour("ink"), bordercolor: colour("ink"), font: { color: colour("card") }, align: "left" },
    xaxis: { ...frame, ...xaxis, title: { text: plain(xTitle), standoff: 10 } },
    yaxis: { ...frame, exponentformat: "SI", title: { text: plain(yTitle), standoff: 10 } },
  };
  Plotly.react(chart, traces, layout, { responsive: true, displayModeBar: false });
}

/** @type {(chart: HTMLElement, index: number) => void} */
function drawAxis(chart, index) {
  const { name, labels } = axes[index];
  /** @type {(members: Point[], mode: string, color: string) => object} */
  const joined = (members, mode, color) => {
    const lines = grouped(members, (point) => point.place.filter((_, other) => other !== index).join());
    // A line breaks at a point that did not run.
    const path = lines.flatMap(([, line]) => [...line.map((point) => (point.hasRun ? point : null)), null]);
    return {
      mode,
      line: { color, width: lines.length > 4 ? 0.75 : 1.5 },
      x: path.map((point) => point && point.place[index]),
      y: path.map((point) => point && valueOf(point, plotted)),
      text: path.map((point) => point && hoverText(point, [plotted])),
    };
  };
  const traces = series().map(({ members, ...look }) => ({
    ...look,
    ...joined(members, "lines+markers", look.marker.color),
  }));
  // Along the axis that gives the colours, a line joins points of all colours.
  const across = { ...joined(points, "lines", colour("wait")), showlegend: false, hoverinfo: "skip" };
  const tickvals = [...labels.keys()].filter((tick) => tick % Math.ceil(labels.length / MOST_TICKS) === 0);
  const ticks = { tickvals, ticktext: tickvals.map((tick) => short(labels[tick])), range: [-0.4, labels.length - 0.6] };
  plot(chart, colouredAxis === index ? [across, ...traces] : traces, name, plotted, ticks);
}

/** @param {HTMLElement} chart */
function drawFront(chart) {
  /** @param {Point[]} members */
  const positions = (members) => ({
    x: members.map((point) => valueOf(point, "max_tile_bytes") / 1024),
    y: members.map((point) => valueOf(point, time)),
    text: members.map((point) => hoverText(point, [time, "max_tile_bytes"])),
  });
  const front = points.filter((point) => point.isOnFront).sort((a, b) => valueOf(b, time) - valueOf(a, time));
  const steps = {
    ...positions(front),
    name: "Pareto front",
    showlegend: false,
    mode: "lines+markers",
    hoverinfo: "skip",
    line: { color: colour("ink"), width: 1, shape: "hv" },
    marker: { color: colour("ink"), symbol: "circle-open", size: 15 },
  };
  const clouds = series().map(({ members, ...look }) => ({
    ...look,
    ...positions(members.filter((point) => point.hasRun)),
    mode: "markers",
  }));
  plot(chart, [...clouds, steps], "KiB on the fullest tile", time);
}

/** @type {(() => void)[]} */
const painters = [];
const paint = () => painters.forEach((painter) => painter());

/** @type {(title: string, note: string, draw: (chart: HTMLElement) => void) => void} */
function addChart(title, note, draw) {
  const chart = h("div", { class: "chart" });
  byId("charts").append(card(title, note, chart));
  painters.push(() => draw(chart));
}

for (const index of figures.length > 0 && points.some((point) => point.hasRun) ? varied : []) {
  const gaps = points.every((point) => point.hasRun) ? "" : " It breaks where one did not run.";
  const note = axes[index].isInert
    ? "This axis changed nothing."
    : `A line joins points that differ only in this.${gaps}`;
  addChart(axes[index].name, note, (chart) => drawAxis(chart, index));
}
if (points.some((point) => point.isOnFront)) {
  const title = time === "cycles" ? "Cycles against memory" : "Time against memory";
  addChart(title, "The Pareto front is ringed: no point beats those in both.", drawFront);
}
if (painters.length > 0) {
  fill(
    byId("choices"),
    choice("Plot", figures, 0, (index) => {
      plotted = figures[index];
      paint();
    }),
    choice("Colour by", [...colourable.map((index) => axes[index].name), "nothing"], 0, (index) => {
      colouredAxis = colourable.at(index);
      paint();
    }),
  );
}
byId("theme").append(themeButton(paint));
