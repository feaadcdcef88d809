// The list of a collection's templates, with buttons that add and delete them.

import { buildApiUrl, requestJson } from "../core/api.js";
import {
  createButton,
  createElement,
  createErrorMessage,
  createFilePicker,
  setChildren,
} from "../core/dom.js";
import { buildCurrentPath, hasRole } from "../core/state.js";

export async function createTemplateList(signal) {
  const path = buildCurrentPath("/templates");
  const list = createElement("ul.stack.compact");
  const errorContainer = createElement("div");
  const createRow = ({ id, name }) =>
    createElement(
      "li.row.template",
      createElement("img", { src: buildApiUrl(`${path}/${id}/preview`), alt: "" }),
      createElement("span.truncated", name),
      hasRole("write") &&
        createButton("Remove", () => modifyTemplates("DELETE", `${path}/${id}`), {
          class: "borderless danger-text align-right",
          "aria-label": `Remove ${name}`,
        }),
    );
  const loadTemplates = async () => {
    const { templates } = await requestJson("GET", path, { signal });
    setChildren(list, templates.map(createRow));
  };
  const modifyTemplates = async (...requestArguments) => {
    const error = await requestJson(...requestArguments).then(() => null, createErrorMessage);
    setChildren(errorContainer, error);
    await loadTemplates();
  };
  await loadTemplates();
  const addTemplate = ([file]) => modifyTemplates("POST", path, { form: { file } });
  return [
    list,
    errorContainer,
    hasRole("write") && createElement("div.row", createFilePicker("Add a template", addTemplate)),
  ];
}
