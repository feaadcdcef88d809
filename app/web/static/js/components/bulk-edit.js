// Edits or deletes multiple images by filter.

import { buildCollectionPath, requestJson } from "../core/api.js";
import { openFormDialog } from "../core/dialogs.js";
import { createElement } from "../core/dom.js";
import { formatCount } from "../core/format.js";

const ID_BATCH_SIZE = 400; // A filter is sent in the URL, whose length is limited.

/** Returns filters whose union selects exactly `imageIds`. */
export function buildIdFilters(imageIds) {
  const filters = [];
  for (let start = 0; start < imageIds.length; start += ID_BATCH_SIZE) {
    filters.push(JSON.stringify({ id: { in: imageIds.slice(start, start + ID_BATCH_SIZE) } }));
  }
  return filters;
}

/** Sends one PATCH or DELETE per filter. Resolves to the number of affected images. */
export async function modifyImages(method, collectionName, filters, json) {
  const path = `${buildCollectionPath(collectionName)}/images`;
  let imageCount = 0;
  for (const filter of filters) {
    const response = await requestJson(method, path, { query: { filter }, json });
    imageCount += response.edited ?? response.deleted;
  }
  return imageCount;
}

/** Resolves to true if the user confirmed and `onConfirm` succeeded. */
export function confirmDeletion(imageCount, onConfirm, warning) {
  return openFormDialog({
    title: `Delete ${formatCount(imageCount, "picture")}?`,
    content: [
      warning && createElement("p.note", warning),
      createElement(
        "p",
        "This cannot be undone. Files in a folder that the server indexes in place stay on its disk.",
      ),
    ],
    submitLabel: "Delete",
    isDestructive: true,
    onSubmit: onConfirm,
  });
}
