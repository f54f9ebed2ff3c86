"""Extract the main content and sections of HTML pages, and the character data of XML."""

import re
from urllib.parse import unquote
from xml.parsers import expat

from selectolax.lexbor import LexborHTMLParser, LexborNode

from lsa.corpus.content import ExtractedText, drop_placeholder_title, strip_base64
from lsa.corpus.format_detection import get_extension
from lsa.corpus.sections import create_section_marker

_HIDDEN_TAGS = ["script", "style", "template", "svg", "iframe", "noembed", "noframes", "rp", "rt"]
_HIDDEN_XML_TAGS = ("script", "style", "metadata")
_HEADINGS = "h1,h2,h3,h4,h5,h6"
# Line breaks in HTML source are insignificant, so private-use characters mark real ones.
_PARAGRAPH_BREAK, _LINE_BREAK = "\ue001", "\ue002"
_SELECTORS_BY_SEPARATOR = {
    _PARAGRAPH_BREAK: "address,article,aside,blockquote,center,details,div,dl,fieldset,figure,"
    f"footer,form,header,hr,main,nav,ol,p,pre,section,table,ul,{_HEADINGS}",
    _LINE_BREAK: "caption,dd,dt,figcaption,legend,li,option,summary,tr",
    " ": "button,img,input,label,select,td,textarea,th",
}
# XHTML allows <script/>, which an HTML parser treats as a start tag that is never closed.
_SELF_CLOSED_TAGS = re.compile(r"<(?i:script|style|title|iframe|textarea)\b[^<>]*+(?<=/)>")

# ARIA landmarks. Inside an article or section, <aside> and <footer> are content.
_LANDMARKS = (
    "nav,[role=navigation],[role=banner],[role=search],[role=contentinfo],[role=complementary],"
    ":is(aside,footer):not([role],article *,section *,blockquote *,figure *)"
)
# The conventional names of the same regions, in pages that have no main landmark.
_NAMED_FOOTERS = "div:is(#footer,.footer):not(.section)"
_NAMED_MENUS = "header,:is(div,table,td,ul):is({})".format(
    ",".join(
        f"#{name},.{name}"
        for name in (
            *("breadcrumb", "breadcrumbs", "header", "menu", "nav", "navbar", "navfooter"),
            *("navheader", "navigation", "related", "sidebar", "sphinxsidebar", "toc"),
        )
    )
)
_MAX_REGIONS = 100  # Measuring unclosed, nested regions would otherwise take quadratic time.


def extract_html(markup: str, name: str) -> ExtractedText:
    tree, title = _parse_page(markup)
    if tree.body is None:
        return ExtractedText("", title)
    roots = _select_main_content(tree.body)
    for root in roots:
        _mark_sections(root)
    return ExtractedText("\n\n".join(map(_render_text, roots)), title)


def render_html(markup: str) -> ExtractedText:
    """Return all the visible text of an HTML fragment, such as the body of a message."""
    tree, title = _parse_page(markup)
    return ExtractedText(_render_text(tree.body) if tree.body else "", title)


def _parse_page(markup: str) -> tuple[LexborHTMLParser, str]:
    tree = LexborHTMLParser(_SELF_CLOSED_TAGS.sub("", markup))
    tree.strip_tags(_HIDDEN_TAGS)
    title = drop_placeholder_title(node.text()) if (node := tree.css_first("title")) else ""
    if not title and (node := tree.css_first("h1")):
        title = node.text().removesuffix("¶")
    return tree, title


def _select_main_content(body: LexborNode) -> list[LexborNode]:
    """Remove menus, sidebars and footers, and return the elements that have the content."""
    main = ":is(main,[role=main])"
    roots = [node for node in body.css(f"{main}:not({main} *)") if _count_characters(node)]
    for root in roots or [body]:
        regions = root.css(_LANDMARKS if roots else f"{_LANDMARKS},{_NAMED_FOOTERS}")[:_MAX_REGIONS]
        if not roots:
            regions += filter(_is_mostly_links, body.css(_NAMED_MENUS)[:_MAX_REGIONS])
        # A region that has nearly all the text is a misused wrapper, or all that the page has.
        max_count = _count_characters(root) * 0.9
        for node in {n.mem_id: n for n in regions if _count_characters(n) < max_count}.values():
            node.decompose(recursive=False)
    return roots or [body]


def _count_characters(node: LexborNode) -> int:
    return len(node.text(strip=True))


