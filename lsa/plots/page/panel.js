// The side panel's three views: the legend, a list of results, and a document.

const MAX_LISTED_COPIES = 20;

/** Return `text` as nodes, with a <mark> around each [start, end] of `spans`, which are ordered by start. */
function markSpans(text, spans) {
  const nodes = [];
  let position = 0;
  for (const [start, end] of spans) {
    if (start < position) continue;
    nodes.push(text.slice(position, start), createElement("mark", text.slice(start, end)));
    position = end;
  }
  return [...nodes, text.slice(position)];
}

/** Join the lines of hard-wrapped prose, which would otherwise wrap twice in the narrow panel. */
const unwrapLines = (text) =>
  text.replace(/^(?![\w-]+: )(\p{L}.{54,118}[\p{L}\p{N},.])\n(?=\p{L})(?![\w-]+: )/gmu, "$1 ");

/** Create the heading that receives keyboard focus when a view opens. */
function createHeading(tag, text) {
  return Object.assign(createElement(`${tag}.heading`, text), { tabIndex: -1 });
}

/** Set the key by which keyboard focus returns to `node` after Back. */
function setFocusKey(node, key) {
  node.dataset.key = key;
  return node;
}

const createBackButton = () => createButton("link.back", () => explorer.goBack(), "← Back");

function createHitRow({ id, title, snippet, highlights, location, copyCount }, value = "") {
  const row = createRow(explorer.getColor(id), title, value, () => explorer.openDocument(id));
  const details = [
    location && createElement("span.detail", location),
    copyCount && createElement("span.detail", copyCount === 1 ? "and 1 copy" : `and ${formatNumber(copyCount)} copies`),
    snippet && createElement("span.detail.snippet", ...markSpans(snippet, highlights)),
  ];
  row.append(...details.filter(Boolean));
  return setFocusKey(row, `document ${id}`);
}

function createGroupRow(kind, group, value) {
  const row = createRow(group.color, group.name, value, () => explorer.openGroup(kind, group));
  return setFocusKey(row, `${kind} ${group.label}`);
}

function renderLegend(kind, grouping) {
  if (!grouping) return [createHeading("h4", "Search"), createNote("Type a query to search the index.")];
  const count = grouping.groups.filter((group) => group.label >= 0).length;
  const noun = count === 1 ? kind : `${kind.replace(/y$/, "ie")}s`;
  const groups = grouping.groups.toSorted((a, b) => (a.label < 0) - (b.label < 0) || b.members.length - a.members.length);
  const rows = groups.map((group) => createGroupRow(kind, group, formatNumber(group.members.length)));
  return [createHeading("h4", `${count} ${noun}`), ...rows];
}

/** List `results`, which are the members of `group` if one is given, and otherwise the hits of a search. */
function renderResults({ hits, total, hasMore, notices }, group) {
  const countText = total === undefined
    ? `${hasMore ? "Best " : ""}${formatCount(hits.length, "hit")}`
    : `${hasMore ? `${formatNumber(hits.length)} of ` : ""}${formatCount(total, "document")}`;
  return [
    createButton("link.back", () => explorer.showAll(), "← All documents"),
    ...(group ? [createHeading("h3", group.name), createNote(group.words.join(", "))] : []),
    createHeading("h4", countText),
    ...notices.map((notice) => createElement("p.notice", notice)),
    ...hits.map((hit) => createHitRow(hit, hit.score?.toFixed(2))),
    ...(hasMore ? [createButton("link.more", () => explorer.showMore(), "Show more")] : []),
  ];
}

/** Show a document, with `terms` highlighted and the `hit` that led to it, if any, scrolled into view. */
function renderDocument(id, content, neighbours, terms, hit) {
  const { title, text, url, path, metadata, isTruncated } = content;
  const body = unwrapLines(removeTitleLine(text, title));
  // A title that is only the truncated start of the text would be repeated below it.
  const isExcerpt = title.endsWith("…") && body.replace(/\s+/g, " ").startsWith(title.slice(0, -1));
  const name = url ? Object.assign(createElement("a", id), { href: url, target: "_blank" }) : id;
  const fields = Object.entries(metadata).flatMap(([field, value]) =>
    [createElement("dt", field), createElement("dd", String(value))]);
  const keywords = explorer.overview?.map?.keywords[explorer.indexById.get(id)];
  const groupRows = explorer.getGroups(id).map(([kind, group]) => createGroupRow(kind, group, kind));
  return [
    createBackButton(),
    createHeading("h3", isExcerpt ? id.split("/").at(-1) : title),
    createElement("p.small.muted.source", path && !path.endsWith(id) ? `${id} in ${path}` : (path ?? name)),
    createElement("dl.small", ...fields),
    ...(body ? [createTextBox(id, body, content.nextOffset, terms, hit)] : []),
    ...(isTruncated ? [createElement("p.notice", "This report has only the start of this document.")] : []),
    ...(keywords?.length ? [createElement("p.small.muted", `Keywords: ${keywords.join(", ")}`)] : []),
    ...groupRows,
    ...renderNeighbours(neighbours),
  ];
}

function createTextBox(id, text, nextOffset, terms, hit) {
  const box = Object.assign(createElement("div.text"), { tabIndex: 0, dir: "auto" });
  const snippetStart = hit?.snippet?.replace(/^…/, "").trim().split(/\s+/).slice(0, 6).join(" ");
  const hitOffset = snippetStart ? findMatches(text, [compileTerm(snippetStart)])[0]?.[0] : 0;
  const appendText = (part) => {
    for (const node of markSpans(part, findMatches(part, terms))) box.append(node);
  };
  const appendMoreButton = (offset) => {
    const loadMore = async () => {
      button.disabled = true;
      const next = await source.loadDocument(id, offset).catch((error) => ({ text: `\n${error.message}` }));
      button.remove();
      appendText(unwrapLines(next.text));
      if (next.nextOffset) appendMoreButton(next.nextOffset);
      box.focus({ preventScroll: true });
    };
    const button = createButton("link.more", loadMore, "Show more text");
    box.append(button);
  };
  if (nextOffset && hit?.passage && hitOffset === undefined) {
    // The hit lies beyond the part of the text that has been loaded.
    box.append(createElement("p.notice", ...markSpans(hit.passage, findMatches(hit.passage, terms))));
  }
  appendText(text.slice(0, hitOffset ?? 0));
  if (hitOffset) box.append(createElement("span.hit-position"));
  appendText(text.slice(hitOffset ?? 0));
  if (nextOffset) appendMoreButton(nextOffset);
  return box;
}

function renderNeighbours({ hits, copies }) {
  const isSampled = !source.isLive && explorer.overview.isSampled;
  const copyLinks = copies.slice(0, MAX_LISTED_COPIES).map((id) => createDocumentLink(id, id));
  const copyCount = `${copies.length > MAX_LISTED_COPIES ? `${MAX_LISTED_COPIES} of ` : ""}${formatNumber(copies.length)}`;
  return [
    createElement("h4", `Nearest neighbours${isSampled ? " in the sample" : ""}`),
    ...hits.map((hit) => createHitRow(hit, hit.score.toFixed(2))),
    ...(hits.length ? [] : [createNote("No other document is similar to this one.")]),
    ...(copies.length ? [createElement("h4", `Copies: ${copyCount}`), ...copyLinks] : []),
  ];
}

const renderError = (error) => [createBackButton(), createHeading("p.notice", error.message)];
