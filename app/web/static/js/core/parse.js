// Parsers for text input.

/** Returns a number only if it round-trips to `text`, so that "007" remains a string. */
export function parseScalar(text) {
  const number = Number(text);
  return Number.isFinite(number) && String(number) === text ? number : text;
}

export const parseList = (text) =>
  text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);

/** Splits `text` at commas, except inside one of `existingLabels`, such as "Paris, Texas". */
export function parseLabels(text, existingLabels) {
  const tokens = parseList(text);
  const labelsByTokens = new Map(existingLabels.map((label) => [parseList(label).join(), label]));
  const labels = [];
  while (tokens.length) {
    let tokenCount = tokens.length;
    while (tokenCount > 1 && !labelsByTokens.has(tokens.slice(0, tokenCount).join())) tokenCount--;
    const prefix = tokens.splice(0, tokenCount).join();
    labels.push(labelsByTokens.get(prefix) ?? prefix);
  }
  return labels;
}