def _is_mostly_links(node: LexborNode) -> bool:
    return 2 * sum(map(_count_characters, node.css("a[href]"))) > _count_characters(node)


def _mark_sections(root: LexborNode) -> None:
    """Start a section at each heading and at each definition that has an id."""
    heading_marker = ""
    markers_by_list: dict[int, str] = {}  # The latest definition of each <dl>.
    for node in root.css(f"{_HEADINGS},dt[id]"):
        anchor = _find_anchor(node)
        for link in node.css("a[href^='#']"):
            if not any(map(str.isalnum, link.text())):  # A permalink symbol, such as ¶.
                link.decompose(recursive=False)
        marker = create_section_marker(node.text(), anchor)
        if node.tag != "dt" or node.parent is None:
            heading_marker = marker or heading_marker
        elif (previous := _get_previous_element(node)) and previous.tag == "dt" and previous.id:
            continue  # Consecutive terms share one description.
        else:
            if node.parent.mem_id not in markers_by_list:  # The enclosing section resumes after it.
                ancestor = node.parent.parent
                while ancestor and ancestor.mem_id not in markers_by_list:
                    ancestor = ancestor.parent
                enclosing_marker = markers_by_list[ancestor.mem_id] if ancestor else heading_marker
                node.parent.insert_after(enclosing_marker)
            markers_by_list[node.parent.mem_id] = marker
        (node.first_child or node).insert_before(marker)


def _find_anchor(heading: LexborNode) -> str:
    """Return the id of a heading, of a target in it or just before it, or of its container."""
    target = heading if heading.id else heading.css_first("a[name],[id]")
    if target is None and (link := heading.css_first("a[href^='#']:not(.toc-backref)")):
        return unquote((link.attributes["href"] or "")[1:])
    if target is None:
        previous = _get_previous_element(heading)
        is_empty = previous is not None and not previous.text(strip=True)
        candidates = [heading.parent if previous is None or is_empty else None]
        candidates += [previous] if is_empty else []
        target = next((n for n in candidates if n and (n.id or "name" in n.attributes)), None)
    return (target.id or target.attributes.get("name") or "") if target else ""


def _get_previous_element(node: LexborNode) -> LexborNode | None:
    previous = node.prev
    while previous is not None and not previous.is_element_node:
        previous = previous.prev
    return previous


def _render_text(root: LexborNode) -> str:
    for node in root.css("br"):
        node.insert_after(_LINE_BREAK)
    for node in root.css("pre"):
        for child in [child for child in node.traverse(include_text=True) if child.is_text_node]:
            if "\n" in (text := child.text_content or ""):
                child.replace_with(text.replace("\n", _LINE_BREAK))
    for separator, selector in _SELECTORS_BY_SEPARATOR.items():
        for node in root.css(selector):
            node.insert_before(separator)
            node.insert_after(separator)
    paragraphs = (
        "\n".join(filter(None, map(str.strip, paragraph.split(_LINE_BREAK))))
        for paragraph in " ".join(root.text().split()).split(_PARAGRAPH_BREAK)
    )
    return strip_base64("\n\n".join(filter(None, paragraphs)))


def extract_xml(markup: str, name: str) -> ExtractedText:
    try:
        text, attribute_text = _parse_xml(markup.lstrip())
    except expat.ExpatError:
        return render_html(markup)
    if "</" in text or "/>" in text:  # Feeds and exports contain escaped HTML.
        return render_html(text)
    # Some XML stores all its data in attributes; in SVG they are only geometry.
    return ExtractedText(strip_base64(text or attribute_text * (get_extension(name) != "svg")))


def _parse_xml(markup: str) -> tuple[str, str]:
    """Return the character data, and the values of the attributes."""
    fragments: list[str] = []
    values: list[str] = []
    hidden_stack = [False]

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        hidden_stack.append(hidden_stack[-1] or tag in _HIDDEN_XML_TAGS)
        values.extend(value for key, value in attributes.items() if not key.startswith("xmlns"))
        fragments.append("\n")

    def end_element(tag: str) -> None:
        hidden_stack.pop()
        fragments.append("\n")

    def add_characters(text: str) -> None:
        if not hidden_stack[-1]:
            fragments.append(text)

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start_element, end_element
    parser.CharacterDataHandler = add_characters
    parser.Parse(markup, True)
    lines = filter(None, map(str.strip, "".join(fragments).split("\n")))
    return "\n".join(lines), "\n".join(values)
