// The dialogs that put and delete.

import { head, put, remove } from "./api.js";
import { h } from "./dom.js";
import { refresh } from "./poll.js";
import { go, keyLink } from "./route.js";
import { openDialog, toast } from "./widgets.js";

/** @typedef {import("./sample.js").Sample} Sample */

const encodings = ["text/plain", "application/json", "application/octet-stream", "image/png", "image/jpeg"];
const maxEditable = 256 << 10;

/** @param {string} name @param {HTMLElement} control */
const field = (name, control) => h("label", { class: "field" }, h("span", {}, name), control);

/**
 * Returns the text of a sample if a text area would give it back unchanged.
 * @param {Sample} [sample]
 */
export function editableText(sample) {
  const text = sample && sample.payload.length <= maxEditable ? sample.text : null;
  return text === null || text.includes("\r") ? null : text;
}

/**
 * @param {string} initialKey
 * @param {Sample} [sample] the value to start from
 */
export function openPut(initialKey, sample) {
  const plain = { autocomplete: "off", spellcheck: "false" };
  const text = editableText(sample);
  const key = h("input", { ...plain, name: "key", required: true, value: initialKey, placeholder: "fleet/bot-1/name" });
  const encoding = h("input", { ...plain, name: "encoding", list: "encodings", value: sample?.encoding, placeholder: encodings[0] });
  const value = h("textarea", { ...plain, name: "value", rows: 8, autofocus: text !== null }, text);
  const file = h("input", { type: "file", change() {
    value.disabled = Boolean(file.files?.length);
    encoding.value = file.files?.[0]?.type || "application/octet-stream";
  } });

  async function run() {
    const name = key.value;
    const type = encoding.value.trim() || encodings[0];
    const upload = file.files?.[0];
    if (/[*?#]/.test(name)) throw new Error("Name one key, without *, ? or #. To rewrite many at once, use varve put.");
    if (!/^[ -~]+$/.test(type)) throw new Error("An encoding has only ASCII letters, digits and signs, as in text/plain.");
    if (!upload && sample && text === null && name === sample.key && value.value === "") {
      throw new Error("The current value cannot be edited as text. Choose a file, or type a new value.");
    }
    if (!upload && type === "application/json") checkJSON(value.value);
    await put(name, upload ?? value.value, type);
    const stored = await head(name);
    toast(stored ? `Stored ${name}` : `Published ${name}, but this node does not store it`);
    if (stored) go(keyLink(name));
    refresh();
  }

  const choices = h("datalist", { id: "encodings" }, ...encodings.map((name) => h("option", { value: name })));
  const fields = [field("Key", key), field("Value", value), field("Or a file", file), field("Encoding", encoding), choices];
  openDialog("Put a value", fields, { label: "Put", tone: "primary", run });
  if (text === null) key.setSelectionRange(initialKey.length, initialKey.length);
}

/** @param {string} text */
function checkJSON(text) {
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Error(`The value is not JSON: ${/** @type {Error} */ (error).message}`);
  }
}

/**
 * A delete of many keys has to be confirmed by typing their expression.
 * @param {string} keyExpr
 */
export function openDelete(keyExpr) {
  const many = keyExpr.includes("*");
  const purge = h("input", { type: "checkbox", name: "purge" });
  const typed = h("input", { name: "confirm", autocomplete: "off", spellcheck: "false" });

  async function run() {
    if (many && typed.value !== keyExpr) throw new Error(`Type ${keyExpr} to confirm.`);
    await remove(keyExpr, purge.checked);
    toast(`Deleted ${keyExpr}`);
    if (many || purge.checked) go(location.hash);
    refresh();
  }

  openDialog(many ? "Delete every matching key?" : "Delete this key?", [
    h("p", {}, h("code", {}, keyExpr), " will be deleted from every storage and replica."),
    many && field("Type the expression to confirm", typed),
    h("label", { class: "check" }, purge, "Erase the history too. That cannot be undone."),
  ], { label: "Delete", tone: "danger solid", run });
}
