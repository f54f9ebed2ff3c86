// The summary line above the map, and the sections below it.

function renderSummary({ documentCount, termCount, emptyCount, languages, isSampled, map }) {
  const languageNames = languages.map((name) => name[0].toUpperCase() + name.slice(1)).join(", ");
  const sentences = [
    `${formatCount(documentCount, "document")} and ${formatCount(termCount, "distinct term")}, in ${languageNames}.`,
    isSampled && `The map and topics use a random sample of ${formatNumber(map.ids.length)}.`,
    emptyCount && `Not on the map: ${formatCount(emptyCount, "document")} without terms.`,
    !map && "The index has no latent components, so there is no map and there are no topics.",
  ];
  getElement("overview").textContent = sentences.filter(Boolean).join(" ");
}

/** Create a link that opens a document, or plain text if the page cannot open it. */
function createDocumentLink(id, text) {
  if (!source.isLive && !explorer.indexById.has(id)) return createElement("span.example", text);
  return createButton("link.example", () => explorer.openDocument(id), text);
}

function renderTopics({ topics }) {
  if (!topics.length) return [createNote("None.")];
  const entries = [...topics.entries()].sort((a, b) => b[1].share - a[1].share);
  const cards = entries.map(([label, topic]) => {
    const group = explorer.groupings.get("topic").groups.find((candidate) => candidate.label === label);
    if (!group) return "";
    const bar = createSwatch("div.bar", group.color);
    bar.style.width = formatPercent(topic.share / entries[0][1].share);
    return createElement(
      "article.card",
      createElement("h3", createGroupRow("topic", group, formatPercent(topic.share))),
      bar,
      createElement("p", group.words.join(", ")),
      ...topic.ids.map((id, rank) => createDocumentLink(id, topic.titles[rank] || id)),
    );
  });
  return [
    createNote("Each topic with its percentage of the documents, its words and its most typical documents."),
    createElement("div.cards", ...cards),
  ];
}

function renderDirectories({ isSampled }) {
  const grouping = explorer.groupings.get("directory");
  getElement("directories").hidden = getElement("directories-link").hidden = !grouping;
  const rows = (grouping?.groups ?? []).map((group) => [
    createButton("link", () => explorer.openGroup("directory", group), group.name),
    formatNumber(group.members.length),
    group.words.join(", "),
  ]);
  const headings = ["Directory", isSampled ? "In the sample" : "Documents", "Words"];
  return [createNote("The words that distinguish each directory."), createTable(headings, rows)];
}

function renderSpectrum({ singularValues, energyRatio }) {
  const k = singularValues.length;
  if (!k) return [createNote("The index has no latent components: k = 0.")];
  const text = energyRatio === null
    ? `The norm of each component. The index has k = ${k}, from a reducer other than the SVD.`
    : "The singular value of each component, which measures how much of the text it accounts for. " +
      `The index keeps k = ${k}, which together explain ${formatPercent(energyRatio)} of the variation.`;
  return [createNote(text), createElement("div.card", createSpectrumChart(singularValues))];
}

function createSpectrumChart(values) {
  const [left, right, top, bottom, k] = [48, 1270, 14, 220, values.length];
  const maxValue = Math.max(...values) || 1;
  const scaleX = (component) => left + ((right - left) * (component - 0.5)) / k;
  const scaleY = (value) => bottom - ((bottom - top) * value) / maxValue;
  const createText = (x, y, anchor, text, className = "") =>
    createSvgElement("text", { x, y, "text-anchor": anchor, class: className }, text);
  const createGridLine = (value) => [
    createSvgElement("line", { x1: left, x2: right, y1: scaleY(value), y2: scaleY(value), class: "grid" }),
    createText(left - 8, scaleY(value) + 4, "end", formatNumber(value)),
  ];
  const createMarker = (value, index) =>
    createSvgElement("circle", { cx: scaleX(index + 1), cy: scaleY(value), r: k > 60 ? 2 : 3.5 },
      createSvgElement("title", {}, `Component ${index + 1}: ${value}`));
  const points = values.map((value, index) => `${scaleX(index + 1)},${scaleY(value)}`).join(" ");
  const xTicks = computeTicks(k).filter((tick) => tick && Number.isInteger(tick));
  return createSvgElement(
    "svg",
    { viewBox: "0 0 1300 260", role: "img", "aria-label": `Singular values of components 1 to ${k}` },
    ...computeTicks(maxValue).flatMap(createGridLine),
    ...xTicks.map((tick) => createText(scaleX(tick), bottom + 17, "middle", formatNumber(tick))),
    createText((left + right) / 2, bottom + 36, "middle", "Component"),
    createSvgElement("polyline", { points, class: "curve" }),
    ...values.map(createMarker),
    createSvgElement("line", { x1: right, x2: right, y1: top, y2: bottom, class: "cutoff" }),
    createText(right - 8, top + 16, "end", `k = ${k}`, "cutoff-label"),
  );
}

/** Return up to seven round numbers from 0 to `maxValue`. */
function computeTicks(maxValue) {
  const power = 10 ** Math.floor(Math.log10(maxValue / 6));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => maxValue / size <= 6);
  const length = Math.floor(maxValue / step + 1e-9) + 1;
  return Array.from({ length }, (_, index) => Number((index * step).toPrecision(6)));
}

/** Return a sentence that names the `command` with the full list, if `items` is truncated. */
function describeTruncation(adjective, items, totalCount, command) {
  if (items.length === totalCount) return "";
  return ` The ${adjective} ${formatNumber(items.length)} are here; ${command} lists all.`;
}

function renderDuplicates({ duplicates: { groupCount, documentCount, groups } }) {
  if (!groupCount) return [createNote("No document is a copy of another.")];
  const rows = groups.map(({ title, ids, size, exact, similarity }) => [
    title,
    formatNumber(size),
    // Rounded down, so that only identical word sequences show as 100%.
    exact ? "identical" : `${Math.floor(100 * similarity + 1e-9)}%`,
    createElement("div", ...ids.map((id) => createDocumentLink(id, id)), size > ids.length ? "…" : ""),
  ]);
  const summary = `${formatCount(groupCount, "group")} of exact or near copies, with ${formatCount(documentCount, "document")}.`;
  return [
    createNote(summary + describeTruncation("largest", groups, groupCount, "lsa duplicates")),
    createTable(["Title", "Copies", "Similarity", "Documents"], rows),
  ];
}

function renderSkipped({ skipped }) {
  if (!skipped) return [createNote("Not listed, because this report covers only a selection of the documents.")];
  const { fileCount, reasons, files } = skipped;
  if (!fileCount) return [createNote("No file was skipped.")];
  const counts = reasons.map(([reason, count]) => `${formatNumber(count)} ${reason}`).join(", ");
  return [
    createNote(`Not in the index: ${counts}.${describeTruncation("first", files, fileCount, "lsa info")}`),
    createTable(["File", "Reason", "Detail"], files.map((file) => [file.path, file.reason, file.detail])),
  ];
}

function renderSections(overview) {
  renderSummary(overview);
  const renderers = {
    topics: renderTopics,
    directories: renderDirectories,
    spectrum: renderSpectrum,
    duplicates: renderDuplicates,
    skipped: renderSkipped,
  };
  for (const [id, renderSection] of Object.entries(renderers)) {
    const section = getElement(id);
    section.replaceChildren(section.firstElementChild, ...renderSection(overview));
  }
}
