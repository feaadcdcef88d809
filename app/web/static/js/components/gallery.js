// A paginated grid of a collection's images, with a toolbar that edits the selection.

import { requestJson } from "../core/api.js";
import { openFormDialog, showToast } from "../core/dialogs.js";
import {
  createButton,
  createDatalist,
  createElement,
  createField,
  createForm,
  setChildren,
} from "../core/dom.js";
import { formatCount, formatNumber, formatProbability } from "../core/format.js";
import { clampValue } from "../core/math.js";
import { parseLabels, parseScalar } from "../core/parse.js";
import { buildCurrentPath, hasRole, refreshCollections, state } from "../core/state.js";
import { buildIdFilters, confirmDeletion, modifyImages } from "./bulk-edit.js";
import { createTile, createTileCheckbox } from "./tiles.js";

const MAX_PAGE_SIZE = 1000;
const ALL_IMAGES_CLAUSE = { id: { gt: 0 } };
const HAS_PREDICTION_CLAUSE = { confidence: { exists: true } };

export class Gallery {
  #images = [];
  #cursor = null;
  #selectedIds = new Set();
  /** `{filter, total}` while all matching images are selected, including those not loaded. */
  #filterSelection = null;
  #lastClickedIndex = null;
  #checkboxes = [];
  #summary = createElement("div.row.gallery-summary");
  #grid = createElement("ul.grid");
  #moreButton = createButton("Show more", () => this.#loadPage(this.options.pageSize));
  #selectionCountLabel = createElement("strong");
  #toolbar;

