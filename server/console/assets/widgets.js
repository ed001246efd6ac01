// Small pieces that several views use.

import { byId, h, svg } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

const icons = {
  chevron: "M6 4l4 4-4 4",
  folder: "M2 4.5a1 1 0 011-1h3l1.5 1.8H13a1 1 0 011 1v5.2a1 1 0 01-1 1H3a1 1 0 01-1-1z",
  download: "M8 2.5v8M4.8 7.5L8 10.7l3.2-3.2M3 13.5h10",
  theme: "M8 2a6 6 0 100 12A6 6 0 008 2v12M8 5h5M8 8h6M8 11h5",
};

/** @param {keyof typeof icons} name */
export const icon = (name) =>
  svg("svg", { class: `icon ${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: icons[name] }));

/** @param {string} text @param {string} [tone] good, busy or bad */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @param {string} title @param {...Child} advice */
export const empty = (title, ...advice) => h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, ...advice));

/** @param {unknown} error */
export const failure = (error) =>
  h("p", { class: "failure", role: "alert" }, error instanceof Error ? error.message : String(error));

/** @param {Child} title @param {Child[]} tools @param {...Child} content */
export const card = (title, tools, ...content) =>
  h("section", { class: "card" }, h("header", {}, h("h2", {}, title), ...tools), ...content);

/** @param {string} kind @param {Child} title @param {...Child} actions */
export const heading = (kind, title, ...actions) =>
  h("header", { class: "heading" }, h("div", {}, h("small", {}, kind), h("h1", {}, title)), ...actions);

/**
 * @param {string[]} columns a name that starts with "#" is a column of numbers
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  const align = columns.map((name) => ({ class: name.startsWith("#") && "number" }));
  const head = h("tr", {}, ...columns.map((name, i) => h("th", align[i], name.replace("#", ""))));
  const body = rows.map((cells) => h("tr", {}, ...cells.map((cell, i) => h("td", align[i], cell))));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, ...body)));
}

/**
 * A row of buttons of which one is pressed.
 * @param {string} label
 * @param {string[]} names
 * @param {string} chosen
 * @param {(name: string) => void} choose
 */
export function segments(label, names, chosen, choose) {
  const buttons = names.map((name) => h("button", { type: "button", click: () => (press(name), choose(name)) }, name));
  /** @param {string} name */
  const press = (name) => buttons.forEach((b, i) => b.setAttribute("aria-pressed", String(names[i] === name)));
  press(chosen);
  return Object.assign(h("div", { class: "segments", role: "group", "aria-label": label }, ...buttons), { press });
}

/** @param {string} message */
export function toast(message) {
  const note = byId("toasts").appendChild(h("p", {}, message));
  setTimeout(() => note.remove(), 5000);
}

/**
 * Opens a modal form. It stays open, with the message, if the action fails.
 * @param {string} title
 * @param {Child[]} content
 * @param {{label: string, tone: string, run: () => Promise<void>}} [action]
 */
export function openDialog(title, content, action) {
  const problem = h("div");
  const confirm = action && h("button", { class: action.tone }, action.label);
  const cancel = h("button", { type: "button", click: () => dialog.close() }, action ? "Cancel" : "Close");
  const form = h("form", { submit, keydown }, h("h2", {}, title), ...content, problem, h("footer", {}, cancel, confirm));
  const dialog = h("dialog", { "aria-label": title, close: () => dialog.remove() }, form);
  let running = false;
  document.body.appendChild(dialog).showModal();

  /** @param {KeyboardEvent} event */
  function keydown(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  }

  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    if (running) return;
    running = true;
    try {
      await action?.run();
      dialog.close();
    } catch (error) {
      problem.replaceChildren(failure(error));
    }
    running = false;
  }
}
