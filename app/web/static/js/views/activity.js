// The Activity view: the collection's jobs, newest first.

import { createJobCard } from "../components/jobs.js";
import { requestJson } from "../core/api.js";
import { createButton, createElement, createEmptyState, createViewHeader } from "../core/dom.js";
import { state } from "../core/state.js";

const PAGE_SIZE = 20;

export async function createActivityView(_, signal) {
  const jobList = createElement("div.stack");
  let cursor;
  const loadPage = async () => {
    const query = { collection: state.collectionName, limit: PAGE_SIZE, cursor };
    const page = await requestJson("GET", "/jobs", { query, signal });
    jobList.append(...page.jobs.map((job) => createJobCard(job, signal)));
    cursor = page.next_cursor;
    moreButton.hidden = !cursor;
  };
  const moreButton = createButton("Show older", loadPage);
  await loadPage();
  if (!jobList.hasChildNodes()) {
    return createEmptyState(
      "Nothing has run yet",
      "Uploads, training and searches for duplicates show up here.",
    );
  }
  return createElement(
    "div.stack.narrow",
    createViewHeader("Activity", "Jobs run on the server, and go on when you close this page."),
    jobList,
    createElement("div.row.centered", moreButton),
  );
}
