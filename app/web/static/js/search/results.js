// Search results: the verdict, the matches, and a separate section for similar images.

import { createTile } from "../components/tiles.js";
import { createButton, createElement, setChildren } from "../core/dom.js";
import { formatCount, formatNumber, formatRelationTitle } from "../core/format.js";
import { reloadView } from "../core/router.js";
import { createMatchCard } from "./match-card.js";

const VERDICT_MESSAGES = {
  no_match: ["No match", "No source or copy of it was found among the stored pictures."],
  too_little_detail: [
    "Too little detail to trace",
    "Try a sharper picture, or a larger part of it.",
  ],
};

const createHitTile = ({ image, page }, caption) =>
  createTile(image, { page, caption, onChange: reloadView });

function createPendingNote(pendingCount, onSearchAgain) {
  const text = `${formatCount(pendingCount, "picture is", "pictures are")} still being read, and could not be searched yet.`;
  const button = createButton("Search again", onSearchAgain, { class: "borderless" });
  return createElement("p.note.row", createElement("span", text), button);
}

async function createMatchesSection(matches, { query, region, signal }, hasMore) {
  const cardContainer = createElement("div");
  const otherMatches = createElement("ul.grid");
  const createCaption = (hit) => [
    createElement("span.verified", formatRelationTitle(hit.match)),
    createButton("Compare", async () => (await selectMatch(hit)).focus(), {
      "aria-label": `Compare with ${hit.image.name}`,
    }),
  ];
  const selectMatch = async (selectedHit) => {
    const card = await createMatchCard(selectedHit, query, region, signal);
    setChildren(cardContainer, card);
    const tiles = matches
      .filter((hit) => hit !== selectedHit)
      .map((hit) => createHitTile(hit, createCaption(hit)));
    setChildren(otherMatches, tiles);
    return card;
  };
  await selectMatch(matches[0]);
  const title = hasMore
    ? `${formatNumber(matches.length)} matches so far`
    : formatCount(matches.length, "match", "matches");
  return createElement(
    "section.stack.matches",
    { "aria-label": "Matches" },
    createElement("h2.verdict.has-matches", title),
    cardContainer,
    matches.length > 1 && [createElement("h3", "Also matching"), otherMatches],
  );
}

function createVerdictSection(verdict, isFiltered) {
  const [title, description] = VERDICT_MESSAGES[verdict];
  const filterNote =
    isFiltered && verdict === "no_match" && " Only pictures that fit the filter were searched.";
  return createElement(
    "section.card.stack.compact",
    createElement("h2.verdict", title),
    createElement("p.muted", description, filterNote),
  );
}

function createSimilarSection(hits) {
  const tiles = hits.map((hit) => createHitTile(hit));
  return createElement(
    "section.stack.similar-images",
    { "aria-label": "Look-alikes" },
    createElement(
      "div",
      createElement("h2", "Look-alikes"),
      createElement("p.muted", "Ranked by resemblance alone. That does not make one the source."),
    ),
    createElement("ul.grid", tiles),
  );
}

/**
 * `context` is `{query, region, isFiltered, signal, onSearchAgain, onShowMore}`.
 * `onShowMore` is falsy if there are no more hits to fetch.
 */
export async function createResults({ verdict, pending, hits }, context) {
  const { isFiltered, onSearchAgain, onShowMore } = context;
  const matches = hits.filter((hit) => hit.kind === "match");
  const similarHits = hits.filter((hit) => hit.kind !== "match");
  const hasMoreMatches = onShowMore && !similarHits.length;
  return [
    matches.length > 0 && (await createMatchesSection(matches, context, hasMoreMatches)),
    verdict in VERDICT_MESSAGES && createVerdictSection(verdict, isFiltered),
    pending && createPendingNote(pending, onSearchAgain),
    similarHits.length && createSimilarSection(similarHits),
    !verdict &&
      !hits.length &&
      createElement("p.muted", "There are no pictures to compare it with."),
    onShowMore && createElement("div.row.centered", createButton("Show more", onShowMore)),
  ];
}
