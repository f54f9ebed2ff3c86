// The controller of the map, toolbar and panel. The URL fragment holds its whole state, the route.

const SEARCH_DELAY_MS = 120;

function parseRoute() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return {
    query: parameters.get("query") ?? "",
    where: source.isLive ? parameters.getAll("where") : [],
    color: parameters.get("color") ?? "cluster",
    group: parameters.get("group"),
    document: parameters.get("document"),
    pages: Math.max(1, Number(parameters.get("pages")) || 1),
  };
}

function formatRoute(route) {
  const defaults = { query: "", color: "cluster", pages: 1 };
  const entries = Object.entries(route).filter(([name, value]) => value !== null && value !== defaults[name]);
  return `#${new URLSearchParams(entries.flatMap(([name, value]) => [value].flat().map((item) => [name, item])))}`;
}

class Explorer {
  groupings = new Map();
  indexById = new Map();
  route = parseRoute();
  panel = getElement("panel");

  constructor() {
    getElement("filter").addEventListener("input", () => this.handleQueryInput());
    getElement("filter").addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      this.results = null;
      this.handleQueryInput();
    });
    getElement("grouping").addEventListener("change", ({ target }) =>
      this.navigate({ color: target.value, group: null }, { focus: false }));
    getElement("field-filter").addEventListener("submit", (event) => this.addCondition(event));
    addEventListener("popstate", () => this.renderRoute({ ...history.state }));
    addEventListener("keydown", (event) => {
      if (event.key !== "Escape") return;
      event.preventDefault();
      this.goBack();
    });
  }

  setOverview(overview) {
    this.overview = overview;
    const points = overview.map;
    if (!points) return;
    for (const [kind, grouping] of Object.entries(overview.groupings)) {
      this.groupings.set(kind, createGroups(grouping, points));
      getElement("grouping").append(createElement("option", kind));
    }
    this.indexById = new Map(points.ids.map((id, index) => [id, index]));
    const isVisible = new Uint8Array(points.ids.length);
    this.mapState = { ...this.groupings.get("cluster"), isVisible, selected: -1, neighbours: [] };
    const onHover = (index, x, y) => this.updateTooltip(index, x, y);
    const onSelect = (index) => this.navigate({ document: points.ids[index] ?? null });
    this.map = new DocumentMap(getElement("map"), points, this.mapState, onHover, onSelect);
    getElement("zoom-in").addEventListener("click", () => this.map.viewport.zoomBy(2));
    getElement("zoom-out").addEventListener("click", () => this.map.viewport.zoomBy(0.5));
    getElement("zoom-reset").addEventListener("click", () => this.map.viewport.reset());
  }

  get grouping() {
    return this.groupings.get(this.route.color) ?? this.groupings.get("cluster");
  }

  get group() {
    return this.grouping?.groups.find((group) => String(group.label) === this.route.group);
  }

  getColor(id) {
    return this.grouping?.groupOf[this.indexById.get(id)]?.color ?? GREY;
  }

  /** Return the [kind, group] pairs of a document, or none if it is not on the map. */
  getGroups(id) {
    const index = this.indexById.get(id);
    return index === undefined ? [] : [...this.groupings].map(([kind, { groupOf }]) => [kind, groupOf[index]]);
  }

  /** Apply `changes` to the route in a new history entry, or in the current one if `replace`. */
  navigate(changes, { replace = false, ...view } = {}) {
    const hash = formatRoute({ ...this.route, ...changes });
    const depth = history.state?.depth ?? 0;
    if (replace || hash === formatRoute(this.route)) {
      history.replaceState({ depth }, "", hash);
    } else {
      const focusKey = document.activeElement.dataset.key;
      history.replaceState({ depth, focusKey, scrollTop: this.panel.scrollTop }, "");
      history.pushState({ depth: depth + 1 }, "", hash);
    }
    return this.renderRoute(view);
  }

  /** Go back in the history, or up one level if this page's history has no earlier entry. */
  goBack() {
    if (history.state?.depth) return history.back();
    const changes = this.route.document === null ? { query: "", where: [], group: null, pages: 1 } : { document: null };
    this.navigate(changes, { replace: true });
  }

  showAll() {
    this.navigate({ query: "", where: [], group: null, document: null, pages: 1 });
  }

  showMore() {
    const view = { replace: true, scrollTop: this.panel.scrollTop, focusRow: this.route.pages * PAGE_SIZE };
    this.navigate({ pages: this.route.pages + 1 }, view);
  }

  openDocument(id) {
    this.navigate({ document: id });
  }

  openGroup(kind, group) {
    this.navigate({ query: "", where: [], color: kind, group: String(group.label), document: null, pages: 1 });
  }

  /** Start a search. It always covers every group, so the selected group is cleared. */
  updateSearch(changes, replace = false) {
    this.navigate({ ...changes, group: null, document: null, pages: 1 }, { replace, focus: false });
  }

  handleQueryInput() {
    clearTimeout(this.searchTimer);
    this.searchTimer = setTimeout(() => {
      this.searchTimer = null;
      const isRefinement = this.route.query !== "" && this.route.document === null;
      this.updateSearch({ query: getElement("filter").value }, isRefinement);
    }, SEARCH_DELAY_MS);
  }

  addCondition(event) {
    event.preventDefault();
    const { field, operator, value } = event.target.elements;
    this.updateSearch({ where: [...new Set([...this.route.where, field.value + operator.value + value.value])] });
    value.value = "";
  }

  /** Return the results for the current route, loading pages as needed, or null if it has none. */
  async loadResults() {
    const [{ where, pages }, query, group] = [this.route, this.route.query.trim(), this.group];
    if (group) return this.listGroup(group, pages * PAGE_SIZE);
    if (!query && !where.length) return null;
    const key = JSON.stringify([query, where]);
    let results = this.results?.key === key ? this.results : { hits: [], hasMore: true };
    while (results.hasMore && results.hits.length < pages * PAGE_SIZE) {
      const page = await source.search(query, where, results.hits.length);
      results = { ...page, key, hits: [...results.hits, ...page.hits] };
    }
    return (this.results = results);
  }

  /** List the first `count` members of a group, those with most of its words first. */
  listGroup({ members, words }, count) {
    const { ids, titles, keywords } = this.overview.map;
    const countWords = (index) => keywords[index].filter((word) => words.includes(word)).length;
    const ranked = members.map((index) => [countWords(index), index]).sort((a, b) => b[0] - a[0]);
    const hits = ranked.slice(0, count).map(([, index]) => ({ id: ids[index], title: titles[index] }));
    const matchingIds = members.map((index) => ids[index]);
    return { hits, matchingIds, total: members.length, hasMore: count < members.length, notices: [] };
  }

  async loadDocumentView(id, results) {
    const [content, neighbours] = await Promise.all([source.loadDocument(id), source.loadNeighbours(id)]);
    const hit = results?.hits.find((candidate) => candidate.id === id);
    const hitTerms = (hit?.highlights ?? []).map((span) => compileTerm(hit.snippet.slice(...span)));
    const terms = [...hitTerms, ...(source.isLive ? [] : parseQuery(this.route.query).required)];
    return { nodes: renderDocument(id, content, neighbours, terms, hit), neighbours: neighbours.hits };
  }

  /** Render the route in the URL. `view` says what to focus and where to scroll; see `restoreView`. */
  async renderRoute(view = {}) {
    const route = (this.route = parseRoute());
    this.renderToolbar();
    let [results, nodes, neighbours] = [null, null, []];
    try {
      results = await this.loadResults();
      if (route.document !== null) ({ nodes, neighbours } = await this.loadDocumentView(route.document, results));
      nodes ??= results ? renderResults(results, this.group) : renderLegend(getElement("grouping").value, this.grouping);
    } catch (error) {
      nodes = renderError(error);
    }
    if (route !== this.route) return; // A later navigation superseded this one.
    this.panel.replaceChildren(...nodes);
    getElement("explorer").classList.toggle("panel-first", Boolean(results) || route.document !== null);
    getElement("explorer").classList.toggle("group-view", Boolean(this.group) && route.document === null);
    if (this.map) this.updateMap(results, neighbours);
    this.restoreView(view);
  }

  renderToolbar() {
    const { query, where, color } = this.route;
    if (!this.searchTimer) getElement("filter").value = query;
    getElement("grouping").value = this.groupings.has(color) ? color : "cluster";
    getElement("conditions").replaceChildren(...where.map((condition) => {
      const removeCondition = () => {
        this.updateSearch({ where: where.filter((other) => other !== condition) });
        getElement("filter").focus();
      };
      return Object.assign(createButton("chip", removeCondition, `${condition} ×`), { ariaLabel: `Remove ${condition}` });
    }));
  }

  updateMap(results, neighbours) {
    const { map, mapState, overview, group } = this;
    const findIndices = (ids) => ids.map((id) => this.indexById.get(id)).filter((index) => index !== undefined);
    const matching = results && findIndices(results.matchingIds ?? results.hits.map((hit) => hit.id));
    mapState.isVisible.fill(results ? 0 : 1);
    for (const index of matching ?? []) mapState.isVisible[index] = 1;
    const selected = this.indexById.get(this.route.document) ?? -1;
    Object.assign(mapState, this.grouping, { selected, neighbours: findIndices(neighbours.map((hit) => hit.id)) });
    if (group !== this.fittedGroup) group ? map.fitDocuments(group.members) : map.viewport.reset();
    this.fittedGroup = group;
    if (selected >= 0) map.revealDocument(selected);
    map.scheduleDraw();
    const prefix = matching ? `${formatNumber(matching.length)} of ` : "";
    const suffix = overview.isSampled ? `, drawn at random from ${formatNumber(overview.documentCount)}` : "";
    getElement("status").textContent = prefix + formatCount(mapState.isVisible.length, "document") + suffix;
  }

  /** Scroll the panel, and unless `focus` is false focus the element with `focusKey`, row `focusRow` or the heading. */
  restoreView({ scrollTop = 0, focus = true, focusKey, focusRow }) {
    const { panel } = this;
    panel.scrollTop = scrollTop;
    const hitPosition = panel.querySelector(".hit-position");
    if (hitPosition) hitPosition.parentElement.scrollTop = hitPosition.offsetTop - 40;
    if (!focus) return;
    const target = [...panel.querySelectorAll("[data-key]")].find((node) => node.dataset.key === focusKey) ??
      panel.querySelectorAll(".row")[focusRow] ?? panel.querySelector(".heading");
    target.focus({ preventScroll: true });
    getElement("explorer").scrollIntoView({ block: getElement("explorer").offsetHeight > innerHeight ? "start" : "nearest" });
    target.scrollIntoView({ block: "nearest" });
  }

  updateTooltip(index, x, y) {
    const [tooltip, canvas] = [getElement("tooltip"), getElement("map")];
    tooltip.hidden = index < 0;
    canvas.classList.toggle("hovering", index >= 0);
    if (index < 0) return;
    const groupName = createElement("div.small.muted", this.mapState.groupOf[index].name);
    tooltip.replaceChildren(createElement("strong", this.overview.map.titles[index]), groupName);
    const fitsBelow = y + 14 + tooltip.offsetHeight < canvas.clientHeight;
    tooltip.style.left = `${Math.min(x + 14, canvas.clientWidth - tooltip.offsetWidth - 4)}px`;
    tooltip.style.top = `${fitsBelow ? y + 14 : y - 10 - tooltip.offsetHeight}px`;
  }
}
