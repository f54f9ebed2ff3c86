// Element builders and formatters. Strings become only text nodes, so no data can inject markup.

const getElement = (id) => document.getElementById(id);
const formatNumber = (value) => value.toLocaleString("en");
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatPercent = (ratio) => `${(100 * ratio).toFixed(ratio < 0.0995 ? 1 : 0)}%`;

function truncateText(text, maxLength) {
  const characters = [...text];
  return characters.length > maxLength ? `${characters.slice(0, maxLength - 1).join("")}…` : text;
}

/** Create an element from a selector of the form "tag.class.class". */
function createElement(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children);
  return node;
}

const createNote = (text) => createElement("p.muted", text);

function createButton(classes, onClick, ...children) {
  const node = createElement(`button.${classes}`, ...children);
  node.addEventListener("click", onClick);
  return node;
}

function createSwatch(selector, color) {
  const node = createElement(selector);
  node.style.background = color;
  return node;
}

/** Create a clickable list row: a colored dot, a name, and a right-aligned value. */
function createRow(color, name, value, onClick) {
  const cells = [createElement("span.name", name), createElement("span.value", value)];
  return createButton("row", onClick, createSwatch("span.dot", color), ...cells);
}

function createTable(headings, rows) {
  // On a narrow screen the cells are stacked, and the style sheet shows each one's `data-heading`.
  const createCell = (content, column) => {
    const cell = createElement("td", content);
    cell.dataset.heading = headings[column];
    return cell;
  };
  const head = createElement("thead", createElement("tr", ...headings.map((text) => createElement("th", text))));
  const body = createElement("tbody", ...rows.map((cells) => createElement("tr", ...cells.map(createCell))));
  return createElement("div.card.scroll", createElement("table", head, body));
}

function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
