// Element factories. Strings always become text nodes, so stored data is never parsed as markup.

const DOM_PROPERTIES = new Set(["value", "checked", "indeterminate"]);
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

function initializeElement(element, attributes, children) {
  setChildren(element, children); // First, because a select's value must match an existing option.
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (DOM_PROPERTIES.has(name)) element[name] = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return element;
}

/** `createElement("p.muted", {title: "…"}, ...children)`. The attributes are optional. */
export function createElement(selector, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const element = document.createElement(tagName);
  if (classNames.length) element.className = classNames.join(" ");
  return initializeElement(element, attributes, children);
}

export function createSvgElement(tagName, attributes, ...children) {
  return initializeElement(document.createElementNS(SVG_NAMESPACE, tagName), attributes, children);
}

/** Replaces the children and returns `element`. Flattens arrays and omits falsy values. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Runs `handler` unless the previous run is pending. Disabling `element` would drop the focus. */
async function runUnlessBusy(element, handler) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await handler();
  } finally {
    element.ariaBusy = null;
  }
}

export function createButton(label, onClick, attributes = {}) {
  const onclick = (event) => runUnlessBusy(event.currentTarget, onClick);
  return createElement("button", { type: "button", onclick, ...attributes }, label);
}

/** `classNames` is separated by dots. `onSubmit` receives the button that submitted the form. */
export function createForm(classNames, onSubmit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    return runUnlessBusy(event.currentTarget, () => onSubmit(event.submitter));
  };
  return createElement(`form.${classNames}`, { onsubmit }, children);
}

export const createField = (label, control) =>
  createElement("label.field", createElement("span", label), control);

export function createSelect(labelsByValue, attributes = {}) {
  const options = Object.entries(labelsByValue).map(([value, label]) =>
    createElement("option", { value }, label),
  );
  return createElement("select", attributes, options);
}

let datalistCount = 0;

/** Links `input` to a new datalist, which the caller must insert into the document. */
export function createDatalist(input, values) {
  const id = `suggestions-${++datalistCount}`;
  input.setAttribute("list", id);
  const options = values.map((value) => createElement("option", { value }));
  return createElement("datalist", { id }, options);
}

/** Returns a button that opens the system's file dialog. `attributes` apply to the file input. */
export function createFilePicker(label, onFiles, { isPrimary = false, ...attributes } = {}) {
  const onchange = () => {
    const files = [...input.files];
    input.value = "";
    return files.length && onFiles(files);
  };
  const input = createElement("input", { type: "file", hidden: true, onchange, ...attributes });
  const button = createButton(label, () => input.click(), { class: isPrimary && "primary" });
  return createElement("span.file-picker", button, input);
}

export const createViewHeader = (title, description, ...actions) =>
  createElement(
    "header.view-header",
    createElement(
      "div",
      createElement("h1", title),
      description && createElement("p.muted", description),
    ),
    createElement("div.row", actions),
  );

export const createEmptyState = (title, description, ...actions) =>
  createElement(
    "div.empty-state",
    createElement("h2", title),
    createElement("p.muted", description),
    createElement("div.row", actions),
  );

export const createErrorMessage = (error) =>
  createElement("p.error-message", { role: "alert" }, error.message);

export function createTable(columnTitles, rows) {
  const headerCells = columnTitles.map((title) => createElement("th", { scope: "col" }, title));
  const bodyRows = rows.map((cells) =>
    createElement(
      "tr",
      cells.map((cell) => createElement("td", cell)),
    ),
  );
  const table = createElement(
    "table",
    createElement("thead", createElement("tr", headerCells)),
    createElement("tbody", bodyRows),
  );
  return createElement("div.scrollable", table);
}
