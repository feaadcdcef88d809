// The card of one match: the query's relation to the stored image, and its location in that image.

import {
  createPropertyList,
  listMetadataEntries,
  openDetailsDialog,
} from "../components/image-details.js";
import { createLabelChips, createSearchLink } from "../components/tiles.js";
import { createButton, createElement } from "../core/dom.js";
import {
  formatCount,
  formatDimensions,
  formatPercent,
  formatProbability,
  formatRelationSentence,
} from "../core/format.js";
import { reloadView } from "../core/router.js";
import { createOverlay } from "./overlay.js";
import { loadStoredPreview } from "./query.js";

const MAX_METADATA_ENTRIES = 5;

function createOverlayControls(overlay, hasQueryLayer) {
  const opacitySlider = createElement("input", {
    type: "range",
    value: 50,
    "aria-label": "Lay your picture over the source",
    oninput: () => overlay.setQueryOpacity(opacitySlider.value / 100),
  });
  const zoomCheckbox = createElement("input", {
    type: "checkbox",
    onchange: () => overlay.setZoom(zoomCheckbox.checked),
  });
  const blinkCheckbox = createElement("input", {
    type: "checkbox",
    onchange: () => {
      overlay.setBlinking(blinkCheckbox.checked);
      opacitySlider.disabled = blinkCheckbox.checked;
    },
  });
  return createElement(
    "div.row.overlay-controls",
    hasQueryLayer &&
      createElement(
        "div.slider",
        createElement("span", "Source"),
        opacitySlider,
        createElement("span", "Yours"),
      ),
    hasQueryLayer && createElement("label.checkbox-field", blinkCheckbox, "Blink"),
    overlay.canZoom && createElement("label.checkbox-field", zoomCheckbox, "Zoom in"),
  );
}

function formatDifferences({ differences, changed_fraction: changedFraction }) {
  if (!differences) return "not compared";
  if (!differences.length) return "none found";
  return `${formatCount(differences.length, "area")}, ${formatPercent(changedFraction)} of the overlap`;
}

export async function createMatchCard({ image, page, match }, query, region, signal) {
  const sourcePreview = await loadStoredPreview(image, page, signal);
  const overlay = sourcePreview && createOverlay(sourcePreview, query.preview, region, match);
  const queryName = region ? "The region" : "Your picture";
  const sourceName = createElement(
    "strong",
    image.pages > 1 ? `page ${page} of ${image.name}` : image.name,
  );
  return createElement(
    "article.card.match",
    { tabindex: -1 },
    overlay &&
      createElement(
        "div.stack.compact",
        createSearchLink("image-container", image, page, overlay.element),
        createOverlayControls(overlay, Boolean(query.preview)),
      ),
    createElement(
      "div.stack",
      createElement("p.relation", formatRelationSentence(queryName, match, sourceName)),
      createPropertyList([
        ["Certainty", formatProbability(match.probability)],
        ["Evidence", match.inliers > 0 && `${formatCount(match.inliers, "point")} in agreement`],
        ["Found", `${formatPercent(match.query_overlap)} of ${queryName.toLowerCase()}`],
        ["Covers", `${formatPercent(match.image_overlap)} of the source`],
        ["Differences", formatDifferences(match)],
      ]),
      createPropertyList([
        ["Key", image.key],
        ["Size", sourcePreview && formatDimensions(sourcePreview)],
        ...listMetadataEntries(image).slice(0, MAX_METADATA_ENTRIES),
      ]),
      createLabelChips(image),
      createElement(
        "div.row",
        createButton("Details", () => openDetailsDialog(image, reloadView)),
      ),
    ),
  );
}
