// The card with a classifier's cross-validation report.

import { createElement, createTable } from "../core/dom.js";
import { formatCount, formatNumber, formatPercent, formatTimestamp } from "../core/format.js";

const MAX_MATRIX_LABELS = 30;
const MAX_LISTED_CONFUSIONS = 20;

const createMetric = (fraction, name, description) =>
  createElement(
    "div.metric",
    createElement("strong", formatPercent(fraction)),
    createElement("span", name),
    createElement("span.muted", description),
  );

function createMeter(fraction) {
  if (fraction === null) return "never given";
  return createElement(
    "span.meter",
    createElement("progress", { value: fraction }),
    formatPercent(fraction),
  );
}

function createConfusionMatrix(labels, confusion) {
  const rows = confusion.map((counts, trueIndex) => {
    const rowTotal = counts.reduce((sum, count) => sum + count);
    const cells = counts.map((count, predictedIndex) => {
      const title = `${labels[trueIndex]} taken for ${labels[predictedIndex]}`;
      const selector = predictedIndex === trueIndex ? "td.diagonal" : "td";
      const cell = createElement(selector, { title }, count ? formatNumber(count) : "·");
      cell.style.setProperty("--cell-intensity", formatPercent(0.01 + (0.55 * count) / rowTotal));
      return cell;
    });
    return createElement("tr", createElement("th", { scope: "row" }, labels[trueIndex]), cells);
  });
  const headerCells = labels.map((label) =>
    createElement("th", { scope: "col" }, createElement("span", label)),
  );
  const headerRow = createElement("tr", createElement("td"), headerCells);
  const table = createElement(
    "table.confusion-matrix",
    createElement("thead", headerRow),
    createElement("tbody", rows),
  );
  return [
    createElement(
      "p.muted",
      "Rows are your labels, and columns what the classifier took them for.",
    ),
    createElement("div.scrollable", table),
  ];
}

function createTopConfusionsTable(labels, confusion) {
  const rows = confusion
    .flatMap((counts, trueIndex) =>
      counts.map((count, predictedIndex) => ({ trueIndex, predictedIndex, count })),
    )
    .filter(({ trueIndex, predictedIndex, count }) => count && trueIndex !== predictedIndex)
    .sort((a, b) => b.count - a.count)
    .slice(0, MAX_LISTED_CONFUSIONS)
    .map(({ trueIndex, predictedIndex, count }) => [
      labels[trueIndex],
      labels[predictedIndex],
      formatNumber(count),
    ]);
  return createTable(["Label", "Taken for", "Pictures"], rows);
}

export function createReportCard(report) {
  const labels = report.labels.map(({ label }) => label);
  const labelRows = report.labels.map((metrics) => [
    metrics.label,
    formatNumber(metrics.pictures),
    createMeter(metrics.precision),
    createMeter(metrics.recall),
  ]);
  const confusions =
    labels.length > MAX_MATRIX_LABELS
      ? createTopConfusionsTable(labels, report.confusion)
      : createConfusionMatrix(labels, report.confusion);
  return createElement(
    "section.card.stack",
    createElement(
      "div",
      createElement("h2", "How well it does"),
      createElement(
        "p.muted",
        `Trained on ${formatCount(report.pictures, "picture")}, ${formatTimestamp(report.trained_at)}. `,
        "Each was tested by a classifier that had not seen it.",
      ),
    ),
    createElement(
      "div.metrics",
      createMetric(report.accuracy, "Accuracy", "Its best guess is right."),
      createMetric(
        report.mean_average_precision,
        "Mean average precision",
        "It ranks the right pictures first.",
      ),
      createMetric(report.unsure, "Unsure", "It gives no label."),
    ),
    report.notes.map((note) => createElement("p.note", note)),
    createElement(
      "div.two-columns",
      createElement(
        "div.stack.compact",
        createElement("h3", "Each label"),
        createElement(
          "p.muted",
          "Precision: how often it is right when given. Recall: how often it is found.",
        ),
        createTable(["Label", "Pictures", "Precision", "Recall"], labelRows),
      ),
      createElement("div.stack.compact", createElement("h3", "Mix-ups"), confusions),
    ),
  );
}
