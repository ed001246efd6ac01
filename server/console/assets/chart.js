// A time chart in SVG: a line with a band from minimum to maximum, or bars.

import { fill, h, svg } from "./dom.js";
import * as format from "./format.js";
import { timeTicks, valueTicks } from "./scale.js";

/** @typedef {import("./series.js").Series} Series */
/** @typedef {import("./series.js").Point} Point */

const height = 232;
const top = 12;
const bottom = height - 26;
const digitWidth = 7;
const leastDrag = 8;
const maxDots = 60;

/**
 * Splits windows into runs, so that a pause in the samples shows as a gap.
 * @param {Series} series
 */
function runsOf({ points, every }) {
  const gaps = points.slice(1).map((p, i) => p.time - points[i].time);
  const usual = gaps.toSorted((a, b) => a - b)[gaps.length >> 1];
  const runs = [[points[0]]];
  gaps.forEach((gap, i) => (every > 0 && gap > 5 * usual ? runs.push([points[i + 1]]) : runs.at(-1)?.push(points[i + 1])));
  return runs;
}

export class Chart {
  /** @type {Series | undefined} */
  #series;
  /** @type {number | undefined} the time that is pointed at */
  #pointed;
  /** @type {number | undefined} where a drag began, in pixels */
  #anchor;
  #left = 0;
  #width = 0;
  #y = (/** @type {number} */ value) => value;
  #picture = svg("svg", { height, "aria-hidden": "true" });
  #marker = svg("g", { class: "marker" });
  #selection = svg("rect", { class: "selection", y: top, height: bottom - top, width: 0 });
  #tip = h("div", { class: "tip", hidden: true, "aria-live": "polite" });
  element = h("div", { class: "chart", tabindex: 0, role: "group", "aria-label": "Chart. The arrow keys read its points." }, this.#picture, this.#tip);

  /** @param {(span: import("./series.js").Span) => void} zoom is called with a dragged range */
  constructor(zoom) {
    const element = this.element;
    /** @param {PointerEvent} event */
    const xOf = (event) => Math.min(Math.max(event.clientX - element.getBoundingClientRect().left, this.#left), this.#width);
    element.onpointerdown = (event) => {
      this.#anchor = xOf(event);
      element.setPointerCapture(event.pointerId);
    };
    element.onpointermove = (event) => {
      const x = xOf(event);
      this.#select(this.#anchor ?? x, x);
      this.#mark(this.#timeAt(x));
    };
    element.onpointerup = element.onpointercancel = (event) => {
      const [a, b] = [this.#anchor ?? xOf(event), xOf(event)].sort((a, b) => a - b);
      this.#anchor = undefined;
      this.#select(0, 0);
      if (event.type !== "pointerup" || b - a < leastDrag) return;
      const [from, to] = [this.#timeAt(a), this.#timeAt(b)];
      const unit = to - from > 30_000 ? 1000 : 1;
      this.#mark(undefined);
      zoom({ from: Math.floor(from / unit) * unit, to: Math.ceil(to / unit) * unit });
    };
    element.onpointerleave = element.onblur = () => this.#mark(undefined);
    element.onkeydown = (event) => this.#press(event);
    new ResizeObserver(() => this.#draw()).observe(element);
  }

  /** @param {Series} series with at least one point */
  show(series) {
    this.#series = series;
    this.#draw();
  }

  /** @param {number} time */
  #x(time) {
    const { from, to } = /** @type {Series} */ (this.#series).span;
    return this.#left + Math.min(Math.max((time - from) / (to - from), 0), 1) * (this.#width - this.#left);
  }

  /** @param {number} x */
  #timeAt(x) {
    const { from, to } = /** @type {Series} */ (this.#series).span;
    return from + ((x - this.#left) / (this.#width - this.#left)) * (to - from);
  }

  /** A window is drawn at its middle. @param {Point} point */
  #centre(point) {
    return this.#x(point.time + (this.#series?.every ?? 0) / 2);
  }

  #draw() {
    const series = this.#series;
    this.#width = this.element.clientWidth;
    if (!series || this.#width === 0) return;
    const { points, span, counts } = series;
    const ticks = valueTicks(Math.min(...points.map((p) => p.low)), Math.max(...points.map((p) => p.high), counts ? 5 : -Infinity));
    const [low, high] = [ticks[0].at, ticks[ticks.length - 1].at];
    this.#left = 12 + digitWidth * Math.max(...ticks.map((tick) => tick.label.length));
    this.#y = (value) => bottom - ((value - low) / (high - low)) * (bottom - top);

    const grid = ticks.flatMap(({ at, label }) => [
      svg("line", { x1: this.#left, x2: this.#width, y1: Math.round(this.#y(at)) + 0.5, y2: Math.round(this.#y(at)) + 0.5 }),
      svg("text", { x: this.#left - 10, y: this.#y(at) + 4, "text-anchor": "end" }, label),
    ]);
    const times = timeTicks(span.from, span.to, Math.max(2, this.#width / 110))
      .filter(({ at }) => this.#x(at) < this.#width - 30)
      .map(({ at, label }) => svg("text", { x: this.#x(at), y: height - 6, "text-anchor": "middle" }, label));
    const marks = counts ? points.map((p) => this.#bar(p, series.every)) : runsOf(series).flatMap((run) => this.#line(run, series.every));
    fill(this.#picture, svg("g", { class: "axes" }, ...grid, ...times), ...marks, this.#selection, this.#marker);
    this.#mark(this.#pointed);
  }

  /** @param {Point} point @param {number} every */
  #bar(point, every) {
    const [x, y] = [this.#x(point.time), this.#y(point.value)];
    return svg("rect", { class: "bar-mark", x, y, rx: 1.5, width: Math.max(this.#x(point.time + every) - x - 2, 2), height: bottom - y });
  }

  /** @param {Point[]} run @param {number} every */
  #line(run, every) {
    /** @param {"value" | "low" | "high"} part */
    const along = (part) => run.map((p) => `${this.#centre(p).toFixed(1)},${this.#y(p[part]).toFixed(1)}`);
    const floor = [run[run.length - 1], run[0]].map((p) => `${this.#centre(p)},${bottom}`);
    const outline = every > 0 ? [...along("high"), ...along("low").reverse()] : [...along("value"), ...floor];
    const dotted = run.length <= (every > 0 ? 1 : maxDots) ? run : [];
    return [
      svg("polygon", { class: every > 0 ? "band" : "area", points: outline.join(" ") }),
      svg("polyline", { class: "line", points: along("value").join(" ") }),
      ...dotted.map((p) => svg("circle", { class: "point", cx: this.#centre(p), cy: this.#y(p.value), r: 2.5 })),
    ];
  }

  /** @param {number} a @param {number} b */
  #select(a, b) {
    this.#selection.setAttribute("x", String(Math.min(a, b)));
    this.#selection.setAttribute("width", String(Math.abs(a - b)));
  }

  /** Returns the index of the point that is drawn nearest to a time. @param {number} time */
  #nearest(time) {
    const { points, every } = /** @type {Series} */ (this.#series);
    const distances = points.map((p) => Math.abs(p.time + every / 2 - time));
    return distances.indexOf(Math.min(...distances));
  }

  /** @param {number | undefined} time */
  #mark(time) {
    this.#pointed = time;
    this.#tip.hidden = time === undefined;
    if (time === undefined || !this.#series) return fill(this.#marker);
    const { points, every, counts } = this.#series;
    const point = points[this.#nearest(time)];
    const x = this.#centre(point);
    fill(this.#marker, svg("line", { x1: x, x2: x, y1: top, y2: bottom }), svg("circle", { cx: x, cy: this.#y(point.value), r: 4 }));
    fill(this.#tip,
      h("strong", {}, counts ? format.plural(point.value, "sample") : every > 0 ? format.number(point.value) : String(point.value)),
      every > 0 && !counts && h("span", {}, `from ${format.number(point.low)} to ${format.number(point.high)}`),
      h("span", {}, format.dateTime(point.time).replace(/\.000$/, "")));
    this.#tip.style.left = `${x > this.#width / 2 ? x - this.#tip.offsetWidth - 12 : x + 12}px`;
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!step || !this.#series || event.altKey) return;
    event.preventDefault();
    const { points, every } = this.#series;
    const at = this.#pointed === undefined ? points.length : this.#nearest(this.#pointed);
    this.#mark(points[Math.min(Math.max(at + step, 0), points.length - 1)].time + every / 2);
  }
}
