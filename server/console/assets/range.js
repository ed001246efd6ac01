// Chooses the range of a history: the last so long, all, or from and to.

import { h } from "./dom.js";
import { dateTime } from "./format.js";
import { day } from "./scale.js";
import { segments } from "./widgets.js";

/** @typedef {import("./series.js").Span} Span */

/** @type {Record<string, number>} */
const lengths = { "5m": day / 288, "1h": day / 24, "24h": day, "7d": 7 * day, "30d": 30 * day, All: Infinity };
const custom = "Custom";

/** The last choice, other than a custom one, carries over to the next key. */
let remembered = "";

/**
 * Returns the range that a key opens with: the shortest, from a day up, that
 * holds its newest sample. A long archive is thus not read whole unasked.
 * @param {number} newestAge
 * @param {number} oldestAge
 */
function opening(newestAge, oldestAge) {
  const name = Object.keys(lengths).find((name) => lengths[name] >= Math.max(newestAge, day)) ?? "All";
  return oldestAge <= lengths[name] ? "All" : name;
}

export class RangePicker {
  /** @type {Span | undefined} a range that does not move with the clock */
  fixed;
  /** @type {Span} */
  #shown = { from: 0, to: 0 };
  #from = h("input", { type: "datetime-local", step: "any", required: true, name: "from" });
  #to = h("input", { type: "datetime-local", step: "any", required: true, name: "to", input: () => this.#to.setCustomValidity("") });
  #name = remembered;
  #changed;

  buttons = segments("Range", [...Object.keys(lengths), custom], remembered, (name) => {
    if (name === custom) return this.fix(this.#shown);
    this.#name = remembered = name;
    this.fixed = undefined;
    this.form.hidden = true;
    this.#changed();
  });

  form = h("form", { class: "range", hidden: true, submit: (event) => this.#submit(event) },
    h("label", {}, "From", this.#from), h("label", {}, "to", this.#to), h("button", {}, "Apply"));

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
    this.#from.oninput = () => this.#to.setCustomValidity("");
  }

  /** @param {Span} span */
  fix(span) {
    this.fixed = span;
    this.#from.value = dateTime(span.from).replace(/\.000$/, "");
    this.#to.value = dateTime(span.to).replace(/\.000$/, "");
    this.form.hidden = false;
    this.buttons.press(custom);
    this.#changed();
  }

  /**
   * @param {number} end of a range that moves with the clock
   * @param {number} newest the time of the last sample
   * @param {() => Promise<number>} oldest finds the time of the first sample
   */
  async resolve(end, newest, oldest) {
    if (!this.#name) {
      const name = opening(end - newest, end - (await oldest()));
      this.#name ||= name;
      if (!this.fixed) this.buttons.press(this.#name);
    }
    const length = lengths[this.#name];
    this.#shown = this.fixed ?? { from: length < Infinity ? end - length : Math.min(Math.floor(await oldest()), end - 1000), to: end };
    return this.#shown;
  }

  /** @param {SubmitEvent} event */
  #submit(event) {
    event.preventDefault();
    const [from, to] = [this.#from, this.#to].map((input) => new Date(input.value).getTime());
    this.#to.setCustomValidity(from < to ? "" : "The end must come after the start.");
    if (this.form.reportValidity()) this.fix({ from, to });
  }
}
