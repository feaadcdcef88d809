// The Add view: uploads files, directories and archives, and displays progress and per-file errors.

import { createItemRow, formatOutcomeCounts } from "../components/jobs.js";
import { Upload } from "../components/upload.js";
import {
  createButton,
  createElement,
  createErrorMessage,
  createField,
  createFilePicker,
  createViewHeader,
  setChildren,
} from "../core/dom.js";
import { formatCount, formatNumber, formatPercent } from "../core/format.js";
import { parseList } from "../core/parse.js";
import { buildRoute } from "../core/router.js";
import { refreshCollections, state } from "../core/state.js";

const MANIFEST_PATH_PATTERN = /^[^/]+\.(csv|tsv|jsonl)$/i;
const ITEM_PAGE_SIZE = 200;

// These are at module level, so that an upload continues after navigation to another view.
const uploadCards = createElement("div.stack");
const labelsInput = createElement("input", { placeholder: "Optional, with commas between them" });
const labelByDirectoryCheckbox = createElement("input", { type: "checkbox" });
const manifestInput = createElement("input", { type: "file", accept: ".csv,.tsv,.txt,.jsonl" });
const activeUploads = new Set();

addEventListener("beforeunload", (event) => {
  if (activeUploads.size) event.preventDefault();
});

function createItemList(outcome, items) {
  const list = createElement("ul.job-items");
  const appendPage = () => {
    const start = list.children.length;
    list.append(...items.slice(start, start + ITEM_PAGE_SIZE).map(createItemRow));
    moreButton.hidden = list.children.length === items.length;
  };
  const moreButton = createButton("Show more", appendPage);
  appendPage();
  const summary = createElement("summary", `${formatCount(items.length, "file")} ${outcome}`);
  return createElement("details", { open: outcome === "failed" }, summary, list, moreButton);
}

function createUploadResult({ collectionName, unsentEntries, options, itemsByOutcome, error }) {
  const retryLabel = `Send ${formatCount(unsentEntries.length, "file")} again`;
  const retryButton = createButton(retryLabel, () => {
    retryButton.remove();
    return runUpload(new Upload(collectionName, unsentEntries, options));
  });
  return [
    error && createErrorMessage(error),
    Object.entries(itemsByOutcome).map(
      ([outcome, items]) => items.length && createItemList(outcome, items),
    ),
    createElement(
      "div.row",
      unsentEntries.length && retryButton,
      createElement(
        "a.button",
        { href: buildRoute("browse", {}, collectionName) },
        "Browse the pictures",
      ),
    ),
  ];
}

function createUploadCard(upload) {
  const title = createElement("h3");
  const statusBadge = createElement("span.status-badge");
  const summary = createElement("p.muted");
  const progressBar = createElement("progress", { "aria-label": "Adding pictures" });
  const stopButton = createButton("Stop sending", () => upload.stopSending(), {
    class: "align-right",
  });
  const resultContainer = createElement("div.stack.compact");
  const renderUpload = () => {
    const { counts, sentFraction, isFinished, error } = upload;
    const processedCount = counts.succeeded + counts.skipped + counts.failed;
    const isSending = !isFinished && sentFraction < 0.9999;
    setChildren(title, `${formatCount(counts.total, "file")} for “${upload.collectionName}”`);
    if (isFinished) {
      statusBadge.dataset.state = error ? "failed" : "done";
      statusBadge.textContent = error ? "Stopped" : "Done";
    } else {
      statusBadge.dataset.state = "running";
      statusBadge.textContent = isSending
        ? `Sending, ${formatPercent(sentFraction)}`
        : `Reading, ${formatNumber(processedCount)} so far`;
    }
    progressBar.value = (sentFraction + processedCount / (counts.total || 1)) / 2;
    progressBar.hidden = isFinished;
    setChildren(summary, formatOutcomeCounts(counts));
    stopButton.hidden = !isSending;
    setChildren(resultContainer, isFinished && createUploadResult(upload));
  };
  upload.addEventListener("change", renderUpload);
  renderUpload();
  const header = createElement("div.row", title, statusBadge, stopButton);
  return createElement("article.card.job", header, progressBar, summary, resultContainer);
}

async function runUpload(upload) {
  uploadCards.prepend(createUploadCard(upload));
  uploadCards.firstChild.scrollIntoView({ block: "nearest" });
  activeUploads.add(upload);
  await upload.sendBatches().finally(() => activeUploads.delete(upload));
  await refreshCollections();
}

/** `entries` holds `{file, path}`. A single top-level CSV, TSV or JSONL entry is the manifest. */
export function uploadFiles(entries) {
  const manifestEntries = entries.filter(({ path }) => MANIFEST_PATH_PATTERN.test(path));
  const includedManifest = manifestEntries.length === 1 ? manifestEntries[0].file : null;
  const options = {
    manifest: includedManifest ?? manifestInput.files[0],
    labels: parseList(labelsInput.value),
    labelByDirectory: labelByDirectoryCheckbox.checked,
  };
  manifestInput.value = "";
  const otherEntries = entries.filter(({ file }) => file !== includedManifest);
  return runUpload(new Upload(state.collectionName, otherEntries, options));
}

function handlePickedFiles(files) {
  uploadFiles(files.map((file) => ({ file, path: file.webkitRelativePath || file.name })));
}

// Does not return the upload's promise, or the button would be busy until the upload finishes.
function applyManifest() {
  if (manifestInput.files.length) uploadFiles([]);
  else manifestInput.click();
}

export function createAddView() {
  const hasOptions = Boolean(
    labelsInput.value || labelByDirectoryCheckbox.checked || manifestInput.value,
  );
  return createElement(
    "div.stack.narrow",
    createViewHeader(
      "Add pictures",
      `They go into “${state.collectionName}”. Adding the same file again makes no second copy.`,
    ),
    createElement(
      "div.dropzone",
      createElement("p.mouse-only", "Drop files or whole folders here."),
      createElement(
        "div.row",
        createFilePicker("Choose files", handlePickedFiles, { isPrimary: true, multiple: true }),
        createFilePicker("Choose a folder", handlePickedFiles, { webkitdirectory: true }),
      ),
      createElement(
        "p.muted",
        "JPEG, PNG, HEIC, TIFF, WebP, AVIF, GIF, BMP and JPEG 2000, loose or in a zip or tar.",
      ),
    ),
    createElement(
      "details.card.options",
      { open: hasOptions },
      createElement("summary", "Labels and metadata for the next upload"),
      createElement(
        "div.stack",
        createField("Labels for every picture", labelsInput),
        createElement(
          "label.checkbox-field",
          labelByDirectoryCheckbox,
          "Label each picture with the name of its folder",
        ),
        createField("Manifest", manifestInput),
        createElement(
          "p.muted",
          "A manifest is a spreadsheet saved as CSV, with a column “file”, and any of “key”, “labels” and your own.",
        ),
        createElement(
          "div.row",
          createButton("Apply the manifest to stored pictures", applyManifest),
        ),
      ),
    ),
    uploadCards,
  );
}
