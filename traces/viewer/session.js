// What the reader has chosen, which the views share.

import { TimeRange } from "./time_axis.js";
import { Trace, ipuOf } from "./trace.js";

/** @import {Place, Profile, Report, Run} from "./data.js" */
/** @import {TraceEvent} from "./trace.js" */

/** Lengths of an event that are shown on each side of it, when a link leads to it. */
const CONTEXT = 2;

export class Session {
  /** @type {TraceEvent | undefined} */
  selected;
  /** Of the whole system. */
  ipu = 0;

  /**
   * @param {Report} report
   * @param {Profile} profile
   * @param {Run} run
   * @param {(view: string) => void} show
   */
  constructor(report, profile, run, show) {
    this.report = report;
    this.profile = profile;
    this.run = run;
    this.figures = run.figures;
    this.machine = run.figures.machine;
    this.trace = new Trace(profile, run);
    this.range = new TimeRange(this.trace.end);
    this.show = show;
  }

  get hasRun() {
    return this.figures.cycles > 0;
  }

  /** @param {TraceEvent | undefined} event */
  select(event) {
    this.selected = event;
    if (event) this.ipu = ipuOf(event);
  }

  /** @param {Place} place */
  goTo(place) {
    if (place.view) this.show(place.view);
    else this.goToEvent(this.trace.locate(place));
  }

  /** @param {TraceEvent | undefined} event */
  goToEvent(event) {
    this.select(event);
    if (event) this.range.frame(event, CONTEXT);
    this.show("timeline");
  }
}
