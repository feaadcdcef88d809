// The dialog that lists the "Not duplicates" decisions, and undoes them.

import { requestJson } from "../core/api.js";
import { openDialog } from "../core/dialogs.js";
import { createButton, createElement } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { buildCurrentPath, hasRole } from "../core/state.js";
import { buildPreviewUrl } from "./tiles.js";

const PAGE_SIZE = 20;
const MAX_PREVIEWS = 4;

function createDismissalRow({ id, image_ids: imageIds }, onUndo) {
  const undoDismissal = async () => {
    await requestJson("DELETE", buildCurrentPath(`/duplicates/dismissals/${id}`));
    row.remove();
    onUndo();
  };
  const previews = imageIds
    .slice(0, MAX_PREVIEWS)
    .map((imageId) =>
      createElement("img", { src: buildPreviewUrl({ id: imageId }), alt: `No. ${imageId}` }),
    );
  const row = createElement(
    "li.row.dismissal",
    previews,
    createElement("span.muted", formatCount(imageIds.length, "picture")),
    hasRole("write") && createButton("Undo", undoDismissal, { class: "align-right" }),
  );
  return row;
}

/** Calls `onChange` when the dialog closes, if a dismissal was undone. */
export async function openDismissalsDialog(onChange) {
  const list = createElement("ul.stack.compact");
  let cursor;
  let hasChanged = false;
  const loadPage = async () => {
    const query = { limit: PAGE_SIZE, cursor };
    const page = await requestJson("GET", buildCurrentPath("/duplicates/dismissals"), { query });
    const onUndo = () => (hasChanged = true);
    list.append(...page.dismissals.map((dismissal) => createDismissalRow(dismissal, onUndo)));
    cursor = page.next_cursor;
    moreButton.hidden = !cursor;
  };
  const moreButton = createButton("Show more", loadPage);
  await loadPage();
  const dialog = openDialog(
    "Marked as not duplicates",
    list.children.length ? list : createElement("p.muted", "Nothing has been marked."),
    createElement(
      "div.row.end",
      moreButton,
      createButton("Close", () => dialog.close(), { class: "primary", autofocus: true }),
    ),
  );
  dialog.addEventListener("close", () => hasChanged && onChange());
}
