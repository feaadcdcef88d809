// The HTTP API client. URLs are relative, so that a proxy can serve the page under any path.

const MAX_ATTEMPTS_ON_OVERLOAD = 5;

/** `status` is the HTTP status, or 0 if there was no response. */
export class ApiError extends Error {
  constructor({ status = 0, code, detail }) {
    super(detail);
    this.status = status;
    this.code = code;
  }
}

const createNetworkError = () =>
  new ApiError({ code: "unreachable", detail: "The server does not answer. Is Pictrace running?" });

async function parseErrorResponse(response) {
  const { status, headers } = response;
  if (headers.get("content-type")?.startsWith("application/problem+json")) {
    return new ApiError(await response.json());
  }
  // An error from a reverse proxy has no problem details.
  return new ApiError({ status, detail: `The server answered ${status}.` });
}

const listNonEmptyEntries = (values) =>
  Object.entries(values).filter(([, value]) => value != null && value !== "");

export function buildApiUrl(path, query = {}) {
  const queryString = new URLSearchParams(listNonEmptyEntries(query)).toString();
  return queryString ? `v1${path}?${queryString}` : `v1${path}`;
}

export const buildCollectionPath = (collectionName) =>
  `/collections/${encodeURIComponent(collectionName)}`;
export const buildImagePath = (collectionName, imageId) =>
  `${buildCollectionPath(collectionName)}/images/${imageId}`;

function buildFormData(fields) {
  const formData = new FormData();
  for (const [name, value] of listNonEmptyEntries(fields)) formData.append(name, value);
  return formData;
}

/** Rejects after the delay if `signal` is aborted by then. */
export function sleepSeconds(seconds, signal) {
  return new Promise((resolve, reject) => {
    setTimeout(() => (signal?.aborted ? reject(signal.reason) : resolve()), seconds * 1000);
  });
}

async function retryOnOverload(sendAttempt, signal) {
  for (let attempt = 1; ; attempt++) {
    const response = await sendAttempt();
    if (response.ok) return response;
    const error = await parseErrorResponse(response);
    if (error.code !== "overloaded" || attempt === MAX_ATTEMPTS_ON_OVERLOAD) throw error;
    await sleepSeconds(Number(response.headers.get("retry-after")), signal);
  }
}

/** Resolves to the `Response`. Rejects with an `ApiError` unless its status is 2xx. */
export function sendRequest(method, path, { query, json, form, headers = {}, signal } = {}) {
  const body = json ? JSON.stringify(json) : form && buildFormData(form);
  if (json) headers = { ...headers, "Content-Type": "application/json" };
  const sendAttempt = () =>
    fetch(buildApiUrl(path, query), { method, headers, body, signal }).catch((error) => {
      throw signal?.aborted ? error : createNetworkError();
    });
  return retryOnOverload(sendAttempt, signal);
}

/** Like `sendRequest`, but resolves to the parsed body, or null for status 204. */
export async function requestJson(method, path, options) {
  const response = await sendRequest(method, path, options);
  return response.status === 204 ? null : response.json();
}

/** Posts `formData` and calls `onProgress` with the fraction sent, which `fetch` cannot report. */
export async function uploadForm(path, formData, onProgress, signal) {
  const sendAttempt = () =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const request = new XMLHttpRequest();
      request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
      request.onerror = () => reject(createNetworkError());
      request.onabort = () => reject(signal.reason);
      request.onload = () => {
        const headerNames = ["content-type", "retry-after"];
        const headers = headerNames.map((name) => [name, request.getResponseHeader(name) ?? ""]);
        resolve(new Response(request.response, { status: request.status, headers }));
      };
      signal.onabort = () => request.abort();
      request.open("POST", buildApiUrl(path));
      request.send(formData);
    });
  const response = await retryOnOverload(sendAttempt, signal);
  return response.json();
}
