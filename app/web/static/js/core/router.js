// Routing by URL fragment. A route has the form `#/collection/view?parameters`.

import { state } from "./state.js";

const ROUTE_PATTERN = /^#\/([\w.-]+)\/?(\w*)\??(.*)/;

export function buildRoute(viewName, parameters = {}, collectionName = state.collectionName) {
  const path = `#/${encodeURIComponent(collectionName)}/${viewName}`;
  const queryString = new URLSearchParams(parameters).toString();
  return queryString ? `${path}?${queryString}` : path;
}

export function parseCurrentRoute() {
  const [, collectionName, viewName, queryString] = location.hash.match(ROUTE_PATTERN) ?? [];
  const parameters = Object.fromEntries(new URLSearchParams(queryString));
  return { collectionName, viewName, parameters };
}

/** Renders the view, even if `route` is the current route. */
export function navigateTo(route) {
  if (route !== location.hash) history.pushState(null, "", route);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function reloadView() {
  navigateTo(location.hash);
}

/** Merges `changes` into the URL without rendering, so that Back and reload restore them. */
export function updateRouteParameters(changes) {
  const { viewName, parameters } = parseCurrentRoute();
  const entries = Object.entries({ ...parameters, ...changes }).filter(([, value]) => value);
  history.replaceState(null, "", buildRoute(viewName, entries));
}
