"""Convert LaTeX to plain text with pylatexenc."""

import re
from functools import cache
from typing import Any

from pylatexenc import latex2text, latexwalker, macrospec

from lsa.corpus.content import ExtractedText
from lsa.corpus.sections import create_section_marker

_HEADING_MACROS = ("part", "chapter", "section", "subsection", "subsubsection", "frametitle")
# The argument signatures of the macros whose last argument is text, and of those that have none.
_TEXT_MACROS = {
    **dict.fromkeys(("author", "date", "caption", "footnote", "paragraph", "subparagraph"), "*[{"),
    **dict.fromkeys(("url", "texttt", "textsf", "mbox", "fbox", "thanks", "keywords"), "{"),
    **dict.fromkeys(("href", "textcolor"), "[{{"),
}
_SILENT_MACROS = {
    **dict.fromkeys(("cite", "citep", "citet", "citeauthor", "parencite", "autocite"), "*[[{"),
    **dict.fromkeys(("ref", "eqref", "autoref", "cref", "Cref", "pageref", "label"), "*{"),
    **dict.fromkeys(("includegraphics", "bibliography", "bibliographystyle", "bibitem"), "*[{"),
    **dict.fromkeys(("input", "include", "index", "pagestyle", "thispagestyle"), "{"),
    **dict.fromkeys(("maketitle", "today"), ""),
}
_LISTING = re.compile(r"\\(begin|end)\{(?:lstlisting|minted|Verbatim)\}")
_URL = re.compile(r"\\(?:href|url)\{[^{}\n]*+")


def extract_latex(source: str, name: str) -> ExtractedText:
    # In listings and URLs, "%" does not start a comment.
    source = _LISTING.sub(r"\\\1{verbatim}", source)
    source = _URL.sub(lambda url: re.sub(r"(?<!\\)%", r"\\%", url[0]), source)
    titles: list[str] = []
    text = _convert_source(source, _create_converter(titles))
    lines = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    paragraphs = (paragraph.strip() for paragraph in lines.split("\n\n"))
    return ExtractedText("\n\n".join(filter(None, paragraphs)), titles[0] if titles else "")


def convert_latex_field(value: str) -> str:
    """Return a BibTeX value in its plain spelling. There, "%" and "&" are usually unescaped."""
    if any(character in value for character in "\\{$~"):
        for character in "%&":
            value = value.replace(f"\\{character}", character).replace(character, f"\\{character}")
        value = _convert_source(value, _get_field_converter())
    return " ".join(value.split())


def _convert_source(source: str, converter: Any) -> str:
    walker = latexwalker.LatexWalker(source, _get_parser_context(), tolerant_parsing=True)
    return str(converter.nodelist_to_text(walker.get_latex_nodes()[0]))


@cache
def _get_parser_context() -> Any:
    signatures = _TEXT_MACROS | _SILENT_MACROS | dict.fromkeys((*_HEADING_MACROS, "title"), "*[{")
    context = latexwalker.get_default_latex_context_db()
    macros = [macrospec.MacroSpec(name, signature) for name, signature in signatures.items()]
    context.add_context_category("lsa", macros=macros, prepend=True)
    return context


@cache
def _get_field_converter() -> Any:
    return _create_converter([])


def _create_converter(titles: list[str]) -> Any:
    """Return a converter that marks sections, and appends each title to `titles`."""

    # pylatexenc passes the converter by the parameter name `l2tobj`.
    def convert_argument(node: Any, l2tobj: Any) -> str:
        arguments = node.nodeargd.argnlist[-1:] if node.nodeargd else []
        text = str(l2tobj.nodelist_to_text(list(filter(None, arguments))))
        if node.macroname == "title":
            titles.append(text)
        if node.macroname in _HEADING_MACROS:
            return f"\n\n{create_section_marker(text)}{text}\n\n"
        return text if node.macroname in ("texttt", "textsf", "mbox", "textcolor") else f" {text} "

    def convert_verbatim(node: Any) -> str:
        return str(getattr(node.nodeargd, "verbatim_text", ""))

    text_macros = (*_TEXT_MACROS, *_HEADING_MACROS, "title")
    context = latex2text.get_default_latex_context_db()
    context.add_context_category(
        "lsa",
        macros=[
            *(latex2text.MacroTextSpec(name, convert_argument) for name in text_macros),
            *(latex2text.MacroTextSpec(name, discard=True) for name in _SILENT_MACROS),
            *(latex2text.MacroTextSpec(name, name) for name in ("TeX", "LaTeX", "BibTeX")),
            latex2text.MacroTextSpec("verb", convert_verbatim),
        ],
        environments=[latex2text.EnvironmentTextSpec("verbatim", convert_verbatim)],
        prepend=True,
    )
    return latex2text.LatexNodes2Text(context)
