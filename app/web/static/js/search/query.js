// Loads the query, which is a file or a stored image.
//
// A preview is `{url, width, height, pageCount}`. `width` and `height` are those of the original.

import { buildPreviewUrl } from "../components/tiles.js";
import { buildApiUrl, buildImagePath, requestJson, sendRequest } from "../core/api.js";
import { buildRoute, navigateTo, parseCurrentRoute } from "../core/router.js";
import { hasRole, state } from "../core/state.js";

// For other formats, a browser may apply the orientation differently from the server.
const BROWSER_DECODED_TYPES = ["image/jpeg", "image/png", "image/gif", "image/bmp"];
const MAX_ORIGINAL_PIXELS = 30e6;
const MAX_CACHED_FILES = 20;
const PRESERVED_PARAMETERS = ["mode", "where", "group"];

/** Recent query files by the route parameter `file`, so that Back can restore them. */
const filesByToken = new Map();

export function searchByFile(file) {
  const token = Math.random().toString(36).slice(2, 10);
  filesByToken.set(token, file);
  if (filesByToken.size > MAX_CACHED_FILES) filesByToken.delete(filesByToken.keys().next().value);
  const { viewName, parameters } = parseCurrentRoute();
  const nextParameters = { file: token };
  for (const name of PRESERVED_PARAMETERS) {
    if (viewName === "search" && parameters[name]) nextParameters[name] = parameters[name];
  }
  navigateTo(buildRoute("search", nextParameters));
}

/** The URL is revoked when `signal` aborts. */
function createObjectUrl(blob, signal) {
  const url = URL.createObjectURL(blob);
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  return url;
}

/** Resolves to a preview, or to null if the browser cannot decode `file`. */
async function decodeInBrowser(file, signal) {
  const image = new Image();
  image.src = createObjectUrl(file, signal);
  try {
    await image.decode();
  } catch {
    return null;
  }
  return { url: image.src, width: image.naturalWidth, height: image.naturalHeight, pageCount: 1 };
}

async function loadFilePreview(file, page, signal) {
  if (BROWSER_DECODED_TYPES.includes(file.type)) {
    const preview = await decodeInBrowser(file, signal);
    if (preview) return preview;
  }
  const response = await sendRequest("POST", "/preview", { form: { file, page }, signal });
  return {
    url: createObjectUrl(await response.blob(), signal),
    width: Number(response.headers.get("picture-width")),
    height: Number(response.headers.get("picture-height")),
    pageCount: Number(response.headers.get("picture-pages")),
  };
}

/**
 * Resolves to a preview, with `originalUrl` if the browser can display the original. Without the
 * read role, `url` is null; for `page` > 1 the size is unknown too, and the result is null.
 */
export async function loadStoredPreview(image, page, signal) {
  const { width, height, pages: pageCount } = image;
  if (!hasRole("read")) return page > 1 ? null : { url: null, width, height, pageCount };
  const originalPath = `${buildImagePath(state.collectionName, image.id)}/file`;
  if (page > 1) {
    // The catalog stores only the size of page 1.
    const response = await sendRequest("GET", originalPath, { signal });
    return loadFilePreview(await response.blob(), page, signal);
  }
  const isDisplayable = image.media_type === "image/jpeg" && width * height <= MAX_ORIGINAL_PIXELS;
  return {
    url: buildPreviewUrl(image),
    originalUrl: isDisplayable && buildApiUrl(originalPath),
    width,
    height,
    pageCount,
  };
}

/** Resolves to the query that `parameters` names, or null. `fields` go in the search request. */
export async function loadQuery(parameters, signal) {
  const page = Number(parameters.page ?? 1);
  if (parameters.image) {
    const imageId = Number(parameters.image);
    const fields = { image_id: imageId, page };
    if (!hasRole("read")) return { name: `Image ${imageId}`, page, fields, preview: null };
    const path = buildImagePath(state.collectionName, imageId);
    const image = await requestJson("GET", path, { signal });
    const preview = await loadStoredPreview(image, page, signal);
    return { name: image.name, page, fields, preview };
  }
  const file = filesByToken.get(parameters.file);
  if (!file) return null;
  const preview = await loadFilePreview(file, page, signal);
  return { name: file.name, page, fields: { file, page }, preview };
}
