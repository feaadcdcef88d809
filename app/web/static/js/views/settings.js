// The Settings view: semantic search, templates, the session, and collection deletion.

import { createJobCard, fetchLatestJob } from "../components/jobs.js";
import { createTemplateList } from "../components/templates.js";
import { requestJson } from "../core/api.js";
import { openFormDialog } from "../core/dialogs.js";
import {
  createButton,
  createElement,
  createErrorMessage,
  createField,
  createSelect,
  createViewHeader,
  setChildren,
} from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { navigateTo, reloadView } from "../core/router.js";
import { buildCurrentPath, getCurrentCollection, hasRole, state } from "../core/state.js";

const ROLE_DESCRIPTIONS = {
  search: "search",
  read: "search and browse",
  write: "search, browse and make changes",
};

const createSection = (title, ...content) =>
  createElement(
    "section.card.stack.compact",
    { "aria-label": title },
    createElement("h2", title),
    content,
  );

function formatSemanticStatus(semantic, nextSettings) {
  if (nextSettings && nextSettings.semantic !== semantic) {
    return `Being turned ${nextSettings.semantic ? "on" : "off"}. Search goes on meanwhile.`;
  }
  return semantic ? `On, with ${semantic}.` : "Off.";
}

async function createSemanticSection({ semantic = null, next_settings: nextSettings }, signal) {
  const job = await fetchLatestJob("describe", signal);
  const modelSelect = createSelect(
    Object.fromEntries(state.semanticModels.map((name) => [name, name])),
  );
  const jobContainer = createElement(
    "div",
    job && job.state !== "done" && createJobCard(job, signal, reloadView),
  );
  const toggleSemanticSearch = async () => {
    setChildren(
      jobContainer,
      !semantic &&
        createElement(
          "p.muted",
          "The server fetches the model the first time. That can take a few minutes.",
        ),
    );
    try {
      const json = { semantic: semantic ? null : modelSelect.value };
      await requestJson("PUT", buildCurrentPath(), { json, signal });
      reloadView();
    } catch (error) {
      setChildren(jobContainer, createErrorMessage(error));
    }
  };
  const toggleButton = createButton(semantic ? "Turn off" : "Turn on", toggleSemanticSearch, {
    class: !semantic && "primary",
  });
  const canToggle = hasRole("write") && !nextSettings;
  return createSection(
    "Search by meaning",
    createElement(
      "p.muted",
      "Look-alikes are ranked by colour and texture. A learned model ranks them by what they show, and helps ",
      "with labels too. Adding pictures gets slower. Matches stay as they are.",
    ),
    createElement("p", createElement("strong", formatSemanticStatus(semantic, nextSettings))),
    canToggle && [
      !semantic && modelSelect.length > 1 && createField("Model", modelSelect),
      createElement("div.row", toggleButton),
    ],
    jobContainer,
  );
}

async function createTemplatesSection(signal) {
  return createSection(
    "Templates",
    createElement(
      "p.muted",
      "A logo, a frame or a blank form that many pictures share. Sharing it does not make two ",
      "pictures match.",
    ),
    await createTemplateList(signal),
  );
}

async function endSession() {
  await requestJson("DELETE", "/session");
  location.reload();
}

function createAccessSection({ role, key_name: keyName }) {
  return createSection(
    "Access",
    keyName === null
      ? createElement(
          "p.muted",
          "No key is needed, since only this computer is served. ",
          createElement("code", "pictrace keys create"),
          " makes one.",
        )
      : [
          createElement(
            "p",
            `Signed in with the key “${keyName}”. It may ${ROLE_DESCRIPTIONS[role]}.`,
          ),
          createElement("div.row", createButton("Sign out", endSession)),
        ],
    createElement(
      "p.muted",
      "Programs can do all that this page does, through the ",
      createElement("a", { href: "docs" }, "HTTP API"),
      ".",
    ),
  );
}

function createDeletionSection({ name, images: imageCount }) {
  const openDeletionDialog = async () => {
    const nameInput = createElement("input", {
      required: true,
      autofocus: true,
      autocapitalize: "none",
    });
    const isDeleted = await openFormDialog({
      title: `Delete “${name}”?`,
      content: [
        createElement(
          "p",
          `Its ${formatCount(imageCount, "picture")} and their labels go with it. This cannot be undone.`,
        ),
        createField("Type its name to confirm", nameInput),
      ],
      submitLabel: "Delete",
      isDestructive: true,
      onSubmit: async () => {
        if (nameInput.value !== name) throw new Error(`That is not “${name}”.`);
        await requestJson("DELETE", buildCurrentPath());
      },
    });
    if (isDeleted) navigateTo("#");
  };
  return createSection(
    "Delete this collection",
    createElement(
      "p.muted",
      "Files in a folder that the server indexes in place stay on its disk.",
    ),
    createElement(
      "div.row",
      createButton("Delete the collection", openDeletionDialog, { class: "danger-text" }),
    ),
  );
}

export async function createSettingsView(_, signal) {
  const collection = getCurrentCollection();
  return createElement(
    "div.stack.narrow",
    createViewHeader("Settings", `For the collection “${state.collectionName}”.`),
    hasRole("read") && (await createSemanticSection(collection ?? {}, signal)),
    hasRole("read") && collection && (await createTemplatesSection(signal)),
    createAccessSection(state.session),
    hasRole("write") && collection && createDeletionSection(collection),
  );
}
