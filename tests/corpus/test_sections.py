from hypothesis import given
from hypothesis import strategies as st

from lsa.corpus.extraction import extract_text

MANUAL_PAGE = """<title>Birds</title><nav>Home About</nav><div class="sidebar">Recent posts</div>
<div role="main"><section id="waders"><span id="old"></span>
<h1>Waders<a href="#waders">¶</a></h1><p>They wade.</p><aside>A footnote.</aside>
<dl><dt id="Heron">class Heron<a href="#Heron">¶</a></dt><dd><p>Tall.</p>
<dl><dt id="Heron.fish">fish()</dt><dt id="Heron.hunt">hunt()</dt><dd>Spears it.</dd></dl>
<p>Also grey.</p></dd></dl><p>More waders.</p>
<h2><a name="gulls"></a>Gulls</h2>Loud.<h2>Terns</h2>Fast.</section></div><footer>Legal</footer>"""


def get_sections(data, name):
    """Return the label, anchor and words of each section."""
    content = extract_text(data.encode() if isinstance(data, str) else data, name)
    stops = [*(section.offset for section in content.sections[1:]), None]
    return [
        (label, anchor, " ".join(content.text[offset:stop].split()))
        for (offset, label, anchor), stop in zip(content.sections, stops, strict=False)
    ]


def test_html_sections_start_at_headings_and_definitions():
    assert get_sections(MANUAL_PAGE, "a.html") == [
        ("Waders", "waders", "Waders They wade. A footnote."),
        ("class Heron", "Heron", "class Heron Tall."),
        ("fish()", "Heron.fish", "fish() hunt() Spears it."),
        ("class Heron", "Heron", "Also grey."),
        ("Waders", "waders", "More waders."),
        ("Gulls", "gulls", "Gulls Loud."),
        ("Terns", "", "Terns Fast."),
    ]
    assert extract_text(MANUAL_PAGE.encode(), "a.html").text.startswith("Waders\n\nThey wade.")


def test_html_without_a_main_landmark_loses_only_its_boilerplate():
    page = """<header><h1>Tides</h1></header><nav><nav>Home</nav></nav><aside>Advert</aside>
    <ul class="menu"><li><a href="/a">Archive</a></ul><div class="sidebar">A boxed remark.</div>
    <article>The moon pulls the sea.<footer>By Ann</footer></article><div id="footer">Legal</div>"""
    text = extract_text(page.encode(), "a.html").text
    assert " ".join(text.split()) == "Tides A boxed remark. The moon pulls the sea. By Ann"
    assert extract_text(b"<main></main><nav>Only contents</nav>", "a.html").text == "Only contents"


def test_markdown_sections_exclude_code_comments():
    page = "Intro\n\n# One *\ntext\n```\n# comment\n```\n\nTwo\n---\nmore"
    assert get_sections(page, "a.md") == [
        ("One *", "", "One * text # comment"),
        ("Two", "", "Two more"),
    ]


def test_underlined_headings_are_sections():
    page = "=====\nTitle\n=====\n\nprose\n----------------------------\n\n:mod:`io` use\n"
    page = (page + "~~~~~~~~~~~~~\nend").replace("\n", "\r\n")
    for name in ("a.rst", "a.txt"):
        assert [label for label, _, _ in get_sections(page, name)] == ["Title", "io use"]
    assert get_sections(page, "a.c") == []


def test_office_headings_pages_slides_and_sheets_are_sections(samples):
    book = samples.create_epub("Saga", "</p><h1>Dawn</h1><p>early</p><h2>Dusk</h2><p>late")
    assert get_sections(book, "a.epub")[-2:] == [
        ("Dawn", "", "Dawn early"),
        ("Dusk", "", "Dusk late"),
    ]
    for data, unit in [(samples.create_pdf, "page"), (samples.create_pptx, "slide")]:
        expected = [(f"{unit} 1", "", "one"), (f"{unit} 3", "", "three")]
        assert get_sections(data("one", "", "three"), "a") == expected
    workbook = samples.create_xlsx(A=[["wren"]], B=[["rook"]])
    assert get_sections(workbook, "a.xlsx") == [
        ("sheet 1", "", "A wren"),
        ("sheet 2", "", "B rook"),
    ]


def test_split_section_keeps_anchors_and_leading_text(write, read_sources, samples):
    write({"a.html": "Lead<h2 id=x>One</h2>1<h2>Two</h2>2", "b.txt": "plain"})
    write({"c.pdf": samples.create_pdf("one", "two")})
    documents = read_sources(".", split="section").documents
    assert [(d.id, d.location, d.text, d.sections) for d in documents] == [
        ("a.html#1", "", "Lead", ()),
        ("a.html#2", "One", "One\n\n1", ((0, "One", "x"),)),
        ("a.html#3", "Two", "Two\n\n2", ((0, "Two", ""),)),
        ("b.txt", "", "plain", ()),
        ("c.pdf#1", "page 1", "one", ()),
        ("c.pdf#2", "page 2", "two", ()),
    ]


HTML_TOKENS = ["<h1>", "</h1>", "<dl>", "</dl>", "<dt id=a>", "<dd>", "<pre>", "<nav>", "<main>"]
HTML_TOKENS += ["<a href='#b'>", "</a>", "<table>", "<br>", "word", "\xad", "😀", " ", "\n"]


@given(st.lists(st.sampled_from(HTML_TOKENS), max_size=25))
def test_section_offsets_ascend_and_no_marker_remains(tokens):
    content = extract_text(f"<title>t</title>{''.join(tokens)}".encode(), "a.html")
    offsets = [section.offset for section in content.sections]
    assert offsets == sorted(set(offsets))
    assert all(content.text[offset].strip() for offset in offsets)
    assert not set(content.text) & set("\ufdd0\ufdd1\ufdd2\ue001\ue002")
