// One key: its value, kept up to date, and its history.

import { get, head, now, urlOf } from "./api.js";
import { fill, h, update } from "./dom.js";
import * as format from "./format.js";
import { History } from "./history.js";
import { poll } from "./poll.js";
import { entryLink } from "./route.js";
import { formsOf, glimpse, renderValue } from "./value.js";
import { card, empty, failure, heading, icon, segments } from "./widgets.js";
import { openDelete, openPut } from "./write.js";

/** @typedef {import("./sample.js").Sample} Sample */

/** The key, with a link on each folder above it. @param {string} key */
function breadcrumbs(key) {
  const chunks = key.split("/");
  const parents = chunks.slice(0, -1).flatMap((chunk, i) => [
    h("a", { href: entryLink(`${chunks.slice(0, i + 1).join("/")}/`) }, chunk),
    h("span", { class: "dim" }, "/"),
  ]);
  return h("code", {}, ...parents, chunks.at(-1));
}

/** @param {Sample} sample */
function facts(sample) {
  /** @param {string} name @param {string} text @param {string} [title] */
  const fact = (name, text, title) => h("div", { title }, h("dt", {}, name), h("dd", {}, text));
  return [
    fact("Encoding", sample.encoding),
    fact("Size", format.bytes(sample.payload.length)),
    sample.timestamp && fact("Written", format.ago(now() - sample.time), `${format.dateTime(sample.time)}\n${sample.timestamp}`),
    sample.attachment && fact("Attachment", glimpse(sample.attachment)),
  ];
}

/**
 * @param {HTMLElement} view
 * @param {string} key
 * @param {AbortSignal} signal
 */
export function showKey(view, key, signal) {
  /** @type {Sample | undefined} */
  let current;
  /** @type {Sample | undefined} an earlier version, shown in place of current */
  let pinned;
  let form = "";
  let loaded = false;

  const title = h("span", {}, "Value");
  const unpin = h("button", { class: "quiet", hidden: true, click: () => pin(undefined) }, "Back to current");
  const forms = h("div");
  const content = h("div", { class: "value" }, h("p", { class: "note waiting" }, "Loading…"));
  const details = h("dl", { class: "facts" });
  const problem = h("div");
  const history = new History(key, pin, signal);
  const download = h("a", { class: "button", href: urlOf(key, "_raw"), download: key.split("/").at(-1) }, icon("download"), "Download");
  const actions = h("div", { class: "actions" },
    download,
    h("button", { id: "edit", title: "Edit (e)", click: () => openPut(key, pinned ?? current) }, "Edit"),
    h("button", { id: "delete", class: "danger", title: "Delete (Del)", click: () => openDelete(key) }, "Delete…"));
  const valueCard = card(title, [unpin, forms], content, details);
  fill(view, heading("Key", breadcrumbs(key), actions), problem,
    history.chartCard, h("div", { class: "columns" }, valueCard, history.versionsCard));

  /** @param {Sample | undefined} version */
  function pin(version) {
    pinned = version;
    draw();
  }

  function draw() {
    const sample = pinned ?? current;
    fill(title, pinned ? `Value at ${format.dateTime(pinned.time)}` : "Value");
    unpin.hidden = !pinned;
    download.hidden = !current || Boolean(pinned);
    fill(details, ...(sample ? facts(sample) : []));
    if (!sample) {
      fill(forms);
      fill(content, empty("No value", "This key was deleted, or no storage in reach has it."));
      return;
    }
    const offered = formsOf(sample);
    const shown = offered.includes(form) ? form : offered[0];
    update(forms, segments("Show as", offered, shown, (name) => ((form = name), draw())));
    fill(content, ...renderValue(sample, shown));
  }

  poll(signal, async () => {
    // The listing tells of a change without sending the value.
    const entry = await head(key, signal);
    if (!entry || entry.timestamp !== current?.timestamp) {
      const [sample] = await get(key, signal);
      const changed = !loaded || sample?.timestamp !== current?.timestamp || sample?.timestamp === null;
      [current, loaded] = [sample, true];
      if (changed && !pinned) draw();
    }
    const shown = pinned ?? current;
    if (shown) update(details, ...facts(shown));
    history.follow(current, entry);
  }, (error) => {
    update(problem, error !== null && failure(error));
    if (!loaded) fill(content);
  });
}
