// The page's two data sources: data embedded in a static report, and the API of `lsa serve`.
//
// Both have these asynchronous methods:
//   loadOverview()                  the map, groupings, topics, spectrum, duplicates and skipped files
//   search(query, where, offset)    {hits, hasMore, notices, total?, matchingIds?}, one page of hits
//   loadDocument(id, offset)        {title, text, nextOffset, isTruncated, url, metadata}
//   loadNeighbours(id)              {hits, copies}
// A hit is {id, title, snippet?, highlights?, passage?, location?, score?, copyCount?}.

const PAGE_SIZE = 50;

class EmbeddedSource {
  isLive = false;

  constructor(overview) {
    this.overview = overview;
    this.documents = overview.map;
    this.indexById = new Map(overview.map?.ids.map((id, index) => [id, index]));
  }

  async loadOverview() {
    return this.overview;
  }

  async search(query, where, offset) {
    if (this.lastSearch?.query !== query) this.lastSearch = { query, ...this.rankDocuments(query) };
    const { indices, terms, notices } = this.lastSearch;
    const { ids, titles, texts } = this.documents;
    const hits = indices.slice(offset, offset + PAGE_SIZE).map((index) => {
      const snippet = extractSnippet(removeTitleLine(texts[index], titles[index]), terms);
      return { id: ids[index], title: titles[index], snippet, highlights: findMatches(snippet, terms) };
    });
    const matchingIds = indices.map((index) => ids[index]);
    return { hits, notices, matchingIds, total: indices.length, hasMore: offset + PAGE_SIZE < indices.length };
  }

  /** Find the documents that contain every word: title matches first, then phrase matches, then by frequency. */
  rankDocuments(query) {
    const { required, excluded } = parseQuery(query);
    const notices = this.describeCoverage();
    this.foldedTexts ??= this.foldDocuments();
    const findIndices = () => [...this.foldedTexts.keys()].filter((index) =>
      required.every((term) => countMatches(this.foldedTexts[index], term)) &&
      !excluded.some((term) => countMatches(this.foldedTexts[index], term)));
    let indices = findIndices();
    if (!indices.length && required.length && /[\p{L}\p{N}]$/u.test(query)) {
      required.push(compileTerm(required.pop().text, true));
      indices = findIndices();
      if (indices.length) notices.unshift(`No whole word matches, so these start with “${required.at(-1).text}”.`);
    }
    const phrases = required.length > 1 ? [compileTerm(required.map((term) => term.text).join(" "))] : [];
    const computeScore = (index) => {
      const [title, text] = [foldText(this.documents.titles[index]), this.foldedTexts[index]];
      const sumFrequencies = (terms, haystack) => terms.reduce((sum, term) => {
        const count = countMatches(haystack, term);
        return sum + count / (count + 0.5 + haystack.length / 2000);
      }, 0);
      return 4 * sumFrequencies(phrases, text) + sumFrequencies(required, title) + sumFrequencies(required, text);
    };
    const ranked = indices.map((index) => [computeScore(index), index]).sort((a, b) => b[0] - a[0]);
    return { indices: ranked.map(([, index]) => index), terms: required, notices };
  }

  /** Return each document's searchable text. The path prefix that all ids share is left out. */
  foldDocuments() {
    const { ids, titles, texts, metadata } = this.documents;
    let prefix = ids[0];
    while (prefix && !ids.every((id) => id.startsWith(prefix))) prefix = prefix.slice(0, -1);
    const prefixLength = prefix.replace(/[^/\\#]*$/, "").length;
    return ids.map((id, index) => {
      const title = titles[index] === id ? "" : titles[index];
      return foldText([title, texts[index], id.slice(prefixLength), ...Object.values(metadata[index])].join("\n"));
    });
  }

  /** Return a notice for each way in which the filter covers less than the whole index. */
  describeCoverage() {
    const { isSampled, isRedacted } = this.overview;
    const { ids, truncatedIndices, maxTextLength } = this.documents;
    const notices = [
      isRedacted && "This report has no document text, so only names are searched.",
      isSampled && `Only the sample of ${formatCount(ids.length, "document")} is searched.`,
      truncatedIndices.length && `Only the first ${formatNumber(maxTextLength)} characters of ` +
        `${formatCount(truncatedIndices.length, "long document")} are searched.`,
    ].filter(Boolean);
    return notices.length ? [`${notices.join(" ")} Use lsa search or lsa serve to search everything.`] : [];
  }

  getIndex(id) {
    if (!this.indexById.has(id)) throw new Error(`This report has no document “${id}”.`);
    return this.indexById.get(id);
  }

  async loadDocument(id) {
    const { titles, texts, urls, metadata, truncatedIndices } = this.documents;
    const index = this.getIndex(id);
    const isTruncated = truncatedIndices.includes(index);
    return { title: titles[index], text: texts[index], url: urls[index], metadata: metadata[index], isTruncated };
  }

  async loadNeighbours(id) {
    const { ids, titles, neighbours, scores, originals } = this.documents;
    const index = this.getIndex(id);
    const findCopies = (of) => [...ids.keys()].filter((other) => other !== of && originals[other] === originals[of]);
    const hits = neighbours[index].flatMap((other, rank) => other < 0 ? [] : [
      { id: ids[other], title: titles[other], score: scores[index][rank] / 100, copyCount: findCopies(other).length },
    ]);
    return { hits, copies: findCopies(index).map((other) => ids[other]) };
  }
}

class ServerSource {
  isLive = true;

  /** Take the token from the URL fragment, which the browser sends to no server. */
  constructor() {
    const parameters = new URLSearchParams(location.hash.slice(1));
    if (parameters.has("token")) {
      sessionStorage.setItem("token", parameters.get("token"));
      parameters.delete("token");
      history.replaceState(null, "", `#${parameters}`);
    }
  }

  async fetchJson(endpoint, parameters = []) {
    const token = sessionStorage.getItem("token");
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(`api/${endpoint}?${new URLSearchParams(parameters)}`, { headers });
    const body = await response.json().catch(() => ({ detail: response.statusText }));
    if (!response.ok) throw new Error(body.detail);
    return body;
  }

  loadOverview() {
    return this.fetchJson("overview");
  }

  async loadFields() {
    return (await this.fetchJson("info")).fields;
  }

  async search(query, where, offset) {
    const parameters = [["top", PAGE_SIZE], ["offset", offset], ...where.map((condition) => ["where", condition])];
    if (!query) {
      const { documents, total } = await this.fetchJson("documents", parameters);
      return { hits: documents, total, hasMore: offset + PAGE_SIZE < total, notices: [] };
    }
    const { hits, has_more, notices } = await this.fetchJson("search", [["query", query], ...parameters]);
    return { hits: hits.map(convertHighlights), hasMore: has_more, notices };
  }

  async loadDocument(id, offset = 0) {
    const { title, text, metadata, path, next_offset } = await this.fetchJson("document", { id, offset });
    return { title, text, metadata, path, nextOffset: next_offset };
  }

  async loadNeighbours(id) {
    const { hits, copies } = await this.fetchJson("similar", { id, top: 6, distinct: true });
    return { hits: hits.map(({ id, title, score, copies }) => ({ id, title, score, copyCount: copies.length })), copies };
  }
}

/** Convert a hit's highlights from code point offsets, as in Python, to UTF-16 offsets. */
function convertHighlights(hit) {
  const characters = [...hit.snippet];
  const convertOffset = (offset) => characters.slice(0, offset).join("").length;
  return { ...hit, highlights: hit.highlights.map((span) => span.map(convertOffset)) };
}
