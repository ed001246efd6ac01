// The answer to a selector, as a table.

import { query, urlOf } from "./api.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { keyLink } from "./route.js";
import { preview } from "./value.js";
import { card, empty, failure, heading, icon, table } from "./widgets.js";
import { openDelete } from "./write.js";

const maxRows = 500;

/** @param {string} selector @param {string} label */
export const csvLink = (selector, label) =>
  h("a", { class: "button", href: urlOf(selector, "_format=csv"), download: "varve.csv" }, icon("download"), label);

/** @param {import("./sample.js").Sample} sample */
export const timeCell = (sample) =>
  h("span", { class: "time", title: sample.timestamp ?? false }, sample.timestamp ? format.dateTime(sample.time) : "none");

/**
 * @param {HTMLElement} view
 * @param {string} selector
 * @param {AbortSignal} signal
 */
export async function showQuery(view, selector, signal) {
  const actions = h("div", { class: "actions" });
  const result = h("div", { class: "stack" }, h("p", { class: "note waiting" }, "Asking…"));
  fill(view, heading("Selector", h("code", {}, selector), actions), result);

  const started = performance.now();
  // The limit spares the storages the work. One more than is shown tells that there are more.
  const limited = /[?;]_(limit|agg)=/.test(selector) ? selector : `${selector}${selector.includes("?") ? ";" : "?"}_limit=${maxRows + 1}`;
  const answer = await query(limited, signal, maxRows).catch((error) => void fill(result, failure(error)));
  if (!answer) return;
  const { samples, errors, cut } = answer;
  const took = `in ${format.duration(performance.now() - started, 1).replace(/\.\d ms/, " ms")}`;
  const rows = samples.map((sample) => [
    h("a", { class: "key", href: keyLink(sample.key) }, sample.key),
    preview(sample),
    h("span", { class: "dim" }, sample.encoding),
    timeCell(sample),
  ]);
  const found = rows.length > 0 || cut;
  fill(
    actions,
    found && csvLink(selector, "Download CSV"),
    found && !selector.includes("?") && h("button", { class: "danger", click: () => openDelete(selector) }, "Delete…"),
  );
  fill(
    result,
    ...errors.slice(0, 10).map(failure),
    found && card(
      (cut ? "The first " : "") + format.plural(rows.length, "sample"),
      [h("small", {}, cut ? `${took}; the CSV has them all` : took)],
      table(["Key", "Value", "Encoding", "Time"], rows),
    ),
    !found && errors.length === 0 &&
      empty("Nothing matches", h("code", {}, "*"), " stands for one chunk of a key, and ", h("code", {}, "**"), " for any number."),
  );
}
