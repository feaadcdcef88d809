// Selects a region of the query by pointer or keyboard: `[x, y, width, height]` in query pixels.

import { createElement } from "../core/dom.js";
import { clampValue } from "../core/math.js";

const MIN_DRAG_PIXELS = 10;
const KEY_STEP_FRACTION = 0.05;
const ARROW_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const ARIA_LABEL =
  "Your picture. Arrow keys move a region, Shift and arrows resize it, Enter searches, Escape clears it.";

/** `onSelect` receives the region, or null for the whole image. */
export function createRegionPicker({ url, width, height }, initialRegion, onSelect) {
  const box = createElement("div.region");
  const frame = createElement(
    "div.image-frame.region-picker",
    { tabindex: 0, role: "application", "aria-label": ARIA_LABEL },
    createElement("img", { src: url, alt: "", draggable: "false" }),
    box,
  );
  frame.style.setProperty("--aspect-ratio", width / height);
  const defaultRegion = [width >> 2, height >> 2, Math.ceil(width / 2), Math.ceil(height / 2)];
  let committedRegion = initialRegion;
  let draftRegion = initialRegion;
  let dragStart = null;

  const setDraftRegion = (region) => {
    draftRegion = region;
    box.hidden = !region;
    ["left", "top", "width", "height"].forEach((property, index) => {
      box.style[property] = region && `${(100 * region[index]) / (index % 2 ? height : width)}%`;
    });
  };
  const commitRegion = (region) => {
    committedRegion = region;
    setDraftRegion(region);
    return onSelect(region);
  };
  const getImageCoordinates = ({ clientX, clientY }) => {
    const bounds = frame.getBoundingClientRect();
    return [
      Math.round(clampValue((clientX - bounds.left) / bounds.width, 0, 1) * width),
      Math.round(clampValue((clientY - bounds.top) / bounds.height, 0, 1) * height),
    ];
  };
  const handleArrowKey = ({ key, shiftKey }) => {
    const stepX = Math.ceil(width * KEY_STEP_FRACTION);
    const stepY = Math.ceil(height * KEY_STEP_FRACTION);
    const dx = ARROW_DIRECTIONS[key][0] * stepX;
    const dy = ARROW_DIRECTIONS[key][1] * stepY;
    let [x, y, regionWidth, regionHeight] = draftRegion ?? defaultRegion;
    if (shiftKey) {
      regionWidth = clampValue(regionWidth + dx, stepX, width - x);
      regionHeight = clampValue(regionHeight + dy, stepY, height - y);
    } else {
      x = clampValue(x + dx, 0, width - regionWidth);
      y = clampValue(y + dy, 0, height - regionHeight);
    }
    setDraftRegion([x, y, regionWidth, regionHeight]);
  };

  frame.onpointerdown = (event) => {
    if (event.button) return;
    dragStart = getImageCoordinates(event);
    frame.setPointerCapture(event.pointerId);
  };
  frame.onpointermove = (event) => {
    if (!dragStart) return;
    const [x0, y0] = dragStart;
    const [x1, y1] = getImageCoordinates(event);
    setDraftRegion([Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)]);
  };
  frame.onpointerup = () => {
    dragStart = null;
    const isDrag =
      draftRegion !== committedRegion &&
      Math.min(box.offsetWidth, box.offsetHeight) >= MIN_DRAG_PIXELS;
    if (isDrag && draftRegion[2] && draftRegion[3]) commitRegion(draftRegion);
    else setDraftRegion(committedRegion);
  };
  frame.onpointercancel = () => {
    dragStart = null;
    setDraftRegion(committedRegion);
  };
  frame.onkeydown = (event) => {
    if (event.key === "Enter") {
      commitRegion(draftRegion);
    } else if (event.key === "Escape") {
      commitRegion(null);
    } else if (ARROW_DIRECTIONS[event.key]) {
      event.preventDefault();
      handleArrowKey(event);
    }
  };
  setDraftRegion(initialRegion);
  return { element: frame, clearRegion: () => commitRegion(null) };
}
