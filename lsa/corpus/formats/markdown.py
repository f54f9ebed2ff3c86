"""Strip the markup from Markdown, preserving line numbers for the locations of hits.

A full parser reads about a megabyte a second; these regular expressions run in linear time.
"""

import re
from html import unescape
lazy import tomllib

lazy import yaml

from lsa.corpus.content import HTML_BLOCK_TAGS, HTML_INLINE_TAGS, ExtractedText, strip_base64
from lsa.corpus.document import Metadata, convert_fields
from lsa.corpus.sections import create_section_marker

_FRONT_MATTER = re.compile(
    r"(---|\+\+\+) *\n(?=[\w-]+ *[:=])((?:.*+\n){1,200}?)(?:\1|\.\.\.) *$", re.M
)
_FRONT_MATTER_KEY = re.compile(r"^ *+[\w-]++ *+[:=] *+", re.M)
_FRONT_MATTER_TITLE = re.compile(r"^title *[:=] *(?![>|])(.+)", re.M | re.I)
_FENCE = re.compile(r"^[ \t]*+(`{3,}+(?!.*`)|~{3,}+).*+((?s:.*?))(?:^[ \t]*+\1[`~]*+ *+$|\Z)", re.M)
_HEADING = re.compile(
    r"^(?: {0,3}#{1,6}[ \t]++(?P<atx>.*?)(?: #++)?"
    r"|(?P<setext>[^\W_].*+)\n(?:={2,}+|-{3,}+) *+|(?:={3,}+|-{3,}+) *+)$",
    re.M,
)
_MAX_FRONT_MATTER_LENGTH = 10_000  # Bounds the recursion of the YAML parser.
_LINK_TARGET = r"\((?:[^()\[\n]++|\([^()\n]*+\))*+\)"
_MARKUP = re.compile(
    r"(?=[`<!\[&*_]|^ ++[<\[])(?:"
    r"(?<!`)(?P<ticks>`{1,2})(?P<code>[^`\n]++)(?P=ticks)"
    r"|^ *+<!--(?s:.*?)(?:-->|\Z)|<!--(?:[^<-]++|<(?!!--)|-(?!->))*+-->"
    r"|^ *+<(?P<hidden>(?i:script|style))\b(?s:.*?)(?:</(?P=hidden)>|\Z)"
    r"|<(?P<inline>(?i:script|style))\b[^<>]*+>(?:[^<]++|<(?![/a-zA-Z]))*+</(?P=inline)>"
    rf"|</?(?P<tag>(?i:{HTML_INLINE_TAGS}|{HTML_BLOCK_TAGS}))(?:\s[^<>]*+)?/?>"
    r"|^ {0,3}\[[^\[\]^\n]++\]: *+\S++(?: ++[\"'(].*+)?$"
    rf"|!?\[(?P<label>(?:[^\[\]]++|\[[^\[\]]*+\])*+)\]{_LINK_TARGET}"
    r"|(?<![\w\]])!?\[(?P<reference>[^\[\]]++)\]\[[^\[\]\n]*+\]"
    r"|(?P<entity>&#?\w{1,30};)"
    r"|\*\*|(?<!\w)(?P<underscores>_{1,2})(?P<emphasis>[^\W_][^_\n]*+)(?P=underscores)(?!\w))",
    re.M,
)


def extract_markdown(source: str, name: str) -> ExtractedText:
    source = source.replace("\r\n", "\n").replace("\r", "\n")
    title, parts, metadata = "", [], {}
    if front_matter := _FRONT_MATTER.match(source):
        title_match = _FRONT_MATTER_TITLE.search(front_matter[2])
        title = title_match[1].strip().strip("\"'") if title_match else ""
        metadata = _parse_front_matter(front_matter[2], is_toml=front_matter[1] == "+++")
        title = str(metadata.pop("title", title))
        parts.append("\n" + _FRONT_MATTER_KEY.sub("", front_matter[2]))
        source = source[front_matter.end() :]
    headings = []

    def mark_heading(match: re.Match[str]) -> str:
        if label := (match["atx"] or match["setext"] or "").strip():
            headings.append(label)
        return create_section_marker(label) + label + "\n" * match[0].count("\n")

    # The split yields repeated triples: prose, fence marker, code.
    segments = _FENCE.split(source)
    for prose, code in zip(segments[::3], [*segments[2::3], ""], strict=True):
        parts += [_HEADING.sub(mark_heading, _MARKUP.sub(_replace_markup, prose)), code]
    title = title or next(iter(headings), "")
    return ExtractedText(
        strip_base64("".join(parts)), title, preserves_lines=True, metadata=metadata
    )


def _parse_front_matter(source: str, is_toml: bool) -> Metadata:
    """Return the fields, or none if the syntax is invalid. Their values are in the text too."""
    if len(source) > _MAX_FRONT_MATTER_LENGTH:
        return {}
    # The base loader returns strings: YAML 1.1 would read "no" as False and 010 as 8.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        fields = tomllib.loads(source) if is_toml else yaml.load(source, loader)
    except ValueError, RecursionError, yaml.YAMLError:
        return {}
    return convert_fields(fields, is_typed=is_toml) if isinstance(fields, dict) else {}


def _replace_markup(match: re.Match[str]) -> str:
    if match["entity"]:
        return unescape(match["entity"]).replace("\n", " ")
    text = match["code"] or match["emphasis"] or ""
    if label := match["label"] or match["reference"]:
        text = _MARKUP.sub(_replace_markup, label)
    elif match["tag"] and match["tag"].lower() not in ("b", "i", "em", "strong", "sub", "sup", "u"):
        text = " "
    return text + "\n" * (match[0].count("\n") - text.count("\n"))
