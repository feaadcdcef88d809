// Global state: the session, the collections, and which one is current.

import { buildCollectionPath, requestJson } from "./api.js";

// In ascending order of privilege.
const ROLES = ["search", "read", "write"];

export const state = {
  session: null,
  collections: [],
  semanticModels: [],
  /** Maps the file name of each of the demo's sample queries to its title. */
  samples: {},
  /** The name of the current collection, which may not exist yet. */
  collectionName: "default",
};

/** Dispatches "collections" after each `refreshCollections()`. */
export const stateEvents = new EventTarget();

export const hasRole = (role) => ROLES.indexOf(state.session.role) >= ROLES.indexOf(role);

/** Returns the API path of `subpath` in the current collection. */
export const buildCurrentPath = (subpath = "") =>
  buildCollectionPath(state.collectionName) + subpath;

export const getCurrentCollection = () =>
  state.collections.find(({ name }) => name === state.collectionName);

export async function refreshCollections() {
  if (hasRole("read")) {
    const response = await requestJson("GET", "/collections");
    state.collections = response.collections;
    state.semanticModels = response.semantic_models;
  }
  stateEvents.dispatchEvent(new Event("collections"));
}
