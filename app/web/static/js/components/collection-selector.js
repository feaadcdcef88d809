// The header's controls for selecting and creating a collection.

import { buildCollectionPath, requestJson } from "../core/api.js";
import { openFormDialog } from "../core/dialogs.js";
import { createButton, createElement, createField, createForm, setChildren } from "../core/dom.js";
import { formatNumber } from "../core/format.js";
import { buildRoute, navigateTo, parseCurrentRoute } from "../core/router.js";
import { getCurrentCollection, hasRole, state } from "../core/state.js";

const NAME_INPUT_ATTRIBUTES = {
  required: true,
  pattern: "[A-Za-z0-9][A-Za-z0-9_.\\-]{0,63}",
  autocapitalize: "none",
};

function switchCollection(collectionName) {
  const { viewName, parameters } = parseCurrentRoute();
  // Keep `file`, so that the same query can be run on each collection.
  const { file } = parameters;
  navigateTo(buildRoute(viewName, file ? { file } : {}, collectionName));
}

const select = createElement("select", {
  "aria-label": "Collection",
  onchange: () => switchCollection(select.value),
});
const newButton = createButton("New", openNewCollectionDialog, { "aria-label": "New collection" });

function createNameForm() {
  const nameInput = createElement("input", {
    ...NAME_INPUT_ATTRIBUTES,
    "aria-label": "Collection",
    value: state.collectionName,
    size: 12,
  });
  return createForm(
    "row",
    () => switchCollection(nameInput.value),
    nameInput,
    createElement("button", "Open"),
  );
}

export function renderCollectionSelector(container) {
  if (state.session.collection) {
    setChildren(container, createElement("span.chip", state.collectionName));
    return;
  }
  if (!hasRole("read")) {
    // The search role cannot list collections.
    setChildren(container, createNameForm());
    return;
  }
  const collections = [...state.collections];
  if (!getCurrentCollection()) collections.push({ name: state.collectionName, images: 0 });
  const options = collections.map(({ name, images }) =>
    createElement("option", { value: name }, `${name} · ${formatNumber(images)}`),
  );
  setChildren(select, options);
  select.value = state.collectionName;
  // Inserting `select` again would drop its focus.
  if (!container.contains(select)) setChildren(container, select, hasRole("write") && newButton);
}

async function openNewCollectionDialog() {
  const nameInput = createElement("input", { ...NAME_INPUT_ATTRIBUTES, autofocus: true });
  const isCreated = await openFormDialog({
    title: "New collection",
    content: [
      createField("Name", nameInput),
      createElement("p.muted", "Up to 64 letters, digits, dots, dashes and underscores."),
    ],
    submitLabel: "Create",
    onSubmit: () => requestJson("PUT", buildCollectionPath(nameInput.value)),
  });
  if (isCreated) navigateTo(buildRoute("add", {}, nameInput.value));
}
