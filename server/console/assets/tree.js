// The key tree. Only the rows in sight exist as elements, and only their
// folders are kept up to date.

import { now } from "./api.js";
import { fill, h, update } from "./dom.js";
import { Folder } from "./folder.js";
import { duration, timeOf } from "./format.js";
import { poll, refresh } from "./poll.js";
import { entryLink, go } from "./route.js";
import { empty, failure, icon } from "./widgets.js";

/** @typedef {import("./folder.js").Row} Row */

const rowHeight = 28;
const freshMs = 2000;

/** @param {Row} row */
const nameOf = (row) => row.entry?.name ?? `${row.folder.prefix}*`;

/** @param {Row} row */
const isFolder = (row) => nameOf(row).endsWith("/");

export class Tree {
  #root = new Folder("");
  /** @type {Row[]} */
  #rows = [];
  /** The names of the row that the keyboard is on, and of the one on show. */
  #cursor = "";
  #selected = "";
  /** Whether the folders above the selected row are still to be opened. */
  #revealing = true;
  #list = h("div", { role: "presentation" });
  #element;

  /**
   * @param {HTMLElement} element
   * @param {HTMLElement} notice shows errors and the empty state
   */
  constructor(element, notice) {
    this.#element = element;
    element.append(this.#list);
    element.addEventListener("scroll", () => this.#draw(true));
    element.addEventListener("keydown", (event) => this.#press(event));
    element.addEventListener("focus", () => this.#draw());
    // Rows are redrawn while they are live, which could swallow a click.
    element.addEventListener("mousedown", (event) => this.#point(event));
    new ResizeObserver(() => this.#draw(true)).observe(element);
    poll(new AbortController().signal, () => this.#load(), (error) => {
      update(notice, error ? failure(error) : this.#rows.length === 0 && this.#emptyState());
    });
  }

  /** @param {string} prefix that every key shown must have */
  filter(prefix) {
    this.#root = new Folder(prefix);
    this.#revealing = true;
    this.#element.scrollTop = 0;
    refresh();
  }

  /** @param {string} name of the key or folder on show, or "" */
  select(name) {
    this.#selected = name;
    this.#cursor = name || this.#cursor;
    if (name && !this.#rows.some((row) => nameOf(row) === name)) {
      this.#revealing = true;
      refresh();
    }
    this.#draw();
  }

  #emptyState() {
    return this.#root.prefix
      ? empty("No such key", "No key that is stored here starts with that.")
      : empty("No keys yet", "Keys appear here as this node stores them.");
  }

  async #load() {
    if (this.#revealing) await this.#reveal();
    /** @type {Map<Folder, Promise<void>>} */
    const loads = new Map();
    for (const { folder, entry } of this.#visible().rows.toSorted((a, b) => Number(!!a.entry) - Number(!!b.entry))) {
      if (!loads.has(folder)) loads.set(folder, entry ? folder.reload(entry) : folder.load(folder.next ?? ""));
    }
    await Promise.all(loads.values());
    // An open folder that was emptied has no row to be reloaded by.
    for (const folder of loads.keys()) if (folder.entries.length === 0 && folder !== this.#root) folder.next = "";
    this.#rebuild();
  }

  /** Opens the way to the selected row, and any folder that stands alone. */
  async #reveal() {
    for (let folder = this.#root; ; ) {
      await folder.load("");
      const folders = folder.entries.filter(({ name }) => name.endsWith("/"));
      const onward = folder.entries.length === 1 ? folders[0] : folders.find(({ name }) => this.#selected.startsWith(name));
      if (!onward) break;
      folder = folder.expand(onward.name);
    }
    this.#revealing = this.#root.entries.length === 0;
    this.#rebuild();
    this.#scrollTo(this.#rows.findIndex((row) => nameOf(row) === this.#selected));
  }

  #rebuild() {
    this.#rows = this.#root.flatten();
    this.#revealing ||= this.#rows.length === 0;
    this.#list.style.height = `${this.#rows.length * rowHeight}px`;
    this.#draw();
  }

  #visible() {
    const { scrollTop, clientHeight } = this.#element;
    const first = Math.floor(scrollTop / rowHeight);
    return { first, rows: this.#rows.slice(first, first + Math.ceil(clientHeight / rowHeight) + 1) };
  }

  #cursorIndex() {
    return Math.max(0, this.#rows.findIndex((row) => nameOf(row) === this.#cursor));
  }

  #draw(loadMissing = false) {
    const { first, rows } = this.#visible();
    const cursor = this.#cursorIndex();
    this.#list.style.paddingTop = `${first * rowHeight}px`;
    update(this.#list, ...rows.map((row, i) => this.#render(row, first + i, first + i === cursor)));
    this.#element.setAttribute("aria-activedescendant", `row-${cursor}`);
    if (loadMissing && rows.some((row) => !row.entry)) refresh();
  }

  /** @param {Row} row @param {number} index @param {boolean} atCursor */
  #render(row, index, atCursor) {
    const { folder, entry, depth } = row;
    const element = h("div", {
      id: `row-${index}`,
      class: atCursor ? "row cursor" : "row",
      role: "treeitem",
      title: entry?.name,
      "aria-level": depth + 1,
      "aria-selected": String(entry?.name === this.#selected),
      "aria-expanded": isFolder(row) && String(folder.open.has(nameOf(row))),
    });
    element.style.paddingLeft = `${6 + depth * 14}px`;
    const label = entry?.name.slice(depth === 0 ? 0 : folder.prefix.length).replace(/\/$/, "");
    const name = h("span", { class: entry ? "name" : "name dim" }, label ?? "Loading…");
    if (entry?.timestamp) {
      const age = now() - timeOf(entry.timestamp);
      const fresh = Math.abs(age) < freshMs;
      fill(element, h("i", { class: fresh ? "dot fresh" : "dot" }), name, h("small", {}, fresh ? "now" : age > 0 && duration(age)));
    } else {
      fill(element, entry && icon("chevron"), entry && icon("folder"), name);
    }
    return element;
  }

  /** @param {Row} row @param {boolean} open */
  #setOpen(row, open) {
    if (open) row.folder.expand(nameOf(row));
    else row.folder.open.delete(nameOf(row));
    this.#rebuild();
    refresh();
  }

  /** A folder closes when it is chosen for the second time. @param {Row} row */
  #choose(row) {
    const name = nameOf(row);
    if (isFolder(row)) this.#setOpen(row, name !== this.#selected || !row.folder.open.has(name));
    if (row.entry) go(entryLink(name));
  }

  /** @param {MouseEvent} event */
  #point(event) {
    const target = /** @type {Element} */ (event.target);
    const row = this.#rows[Number(target.closest(".row")?.id.slice("row-".length))];
    if (!row || event.button !== 0) return;
    event.preventDefault();
    this.#cursor = nameOf(row);
    if (target.closest(".chevron")) this.#setOpen(row, !row.folder.open.has(nameOf(row)));
    else this.#choose(row);
    this.#element.focus();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const at = this.#cursorIndex();
    const row = this.#rows[at];
    if (!row || event.altKey || event.ctrlKey || event.metaKey) return;
    const open = row.folder.open.has(nameOf(row));
    const page = this.#visible().rows.length - 2;
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowDown: () => this.#moveTo(at + 1),
      ArrowUp: () => this.#moveTo(at - 1),
      PageDown: () => this.#moveTo(at + page),
      PageUp: () => this.#moveTo(at - page),
      Home: () => this.#moveTo(0),
      End: () => this.#moveTo(Infinity),
      ArrowRight: () => (open ? this.#moveTo(at + 1) : isFolder(row) && this.#setOpen(row, true)),
      ArrowLeft: () => {
        if (open) this.#setOpen(row, false);
        else if (row.depth > 0) this.#moveTo(this.#rows.findIndex((other) => nameOf(other) === row.folder.prefix));
      },
      Enter: () => this.#choose(row),
    };
    if (!actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  }

  /** @param {number} index */
  #moveTo(index) {
    index = Math.min(Math.max(index, 0), this.#rows.length - 1);
    this.#scrollTo(index);
    // The row for what is yet to load goes away, and would lose the cursor.
    this.#cursor = nameOf(this.#rows[index].entry ? this.#rows[index] : this.#rows[Math.max(index - 1, 0)]);
    this.#draw(true);
  }

  /** @param {number} index of a row, or -1 */
  #scrollTo(index) {
    if (index < 0) return;
    const { scrollTop, clientHeight } = this.#element;
    this.#element.scrollTop = Math.min(Math.max(scrollTop, (index + 2) * rowHeight - clientHeight), index * rowHeight);
  }
}
