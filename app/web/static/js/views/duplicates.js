// The Duplicates view: finds duplicate groups, and dismisses or deletes their images.

import { buildIdFilters, confirmDeletion, modifyImages } from "../components/bulk-edit.js";
import { openDismissalsDialog } from "../components/dismissals.js";
import { createPlaceholderIfEmpty } from "../components/empty-collection.js";
import { createJobCard, fetchLatestJob } from "../components/jobs.js";
import { createTile, createTileCheckbox } from "../components/tiles.js";
import { requestJson } from "../core/api.js";
import { showToast } from "../core/dialogs.js";
import {
  createButton,
  createElement,
  createEmptyState,
  createErrorMessage,
  createSelect,
  createViewHeader,
  setChildren,
} from "../core/dom.js";
import {
  formatByteCount,
  formatCount,
  formatDimensions,
  formatFileSize,
  formatRelationSentence,
} from "../core/format.js";
import { clampValue } from "../core/math.js";
import { reloadView, updateRouteParameters } from "../core/router.js";
import { buildCurrentPath, hasRole, refreshCollections, state } from "../core/state.js";

const PAGE_SIZE = 20;
const MAX_PAGE_SIZE = 100;
const MAX_VISIBLE_PAIRS = 3;
const LEVEL_LABELS = {
  exact: "Identical files",
  same_content: "The same content",
  variants: "Edited versions too",
};

function createPairList({ images, pairs }) {
  const namesById = new Map(images.map(({ id, name }) => [id, name]));
  const createName = (imageId) => createElement("strong", namesById.get(imageId));
  const items = pairs.map((pair) =>
    createElement("li", formatRelationSentence(createName(pair.a), pair, createName(pair.b))),
  );
  const collapsedItems = items.splice(MAX_VISIBLE_PAIRS);
  return [
    createElement("ul.duplicate-pairs", items),
    collapsedItems.length &&
      createElement(
        "details",
        createElement("summary", formatCount(collapsedItems.length, "more pair")),
        createElement("ul.duplicate-pairs", collapsedItems),
      ),
  ];
}

async function deleteImages(images) {
  const imagesByCollection = Map.groupBy(images, (image) => image.collection);
  for (const [collectionName, collectionImages] of imagesByCollection) {
    const filters = buildIdFilters(collectionImages.map(({ id }) => id));
    await modifyImages("DELETE", collectionName, filters);
  }
  await refreshCollections();
}

function formatDeletionWarning(selectedImages, groupImages, level) {
  if (selectedImages.length === groupImages.length) {
    return "That is the whole group: no copy would be left.";
  }
  if (level === "variants") return "These pictures may differ in content. Compare them first.";
  const annotatedImages = selectedImages.filter(
    ({ labels, metadata }) => labels.length || Object.keys(metadata).length,
  );
  const names = annotatedImages.map(({ name }) => name).join(", ");
  return names && `The labels and metadata of ${names} go too.`;
}

function createGroupCard(group, level, onChange) {
  const { images } = group;
  const [firstImage] = images; // The API lists the image to keep first.
  const checkboxes = images.map((image) =>
    createTileCheckbox(image, { onchange: () => updateButtons() }),
  );
  const listSelected = () => images.filter((_, index) => checkboxes[index].checked);
  const listSelectedExceptFirst = () => listSelected().filter((image) => image !== firstImage);
  const updateButtons = () => {
    deleteButton.disabled = !listSelected().length;
    dismissButton.textContent = listSelectedExceptFirst().length
      ? "Selected are not duplicates"
      : "Not duplicates";
  };
  const selectAllExceptFirst = () => {
    for (const [index, checkbox] of checkboxes.entries()) {
      checkbox.checked = index > 0 && !images[index].shares_file;
    }
    updateButtons();
  };
  const deleteSelected = async () => {
    const selectedImages = listSelected();
    const warning = formatDeletionWarning(selectedImages, images, level);
    const onConfirm = () => deleteImages(selectedImages);
    if (await confirmDeletion(selectedImages.length, onConfirm, warning)) await onChange();
  };
  const dismissDuplicates = async () => {
    // Pair each selected image with the first. Without such a pair, dismiss the whole group.
    const pairs = listSelectedExceptFirst().map((image) => [image, firstImage]);
    for (const dismissedImages of pairs.length ? pairs : [images]) {
      const json = { image_ids: dismissedImages.map(({ id }) => id) };
      await requestJson("POST", buildCurrentPath("/duplicates/dismiss"), { json });
    }
    await onChange();
    showToast("These will not be shown as duplicates again. Undo that under “Dismissed”.");
  };
  const selectButton = createButton("Select all but the first", selectAllExceptFirst);
  const deleteButton = createButton("Delete selected", deleteSelected, {
    class: "danger-text",
    disabled: true,
  });
  const dismissButton = createButton("Not duplicates", dismissDuplicates);
  const tiles = images.map((image, index) => {
    const caption = createElement(
      "span.muted",
      `${formatDimensions(image)}, ${formatFileSize(image)}`,
      image.collection !== state.collectionName && ` · in ${image.collection}`,
      image.shares_file && " · a link to another file here",
    );
    const checkbox = hasRole("write") && checkboxes[index];
    return createTile(image, { checkbox, caption, onChange });
  });
  const hint = createElement(
    "p.muted",
    "The one with the most detail comes first.",
    group.reclaimable_bytes > 0 && ` The others take ${formatByteCount(group.reclaimable_bytes)}.`,
  );
  const actions = createElement("div.row", selectButton, deleteButton, dismissButton);
  return createElement(
    "article.card.duplicate-group",
    createElement("ul.grid", tiles),
    createElement("div.stack.compact", createPairList(group), hasRole("write") && [hint, actions]),
  );
}

