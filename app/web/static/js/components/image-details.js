// The dialog with the properties of one stored image.

import { buildApiUrl, buildImagePath, requestJson } from "../core/api.js";
import { openDialog, openFormDialog } from "../core/dialogs.js";
import { createButton, createElement, createField } from "../core/dom.js";
import {
  formatCount,
  formatDimensions,
  formatFileSize,
  formatJsonValue,
  formatProbability,
  formatTimestamp,
} from "../core/format.js";
import { parseLabels } from "../core/parse.js";
import { hasRole, refreshCollections, state } from "../core/state.js";
import { confirmDeletion } from "./bulk-edit.js";

/** `entries` holds `[name, value]` pairs. A pair with a falsy value is omitted. */
export function createPropertyList(entries) {
  const items = entries
    .filter(([, value]) => value)
    .map(([name, value]) => [createElement("dt", name), createElement("dd", value)]);
  return createElement("dl.property-list", items);
}

export const listMetadataEntries = (image) =>
  Object.entries(image.metadata).map(([name, value]) => [
    name,
    Object.hasOwn(image.metadata_text, name) ? image.metadata_text[name] : formatJsonValue(value),
  ]);

/** `onChange` receives the edited image, or null after a deletion. */
export function openDetailsDialog(image, onChange) {
  const path = buildImagePath(image.collection ?? state.collectionName, image.id);
  const handleChange = async (editedImage) => {
    dialog.close();
    await refreshCollections();
    await onChange(editedImage);
  };
  const editLabels = async () => {
    const labelsInput = createElement("input", { value: image.labels.join(", "), autofocus: true });
    let editedImage;
    const isSaved = await openFormDialog({
      title: "Edit labels",
      content: createField("Labels, with commas between them", labelsInput),
      submitLabel: "Save",
      onSubmit: async () => {
        const labels = parseLabels(labelsInput.value, image.labels);
        editedImage = await requestJson("PATCH", path, { json: { labels } });
      },
    });
    if (isSaved) await handleChange(editedImage);
  };
  const deleteImage = async () => {
    if (await confirmDeletion(1, () => requestJson("DELETE", path))) await handleChange(null);
  };
  const predictedLabels = image.predicted_labels.join(", ") || "unsure";
  const pageCountSuffix = image.pages > 1 ? `, ${formatCount(image.pages, "page")}` : "";
  const dialog = openDialog(
    image.name,
    hasRole("read") &&
      createElement("img.detail-preview", { src: buildApiUrl(`${path}/preview`), alt: "" }),
    createPropertyList([
      ["Key", image.key],
      ["Size", formatDimensions(image) + pageCountSuffix],
      ["File", `${image.media_type}, ${formatFileSize(image)}`],
      ["Labels", image.labels.join(", ")],
      [
        "Predicted",
        image.confidence !== null && `${predictedLabels} (${formatProbability(image.confidence)})`,
      ],
      ["Changed", formatTimestamp(image.updated_at)],
      ["Warnings", image.warnings.join(" ")],
      ...listMetadataEntries(image),
    ]),
    createElement(
      "div.row.end",
      hasRole("write") && [
        createButton("Delete", deleteImage, { class: "borderless danger-text" }),
        createButton("Edit labels", editLabels),
      ],
      hasRole("read") &&
        createElement(
          "a.button",
          { href: buildApiUrl(`${path}/file`), download: true },
          "Download",
        ),
      createButton("Close", () => dialog.close(), { class: "primary", autofocus: true }),
    ),
  );
}
