"""The page in headless Chromium, as a static report and as served by `lsa serve`."""

import shutil
import socket
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
import uvicorn

from lsa import Document, Index, report
from lsa.explore.sample import sample_documents
from lsa.plots import report_data
from lsa.server.http_app import create_app

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
both_sources = pytest.mark.parametrize("served", [False, True], ids=["static", "served"])

ARTICLES = Path(__file__).parents[2] / "corpora" / "articles"
MARKUP = "</script><!--<img src=x onerror=window.hacked=1><b>$style</b>"
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report") / "articles"
    shutil.copytree(ARTICLES, directory)
    for n in range(25):
        shutil.copy(directory / "cars" / "brakes.txt", directory / "cars" / f"brakes-copy{n}.txt")
    (directory / "photo.bin").write_bytes(bytes(range(256)))
    title = MARKUP.replace("<", "&lt;")
    (directory / "odd #1.html").write_text(
        f"<title>{title}</title><p>{title} rocket orbit moon</p>"
    )
    return Index.build(directory)


@pytest.fixture(scope="module")
def news_index():
    """130 records that mention a harbour, and four more whose last words differ."""
    filler = " ".join(f"filler{n}" for n in range(100))
    endings = ["Warner bought it", "the war ended", "mobile phones sell", "phones are mobile, CAFÉ"]
    texts = [f"harbour ship{n} cargo{n % 7} crew{n % 5}" for n in range(130)]
    texts += [
        f"Story {n}\n\n{' '.join(f'{w}x{n}' for w in filler.split())} {e}"
        for n, e in enumerate(endings)
    ]
    return Index.build(
        Document(f"data/news#{n}", text, metadata={"year": 2000 + n % 2, "owner": "kim"})
        for n, text in enumerate(texts)
    )


def start_server(app, stack):
    """Run `app` on a free loopback port until `stack` closes, and return its URL."""
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    stack.callback(thread.join)
    stack.callback(setattr, server, "should_exit", True)
    return f"http://127.0.0.1:{listener.getsockname()[1]}/"


@pytest.fixture
def open_page(browser, tmp_path):
    """Open an index's page. It must log no error, and request nothing outside its own URL."""
    page, errors, request_urls, base_urls = browser.new_page(), [], [], []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("request", lambda request: request_urls.append(request.url))

    def open_index(index, served=False, token=None, width=1280, **options):
        if served:
            base_urls.append(start_server(create_app(index, token=token), stack))
        else:
            base_urls.append(Path(report(index, tmp_path / "report.html", **options).path).as_uri())
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(base_urls[-1] + (f"#token={token}" if token else ""))
        expect(page.locator("#overview")).to_contain_text("distinct term")
        return page

    with ExitStack() as stack:
        yield open_index
        page.close()
    assert not errors
    assert all(url.startswith(tuple(base_urls)) for url in request_urls)


def get_position(page, title):
    """Return the window coordinates of a document's dot."""
    script = "title => explorer.map.getPixel(explorer.overview.map.titles.indexOf(title))"
    x, y = page.evaluate(script, title)
    box = page.locator("#map").bounding_box()
    return box["x"] + x, box["y"] + y


def capture_map(page):
    page.evaluate("() => new Promise(requestAnimationFrame)")
    return page.evaluate("document.getElementById('map').toDataURL()")


def run_query(page, query):
    """Type `query`, and return the locator of the results' titles."""
    page.fill("#filter", query)
    page.wait_for_function(
        "query => explorer.results?.key === JSON.stringify([query, []])", arg=query
    )
    return page.locator("#panel .row .name")


@both_sources
def test_hover_shows_the_title_and_click_shows_the_neighbours(open_page, index, served):
    page = open_page(index, served)
    page.mouse.move(*get_position(page, "Apollo 11"))
    expect(page.locator("#tooltip strong")).to_have_text("Apollo 11")
    page.mouse.click(*get_position(page, "Apollo 11"))
    expect(page.locator("#panel h3")).to_have_text("Apollo 11")
    hits = index.similar(next(id for id in index.ids if "apollo" in id), top=3)
    assert page.locator("#panel h4 ~ .row .name").all_inner_texts()[:3] == [h.title for h in hits]


