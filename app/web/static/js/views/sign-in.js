// The sign-in form. It exchanges an access key for an HttpOnly cookie and does not store the key.

import { requestJson } from "../core/api.js";
import {
  createElement,
  createErrorMessage,
  createField,
  createForm,
  setChildren,
} from "../core/dom.js";
import { reloadView } from "../core/router.js";
import { state } from "../core/state.js";

const INVALID_KEY_ERROR = new Error("That key is not valid, or was revoked.");

export function createSignInView() {
  const keyInput = createElement("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const errorContainer = createElement("div");
  const createSession = async () => {
    try {
      const headers = { Authorization: `Bearer ${encodeURIComponent(keyInput.value.trim())}` };
      state.session = await requestJson("POST", "/session", { headers });
      reloadView();
    } catch (error) {
      setChildren(
        errorContainer,
        createErrorMessage(error.status === 401 ? INVALID_KEY_ERROR : error),
      );
    }
  };
  return createForm(
    "card.stack.sign-in",
    createSession,
    createElement("h1", "Sign in"),
    createElement(
      "p.muted",
      "This server needs an access key. Whoever runs it can make one with ",
      createElement("code", "pictrace keys create"),
      ".",
    ),
    createField("Access key", keyInput),
    errorContainer,
    createElement("button.primary", "Sign in"),
  );
}
