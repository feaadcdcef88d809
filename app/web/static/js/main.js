// The entry point: renders the view of the current route and registers the global event handlers.

import { renderCollectionSelector } from "./components/collection-selector.js";
import { readDroppedFiles } from "./components/dropped-files.js";
import { requestJson } from "./core/api.js";
import { showToast } from "./core/dialogs.js";
import { createButton, createElement, createEmptyState, setChildren } from "./core/dom.js";
import { buildRoute, parseCurrentRoute, reloadView } from "./core/router.js";
import { hasRole, refreshCollections, state, stateEvents } from "./core/state.js";
import { searchByFile } from "./search/query.js";
import { createActivityView } from "./views/activity.js";
import { createAddView, uploadFiles } from "./views/add.js";
import { createBrowseView } from "./views/browse.js";
import { createDuplicatesView } from "./views/duplicates.js";
import { createLabelsView } from "./views/labels.js";
import { createSearchView } from "./views/search.js";
import { createSettingsView } from "./views/settings.js";
import { createSignInView } from "./views/sign-in.js";

// `createView` takes the route's parameters, and a signal that aborts on the next navigation.
const VIEWS = {
  search: { title: "Search", role: "search", createView: createSearchView },
  browse: { title: "Browse", role: "read", createView: createBrowseView },
  add: { title: "Add", role: "write", createView: createAddView },
  labels: { title: "Labels", role: "read", createView: createLabelsView },
  duplicates: { title: "Duplicates", role: "read", createView: createDuplicatesView },
  activity: { title: "Activity", role: "read", createView: createActivityView },
  settings: { title: "Settings", role: "search", createView: createSettingsView },
};
const LAST_COLLECTION_STORAGE_KEY = "pictrace.collection";

const navigation = document.querySelector("nav");
const collectionSelector = document.querySelector(".collection-selector");
const main = document.querySelector("main");
let viewController = new AbortController();

function getInitialCollectionName() {
  const existingNames = state.collections.map(({ name }) => name);
  const lastName = localStorage.getItem(LAST_COLLECTION_STORAGE_KEY);
  const demoName = Object.keys(state.samples).length && "demo";
  const candidates = [lastName, demoName, "default", ...existingNames];
  const existingName = candidates.find((name) => existingNames.includes(name));
  return existingName ?? (hasRole("read") ? null : lastName) ?? "default";
}

function renderNavigation(currentViewName) {
  const hadFocus = navigation.contains(document.activeElement);
  const links = Object.entries(VIEWS)
    .filter(([, { role }]) => hasRole(role))
    .map(([viewName, { title }]) =>
      createElement(
        "a",
        { href: buildRoute(viewName), "aria-current": viewName === currentViewName && "page" },
        title,
      ),
    );
  const currentLink = setChildren(navigation, links).querySelector("[aria-current]");
  currentLink.scrollIntoView({ block: "nearest", inline: "center" });
  if (hadFocus) currentLink.focus();
}

function setMainContent(content) {
  setChildren(main, content);
  main.inert = false;
  scrollTo(0, 0);
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
}

async function renderCurrentRoute() {
  viewController.abort();
  viewController = new AbortController();
  const { signal } = viewController;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  main.inert = true; // The previous view may display the images of another collection.
  try {
    state.session ??= await requestJson("GET", "/session", { signal });
    await refreshCollections();
    signal.throwIfAborted();
    const route = parseCurrentRoute();
    const isAllowed = Object.hasOwn(VIEWS, route.viewName) && hasRole(VIEWS[route.viewName].role);
    const viewName = isAllowed ? route.viewName : "search";
    state.collectionName =
      state.session.collection ?? route.collectionName ?? getInitialCollectionName();
    localStorage.setItem(LAST_COLLECTION_STORAGE_KEY, state.collectionName);
    history.replaceState(null, "", buildRoute(viewName, route.parameters));
    document.title = `${VIEWS[viewName].title} · ${state.collectionName} · Pictrace`;
    renderCollectionSelector(collectionSelector);
    renderNavigation(viewName);
    const content = await VIEWS[viewName].createView(route.parameters, signal);
    signal.throwIfAborted();
    setMainContent(content);
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) {
      showSignIn();
    } else {
      const retryButton = createButton("Try again", reloadView);
      setMainContent(createEmptyState("That did not work", error.message, retryButton));
    }
  }
}

function showSignIn() {
  viewController.abort();
  state.session = null;
  setChildren(navigation);
  setChildren(collectionSelector);
  setMainContent(createSignInView());
  main.querySelector("input").focus();
}

/** `entries` holds the `{file, path}` of each dropped or pasted file. */
function handleFiles(entries) {
  if (!entries.length || !state.session) return null;
  const isAddView = parseCurrentRoute().viewName === "add";
  return isAddView ? uploadFiles(entries) : searchByFile(entries[0].file);
}

// Event handlers do not catch their errors; this listener displays them.
addEventListener("unhandledrejection", (event) => {
  const error = event.reason;
  if (error.status !== undefined || error.name === "AbortError") event.preventDefault();
  if (error.status === 401) showSignIn();
  else if (error.name !== "AbortError") showToast(error.message, { isError: true });
});
addEventListener("paste", ({ clipboardData }) =>
  handleFiles([...clipboardData.files].map((file) => ({ file, path: file.name }))),
);
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("drag-over");
});
addEventListener("dragleave", () => document.body.classList.remove("drag-over"));
addEventListener("drop", async (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.remove("drag-over");
  await handleFiles(await readDroppedFiles(event.dataTransfer));
});
stateEvents.addEventListener("collections", () => {
  if (collectionSelector.hasChildNodes()) renderCollectionSelector(collectionSelector);
});

// Errors are ignored: samples are optional, and `renderCurrentRoute` reports an unreachable server.
state.samples = await fetch("samples").then(
  (response) => (response.ok ? response.json() : {}),
  () => ({}),
);
addEventListener("hashchange", renderCurrentRoute);
await renderCurrentRoute();
const readinessResponse = await fetch("readyz");
if (!readinessResponse.ok) {
  showToast("Pictrace is still getting ready. Its first start takes about a minute.");
}
