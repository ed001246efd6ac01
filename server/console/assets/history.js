// A key's past: a chart, and the newest versions in the chart's range.

import { get, now, query } from "./api.js";
import { Chart } from "./chart.js";
import { fill, h, update } from "./dom.js";
import * as format from "./format.js";
import { poll, refresh } from "./poll.js";
import { csvLink, timeCell } from "./query-view.js";
import { RangePicker } from "./range.js";
import { distinct, loadSeries, numericFields, timeParameter } from "./series.js";
import { preview } from "./value.js";
import { card, empty, failure, table } from "./widgets.js";

/** @typedef {import("./sample.js").Sample} Sample */
/** @typedef {import("./series.js").Series} Series */

const maxVersions = 8;
const maxVersionBytes = 4 << 20;
/** How often a history is loaded again while its key does not change. */
const staleMs = 30_000;

/** @param {Series} series */
function describe({ total, every, counts }) {
  const window = format.duration(every, 1);
  if (every === 0) return format.plural(total, "sample");
  return `${format.plural(total, "sample")}, ${counts ? "counted" : "as mean and range"} per ${window}`;
}

export class History {
  /** @type {Sample | undefined} the key's value, or the last that it had */
  #sample;
  /** The key's timestamp, "" without a value, and undefined until it is known. */
  #version = /** @type {string | undefined} */ (undefined);
  #kept = true;
  /** Aborts when the user chooses another range or field. */
  #choice = new AbortController();
  /** @type {{version: string, at: number} | undefined} what is on show for this choice */
  #loaded;
  #key;
  #pin;
  #signal;

  #range = new RangePicker(() => this.#chosen());
  #chart = new Chart((span) => this.#range.fix(span));
  #field = h("select", { "aria-label": "Field to chart", hidden: true, change: () => this.#chosen() });
  #plot = h("div", { class: "plot" }, h("p", { class: "note waiting" }, "Loading…"));
  #problem = h("div");
  #summary = h("small");
  #export = h("div");
  #versions = h("div");

  chartCard = card("History", [this.#summary, this.#field, this.#range.buttons], this.#range.form, this.#problem, this.#plot);
  versionsCard = card("Latest versions", [this.#export], this.#versions);

  /**
   * @param {string} key
   * @param {(version: Sample) => void} pin shows an earlier version
   * @param {AbortSignal} signal
   */
  constructor(key, pin, signal) {
    this.#key = key;
    this.#pin = pin;
    this.#signal = signal;
    this.chartCard.hidden = this.versionsCard.hidden = true;
    poll(signal, () => this.#load(), (error) => update(this.#problem, error !== null && failure(error)));
  }

  /**
   * @param {Sample | undefined} current
   * @param {import("./api.js").Entry | undefined} entry
   */
  follow(current, entry) {
    if (this.#version === undefined) queueMicrotask(refresh);
    this.#version = current?.timestamp ?? "";
    this.#sample = current ?? this.#sample;
    this.#kept = !entry || entry.history === true;
  }

  #chosen() {
    this.#choice.abort();
    this.#choice = new AbortController();
    this.#loaded = undefined;
    this.#plot.classList.add("stale");
    refresh();
  }

  /** Lists the fields that can be charted, and keeps the one that is chosen. */
  #offerFields() {
    const select = this.#field;
    const chosen = select.options.length > 1 ? select.value : undefined;
    const fields = [...new Set([...[...select.options].map((o) => o.value), ...numericFields(this.#sample?.json)])].filter(Boolean);
    if (fields.length + 1 === select.options.length) return;
    fill(select, ...fields.map((name) => h("option", { value: name }, name)), h("option", { value: "" }, "number of samples"));
    select.value = chosen ?? fields[0] ?? "";
    select.hidden = fields.length === 0;
  }

  async #load() {
    const [key, version] = [this.#key, this.#version];
    if (version === undefined || (version === this.#loaded?.version && now() - this.#loaded.at < staleMs)) return;
    const signal = AbortSignal.any([this.#signal, this.#choice.signal]);
    // The chart leads the page only if it will have numbers to show.
    if (this.chartCard.hidden) this.chartCard.classList.toggle("minor", !this.#kept || numericFields(this.#sample?.json).length === 0);
    this.chartCard.hidden = false;

    const end = Math.ceil(Math.max(now(), this.#sample?.time || 0));
    const oldest = async () => distinct(await get(`${key}?_time=[..];_limit=1`, signal))[0]?.time ?? end;
    const span = await this.#range.resolve(end, this.#sample?.time || end, oldest);
    const selector = `${key}?${timeParameter(span)};_deletes`;
    const fitting = Math.floor(maxVersionBytes / (this.#sample?.payload.length || 1));
    const wanted = Math.min(Math.max(fitting, 2), maxVersions);
    const answer = await query(`${selector};_last=${wanted}`, signal);
    if (answer.errors.length > 0) throw new Error(answer.errors.join("\n"));
    const versions = distinct(answer.samples).reverse().slice(0, wanted);
    this.#sample ??= versions.find(({ deleted }) => !deleted);
    this.#offerFields();
    const series = await loadSeries(key, this.#field.value, span, this.#sample?.payload.length ?? 0, signal);
    signal.throwIfAborted();
    this.#loaded = { version, at: now() };
    // An archive on another node may have what this node does not keep.
    const absent = !this.#kept && versions.length <= 1;
    this.#drawChart(series, absent);
    this.#drawVersions(versions, selector);
    this.versionsCard.hidden = absent;
  }

  /** @param {Series} series @param {boolean} absent */
  #drawChart(series, absent) {
    this.#plot.classList.remove("stale");
    this.chartCard.classList.toggle("absent", absent && !this.#range.fixed);
    fill(this.#summary, !absent && series.total > 0 && describe(series));
    if (absent) {
      fill(this.#plot, h("p", { class: "note" }, "This storage keeps only the newest value. Start it with ", h("code", {}, "--history"), " to chart every version."));
    } else if (series.points.length === 0) {
      fill(this.#plot, empty("No samples in this range", "Choose a longer one."));
    } else {
      if (!this.#chart.element.isConnected) fill(this.#plot, this.#chart.element);
      this.#chart.show(series);
    }
  }

  /** @param {Sample[]} versions @param {string} selector */
  #drawVersions(versions, selector) {
    const rows = versions.map((version) => [
      h("button", { class: "link", disabled: version.deleted, click: () => this.#pin(version) }, timeCell(version)),
      preview(version),
    ]);
    update(this.#versions, rows.length > 0 ? table(["Time", "Value"], rows) : h("p", { class: "note" }, "None in this range."));
    update(this.#export, rows.length > 0 && csvLink(selector, "CSV of the range"));
  }
}
