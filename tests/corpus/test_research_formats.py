import pytest

from lsa.corpus.extraction import extract_text

REFERENCE_FILES = {
    "a.ris": "TY  - JOUR\r\nAU  - Müller, A\r\nAU  - Lee, B\r\nTI  - Owls\r\nAB  - Owls hunt\r\n"
    "at night.\r\nPY  - 2020/01/02/\r\nER  -\r\n\r\nTY - BOOK\r\nT1 - Rooks\r\n",
    "pubmed.txt": "\nPMID- 1\nDP  - 2020 Jan\nTI  - Owls\nAB  - Owls hunt\n      at night.\n"
    "FAU - Müller, Ann\nAU  - Müller, A\nAU  - Lee, B\n\nPMID- 2\nTI  - Rooks\n",
    "savedrecs.txt": "FN Clarivate Analytics\nVR 1.0\nPT J\nAU Müller, A\n   Lee, B\nTI Owls\n"
    "AB Owls hunt\n   at night.\nPY 2020\nER\n\nPT J\nTI Rooks\nER\n\nEF\n",
    "a.bib": r'@article{k, author={M{\"u}ller, A and Lee, B}, Title="{O}wls", year=2020,'
    "\n abstract={Owls hunt\n at~night.}}\n@book{k, title={Rooks}}",
}


@pytest.mark.parametrize("name", REFERENCE_FILES)
def test_each_reference_is_a_document(write, read_sources, name):
    write({name: REFERENCE_FILES[name]})
    first, second = read_sources(".").documents
    assert (first.id, first.title, first.location) == (f"{name}#1", "Owls", "reference 1")
    assert first.text == "Owls hunt at night.\n\nMüller, A; Lee, B"
    assert (first.metadata["year"], first.metadata["authors"]) == (2020, "Müller, A; Lee, B")
    assert second.title == "Rooks"


@pytest.mark.parametrize("name", ["a.ris", "export.txt"])
@pytest.mark.parametrize("separator", ["  - ", "\xa0\xa0-\xa0", "  \u2013 ", "\u2009\u2009\u2212 "])
def test_ris_separators_may_be_typographic(write, read_sources, name, separator):
    record = "TY|JOUR\nTI|{}\nAB|Counted\nUK \u2013 wide.\n PY|2020\nER|\n".replace("|", separator)
    write({name: f"Provider: JSTOR\n\n{record.format('Owls')}\ufeff{record.format('Rooks')}"})
    documents = read_sources(name).documents
    assert [(d.title, d.text, d.metadata["year"]) for d in documents] == [
        (title, "Counted UK \u2013 wide.", 2020) for title in ("Owls", "Rooks")
    ]


def test_invalid_bibtex_entry_is_reported(write, read_sources):
    write({"a.bib": "@book{a, title={Owls\n\n@book{b, title={50% of {R}ooks & crows}}"})
    result = read_sources("a.bib")
    assert [document.title for document in result.documents] == ["50% of Rooks & crows"]
    assert result.skipped[0].detail == "line 1: it is not a valid entry"


def test_latex_gives_plain_spellings_and_sections():
    source = r"""\documentclass{article}\usepackage{url}\title{Schr\"{o}dinger}\begin{document}
    \section{R\'esum\'e}\label{s} na\"\i ve {DNA}se hy\-phen \cite[p. 2]{key} % comment
    \href{http://x/a%20b}{link}\footnote{note} \begin{lstlisting}5 % 2\end{lstlisting}"""
    content = extract_text(source.encode(), "a.tex")
    assert " ".join(content.text.split()) == "Schrödinger Résumé naïve DNAse hyphen link note 5 % 2"
    assert (content.title, content.sections[0].label) == ("Schrödinger", "Résumé")


SUBTITLE_FILES = {
    "a.srt": "1\r\n00:00:01,000 --> 00:00:03,000\r\n<i>Owls</i> hunt\r\n\r\n"
    "2\r\n01:02:03,500 --> 01:02:05,000\r\nmice & voles\r\n",
    "a.vtt": "WEBVTT\nKind: captions\n\nintro\n00:01.000 --> 00:03.000 align:start\n"
    "Owls<00:00:02.000><c> hunt</c>\n\nNOTE checked\nby Ann\n\ncue-2\n"
    "01:02:03.500 --> 01:02:05.000\nOwls hunt\nmice &amp; voles\n",
}


@pytest.mark.parametrize("name", SUBTITLE_FILES)
def test_subtitles_give_speech_located_by_time(name):
    content = extract_text(SUBTITLE_FILES[name].encode(), name)
    assert content.text == "Owls hunt\nmice & voles"
    assert content.sections == ((0, "00:00:01", ""), (10, "01:02:03", ""))


@pytest.mark.parametrize("name", ["a.tex", "a.bib", "a.ris", "a.srt"])
def test_unparsable_file_is_read_as_plain_text(name):
    source = "Notes on owls " + "{" * 2000
    assert extract_text(source.encode(), name).text == source
