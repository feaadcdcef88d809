// Modal dialogs and toast notifications.

import { createButton, createElement, createErrorMessage, createForm, setChildren } from "./dom.js";

const TOAST_DURATION_SECONDS = 5;

export function openDialog(title, ...content) {
  const dialog = createElement(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    createElement("h2", title),
    content,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Resolves to true once `onSubmit` succeeds, or to false if the user cancels.
 * If `onSubmit` throws, the dialog stays open and displays the error.
 */
export function openFormDialog({ title, content, submitLabel, onSubmit, isDestructive = false }) {
  const errorContainer = createElement("div");
  const handleSubmit = async () => {
    try {
      await onSubmit();
      dialog.close("done");
    } catch (error) {
      setChildren(errorContainer, createErrorMessage(error));
    }
  };
  const actions = createElement(
    "div.row.end",
    createButton("Cancel", () => dialog.close()),
    createElement(isDestructive ? "button.danger" : "button.primary", submitLabel),
  );
  const form = createForm("stack", handleSubmit, content, errorContainer, actions);
  const dialog = openDialog(title, form);
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "done"));
  });
}

/** Replaces the current toast. With `isError`, the toast has no timeout. */
export function showToast(text, { isError = false } = {}) {
  const toast = createElement(
    isError ? "div.toast.error" : "div.toast",
    createElement("span", text),
    createButton("×", () => toast.remove(), { "aria-label": "Dismiss" }),
  );
  setChildren(document.querySelector(".toast-container"), toast);
  if (!isError) setTimeout(() => toast.remove(), TOAST_DURATION_SECONDS * 1000);
}
