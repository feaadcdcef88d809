// Uploads files in batches and tracks the outcome of each file. An entry is `{file, path}`.

import { buildCollectionPath, requestJson, uploadForm } from "../core/api.js";
import { OUTCOMES, pollJob } from "./jobs.js";

const MAX_BATCH_FILES = 200;
const MAX_BATCH_BYTES = 64e6;
const ITEM_PAGE_SIZE = 1000;

const sumFileSizes = (entries) => entries.reduce((sum, { file }) => sum + file.size, 0);

function* splitIntoBatches(entries) {
  let batch = [];
  let batchBytes = 0;
  for (const entry of entries) {
    const exceedsMaxBytes = batch.length > 0 && batchBytes + entry.file.size > MAX_BATCH_BYTES;
    if (batch.length === MAX_BATCH_FILES || exceedsMaxBytes) {
      yield batch;
      batch = [];
      batchBytes = 0;
    }
    batch.push(entry);
    batchBytes += entry.file.size;
  }
  yield batch;
}

/** Dispatches "change" on progress. The server ingests one batch while the next is being sent. */
export class Upload extends EventTarget {
  /** The fraction of all bytes that has been sent. */
  sentFraction = 0;
  counts = { total: 0, succeeded: 0, skipped: 0, failed: 0 };
  /** Each item is `{file, detail}`. */
  itemsByOutcome = { failed: [], skipped: [] };
  /** The entries of the batches whose request failed. They can be retried. */
  unsentEntries = [];
  isFinished = false;
  #abortController = new AbortController();

  /** `options` is `{manifest, labels, labelByDirectory}`. */
  constructor(collectionName, entries, options) {
    super();
    Object.assign(this, { collectionName, entries, options });
    this.counts.total = entries.length;
  }

  /** Batches that the server has already accepted are still ingested. */
  stopSending() {
    this.#abortController.abort(new Error("Sending was stopped."));
  }

  /** Resolves when every batch has been sent and its job has finished. */
  async sendBatches() {
    // Manifest rows are paired only with files of the same batch, so a manifest forces one batch.
    const batches = this.options.manifest ? [this.entries] : splitIntoBatches(this.entries);
    const totalBytes = sumFileSizes(this.entries) || 1;
    let jobsFinished = Promise.resolve();
    for (const batch of batches) {
      const job = await this.#sendBatch(batch, sumFileSizes(batch) / totalBytes);
      if (!job) continue;
      jobsFinished = jobsFinished
        .then(() => this.#trackJob(job))
        .catch((error) => {
          this.error = error;
        });
    }
    await jobsFinished;
    this.isFinished = true;
    this.#dispatchChange();
  }

  /** Resolves to the job, or to null on failure. `weight` is the batch's fraction of all bytes. */
  async #sendBatch(batch, weight) {
    const formData = new FormData();
    for (const { file, path } of batch) formData.append("files", file, path);
    const { manifest, labels = [], labelByDirectory } = this.options;
    if (manifest) formData.append("manifest", manifest);
    if (batch.length) {
      for (const label of labels) formData.append("add_labels", label);
      if (labelByDirectory) formData.append("label_by_folder", "true");
    }
    const initialFraction = this.sentFraction;
    const onProgress = (batchFraction) => {
      this.sentFraction = initialFraction + batchFraction * weight;
      this.#dispatchChange();
    };
    try {
      const apiPath = `${buildCollectionPath(this.collectionName)}/batches`;
      const job = await uploadForm(apiPath, formData, onProgress, this.#abortController.signal);
      this.counts.total += job.total - batch.length; // `job.total` counts each archive member.
      return job;
    } catch (error) {
      this.error = error;
      this.unsentEntries = this.unsentEntries.concat(batch);
      this.counts.failed += batch.length;
      for (const { path } of batch) {
        this.itemsByOutcome.failed.push({ file: path, detail: `Not sent. ${error.message}` });
      }
      return null;
    }
  }

  async #trackJob(job) {
    let previous = { succeeded: 0, skipped: 0, failed: 0 };
    for await (const current of pollJob(job)) {
      for (const outcome of OUTCOMES) this.counts[outcome] += current[outcome] - previous[outcome];
      previous = current;
      this.#dispatchChange();
    }
    let cursor = null;
    do {
      const query = { cursor, limit: ITEM_PAGE_SIZE };
      const page = await requestJson("GET", `/jobs/${job.id}/items`, { query });
      for (const item of page.items) this.itemsByOutcome[item.state]?.push(item);
      cursor = page.next_cursor;
    } while (cursor);
  }

  #dispatchChange() {
    this.dispatchEvent(new Event("change"));
  }
}