@both_sources
def test_back_and_reload_restore_the_view_and_the_focus(open_page, index, served):
    page = open_page(index, served)
    heading, row = page.locator("#panel h3"), page.locator("#panel .row").first
    run_query(page, "sourdough")
    title = row.locator(".name").inner_text()
    row.press("Enter")
    expect(heading).to_have_text(title)
    expect(heading).to_be_focused()
    neighbour = page.locator("#panel h4 ~ .row .name").first
    neighbour_title = neighbour.inner_text()
    neighbour.click()
    expect(heading).to_have_text(neighbour_title)
    page.reload()
    expect(page.locator("#overview")).to_contain_text("distinct term")
    expect(heading).to_have_text(neighbour_title)
    page.click("#panel .back")
    expect(heading).to_have_text(title)
    page.go_back()
    expect(page.locator("#filter")).to_have_value("sourdough")
    expect(row).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#filter")).to_have_value("")


@both_sources
def test_a_document_is_shown_whole_without_repeating_its_title(open_page, news_index, served):
    page = open_page(news_index, served)
    run_query(page, "war").first.click()
    expect(page.locator("#panel h3")).to_have_text("Story 1")
    assert page.inner_text("#panel .text") == news_index.document("data/news#131").text[9:]
    expect(page.locator("#panel .text mark").last).to_be_in_viewport()


@pytest.mark.parametrize(
    ("query", "titles"),
    [
        ("mobile phones", ["Story 2", "Story 3"]),
        ('"mobile phones"', ["Story 2"]),
        ("phones -cafe", ["Story 2"]),
        ("war", ["Story 1"]),
        ("war*", ["Story 1", "Story 0"]),
        ("warne", ["Story 0"]),
        ("data", []),
        ("c++ [", []),
    ],
)
def test_the_static_filter_matches_whole_words_of_the_whole_text(
    open_page, news_index, query, titles
):
    assert sorted(run_query(open_page(news_index), query).all_inner_texts()) == sorted(titles)


def test_a_partial_filter_says_so(open_page, news_index, monkeypatch):
    monkeypatch.setattr(report_data, "TEXT_BUDGET", 6_000)
    monkeypatch.setattr(report_data, "sample_documents", partial(sample_documents, size=133))
    page = open_page(news_index)
    expect(page.locator("#overview")).to_contain_text("a random sample of 133")
    run_query(page, "story").first.click()
    expect(page.locator("#panel .notice")).to_contain_text("only the start")
    page.go_back()
    expect(page.locator("#panel .notice")).to_contain_text("sample of 133")
    expect(page.locator("#panel .notice")).to_contain_text("long documents")


@both_sources
def test_long_lists_continue(open_page, news_index, served):
    page = open_page(news_index, served)
    rows = run_query(page, '"harbour"')
    for count in (50, 100):
        expect(rows).to_have_count(count)
        page.click("#panel .more")
    expect(rows).to_have_count(130)
    assert len(set(rows.all_inner_texts())) == 130
    expect(page.locator("#panel .row").nth(100)).to_be_focused()


@both_sources
def test_a_group_is_zoomed_into_view_and_does_not_limit_a_search(open_page, index, served):
    page = open_page(index, served)
    unfiltered = capture_map(page)
    page.locator("#directories button", has_text="weather").click()
    expect(page.locator("#status")).to_have_text("7 of 68 documents")
    expect(page.locator("#map")).to_be_in_viewport(ratio=0.9)
    assert capture_map(page) != unfiltered
    assert page.evaluate("explorer.map.viewport.zoom") > 1
    assert page.evaluate(
        "explorer.group.members.every(n => explorer.map.isInView(explorer.map.getPixel(n)))"
    )
    assert "ourdough" in run_query(page, "sourdough").first.inner_text()


@both_sources
def test_copies_do_not_crowd_out_the_neighbours(open_page, index, served):
    page = open_page(index, served)
    page.locator("#duplicates .example").first.click()
    expect(page.locator("#panel")).to_contain_text("Copies: 20 of 25")
    titles = page.locator("#panel h4 ~ .row .name").all_inner_texts()
    assert len(set(titles) - {page.inner_text("#panel h3")}) == 6


