// The charts of a sweep: one for each axis, and cycles against memory.

const byId = (id) => document.getElementById(id);
const { axes, figures, points } = JSON.parse(atob(byId("data").textContent));

const SERIES_COLOURS = ["compute", "host_io", "overlap", "ipu_link", "exchange", "bad", "neutral"];
const SERIES_SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x"];
const MOST_TICKS = 16;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// Plotly reads its labels as HTML.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const short = (text) => plain(text.length > 28 ? `${text.slice(0, 27)}…` : text);
const valueOf = (point, figure) => point.figures[figures.indexOf(figure)];

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups];
}

function hoverText(point, shown) {
  const place = axes.map((axis, index) => `${plain(axis.name)} = ${plain(axis.labels[point.place[index]])}`);
  const format = { maximumSignificantDigits: 4, maximumFractionDigits: 0, roundingPriority: "morePrecision" };
  const values = shown.map((name) => `<b>${plain(name)}: ${valueOf(point, name)?.toLocaleString("en", format)}</b>`);
  return [...values, ...place].join("<br>");
}

/** The points by their value on the axis that is chosen for colours, each group with its look. */
function series() {
  const by = Number(byId("colour").value);
  return grouped(points, (point) => point.place[by] ?? 0)
    .sort(([a], [b]) => a - b)
    .map(([index, members]) => ({
      members,
      name: by < 0 ? "" : short(axes[by].labels[index]),
      showlegend: by >= 0,
      marker: { color: colour(SERIES_COLOURS[index]), symbol: SERIES_SYMBOLS[index], size: 7 },
      hoverinfo: "text",
    }));
}

function plot(chart, traces, xaxis, yTitle) {
  const frame = { gridcolor: colour("track"), linecolor: colour("line"), zeroline: false, automargin: true };
  const title = { text: short(axes[byId("colour").value]?.name ?? ""), font: { size: 12, color: colour("faint") } };
  const layout = {
    margin: { l: 10, r: 10, t: 36, b: 10 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("faint") },
    legend: { title, orientation: "h", x: 0, y: 1.02, yanchor: "bottom", font: { color: colour("ink") } },
    hovermode: "closest",
    hoverlabel: { bgcolor: colour("ink"), bordercolor: colour("ink"), font: { color: colour("card") }, align: "left" },
    xaxis: { ...frame, ...xaxis, title: { text: plain(xaxis.title), standoff: 10 } },
    yaxis: { ...frame, exponentformat: "SI", title: { text: plain(yTitle), standoff: 10 } },
  };
  Plotly.react(chart, traces, layout, { responsive: true, displayModeBar: false });
}

function drawAxis(chart, index) {
  const { name, labels } = axes[index];
  const figure = byId("figure").value;
  const joined = (members, mode, color) => {
    const lines = grouped(members, (point) => point.place.filter((_, other) => other !== index).join());
    const path = lines.flatMap(([, line]) => [...line, null]);
    return {
      mode,
      line: { color, width: lines.length > 4 ? 0.75 : 1.5 },
      x: path.map((point) => point && point.place[index]),
      y: path.map((point) => point && valueOf(point, figure)),
      text: path.map((point) => point && hoverText(point, [figure])),
    };
  };
  const traces = series().map(({ members, ...look }) => ({
    ...look,
    ...joined(members, "lines+markers", look.marker.color),
  }));
  // Along the axis that gives the colours, a line joins points of all colours.
  if (Number(byId("colour").value) === index) {
    traces.unshift({ ...joined(points, "lines", colour("wait")), showlegend: false, hoverinfo: "skip" });
  }
  const tickvals = [...labels.keys()].filter((tick) => tick % Math.ceil(labels.length / MOST_TICKS) === 0);
  const ticktext = tickvals.map((tick) => short(labels[tick]));
  plot(chart, traces, { title: name, tickvals, ticktext, range: [-0.4, labels.length - 0.6] }, figure);
}

function drawFront(chart) {
  const positions = (members) => ({
    x: members.map((point) => (valueOf(point, "max_tile_bytes") ?? NaN) / 1024),
    y: members.map((point) => valueOf(point, "cycles")),
    text: members.map((point) => hoverText(point, ["cycles", "max_tile_bytes"])),
  });
  const front = points.filter((point) => point.isOnFront).sort((a, b) => valueOf(b, "cycles") - valueOf(a, "cycles"));
  const steps = {
    ...positions(front),
    name: "Pareto front",
    showlegend: false,
    mode: "lines+markers",
    hoverinfo: "skip",
    line: { color: colour("ink"), width: 1, shape: "hv" },
    marker: { color: colour("ink"), symbol: "circle-open", size: 15 },
  };
  const clouds = series().map(({ members, ...look }) => ({ ...look, ...positions(members), mode: "markers" }));
  plot(chart, [...clouds, steps], { title: "KiB on the fullest tile" }, "cycles");
}

/** Adds a card, and returns the function that draws its chart. */
function addChart(title, hint, draw) {
  const card = byId("chart").content.firstElementChild.cloneNode(true);
  card.querySelector("h2").textContent = title;
  card.querySelector(".hint").textContent = hint;
  byId("charts").append(card);
  return () => draw(card.querySelector(".chart"));
}

const painters = [];
const varied = [...axes.keys()].filter((index) => axes[index].labels.length > 1);
for (const index of figures.length > 0 && points.length > 0 ? varied : []) {
  const hint = axes[index].isInert ? "This axis changed nothing." : "A line joins points that differ only in this.";
  painters.push(addChart(axes[index].name, hint, (chart) => drawAxis(chart, index)));
}
if (points.some((point) => point.isOnFront)) {
  const hint = "The Pareto front is ringed: no point beats those in both.";
  painters.push(addChart("Cycles against memory", hint, drawFront));
}
const paint = () => painters.forEach((painter) => painter());

// Colours go to the axis with the fewest values, and first to one whose values are names.
const isNumeric = (axis) => axis.labels.every((label) => /^-?\d/.test(label));
const colourable = varied
  .filter((index) => varied.length > 1 && !axes[index].isInert && axes[index].labels.length <= SERIES_COLOURS.length)
  .sort((a, b) => isNumeric(axes[a]) - isNumeric(axes[b]) || axes[a].labels.length - axes[b].labels.length);
byId("colour").append(...colourable.map((index) => new Option(axes[index].name, index)), new Option("nothing", -1));
byId("figure").append(...figures.map((figure) => new Option(figure, figure)));
byId("choices").hidden = painters.length === 0;
byId("choices").addEventListener("change", paint);

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  byId("theme").textContent = isDark ? "Light theme" : "Dark theme";
  paint();
}
byId("theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
setTheme(matchMedia("(prefers-color-scheme: dark)").matches);
