// The Labels view: label counts, training, the classifier report, and the least confident images.

import { createReportCard } from "../components/classifier-report.js";
import { createPlaceholderIfEmpty } from "../components/empty-collection.js";
import { buildFilter, serializeConditions } from "../components/filter-builder.js";
import { Gallery } from "../components/gallery.js";
import { createJobCard, fetchLatestJob } from "../components/jobs.js";
import { fetchSuggestions } from "../components/suggestions.js";
import { requestJson } from "../core/api.js";
import {
  createButton,
  createElement,
  createErrorMessage,
  createViewHeader,
  setChildren,
} from "../core/dom.js";
import { formatNumber } from "../core/format.js";
import { buildRoute, reloadView } from "../core/router.js";
import { buildCurrentPath, getCurrentCollection, hasRole } from "../core/state.js";

const WHERE_UNLABELED = serializeConditions([{ field: "labels", test: "missing" }]);
const LEAST_CONFIDENT_PAGE_SIZE = 12;

function createLabelLinks(field, labelCounts) {
  const selector = field === "labels" ? "a.chip" : "a.chip.predicted";
  const links = Object.entries(labelCounts[field]).map(([label, imageCount]) => {
    const where = serializeConditions([{ field, test: "eq", value: label }]);
    const href = buildRoute("browse", { where });
    return createElement(
      selector,
      { href },
      `${label} `,
      createElement("span.muted", formatNumber(imageCount)),
    );
  });
  return createElement("div.chips.large", links);
}

function createLabelSummary({ labelCounts, labels, predicted_labels: predictedLabels }) {
  const href = buildRoute("browse", { where: WHERE_UNLABELED });
  return [
    createElement("h2", "Your labels"),
    labels.length
      ? createLabelLinks("labels", labelCounts)
      : createElement(
          "p.muted",
          "None yet. Give two labels or more to a few pictures each, then train.",
        ),
    predictedLabels.length && [
      createElement("h3", "Predicted"),
      createLabelLinks("predicted_labels", labelCounts),
    ],
    createElement("p", createElement("a", { href }, "Browse the pictures that have no label")),
  ];
}

async function createLeastConfidentSection(suggestions, signal, onEdit) {
  const gallery = new Gallery({
    filter: buildFilter(WHERE_UNLABELED),
    order: "least_sure",
    pageSize: LEAST_CONFIDENT_PAGE_SIZE,
    suggestions,
    signal,
    emptyMessage: "Every picture has a label of yours.",
    onEdit,
  });
  return createElement(
    "section.stack.compact",
    { "aria-label": "Least sure" },
    createElement(
      "div",
      createElement("h2", "Least sure"),
      createElement("p.muted", "Label these and train again: they teach it the most."),
    ),
    await gallery.reloadImages(),
  );
}

export async function createLabelsView(_, signal) {
  const placeholder = createPlaceholderIfEmpty(signal);
  if (placeholder) return placeholder;
  const [suggestions, latestJob, report] = await Promise.all([
    fetchSuggestions(signal),
    fetchLatestJob("train", signal),
    getCurrentCollection().has_classifier &&
      requestJson("GET", buildCurrentPath("/classifier"), { signal }),
  ]);
  const createCard = (job) => createJobCard(job, signal, reloadView);
  const jobContainer = createElement(
    "div",
    latestJob && latestJob.state !== "done" && createCard(latestJob),
  );
  const startTraining = async () => {
    const request = requestJson("POST", buildCurrentPath("/classifier"));
    setChildren(jobContainer, await request.then(createCard, createErrorMessage));
  };
  const summary = createElement("section.card.stack.compact", createLabelSummary(suggestions));
  const refreshSummary = async () =>
    setChildren(summary, createLabelSummary(await fetchSuggestions(signal)));
  return createElement(
    "div.stack",
    createViewHeader(
      "Labels",
      "Label some pictures and train. The rest get predicted labels, which never replace yours.",
      hasRole("write") &&
        createButton(report ? "Train again" : "Train", startTraining, { class: "primary" }),
    ),
    jobContainer,
    summary,
    report && [
      createReportCard(report),
      await createLeastConfidentSection(suggestions, signal, refreshSummary),
    ],
  );
}