@both_sources
def test_a_narrow_screen_shows_results_and_duplicates(open_page, index, served):
    page = open_page(index, served, width=390)
    first_result = run_query(page, "rocket").first
    expect(first_result).to_be_in_viewport()
    first_result.click()
    expect(page.locator("#panel h3")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("#duplicates td").first.bounding_box()["width"] > 300


def test_a_served_long_document_shows_the_hit_and_continues(open_page):
    text = "Log\n\n" + "An ordinary day. " * 15_000 + "\n\nThen a walrus appeared."
    page = open_page(Index.build([text, "a cat"]), served=True)
    run_query(page, "walrus").first.click()
    expect(page.locator("#panel .text .notice")).to_contain_text("a walrus appeared")
    page.click("#panel .text .more")
    expect(page.locator("#panel .text > mark").last).to_have_text("walrus")


def test_a_static_report_links_to_the_file(open_page, index):
    page = open_page(index)
    page.mouse.click(*get_position(page, MARKUP))
    url = page.locator("#panel .source a").evaluate("link => link.href")
    assert Path.from_uri(url) == Path(next(id for id in index.ids if "odd" in id)).resolve()


def test_a_static_report_shows_the_requested_fields(open_page, news_index):
    page = open_page(news_index, fields=["year"])
    run_query(page, "war").first.click()
    expect(page.locator("#panel dl")).to_have_text("year2001")


def test_the_served_page_filters_by_field_and_sends_its_token(open_page, news_index):
    page = open_page(news_index, served=True, token="0123456789abcdef")
    assert "token" not in page.url
    page.select_option("[name=field]", "year")
    page.fill("[name=value]", "2001")
    page.press("[name=value]", "Enter")
    expect(page.locator("#panel h4")).to_have_text("50 of 67 documents")
    page.fill("#filter", "phones")
    expect(page.locator("#panel .row .name").first).to_have_text("Story 3")
    expect(page.locator("#panel mark").first).to_have_text("phones")
    expect(page.locator("#panel")).not_to_contain_text("Story 2")
    page.click(".chip")
    expect(page.locator("#panel")).to_contain_text("Story 2")


def test_zoom_keeps_the_dot_under_the_pointer_and_drag_moves_it(open_page, index):
    page = open_page(index)
    (x, y), other = get_position(page, "Apollo 11"), get_position(page, "Influenza")
    page.mouse.move(x, y)
    page.mouse.wheel(0, -400)
    capture_map(page)
    assert get_position(page, "Apollo 11") == pytest.approx((x, y), abs=3)
    assert abs(get_position(page, "Influenza")[0] - x) > 2 * abs(other[0] - x)
    page.mouse.down()
    page.mouse.move(x + 12, y + 8)
    page.mouse.up()
    assert get_position(page, "Apollo 11") == pytest.approx((x + 12, y + 8), abs=3)
    expect(page.locator("#panel h3")).to_have_count(0)
    page.click("#zoom-reset")
    assert get_position(page, "Influenza") == other


@both_sources
def test_markup_in_a_title_or_query_stays_text(open_page, index, served):
    page = open_page(index, served, title=MARKUP)
    expect(page.locator("h1")).to_have_text("articles" if served else MARKUP)
    page.mouse.click(*get_position(page, MARKUP))
    expect(page.locator("#panel h3")).to_have_text(MARKUP)
    expect(page.locator("#panel .text")).to_contain_text(MARKUP)
    expect(run_query(page, MARKUP).first).to_have_text(MARKUP)
    assert page.evaluate("window.hacked") is None
    assert page.locator("img, b").count() == 0


def test_the_sections_describe_the_index(open_page, index):
    page = open_page(index)
    expect(page.locator("#spectrum svg")).to_contain_text(f"k = {len(index.singular_values)}")
    expect(page.locator("#duplicates tbody")).to_contain_text("brakes-copy0.txt")
    expect(page.locator("#skipped tbody")).to_contain_text("photo.bin")
    expect(page.locator("#directories tbody")).to_contain_text("recipe")
    assert page.evaluate("document.documentElement.scrollWidth") == 1280
    example = page.locator("#topics .example").first
    example.click()
    expect(page.locator("#panel h3")).to_have_text(example.inner_text())
    assert "random sample" not in page.inner_text("body")


def test_a_report_without_excerpts_searches_names_only(open_page, index):
    page = open_page(index, excerpts=False)
    expect(run_query(page, "apollo")).to_have_count(1)
    expect(page.locator("#panel .notice")).to_contain_text("only names")


@pytest.mark.parametrize(
    ("texts", "query"), [(["猫が魚を食べる"], "魚"), (["a cat", "a cat", "the"], "cat")]
)
def test_a_tiny_corpus_has_a_map_and_a_filter(open_page, texts, query):
    page = open_page(Index.build(texts))
    page.mouse.click(*get_position(page, texts[0]))
    expect(page.locator("#panel h3")).to_have_text(texts[0])
    expect(run_query(page, query).first).to_have_text(texts[0])


@both_sources
def test_an_index_without_components_has_no_map(open_page, served):
    page = open_page(Index.build(["cat", "dog"], min_df=2), served)
    expect(page.locator("#overview")).to_contain_text("no latent components")
    assert page.is_visible("#filter") == served


def test_a_near_copy_is_never_shown_as_100_percent(open_page):
    words = [f"w{n}" for n in range(400)]
    page = open_page(Index.build([" ".join(words), " ".join([*words[1:], "other"])]))
    expect(page.locator("#duplicates td").nth(2)).to_have_text("99%")
