// The Search view: a sidebar with the query and its options, and the results.

import { createPlaceholderIfEmpty } from "../components/empty-collection.js";
import { buildFilter, createFilterBuilder } from "../components/filter-builder.js";
import { fetchSuggestions } from "../components/suggestions.js";
import { requestJson } from "../core/api.js";
import {
  createButton,
  createElement,
  createErrorMessage,
  createField,
  createSelect,
  setChildren,
} from "../core/dom.js";
import { formatDimensions, formatProbability, RELATIONS } from "../core/format.js";
import { reloadView, updateRouteParameters } from "../core/router.js";
import { buildCurrentPath, getCurrentCollection } from "../core/state.js";
import { loadQuery } from "../search/query.js";
import { createRegionPicker } from "../search/region-picker.js";
import { createResults } from "../search/results.js";
import {
  createQueryPickers,
  createSamplesSection,
  createStartScreen,
} from "../search/start-screen.js";

const INITIAL_HIT_LIMIT = 24;
const MAX_HIT_LIMIT = 1000;
const MODE_LABELS = {
  auto: "Matches, then look-alikes",
  match: "Matches only",
  similar: "Look-alikes only",
};

const RELATION_LABELS = {
  "": "Any",
  ...Object.fromEntries(Object.entries(RELATIONS).map(([name, { title }]) => [name, title])),
};

const parseRegion = (text) => (text ? text.split(",").map(Number) : null);

export async function createSearchView(parameters, signal) {
  const placeholder = !getCurrentCollection()?.pending && createPlaceholderIfEmpty(signal);
  if (placeholder) return placeholder;
  let query;
  try {
    query = await loadQuery(parameters, signal);
  } catch (error) {
    if (!error.status || error.status === 401) throw error;
    return createStartScreen(error);
  }
  if (!query) return createStartScreen();

  const options = { mode: "auto", where: "", group: "", region: "", relation: "", ...parameters };
  const resultsContainer = createElement(
    "div.stack.search-results",
    createElement("p.muted", "Searching…"),
  );
  const liveRegion = createElement("p.visually-hidden", { role: "status" });
  let searchController = new AbortController();
  signal.addEventListener("abort", () => searchController.abort());

  async function runSearch(limit = INITIAL_HIT_LIMIT) {
    searchController.abort();
    searchController = new AbortController();
    const searchSignal = searchController.signal;
    const { mode, where, group, region, relation } = options;
    resultsContainer.ariaBusy = "true";
    let content;
    try {
      const form = {
        ...query.fields,
        mode,
        limit,
        region,
        relation: mode === "similar" ? null : relation,
        filter: buildFilter(where),
        group_by: group,
      };
      const response = await requestJson("POST", buildCurrentPath("/search"), {
        form,
        signal: searchSignal,
      });
      const hasMore = response.hits.length === limit && limit < MAX_HIT_LIMIT;
      content = await createResults(response, {
        query,
        region: parseRegion(region),
        isFiltered: Boolean(where || relation),
        signal,
        onSearchAgain: () => runSearch(),
        onShowMore: hasMore && (() => runSearch(Math.min(2 * limit, MAX_HIT_LIMIT))),
      });
    } catch (error) {
      if (error.status === 401) throw error;
      content = createErrorMessage(error);
    }
    if (searchSignal.aborted) return;
    setChildren(resultsContainer, content);
    resultsContainer.ariaBusy = null;
    setChildren(liveRegion, resultsContainer.querySelector("h2")?.textContent);
  }
  function updateOptions(changes) {
    Object.assign(options, changes);
    updateRouteParameters(changes);
    return runSearch();
  }

  runSearch();
  const sidebar = createElement(
    "aside.stack",
    createQueryCard(query, options, updateOptions, signal),
    createOptionsCard(options, updateOptions, await fetchSuggestions(signal)),
    createSamplesSection(),
  );
  const title = createElement("h1.visually-hidden", `Search with ${query.name}`);
  return createElement("div.search", title, sidebar, resultsContainer, liveRegion);
}

function createPageField(page, pageCount) {
  const onchange = ({ target }) => {
    if (!target.reportValidity()) return;
    updateRouteParameters({ page: target.value, region: "" });
    reloadView();
  };
  const attributes = {
    type: "number",
    min: 1,
    max: pageCount,
    required: true,
    value: page,
    onchange,
  };
  return createField(`Page, of ${pageCount}`, createElement("input", attributes));
}

function createQueryCard({ name, preview, page, fields }, options, updateOptions, signal) {
  const hint = createElement("p.muted", "Drag across it to search with a part.");
  const clearButton = createButton("Use the whole picture", () => picker.clearRegion(), {
    class: "borderless",
  });
  const updateRegionControls = (region) => {
    hint.hidden = Boolean(region);
    clearButton.hidden = !region;
  };
  const picker =
    preview &&
    createRegionPicker(preview, parseRegion(options.region), (region) => {
      updateRegionControls(region);
      return updateOptions({ region: region?.join() ?? "" });
    });
  updateRegionControls(options.region);
  const predictionContainer = createElement("div.chips");
  if (getCurrentCollection()?.has_classifier && page === 1) {
    renderPrediction(predictionContainer, fields, signal);
  }
  return createElement(
    "section.card.stack.compact.query",
    { "aria-label": "Your picture" },
    createElement(
      "div.row",
      createElement("strong.truncated", name),
      preview && createElement("span.muted.align-right", formatDimensions(preview)),
    ),
    picker && [createElement("div.image-container", picker.element), hint, clearButton],
    preview?.pageCount > 1 && createPageField(page, preview.pageCount),
    predictionContainer,
    createQueryPickers("Choose another", false),
  );
}

async function renderPrediction(container, { file, image_id }, signal) {
  const form = { file, image_id };
  const { labels, scores } = await requestJson("POST", buildCurrentPath("/classify"), {
    form,
    signal,
  });
  const chips = scores
    .filter(({ label }) => labels.includes(label))
    .map(({ label, probability }) =>
      createElement("span.chip.predicted", `${label}, ${formatProbability(probability)}`),
    );
  const caption = chips.length ? "Predicted:" : "The classifier is unsure what it shows.";
  setChildren(container, createElement("span.muted", caption), chips);
}

function createOptionsCard({ mode, where, group, relation }, updateOptions, suggestions) {
  const groupLabels = { "": "Every picture", labels: "Each label" };
  for (const keyPath of suggestions.metadata)
    groupLabels[`metadata.${keyPath}`] = `Each ${keyPath}`;
  if (group) groupLabels[group] ??= `Each ${group}`;
  const modeSelect = createSelect(MODE_LABELS, {
    value: mode,
    onchange: ({ target }) => updateOptions({ mode: target.value }),
  });
  const groupSelect = createSelect(groupLabels, {
    value: group,
    onchange: ({ target }) => updateOptions({ group: target.value }),
  });
  const relationSelect = createSelect(RELATION_LABELS, {
    value: relation,
    onchange: ({ target }) => updateOptions({ relation: target.value }),
  });
  return createElement(
    "details.card.options",
    { open: Boolean(where || group || relation || mode !== "auto") },
    createElement("summary", "Options and filters"),
    createElement(
      "div.stack.compact",
      createField("Look for", modeSelect),
      createField("Kind of match", relationSelect),
      createField("One hit for", groupSelect),
      createFilterBuilder(where, suggestions, (newWhere) => updateOptions({ where: newWhere })),
    ),
  );
}
