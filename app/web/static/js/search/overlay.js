// Draws the query's outline and the differences on the source image, and overlays the query warped
// by the homography.

import { createElement, createSvgElement } from "../core/dom.js";
import { buildScaleTranslation, clampValue, multiplyMatrices } from "../core/math.js";

const QUERY_LAYER_WIDTH = 1000; // In CSS pixels, before the transform.
// Margins are fractions of a viewport's longer side.
const FULL_MARGIN = 0.012; // Keeps an outline along the image border visible.
const ZOOMED_MARGIN = 0.12;
const MAX_OVERHANG = 2; // How far the viewport extends beyond the source, in multiples of its size.
const MAX_ZOOMED_AREA_FRACTION = 0.6;

const computeArea = ({ width, height }) => width * height;

function computeBoundingBox(points, margin) {
  const xs = points.map((point) => point[0]);
  const ys = points.map((point) => point[1]);
  const x = Math.min(...xs);
  const y = Math.min(...ys);
  const width = Math.max(...xs) - x;
  const height = Math.max(...ys) - y;
  const padding = margin * Math.max(width, height);
  return {
    x: x - padding,
    y: y - padding,
    width: width + 2 * padding,
    height: height + 2 * padding,
  };
}

/** In source pixels. `full` bounds the source and `polygon`, `zoomed` their intersection. */
function computeViewports({ width, height }, polygon) {
  const clampPolygon = (overhang) =>
    polygon.map(([x, y]) => [
      clampValue(x, -overhang * width, (1 + overhang) * width),
      clampValue(y, -overhang * height, (1 + overhang) * height),
    ]);
  return {
    full: computeBoundingBox([[0, 0], [width, height], ...clampPolygon(MAX_OVERHANG)], FULL_MARGIN),
    zoomed: computeBoundingBox(clampPolygon(0), ZOOMED_MARGIN),
  };
}

function formatCssMatrix(matrix, [x, y]) {
  // A homography is invariant to negation, but CSS clips points with w < 0. Make w = 1 at (x, y).
  const w = matrix[2][0] * x + matrix[2][1] * y + matrix[2][2];
  const [[a, b, c], [d, e, f], [g, i, j]] = matrix.map((row) => row.map((value) => value / w));
  return `matrix3d(${[a, d, 0, g, b, e, 0, i, 0, 0, 1, 0, c, f, 0, j]})`;
}

function createQueryLayer(query, region) {
  const layer = createElement("img.query-layer", { src: query.url, alt: "", draggable: "false" });
  const scale = QUERY_LAYER_WIDTH / query.width;
  const visibleRegion = region ?? [0, 0, query.width, query.height];
  const [x, y, width, height] = visibleRegion.map((value) => value * scale);
  layer.style.width = `${QUERY_LAYER_WIDTH}px`;
  layer.style.height = `${query.height * scale}px`;
  layer.style.clipPath = `inset(${y}px calc(100% - ${x + width}px) calc(100% - ${y + height}px) ${x}px)`;
  return { layer, center: [x + width / 2, y + height / 2] };
}

function createSourceImage({ url, originalUrl }) {
  if (!url) return createElement("div.source-image");
  const element = createElement("img.source-image", { src: url, alt: "", draggable: "false" });
  if (originalUrl) {
    const original = new Image();
    original.onload = () => (element.src = original.src);
    original.src = originalUrl;
  }
  return element;
}

/** `source` and `query` are previews (see query.js). A null `query` leaves only the outline. */
export function createOverlay(source, query, region, { polygon, homography, differences }) {
  const viewports = computeViewports(source, polygon);
  const sourceImage = createSourceImage(source);
  const points = polygon.join(" ");
  const outline = createSvgElement(
    "svg",
    { "aria-hidden": "true" },
    createSvgElement("polygon", { points }),
    createSvgElement("polygon", { points }),
    differences?.map(([x, y, width, height]) =>
      createSvgElement("rect", { class: "difference", x, y, width, height }),
    ),
  );
  const { layer, center } = query ? createQueryLayer(query, region) : {};
  const element = createElement("div.image-frame", sourceImage, layer, outline);
  let viewport = viewports.full;

  const updateLayout = () => {
    const { x, y, width, height } = viewport;
    element.style.setProperty("--aspect-ratio", width / height);
    outline.setAttribute("viewBox", [x, y, width, height].join(" "));
    const scale = element.getBoundingClientRect().width / width;
    const sourceBox = { left: -x, top: -y, width: source.width, height: source.height };
    for (const [property, value] of Object.entries(sourceBox)) {
      sourceImage.style[property] = `${value * scale}px`;
    }
    if (!layer) return;
    // Integer coordinates are pixel centers in the homography, and pixel edges in CSS.
    const layerToQuery = buildScaleTranslation(query.width / QUERY_LAYER_WIDTH, -0.5, -0.5);
    const sourceToScreen = buildScaleTranslation(scale, (0.5 - x) * scale, (0.5 - y) * scale);
    const layerToScreen = [sourceToScreen, homography, layerToQuery].reduce(multiplyMatrices);
    layer.style.transform = formatCssMatrix(layerToScreen, center);
  };
  updateLayout();
  new ResizeObserver(updateLayout).observe(element);

  return {
    element,
    canZoom: computeArea(viewports.zoomed) < MAX_ZOOMED_AREA_FRACTION * computeArea(viewports.full),
    setZoom(isZoomed) {
      viewport = isZoomed ? viewports.zoomed : viewports.full;
      updateLayout();
    },
    setBlinking(isBlinking) {
      layer.classList.toggle("blinking", isBlinking);
    },
    setQueryOpacity(opacity) {
      element.style.setProperty("--query-opacity", opacity);
    },
  };
}
