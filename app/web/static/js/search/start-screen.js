// The search view without a query: a drop zone, file and camera pickers, and the demo's samples.

import { createButton, createElement, createErrorMessage, createFilePicker } from "../core/dom.js";
import { state } from "../core/state.js";
import { searchByFile } from "./query.js";

const searchByFirstFile = ([file]) => searchByFile(file);

export function createQueryPickers(label, isPrimary) {
  const cameraPicker = createFilePicker("Take a photo", searchByFirstFile, {
    accept: "image/*",
    capture: "environment",
  });
  cameraPicker.classList.add("touch-only");
  return createElement(
    "div.row",
    createFilePicker(label, searchByFirstFile, { isPrimary }),
    cameraPicker,
  );
}

async function searchBySample(fileName) {
  const response = await fetch(`samples/${fileName}`);
  const blob = await response.blob();
  searchByFile(new File([blob], fileName, { type: blob.type }));
}

/** Returns null if the current collection has no sample queries. */
export function createSamplesSection() {
  const samples = state.collectionName === "demo" ? Object.entries(state.samples) : [];
  if (!samples.length) return null;
  const buttons = samples.map(([fileName, title]) => {
    const thumbnail = createElement("img", { src: `samples/${fileName}`, alt: "" });
    return createButton([thumbnail, createElement("span", title)], () => searchBySample(fileName), {
      title,
    });
  });
  return createElement(
    "section.samples",
    createElement("h2", "Try a sample"),
    createElement("div", buttons),
  );
}

/** `error`, if given, is the reason that the previous query failed to load. */
export function createStartScreen(error) {
  return createElement(
    "div.start-screen",
    createElement("h1", "Where is this picture from?"),
    createElement(
      "p.muted",
      `Give Pictrace a crop, a photo or a screenshot. It finds the source in “${state.collectionName}”, and what looks like it.`,
    ),
    error && createErrorMessage(error),
    createElement(
      "div.dropzone",
      createElement("p.mouse-only", "Drop a picture anywhere, or paste one."),
      createQueryPickers("Choose a picture", true),
      createElement("p.muted", "The picture you search with is not kept."),
    ),
    createSamplesSection(),
  );
}
