// The placeholder that replaces a view while the current collection has no images.

import { sleepSeconds } from "../core/api.js";
import { createElement, createEmptyState } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { buildRoute, reloadView } from "../core/router.js";
import { getCurrentCollection, hasRole, refreshCollections, state } from "../core/state.js";

const POLL_INTERVAL_SECONDS = 1;

async function reloadAfterFirstImage(signal) {
  do {
    await sleepSeconds(POLL_INTERVAL_SECONDS, signal);
    await refreshCollections();
  } while (getCurrentCollection()?.pending && !getCurrentCollection().images);
  if (!signal.aborted) reloadView();
}

/** Returns null if the collection has images, or if the session's role cannot read its counts. */
export function createPlaceholderIfEmpty(signal) {
  const { images: imageCount = 0, pending: pendingCount = 0 } = getCurrentCollection() ?? {};
  if (imageCount || !hasRole("read")) return null;
  if (pendingCount) {
    reloadAfterFirstImage(signal);
    return createEmptyState(
      "Nearly there",
      `${formatCount(pendingCount, "picture is", "pictures are")} being read.`,
      createElement("a.button", { href: buildRoute("activity") }, "See the progress"),
    );
  }
  return createEmptyState(
    `No pictures in “${state.collectionName}” yet`,
    "Add your pictures once. Then Pictrace can tell which of them a crop, a photo or a screenshot comes from.",
    hasRole("write") &&
      createElement("a.button.primary", { href: buildRoute("add") }, "Add pictures"),
  );
}
