// Fetches the current collection's labels and metadata keys, for autocompletion.

import { requestJson } from "../core/api.js";
import { buildCurrentPath, getCurrentCollection, hasRole } from "../core/state.js";

const METADATA_SAMPLE_SIZE = 50;

/** Returns the dotted path of each leaf value. */
function listKeyPaths(metadata) {
  return Object.entries(metadata).flatMap(([key, value]) =>
    value?.constructor === Object ? listKeyPaths(value).map((path) => `${key}.${path}`) : [key],
  );
}

/** Resolves to the suggestions by filter field, and the number of images per label. */
export async function fetchSuggestions(signal) {
  if (!hasRole("read") || !getCurrentCollection()) {
    return { labels: [], predicted_labels: [], metadata: [] };
  }
  const query = { order: "newest", limit: METADATA_SAMPLE_SIZE };
  const [labelCounts, { images }] = await Promise.all([
    requestJson("GET", buildCurrentPath("/labels"), { signal }),
    requestJson("GET", buildCurrentPath("/images"), { query, signal }),
  ]);
  return {
    labelCounts,
    labels: Object.keys(labelCounts.labels),
    predicted_labels: Object.keys(labelCounts.predicted_labels),
    metadata: [...new Set(images.flatMap(({ metadata }) => listKeyPaths(metadata)))].sort(),
  };
}
