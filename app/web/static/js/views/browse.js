// The Browse view: a collection's images, filtered and sorted.

import { createPlaceholderIfEmpty } from "../components/empty-collection.js";
import { buildFilter, createFilterBuilder } from "../components/filter-builder.js";
import { Gallery } from "../components/gallery.js";
import { fetchSuggestions } from "../components/suggestions.js";
import {
  createElement,
  createErrorMessage,
  createSelect,
  createViewHeader,
  setChildren,
} from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { buildRoute, updateRouteParameters } from "../core/router.js";
import { getCurrentCollection, hasRole } from "../core/state.js";

const PAGE_SIZE = 60;

export async function createBrowseView(parameters, signal) {
  const placeholder = createPlaceholderIfEmpty(signal);
  if (placeholder) return placeholder;
  const { has_classifier: hasClassifier, pending: pendingCount } = getCurrentCollection();
  const suggestions = await fetchSuggestions(signal);
  const options = { where: "", order: "newest", ...parameters };
  const galleryContainer = createElement("div");
  let latestGallery;

  async function updateOptions(changes = {}) {
    Object.assign(options, changes);
    updateRouteParameters(changes);
    const gallery = new Gallery({
      filter: buildFilter(options.where),
      order: options.order,
      pageSize: PAGE_SIZE,
      suggestions,
      signal,
      emptyMessage: "No picture fits this filter.",
    });
    latestGallery = gallery;
    // An error replaces the gallery, so that the previous filter's images cannot be selected.
    const content = await gallery.reloadImages().catch(createErrorMessage);
    if (gallery === latestGallery) setChildren(galleryContainer, content);
  }
  await updateOptions();

  const orderLabels = {
    newest: "Newest first",
    oldest: "Oldest first",
    ...(hasClassifier && { least_sure: "Least sure first" }),
  };
  const onchange = ({ target }) => updateOptions({ order: target.value });
  const selectionHint = hasRole("write") ? " Tick pictures to label them." : "";
  return createElement(
    "div.stack",
    createViewHeader(
      "Browse",
      `Click a picture to search with it, or its name for details.${selectionHint}`,
      createSelect(orderLabels, { "aria-label": "Order", value: options.order, onchange }),
    ),
    pendingCount &&
      createElement(
        "p.note",
        `${formatCount(pendingCount, "more picture is", "more pictures are")} being read. `,
        createElement("a", { href: buildRoute("activity") }, "See the progress"),
      ),
    createFilterBuilder(options.where, suggestions, (where) => updateOptions({ where })),
    galleryContainer,
  );
}
