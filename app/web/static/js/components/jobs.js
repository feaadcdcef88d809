// Job polling, and the card with a job's progress, failed items, and cancel and retry buttons.

import { requestJson, sleepSeconds } from "../core/api.js";
import { createButton, createElement, setChildren } from "../core/dom.js";
import { formatCount, formatNumber, formatPercent, formatTimestamp } from "../core/format.js";
import { hasRole, refreshCollections, state } from "../core/state.js";

export const OUTCOMES = ["succeeded", "skipped", "failed"];

const POLL_INTERVAL_SECONDS = 0.5;
const TRANSIENT_STATUSES = [0, 502, 503];
const KIND_TITLES = {
  ingest: "Adding pictures",
  edit: "Applying a manifest",
  describe: "Applying new settings",
  train: "Training",
  duplicates: "Looking for duplicates",
};
const STATE_LABELS = {
  queued: "Waiting",
  running: "Running",
  done: "Done",
  failed: "Failed",
  cancelled: "Cancelled",
};

const isJobActive = (job) => ["queued", "running"].includes(job.state);

/** Yields the job at each poll until it finishes. Polling continues across a server restart. */
export async function* pollJob(job, signal) {
  while (isJobActive(job)) {
    yield job;
    await sleepSeconds(POLL_INTERVAL_SECONDS, signal);
    try {
      job = await requestJson("GET", `/jobs/${job.id}`, { signal });
    } catch (error) {
      if (!TRANSIENT_STATUSES.includes(error.status)) throw error;
    }
  }
  yield job;
}

/** Resolves to the current collection's newest job of `kind`. Reads only the first page. */
export async function fetchLatestJob(kind, signal) {
  const query = { collection: state.collectionName };
  const { jobs } = await requestJson("GET", "/jobs", { query, signal });
  return jobs.find((job) => job.kind === kind);
}

/** Returns a string such as "12 succeeded, 1 failed". */
export function formatOutcomeCounts(counts) {
  return OUTCOMES.filter((outcome) => counts[outcome])
    .map((outcome) => `${formatNumber(counts[outcome])} ${outcome}`)
    .join(", ");
}

export const createItemRow = ({ file, detail }) =>
  createElement("li", createElement("strong", file), createElement("span.muted", detail));

function createItemList(job, outcome, signal) {
  const list = createElement("ul.job-items");
  let cursor;
  const loadPage = async () => {
    const query = { state: outcome, cursor };
    const page = await requestJson("GET", `/jobs/${job.id}/items`, { query, signal });
    list.append(...page.items.map(createItemRow));
    cursor = page.next_cursor;
    moreButton.hidden = !cursor;
  };
  const moreButton = createButton("Show more", loadPage, { hidden: true });
  const summary = createElement("summary", `${formatCount(job[outcome], "file")} ${outcome}`);
  const details = createElement("details", summary, list, moreButton);
  details.addEventListener("toggle", loadPage, { once: true });
  return details;
}

/** Polls `job` until `signal` aborts. Calls `onFinish` when an active job finishes. */
export function createJobCard(job, signal, onFinish = () => {}) {
  const statusBadge = createElement("span.status-badge");
  const progressBar = createElement("progress", { "aria-label": KIND_TITLES[job.kind] });
  const summary = createElement("p.muted");
  const itemLists = createElement("div");
  const cancelButton = createButton("Cancel", () => requestJson("POST", `/jobs/${job.id}/cancel`));
  const retryButton = createButton("Retry", async () => {
    const retriedJob = await requestJson("POST", `/jobs/${job.id}/retry`);
    trackJob(retriedJob); // Not awaited, or the button would be busy until the job finishes.
  });

  const renderJob = (current) => {
    const isFinished = !isJobActive(current);
    statusBadge.dataset.state = current.state;
    statusBadge.textContent =
      current.state === "running" ? formatPercent(current.progress) : STATE_LABELS[current.state];
    progressBar.value = current.progress;
    progressBar.hidden = isFinished;
    const summaryParts = [
      formatTimestamp(current.created_at),
      formatOutcomeCounts(current),
      current.detail,
    ];
    setChildren(summary, summaryParts.filter(Boolean).join(" · "));
    cancelButton.hidden = isFinished;
    retryButton.hidden = !isFinished || (current.state === "done" && !current.failed);
    const hasItems = isFinished && ["ingest", "edit"].includes(current.kind);
    const listedOutcomes = hasItems ? ["failed", "skipped"] : [];
    setChildren(
      itemLists,
      listedOutcomes.map((outcome) => current[outcome] && createItemList(current, outcome, signal)),
    );
  };
  const trackJob = async (initial) => {
    let latest = initial;
    for await (latest of pollJob(initial, signal)) renderJob(latest);
    if (!isJobActive(initial)) return;
    await refreshCollections();
    signal.throwIfAborted();
    await onFinish(latest);
  };
  renderJob(job);
  trackJob(job);
  const header = createElement(
    "div.row",
    createElement("h3", KIND_TITLES[job.kind]),
    statusBadge,
    createElement("div.row.align-right", hasRole("write") && [cancelButton, retryButton]),
  );
  return createElement("article.card.job", header, progressBar, summary, itemLists);
}
