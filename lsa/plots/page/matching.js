// Whole-word text matching, for the static report's filter and for highlights in a document.

const UNSPACED_SCRIPT = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
const WORD_CHARACTER = String.raw`[\p{L}\p{M}\p{N}]`;
const SEPARATOR = String.raw`[^\p{L}\p{M}\p{N}]+`;

const foldedCharacters = new Map();

function foldCharacter(character) {
  if (!foldedCharacters.has(character)) {
    const base = character.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().replace("ς", "σ");
    foldedCharacters.set(character, base.length === character.length ? base : character);
  }
  return foldedCharacters.get(character);
}

/** Lower-case `text` and remove accents, preserving its length so that offsets stay valid. */
const foldText = (text) => text.replace(/[^\0-\x7f]/gu, foldCharacter).toLowerCase();

/** Compile a word or phrase to a `pattern` for folded text, and a `literal` that every match contains. */
function compileTerm(text, isPrefix = false) {
  const words = foldText(text.normalize()).trim().split(/\s+/);
  const body = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join(SEPARATOR);
  const characters = [...words.join("")];
  const start = UNSPACED_SCRIPT.test(characters[0]) ? "" : `(?<!${WORD_CHARACTER})`;
  const end = UNSPACED_SCRIPT.test(characters.at(-1)) ? "" : isPrefix ? `${WORD_CHARACTER}*` : `(?!${WORD_CHARACTER})`;
  return { text, literal: words[0], pattern: new RegExp(start + body + end, "gu") };
}

/** Parse words, "phrases", -exclusions and prefix* into lists of `required` and `excluded` terms. */
function parseQuery(query) {
  const terms = { required: [], excluded: [] };
  for (const [, minus, phrase, word] of query.matchAll(/(-?)(?:["“]([^"“”]*)["”]?|([^\s"“”]+))/g)) {
    const text = (phrase ?? word.replace(/^\(+|[*,.;:?!)]+$/g, "")).trim();
    if (text) terms[minus ? "excluded" : "required"].push(compileTerm(text, word?.endsWith("*")));
  }
  return terms;
}

const countMatches = (foldedText, { literal, pattern }) =>
  foldedText.includes(literal) ? (foldedText.match(pattern)?.length ?? 0) : 0;

/** Return the [start, end] offsets of every match of `terms` in `text`, ordered by start. */
function findMatches(text, terms) {
  const foldedText = foldText(text);
  const matches = terms.flatMap(({ pattern }) => [...foldedText.matchAll(pattern)]);
  return matches.map((match) => [match.index, match.index + match[0].length]).sort((a, b) => a[0] - b[0]);
}

/** Return about 200 characters of `text` around the densest run of `terms`, skipping mail headers. */
function extractSnippet(text, terms) {
  const body = text.replace(/^[\w-]+: .*\n(.+\n){1,40}\n/, "") || text;
  const starts = findMatches(body, terms).slice(0, 200).map(([start]) => start);
  const counts = starts.map((start) => starts.filter((other) => other >= start && other < start + 120).length);
  const start = Math.max(0, (starts[counts.indexOf(Math.max(...counts))] ?? 0) - 60);
  const line = body.slice(start, start + 400).replace(/\s+/g, " ").trim();
  return truncateText(start ? `…${line.replace(/^\S{1,20} /, "")}` : line, 200);
}

/** Remove the line that repeats `title` (plain, as a heading or as a mail subject) from the start of `text`. */
function removeTitleLine(text, title) {
  const lines = text.split("\n");
  const isTitle = (line) => line.replace(/^\s*(#+|subject:)/i, "").replace(/\s+/g, " ").trim() === title;
  const position = lines.slice(0, 20).findIndex(isTitle);
  return (position < 0 ? lines : lines.toSpliced(position, 1)).join("\n").trimStart();
}
