// The first page: this node, its storages and its neighbours.

import { now } from "./api.js";
import { fill, h, svg, update } from "./dom.js";
import * as format from "./format.js";
import { summarize } from "./replication.js";
import { queryLink } from "./route.js";
import { watchStatus, writeRates } from "./status.js";
import { badge, card, empty, failure, heading, table } from "./widgets.js";

/** @typedef {import("./status.js").NodeStatus} NodeStatus */
/** @typedef {import("./status.js").StorageStatus} StorageStatus */

const maxNeighbours = 100;

/** @param {string} name @param {string} figure @param {import("./dom.js").Child} detail */
const tile = (name, figure, detail) =>
  h("div", { class: "card tile" }, h("small", {}, name), h("strong", {}, figure), h("span", { class: "dim" }, detail));

/** @param {number[]} values */
function sparkline(values) {
  const most = Math.max(1, ...values);
  const points = values.map((value, i) => `${(i / Math.max(values.length - 1, 1)) * 100},${19 - (value / most) * 18}`).join(" ");
  return svg("svg", { class: "spark", viewBox: "0 0 100 20", preserveAspectRatio: "none", "aria-hidden": "true" }, svg("polyline", { class: "line", points }));
}

/** @param {NodeStatus} node */
function tiles({ storages, neighbours }) {
  /** @param {"keys" | "tombstones" | "history_events" | "history_bytes"} figure */
  const sum = (figure) => storages.reduce((total, storage) => total + storage[figure], 0);
  const clients = neighbours.filter(({ mode }) => mode === "client").length;
  return [
    tile("Keys", format.count(sum("keys")), `and ${format.count(sum("tombstones"))} deleted`),
    tile("Versions in history", format.count(sum("history_events")), format.bytes(sum("history_bytes"))),
    tile("Writes a second", writeRates.length > 0 ? format.count(writeRates[writeRates.length - 1]) : "–", sparkline(writeRates)),
    tile("Neighbours", format.count(neighbours.length), format.plural(clients, "client")),
  ];
}

/** @param {StorageStatus[]} storages */
function storageTable(storages) {
  if (storages.length === 0) {
    return empty("This node stores nothing", "It only routes. Start it with ", h("code", {}, "--store 'demo/**'"),
      ", or read other nodes' keys with the selector box.");
  }
  return table(["Name", "Key expression", "Volume", "Keeps", "#Keys", "#Dropped", "Replication"], storages.map((storage) => [
    storage.name,
    h("a", { class: "key", href: queryLink(storage.key_expr) }, storage.key_expr),
    h("span", {}, storage.volume, " ", Boolean(storage.spool?.pending_events) && badge(`${format.count(storage.spool?.pending_events ?? 0)} to upload`, "busy")),
    storage.history ? "history" : "newest",
    format.count(storage.keys),
    storage.dropped > 0 ? badge(format.count(storage.dropped), "bad") : "0",
    storage.replication ? h("a", { href: "#/replication" }, summarize(storage.replication)) : h("span", { class: "dim" }, "off"),
  ]));
}

/** @param {NodeStatus["neighbours"]} neighbours */
function neighbourTable(neighbours) {
  if (neighbours.length === 0) return h("p", { class: "note" }, "No other node or client is connected.");
  const rows = neighbours.toSorted((a, b) => b.mode.localeCompare(a.mode) || a.id.localeCompare(b.id)).slice(0, maxNeighbours);
  return h("div", {},
    table(["Id", "Mode", "Links"], rows.map(({ id, mode, links }) => [h("code", {}, id), mode, h("code", {}, links?.join(", "))])),
    neighbours.length > rows.length && h("p", { class: "note" }, `And ${format.count(neighbours.length - rows.length)} more.`));
}

/**
 * @param {HTMLElement} view
 * @param {AbortSignal} signal
 */
export function showOverview(view, signal) {
  const [title, about, problems, storages, neighbours] = [h("code"), h("small"), h("div", { class: "stack" }), h("div"), h("div")];
  const figures = h("div", { class: "tiles" });
  const content = h("div", { class: "stack", hidden: true }, figures, card("Storages", [], storages), card("Neighbours", [], neighbours));
  fill(view, heading("Node", title, about), problems, content);
  watchStatus(signal, (node, error) => {
    const errors = (node?.storages ?? []).flatMap(({ name, last_error, spool }) => [
      last_error && `The last error of ${name}: ${last_error}`,
      spool?.error && `${name} cannot upload: ${spool.error}`,
    ]);
    update(problems, ...[error, ...errors].filter(Boolean).map(failure));
    if (!node) return;
    content.hidden = false;
    update(title, node.id);
    update(about, [`varve ${node.version}`, node.mode, ...node.locators, `up ${format.duration(Math.max(now() - Date.parse(node.started), 1000))}`].join("  ·  "));
    update(figures, ...tiles(node));
    update(storages, storageTable(node.storages));
    update(neighbours, neighbourTable(node.neighbours));
  });
}
