// The grid tile of a stored image. Its thumbnail links to a search with that image.

import { buildApiUrl, buildImagePath } from "../core/api.js";
import { createButton, createElement } from "../core/dom.js";
import { formatProbability } from "../core/format.js";
import { buildRoute } from "../core/router.js";
import { hasRole, state } from "../core/state.js";
import { openDetailsDialog } from "./image-details.js";

export function buildPreviewUrl(image, page = 1) {
  const path = buildImagePath(image.collection ?? state.collectionName, image.id);
  return buildApiUrl(`${path}/preview`, { page });
}

/** Wraps `content` in a link to a search with `page` of `image`. */
export function createSearchLink(className, image, page, content) {
  const parameters = { image: image.id, ...(page > 1 && { page }) };
  const attributes = {
    href: buildRoute("search", parameters, image.collection),
    "aria-label": `Search with ${image.name}`,
    title: "Search with this picture",
  };
  return createElement(`a.${className}`, attributes, content);
}

export function createLabelChips({ labels, predicted_labels: predictedLabels, confidence }) {
  const title = `Predicted, ${formatProbability(confidence)} sure`;
  const unassignedLabels = predictedLabels.filter((label) => !labels.includes(label));
  return createElement(
    "div.chips",
    labels.map((label) => createElement("span.chip", label)),
    unassignedLabels.map((label) => createElement("span.chip.predicted", { title }, `${label}?`)),
  );
}

/** `onChange` receives the edited image, or null after a deletion. */
export function createTile(image, { page = 1, checkbox, caption, onChange }) {
  const preview = hasRole("read")
    ? createElement("img", { src: buildPreviewUrl(image, page), alt: "", loading: "lazy" })
    : createElement("span.muted", "No preview");
  const nameButton = createButton(image.name, () => openDetailsDialog(image, onChange), {
    class: "name",
    title: `Details of ${image.name}`,
  });
  return createElement(
    "li.tile",
    checkbox && createElement("label.tile-checkbox", checkbox),
    createSearchLink("thumbnail", image, page, preview),
    nameButton,
    image.pages > 1 && createElement("span.muted", `Page ${page} of ${image.pages}`),
    caption,
    createLabelChips(image),
  );
}

export const createTileCheckbox = (image, attributes) =>
  createElement("input", { type: "checkbox", "aria-label": `Select ${image.name}`, ...attributes });
