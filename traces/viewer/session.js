// What the reader has chosen, which the views share.

import { TimeRange } from "./time_axis.js";
import { Trace, ipuOf } from "./trace.js";

/** @import {Place, Profile, Report, Run} from "./data.js" */
/** @import {TraceEvent} from "./trace.js" */

/** Lengths of an event that are shown on each side of it, when a link leads to it. */
const CONTEXT = 2;

/** These outlast a change of view, of run and of profile. */
export const preferences = {
  grouping: "Op",
  filter: "",
  /** The scopes of the tree whose state is not the one that they start in. @type {Set<string>} */
  toggled: new Set(),
  /** @type {{key: string, sign: number} | undefined} */
  order: undefined,
  search: "",
  showsCriticalPath: false,
  shading: "",
  showsWholeIpu: false,
};

export class Session {
  /** @type {TraceEvent | undefined} */
  selected;
  /** The step to which the Tiles view keeps. @type {TraceEvent | undefined} */
  alone;
  /** Of the whole system. */
  ipu = 0;

  /**
   * @param {Report} report
   * @param {Profile} profile
   * @param {Run} run
   * @param {(view: string, prepare?: () => void) => void} show Goes to a view, after remembering this one for Back.
   */
  constructor(report, profile, run, show) {
    this.report = report;
    this.profile = profile;
    this.run = run;
    this.figures = run.figures;
    this.machine = run.figures.machine;
    this.trace = new Trace(profile, run);
    this.range = new TimeRange(this.trace.end);
    this.memoryIpu = run.figures.memory.fullest_ipu;
    this.show = show;
  }

  get hasRun() {
    return this.figures.cycles > 0;
  }

  /** @param {TraceEvent | undefined} event */
  select(event) {
    this.selected = event;
    this.alone = undefined;
    if (event) this.ipu = ipuOf(event);
  }

  /** Gives a function that brings back what is chosen now. */
  remember() {
    const { selected, alone, ipu, memoryIpu } = this;
    const { start, length } = this.range;
    return () => {
      Object.assign(this, { selected, alone, ipu, memoryIpu });
      this.range.set(start, length);
    };
  }

  /** A link shows its place afresh, whatever was looked at before. @param {Place} place */
  goTo(place) {
    if (!place.view) return this.goToEvent(this.trace.locate(place), place.ipu);
    this.show(place.view, () => {
      this.select(undefined);
      this.ipu = place.ipu ?? 0;
      this.memoryIpu = this.figures.memory.fullest_ipu;
      this.range.reset();
      preferences.showsWholeIpu = false;
    });
  }

  /** @type {(event: TraceEvent | undefined, ipu?: number) => void} */
  goToEvent(event, ipu = 0) {
    this.show("timeline", () => {
      this.ipu = ipu;
      this.select(event);
      if (event) this.range.frame(event, CONTEXT);
      else this.range.reset();
      Object.assign(preferences, { search: "", showsCriticalPath: false });
    });
  }

  /** @param {TraceEvent} event */
  goToTilesOf(event) {
    this.show("tiles", () => {
      this.select(event);
      this.alone = event;
      this.range.frame(event, 0);
      preferences.shading = "";
    });
  }

  /** @type {(grouping: string, filter?: string) => void} */
  goToOperations(grouping, filter = "") {
    this.show("operations", () => Object.assign(preferences, { grouping, filter, order: undefined }));
  }
}