const createUnverifiedNote = () =>
  createElement(
    "p.note",
    "Some earlier results are hidden until they are checked again. Choose “Find duplicates”.",
  );

async function createGroupList({ against, level }, isJobDone, signal) {
  const totalLabel = createElement("p.muted");
  const unverifiedNote = createElement("div");
  const list = createElement("div.stack");
  let cursor;
  const loadPage = async (limit, { shouldReset = false } = {}) => {
    const query = { against, level, limit, cursor: shouldReset ? null : cursor };
    const page = await requestJson("GET", buildCurrentPath("/duplicates"), { query, signal });
    if (shouldReset) setChildren(list);
    list.append(...page.groups.map((group) => createGroupCard(group, level, reloadGroups)));
    cursor = page.next_cursor;
    moreButton.hidden = !cursor;
    setChildren(totalLabel, page.total && formatCount(page.total, "group"));
    setChildren(unverifiedNote, page.unverified > 0 && createUnverifiedNote());
    if (page.total || page.unverified) return;
    const title = isJobDone ? "No duplicates to review" : "None found so far";
    const description =
      "Pictrace finds resized, cropped, turned and mirrored copies. Each run looks only at what is new.";
    setChildren(list, createEmptyState(title, description));
  };
  const reloadGroups = () =>
    loadPage(clampValue(list.children.length, PAGE_SIZE, MAX_PAGE_SIZE), { shouldReset: true });
  const moreButton = createButton("Show more", () => loadPage(PAGE_SIZE));
  await reloadGroups();
  return [unverifiedNote, totalLabel, list, createElement("div.row.centered", moreButton)];
}

export async function createDuplicatesView({ against = "", level = "same_content" }, signal) {
  const placeholder = createPlaceholderIfEmpty(signal);
  if (placeholder) return placeholder;
  const latestJob = await fetchLatestJob("duplicates", signal);
  const createCard = (job) => createJobCard(job, signal, reloadView);
  const jobContainer = createElement(
    "div",
    latestJob && latestJob.state !== "done" && createCard(latestJob),
  );
  const findDuplicates = async () => {
    const json = against ? { against } : {};
    const request = requestJson("POST", buildCurrentPath("/duplicates"), { json });
    setChildren(jobContainer, await request.then(createCard, createErrorMessage));
  };
  const otherCollections = state.collections.filter(({ name }) => name !== state.collectionName);
  const createChangeHandler = (parameterName) => (event) => {
    updateRouteParameters({ [parameterName]: event.target.value });
    reloadView();
  };
  const levelSelect = createSelect(LEVEL_LABELS, {
    "aria-label": "What counts as a duplicate",
    value: level,
    onchange: createChangeHandler("level"),
  });
  const scopeSelect = createElement(
    "select",
    { "aria-label": "Compare with", value: against, onchange: createChangeHandler("against") },
    createElement("option", { value: "" }, `Within ${state.collectionName}`),
    otherCollections.map(({ name }) => createElement("option", { value: name }, `Against ${name}`)),
  );
  return createElement(
    "div.stack",
    createViewHeader(
      "Duplicates",
      "Copies of one picture, in groups. Nothing is deleted unless you ask.",
      otherCollections.length && scopeSelect,
      levelSelect,
      createButton("Dismissed", () => openDismissalsDialog(reloadView)),
      hasRole("write") && createButton("Find duplicates", findDuplicates, { class: "primary" }),
    ),
    jobContainer,
    await createGroupList({ against, level }, latestJob?.state === "done", signal),
  );
}
