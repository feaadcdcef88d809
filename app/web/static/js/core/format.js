// Formats numbers, dates and API values for display.

export const formatNumber = (value) => value.toLocaleString("en");
export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${formatNumber(count)} ${count === 1 ? singular : plural}`;
export const formatDimensions = ({ width, height }) => `${width} × ${height}`;
export const formatByteCount = (byteCount) =>
  byteCount < 1e6 ? `${Math.ceil(byteCount / 1e3)} KB` : `${(byteCount / 1e6).toFixed(1)} MB`;
export const formatFileSize = (image) => formatByteCount(image.file_size);
export const formatTimestamp = (timestamp) =>
  new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const formatJsonValue = (value) =>
  typeof value === "string" ? value : JSON.stringify(value);

export function formatPercent(fraction) {
  return fraction > 0 && fraction < 0.005 ? "under 1%" : `${Math.round(fraction * 100)}%`;
}

/** Never returns "100%", because `probability` is an estimate. */
export const formatProbability = (probability) =>
  probability > 0.99 ? "over 99%" : formatPercent(probability);

export const RELATIONS = {
  identical: { title: "The same file", verb: "is the very same file as" },
  copy: { title: "A copy", verb: "is a copy of" },
  edited: { title: "Edited", verb: "is an edited version of" },
  same_frame: { title: "The same framing", verb: "has the same framing as" },
  part_of: { title: "A part of it", verb: "is a part of" },
  contains: { title: "Inside yours", verb: "contains" },
  shared_part: { title: "A shared part", verb: "shares a part with" },
  same_scene: { title: "Another shot", verb: "is another shot of" },
};

const formatModifiers = ({ mirrored, inverted }) =>
  (mirrored ? ", mirrored" : "") + (inverted ? ", as a negative" : "");

export const formatRelationTitle = (match) =>
  RELATIONS[match.relation].title + formatModifiers(match);

/** Returns "a is a part of b, mirrored." as an array, so `subject` and `object` can be elements. */
export const formatRelationSentence = (subject, match, object) => [
  subject,
  ` ${RELATIONS[match.relation].verb} `,
  object,
  `${formatModifiers(match)}.`,
];
