// Assign each group of documents its members, a label position and a color.

const GREY = "#aab0bb";
const PALETTE = [
  "#2f7ed8", "#f08a24", "#2ca05a", "#dc3d4b", "#8e5bd0", "#17b0bd", "#e268b4", "#9c6644",
  "#a3b018", "#28479e", "#e0b400", "#0b7a6e", "#a8235f", "#6fb1f0", "#f2836f", "#5f7f1d",
  "#b78cf0", "#5fc98b", "#b8500f", "#5b6b8c", "#c23bd0", "#c4a06a", "#5a2f8f", "#1a6f9e",
];

/**
 * Return the non-empty `groups` of a grouping, and `groupOf`, each document's group.
 * Documents with the label -1 form a last group, "other", which has no label position.
 */
function createGroups({ names, words, labels }, points) {
  const groups = names.map((name, label) => ({ label, name, words: words[label], members: [] }));
  const unassigned = { label: -1, name: "other", words: [], members: [], color: GREY };
  const groupOf = labels.map((label) => groups[label] ?? unassigned);
  groupOf.forEach((group, index) => group.members.push(index));
  for (const group of groups) group.position = findDensityPeak(group.members, points);
  for (const group of groups) {
    group.color = chooseColor(group, groups.slice(Math.max(0, group.label - 100), group.label));
  }
  return { groups: [...groups, unassigned].filter((group) => group.members.length), groupOf };
}

/** Estimate the mode of the members' positions. Their mean can lie outside a scattered group. */
function findDensityPeak(members, { x, y }) {
  const stride = Math.ceil(members.length / 150);
  const sample = members.filter((_, position) => position % stride === 0);
  let densest = [];
  for (const a of sample) {
    const nearby = sample.filter((b) => Math.hypot(x[a] - x[b], y[a] - y[b]) < 0.07);
    if (nearby.length > densest.length) densest = nearby;
  }
  return [x, y].map((values) => densest.reduce((sum, index) => sum + values[index], 0) / (densest.length || 1));
}

/** Choose the least used palette color, preferring one unlike those of nearby groups. */
function chooseColor(group, coloredGroups) {
  const parseRgb = (color) => [1, 3, 5].map((offset) => parseInt(color.slice(offset, offset + 2), 16));
  const measureDistance = (a, b) => Math.hypot(...a.map((value, axis) => value - b[axis]));
  const computePenalty = (color, other) =>
    (color === other.color ? 1000 : 0) +
    Math.exp(-measureDistance(parseRgb(color), parseRgb(other.color)) / 45) /
      (0.01 + measureDistance(group.position, other.position) ** 2);
  const costs = PALETTE.map((color, index) =>
    coloredGroups.reduce((sum, other) => sum + computePenalty(color, other), index * 0.2),
  );
  return PALETTE[costs.indexOf(Math.min(...costs))];
}