  /** `options` is `{filter, order, pageSize, suggestions, signal, emptyMessage, onEdit}`. */
  constructor(options) {
    this.options = options;
    this.#toolbar = this.#createToolbar();
    this.element = createElement(
      "div.stack",
      { tabindex: -1 },
      this.#summary,
      this.#grid,
      createElement("div.row.centered", this.#moreButton),
      this.#toolbar,
    );
  }

  /** Fetches as many images as are displayed, which preserves the scroll position. */
  async reloadImages() {
    const limit = clampValue(this.#images.length, this.options.pageSize, MAX_PAGE_SIZE);
    await this.#loadPage(limit, { shouldReset: true });
    return this.element;
  }

  async #loadPage(limit, { shouldReset = false } = {}) {
    const { filter, order, signal, emptyMessage } = this.options;
    const query = { filter, order, limit, cursor: shouldReset ? null : this.#cursor };
    const page = await requestJson("GET", buildCurrentPath("/images"), { query, signal });
    if (shouldReset) this.#clearImages();
    this.#cursor = page.next_cursor;
    for (const image of page.images) {
      if (this.#filterSelection) this.#selectedIds.add(image.id);
      this.#grid.append(this.#createTile(image, this.#images.length));
      this.#images.push(image);
    }
    this.#moreButton.hidden = !this.#cursor;
    const selectAllButton = createButton(
      `Select all ${formatNumber(page.total)}`,
      () => this.#selectAll(),
      { class: "borderless" },
    );
    const summary = [
      createElement("span.muted", formatCount(page.total, "picture")),
      hasRole("write") && selectAllButton,
    ];
    setChildren(this.#summary, page.total ? summary : createElement("p.muted", emptyMessage));
    this.#renderSelection();
  }

  #clearImages() {
    this.#images = [];
    this.#checkboxes = [];
    this.#filterSelection = null;
    this.#lastClickedIndex = null;
    this.#selectedIds.clear();
    setChildren(this.#grid);
  }

  #createTile(image, index) {
    const onclick = (event) => this.#handleCheckboxClick(index, event);
    const checkbox = hasRole("write") && createTileCheckbox(image, { onclick });
    if (checkbox) this.#checkboxes.push(checkbox);
    const caption =
      this.options.order === "least_sure" &&
      createElement("span.muted", `${formatProbability(image.confidence)} sure`);
    return createTile(image, { checkbox, caption, onChange: () => this.#handleChange() });
  }

  #handleCheckboxClick(index, { shiftKey, target }) {
    const anchorIndex = shiftKey ? (this.#lastClickedIndex ?? index) : index;
    const start = Math.min(anchorIndex, index);
    const end = Math.max(anchorIndex, index) + 1;
    for (const { id } of this.#images.slice(start, end)) {
      if (target.checked) this.#selectedIds.add(id);
      else this.#selectedIds.delete(id);
    }
    this.#lastClickedIndex = index;
    this.#filterSelection = null;
    this.#renderSelection();
  }

  async #selectAll() {
    if (!this.#cursor) return this.#setSelection(this.#images, null);
    const { filter, order, signal } = this.options;
    const clauses = [filter ? JSON.parse(filter) : ALL_IMAGES_CLAUSE];
    if (order === "least_sure") clauses.push(HAS_PREDICTION_CLAUSE);
    const query = { filter: JSON.stringify({ all: clauses }), order: "newest", limit: 1 };
    const { images, total } = await requestJson("GET", buildCurrentPath("/images"), {
      query,
      signal,
    });
    // Images added after this request are not in `total`, so a deletion must not include them.
    const maxId = images[0]?.id ?? 0;
    const boundedFilter = JSON.stringify({ all: clauses, id: { lte: maxId } });
    return this.#setSelection(this.#images, { filter: boundedFilter, total });
  }

  #setSelection(images, filterSelection) {
    this.#filterSelection = filterSelection;
    this.#selectedIds = new Set(images.map(({ id }) => id));
    this.#renderSelection();
  }

  get #selectionCount() {
    return this.#filterSelection?.total ?? this.#selectedIds.size;
  }

  #renderSelection() {
    for (const [index, checkbox] of this.#checkboxes.entries()) {
      checkbox.checked = this.#selectedIds.has(this.#images[index].id);
    }
    this.#selectionCountLabel.textContent = `${formatNumber(this.#selectionCount)} selected`;
    this.#toolbar.hidden = !this.#selectionCount;
  }

  #modifySelection(method, json) {
    const filters = this.#filterSelection
      ? [this.#filterSelection.filter]
      : buildIdFilters([...this.#selectedIds]);
    return modifyImages(method, state.collectionName, filters, json);
  }

  async #handleChange() {
    await Promise.all([this.reloadImages(), refreshCollections(), this.options.onEdit?.()]);
    this.element.focus({ preventScroll: true }); // The toolbar had the focus and is now hidden.
  }

  async #editSelection(json) {
    const editedCount = await this.#modifySelection("PATCH", json);
    await this.#handleChange();
    showToast(`Changed ${formatCount(editedCount, "picture")}.`);
  }

  async #deleteSelection() {
    const onConfirm = () => this.#modifySelection("DELETE");
    if (await confirmDeletion(this.#selectionCount, onConfirm)) await this.#handleChange();
  }

  #openMetadataDialog() {
    const nameInput = createElement("input", { required: true, autofocus: true });
    const valueInput = createElement("input");
    return openFormDialog({
      title: `Set metadata on ${formatCount(this.#selectionCount, "picture")}`,
      content: [
        createField("Name", nameInput),
        createField("Value (leave it empty to remove the name)", valueInput),
      ],
      submitLabel: "Set",
      onSubmit: () => {
        const value = valueInput.value ? parseScalar(valueInput.value) : null;
        return this.#editSelection({ metadata: { [nameInput.value]: value } });
      },
    });
  }

  #createToolbar() {
    const { labels } = this.options.suggestions;
    const labelInput = createElement("input", {
      "aria-label": "Label",
      placeholder: "Label",
      required: true,
    });
    const editLabels = async (submitter) => {
      await this.#editSelection({ [submitter.value]: parseLabels(labelInput.value, labels) });
      labelInput.value = "";
    };
    return createElement(
      "div.selection-toolbar",
      { role: "region", "aria-label": "Selected pictures", hidden: true },
      this.#selectionCountLabel,
      createForm(
        "row",
        editLabels,
        labelInput,
        createDatalist(labelInput, labels),
        createElement("button.primary", { value: "add_labels" }, "Add label"),
        createElement("button", { value: "remove_labels" }, "Remove label"),
      ),
      createElement(
        "div.row",
        createButton("Set metadata", () => this.#openMetadataDialog(), { class: "borderless" }),
        createButton("Delete", () => this.#deleteSelection(), { class: "borderless danger-text" }),
        createButton("Deselect", () => this.#setSelection([], null), { class: "borderless" }),
      ),
    );
  }
}
