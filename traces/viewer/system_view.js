// The system's IPUs and links, with each link's load.

import { addTooltip, bar, card, hint, table } from "./dom.js";
import { percent, size } from "./format.js";
import { Surface } from "./surface.js";

/** @import {Profile} from "./data.js" */
/** @import {Child} from "./dom.js" */
/** @import {Session} from "./session.js" */

/** @typedef {{from: number, to: number, bytes: number, share: number}} Link One direction. */

const SHOWN_LINKS = 12;
const [ROW, MARGIN, RACK_GAP, LARGEST_NODE] = [64, 34, 30, 13];

/** @param {Profile} profile */
export const hasLinks = ({ runs }) => runs.some(({ links }) => links.some(([bytes]) => bytes > 0));

/** @type {(session: Session) => Child[]} */
export function systemView({ profile, run, machine, figures }) {
  const { nodes, links: ends, topology, ipus_per_rack: perRack } = profile.network;
  const ipus = machine.ipus * machine.replicas;
  /** @type {Link[]} */
  const all = run.links.map(([bytes, busy], index) => {
    const [from, to] = ends[index];
    return { from, to, bytes, share: busy / figures.cycles };
  });
  const links = all.filter(({ from, to, bytes }) => bytes > 0 || (from < ipus && to < ipus));
  const loaded = links.filter(({ bytes }) => bytes > 0).sort((a, b) => b.share - a.share);
  if (loaded.length === 0) return [card("No traffic", "No link carried anything in this run.")];

  // A rack has two rows of IPUs, as a ladder does, and its switches and gateways in a third.
  const shown = [...new Set([...Array(ipus).keys(), ...links.flatMap(({ from, to }) => [from, to])])].sort(
    (a, b) => a - b,
  );
  const racks = Math.ceil(ipus / perRack);
  const isIpu = (/** @type {number} */ node) => node < racks * perRack && nodes[node].name.startsWith("IPU");
  const hubs = shown.filter((node) => !isIpu(node));
  const columns = Math.max(...shown.filter(isIpu).map((node) => ((node % perRack) >> 1) + 1));
  const rackHeight = ROW * (hubs.length ? 2 : 1) + 2 * MARGIN;
  /** @type {(node: number) => [number, number]} */
  function placeOf(node) {
    const { rack } = nodes[node];
    const beside = hubs.filter((hub) => nodes[hub].rack === rack);
    const across = isIpu(node)
      ? (((node % perRack) >> 1) + 0.5) / columns
      : (beside.indexOf(node) + 0.5) / beside.length;
    return [surface.width * across, rack * (rackHeight + RACK_GAP) + MARGIN + ROW * (isIpu(node) ? node % 2 : 2)];
  }
  const radius = () => Math.min(LARGEST_NODE, (0.32 * surface.width) / columns);
  /** Each direction bows to its own right, and a long link bows further. @param {Link} link */
  function curveOf({ from, to }) {
    const [[x0, y0], [x1, y1]] = [placeOf(from), placeOf(to)];
    const length = Math.hypot(x1 - x0, y1 - y0) || 1;
    const skipsNodes = y0 === y1 && length > (1.5 * surface.width) / columns;
    const bow = (skipsNodes ? 1.6 * MARGIN : 0.7 * radius()) / length;
    return { x0, y0, x1, y1, x: (x0 + x1) / 2 - (y1 - y0) * bow, y: (y0 + y1) / 2 + (x1 - x0) * bow };
  }

  function paint() {
    const { pen } = surface;
    for (const link of links.toSorted((a, b) => a.share - b.share)) {
      const { x0, y0, x, y, x1, y1 } = curveOf(link);
      const weight = link.share / (loaded[0].share || 1);
      pen.strokeStyle = surface.colour(link.bytes ? "ipu_link" : "line");
      pen.lineWidth = 1 + (weight * radius()) / 3;
      pen.beginPath();
      pen.moveTo(x0, y0);
      pen.quadraticCurveTo(x, y, x1, y1);
      pen.stroke();
    }
    for (const node of shown) {
      const [[x, y], half] = [placeOf(node), radius()];
      surface.box(node < ipus ? "compute" : "neutral", x - half, y - half, 2 * half, 2 * half);
      if (half >= 10)
        surface.text("on-dark", isIpu(node) ? String(node) : nodes[node].name[0].toUpperCase(), x, y + 1, "center");
    }
  }

  /** @param {Link} link */
  const nameOf = ({ from, to }) => `${nodes[from].name} to ${nodes[to].name}`;
  const surface = new Surface("System map", () => racks * (rackHeight + RACK_GAP) - RACK_GAP, paint);
  addTooltip(surface.canvas, (px, py) => {
    const node = shown.find((each) => Math.hypot(placeOf(each)[0] - px, placeOf(each)[1] - py) < radius());
    if (node !== undefined) return [nodes[node].name];
    const distances = links
      .map(curveOf)
      .map(({ x0, y0, x, y, x1, y1 }) => Math.hypot((x0 + 2 * x + x1) / 4 - px, (y0 + 2 * y + y1) / 4 - py));
    const nearest =
      links[distances.findIndex((distance) => distance < 24 && distances.every((other) => other >= distance))];
    return nearest && [nameOf(nearest), `${size(nearest.bytes)}, busy for ${percent(nearest.share)} of the run`];
  });
  const rows = loaded
    .slice(0, SHOWN_LINKS)
    .map((link) => [nameOf(link), size(link.bytes), percent(link.share), bar(link.share, "ipu_link")]);
  const shape = topology === "list" ? "The links are those that the target lists." : `Each rack is a ${topology}.`;
  return [
    card("System", `${shape} A wider line is busier, and each direction keeps to its right.`, surface.canvas),
    card(
      "Busiest links",
      "",
      table(["Link", "Carried", "Busy", ""], ["name", "number", "number", "graphic"], rows),
      loaded.length > rows.length && hint(`${loaded.length - rows.length} more links carried something.`),
    ),
  ];
}
