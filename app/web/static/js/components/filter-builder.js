// The form that builds an API filter from conditions.
//
// A condition is `{field, name, test, value, upTo}`, all strings; `test` is the operator. The route
// parameter `where` holds the conditions as JSON, so renaming a key breaks bookmarks.

import {
  createButton,
  createDatalist,
  createElement,
  createForm,
  createSelect,
  setChildren,
} from "../core/dom.js";
import { parseList, parseScalar } from "../core/parse.js";

const FIELD_LABELS = {
  labels: "Label",
  predicted_labels: "Predicted label",
  metadata: "Metadata",
  key: "Key",
  name: "File name",
  width: "Width",
  height: "Height",
};
const NUMBER_FIELDS = ["width", "height"];
const TEXT_FIELDS = ["labels", "predicted_labels", "key", "name"];
const OPERATORS = {
  eq: { label: "is", buildPredicate: (value) => ({ eq: value }) },
  not: { label: "is not", buildPredicate: (value) => ({ not: { eq: value } }) },
  in: { label: "is one of", buildPredicate: (values) => ({ in: values }) },
  prefix: { label: "starts with", buildPredicate: (value) => ({ prefix: value }) },
  gte: { label: "is at least", buildPredicate: (value) => ({ gte: value }) },
  lte: { label: "is at most", buildPredicate: (value) => ({ lte: value }) },
  range: { label: "is between", buildPredicate: (gte, lte) => ({ gte, lte }) },
  exists: { label: "is present", buildPredicate: () => ({ exists: true }) },
  missing: { label: "is missing", buildPredicate: () => ({ exists: false }) },
};
const OPERATOR_LABELS = Object.fromEntries(
  Object.entries(OPERATORS).map(([operator, { label }]) => [operator, label]),
);

function buildClause({ field, name, test: operator, value = "", upTo = "" }) {
  const parseValue = TEXT_FIELDS.includes(field) || operator === "prefix" ? String : parseScalar;
  const operand = operator === "in" ? parseList(value).map(parseValue) : parseValue(value);
  const fieldPath = field === "metadata" ? `metadata.${name}` : field;
  return { [fieldPath]: OPERATORS[operator].buildPredicate(operand, parseValue(upTo)) };
}

/** Returns the value of the route parameter `where`. */
export const serializeConditions = (conditions) =>
  conditions.length ? JSON.stringify(conditions) : "";
const parseConditions = (where) => (where ? JSON.parse(where) : []);

/** Returns the API's `filter` parameter, or null if `where` is empty. */
export const buildFilter = (where) =>
  where ? JSON.stringify({ all: parseConditions(where).map(buildClause) }) : null;

const createRequiredInput = (label, value = "") =>
  createElement("input", { "aria-label": label, placeholder: label, required: true, value });

function createConditionRow(condition, suggestions, onRemove) {
  const controls = {
    field: createSelect(FIELD_LABELS, { "aria-label": "Field", value: condition.field }),
    name: createRequiredInput("Metadata name", condition.name),
    test: createSelect(OPERATOR_LABELS, { "aria-label": "Test", value: condition.test }),
    value: createRequiredInput("Value", condition.value),
    upTo: createRequiredInput("Up to", condition.upTo),
  };
  const { field, name, test: operator, value, upTo } = controls;
  const datalists = createElement("span", { hidden: true });
  const updateControls = () => {
    name.hidden = name.disabled = field.value !== "metadata";
    value.hidden = value.disabled = ["exists", "missing"].includes(operator.value);
    upTo.hidden = upTo.disabled = operator.value !== "range";
    value.placeholder = { in: "one, another", range: "From" }[operator.value] ?? "Value";
    value.inputMode = upTo.inputMode = NUMBER_FIELDS.includes(field.value) ? "numeric" : "text";
    setChildren(
      datalists,
      createDatalist(name, suggestions.metadata),
      createDatalist(value, suggestions[field.value] ?? []),
    );
  };
  field.onchange = operator.onchange = updateControls;
  updateControls();
  const removeButton = createButton("×", onRemove, {
    class: "borderless",
    "aria-label": "Remove this condition",
  });
  const readCondition = () =>
    Object.fromEntries(
      Object.entries(controls)
        .filter(([, control]) => !control.disabled)
        .map(([key, control]) => [key, control.value]),
    );
  const element = createElement("div.condition", Object.values(controls), removeButton, datalists);
  return { element, readCondition };
}

/** `suggestions` is the result of `fetchSuggestions()`. `onApply` receives the new `where`. */
export function createFilterBuilder(where, suggestions, onApply) {
  const rows = new Set();
  const rowContainer = createElement("div.stack.compact");
  const applyButton = createElement("button.primary", { hidden: true }, "Apply filter");
  const applyFilter = () =>
    onApply(serializeConditions([...rows].map((row) => row.readCondition())));
  const addCondition = (condition) => {
    const row = createConditionRow(condition, suggestions, () => {
      rows.delete(row);
      row.element.remove();
      addButton.focus();
      applyButton.hidden = !rows.size;
      form.requestSubmit();
    });
    rows.add(row);
    rowContainer.append(row.element);
    applyButton.hidden = false;
    return row.element;
  };
  const addButton = createButton("Add a filter", () =>
    addCondition({ field: "labels", test: "eq" }).firstChild.focus(),
  );
  const form = createForm(
    "filter",
    applyFilter,
    rowContainer,
    createElement("div.row", addButton, applyButton),
  );
  parseConditions(where).forEach(addCondition);
  return form;
}
