// The part of the key tree that has been loaded.

import { list } from "./api.js";

/** @typedef {import("./api.js").Entry} Entry */
/**
 * A row without an entry stands for the rest of its folder, yet to be loaded.
 * @typedef {{folder: Folder, entry?: Entry, depth: number}} Row
 */

const pageSize = 200;

/**
 * Compares as the node does. JavaScript's own order differs beyond U+FFFF.
 * @param {string} a
 * @param {string} b
 */
function before(a, b) {
  let i = 0;
  while (i < a.length && a[i] === b[i]) i++;
  return (a.codePointAt(i) ?? -1) < (b.codePointAt(i) ?? -1);
}

export class Folder {
  /** @param {string} prefix of all its names */
  constructor(prefix) {
    this.prefix = prefix;
    /** @type {Entry[]} */
    this.entries = [];
    /** @type {string | undefined} where loading goes on, unless all is loaded */
    this.next = "";
    /** @type {Map<string, Folder>} the subfolders that are open */
    this.open = new Map();
  }

  /**
   * Loads one page, in place of what was known of that range of names.
   * @param {string} from
   */
  async load(from) {
    const { entries, next } = await list(this.prefix, from, pageSize);
    const later = next === undefined ? [] : this.entries.filter((entry) => !before(entry.name, next));
    this.entries = this.entries.filter((entry) => before(entry.name, from)).concat(entries, later);
    if (later.length === 0) this.next = next;
  }

  /**
   * Loads again the page around an entry.
   * @param {Entry} entry
   */
  reload(entry) {
    const start = this.entries.indexOf(entry) - pageSize / 4;
    return this.load(start > 0 ? this.entries[start].name : "");
  }

  /** @param {string} name */
  expand(name) {
    const folder = this.open.get(name) ?? new Folder(name);
    this.open.set(name, folder);
    return folder;
  }

  /** @param {Row[]} rows */
  flatten(rows = [], depth = 0) {
    for (const entry of this.entries) {
      rows.push({ folder: this, entry, depth });
      this.open.get(entry.name)?.flatten(rows, depth + 1);
    }
    if (this.next !== undefined) rows.push({ folder: this, depth });
    return rows;
  }
}
