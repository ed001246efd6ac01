// Single keys that work anywhere outside a text field or dialog.

import { byId, h } from "./dom.js";
import { go } from "./route.js";
import { openDialog } from "./widgets.js";

/** @param {string} id */
const click = (id) => () => document.getElementById(id)?.click();

/** @param {string} id */
const typeIn = (id) => () => {
  byId(id).focus();
  /** @type {HTMLInputElement} */ (byId(id)).select();
};

/** @type {[key: string, meaning: string, action?: () => void][]} */
const shortcuts = [
  ["/", "Run a selector", typeIn("selector")],
  ["f", "Find keys by their start", typeIn("prefix")],
  ["k", "Go to the key tree", () => byId("tree").focus()],
  ["↑ ↓ ← →", "Move in the tree, or along a chart"],
  ["Enter", "Open the key or folder"],
  ["n", "Put a new value", click("put")],
  ["e", "Edit the open key", click("edit")],
  ["Delete", "Delete the open key", click("delete")],
  ["Ctrl Enter", "Confirm a dialog"],
  ["o", "Overview", () => go("#/")],
  ["r", "Replication", () => go("#/replication")],
  ["t", "Light or dark", click("theme")],
  ["?", "This list", click("help")],
];

export function listenForShortcuts() {
  byId("help").onclick = () => openDialog("Keyboard", [
    h("dl", { class: "shortcuts" }, ...shortcuts.flatMap(([keys, meaning]) => [
      h("dt", {}, ...keys.split(" ").map((key) => h("kbd", {}, key))),
      h("dd", {}, meaning),
    ])),
  ]);
  document.addEventListener("keydown", (event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    // A dialog that has just closed keeps the focus until the next frame.
    if (target.matches("input, textarea, select") && !target.closest("dialog")) {
      if (event.key === "Escape") target.blur();
      return;
    }
    const action = shortcuts.find(([key]) => key === event.key)?.[2];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
