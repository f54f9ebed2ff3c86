"""The JSON API and its safeguards, in process, and `lsa serve` on a loopback port."""

import json
import re
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from fastapi.testclient import TestClient

from lsa import Document, Index
from lsa.errors import InputError
from lsa.server import queries
from lsa.server.http_app import create_app

TOKEN = "0123456789abcdef"


def create_client(index, **options):
    return TestClient(create_app(index, **options), base_url="http://127.0.0.1")


@pytest.fixture
def client(index):
    return create_client(index)


def get_json(client, endpoint, **parameters):
    response = client.get(f"/api/{endpoint}", params=parameters)
    assert response.status_code == 200, response.text
    return response.json()


def test_search_returns_the_hits_of_the_library_page_by_page(client, index):
    expected = index.search("rocket", top=100)
    pages = [get_json(client, "search", query="rocket", top=2, offset=n) for n in range(0, 8, 2)]
    hits = [hit for page in pages for hit in page["hits"]]
    assert [(h["id"], h["rank"], h["snippet"], h["passage"]) for h in hits] == [
        (h.id, h.rank, h.snippet, h.passage) for h in expected
    ]
    assert [page["has_more"] for page in pages] == [len(expected) > n for n in (2, 4, 6, 8)]


def test_search_filters_by_field_and_reports_notices(client):
    response = get_json(client, "search", query="rocket zzzqqq", where=["year>1900", "year<2000"])
    assert [hit["metadata"] for hit in response["hits"]] == [{"year": 1969, "day": "1969-07-20"}]
    assert "zzzqqq" in response["notices"][0]


def test_similar_and_compare_agree_with_the_library(client, index):
    hits = get_json(client, "similar", id="old")["hits"]
    assert [(h["id"], h["score"]) for h in hits] == [(h.id, h.score) for h in index.similar("old")]
    body = {"rows": [{"id": "old"}, {"text": "cat in a barn"}], "columns": [{"id": "docs/cat.txt"}]}
    scores = client.post("/api/compare", json=body).json()["scores"]
    expected = index.compare(["old", "cat in a barn"], ["docs/cat.txt"])
    np.testing.assert_allclose(scores, np.asarray(expected))


def test_distinct_neighbours_group_any_number_of_copies():
    texts = ["red apple pie"] * 150 + ["red apple tart with cream"] * 2 + ["apple juice"]
    texts += [f"car{n}" for n in range(300)]
    response = get_json(create_client(Index.build(texts)), "similar", id="0", distinct=True)
    assert len(response["copies"]) == 149
    assert {h["id"]: h["copies"] for h in response["hits"]} == {"150": ["151"], "152": []}


def test_a_document_is_read_in_parts_that_split_no_character(index):
    parts, offset = [], 0
    while offset is not None:
        response = queries.read_document(index, "docs/manual.md", None, offset, max_bytes=5)
        parts.append(response.text)
        offset = response.next_offset
    assert "".join(parts) == index.document("docs/manual.md").text


def test_a_section_is_read_by_name(client):
    text = get_json(client, "document", id="docs/manual.md", section="Repair")["text"]
    assert "gasket" in text and "Unpack" not in text
    assert client.get("/api/document?id=docs/manual.md&section=Other").status_code == 404


def test_info_documents_and_openapi_describe_the_index_and_the_api(client):
    info = get_json(client, "info")
    assert (info["documents"], info["fields"]["year"]) == (7, "int")
    listing = get_json(client, "documents", where="year>2000")
    assert listing == {
        "documents": [{"id": "new", "title": "A reusable rocket landed."}],
        "total": 1,
    }
    endpoints = ["search", "similar", "compare", "document", "documents", "info"]
    assert list(client.get("/openapi.json").json()["paths"]) == [f"/api/{e}" for e in endpoints]


def test_the_overview_follows_the_index(client, index):
    assert "old" in get_json(client, "overview")["map"]["ids"]
    index.remove("old")
    assert "old" not in get_json(client, "overview")["map"]["ids"]


def test_an_empty_index_is_served(tmp_path):
    client = create_client(Index.create(tmp_path / "empty"))
    assert get_json(client, "search", query="cat")["hits"] == []
    assert get_json(client, "overview")["map"] is None


def test_no_request_names_a_file_on_disk(client, tmp_path):
    (tmp_path / "private.txt").write_text("The cat chased a mouse through the barn.")
    for id in ("private.txt", str(tmp_path / "private.txt"), "./docs/cat.txt", "\0"):
        responses = [
            client.get("/api/similar", params={"id": id}),
            client.get("/api/document", params={"id": id}),
            client.post("/api/compare", json={"rows": [{"id": id}]}),
        ]
        assert [response.status_code for response in responses] == [404] * 3
    body = {"rows": [{"text": "private.txt"}], "columns": [{"id": "docs/cat.txt"}]}
    assert client.post("/api/compare", json=body).json()["scores"][0][0] < 0.1


def test_a_document_comes_from_the_index_and_not_from_its_file(client, docs):
    before = get_json(client, "similar", id="docs/cat.txt")
    (docs / "cat.txt").write_text("rocket orbit")
    assert "mouse" in get_json(client, "document", id="docs/cat.txt")["text"]
    assert get_json(client, "similar", id="docs/cat.txt") == before


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:8350", 200), ("[::1]:8350", 200), ("other.test", 400), ("localhost.test", 400)],
)
def test_the_host_header_is_checked(client, host, status):
    for path in ("/", "/api/info"):
        assert client.get(path, headers={"Host": host}).status_code == status


def test_no_cors_header_is_sent(client):
    headers = {"Origin": "http://other.test", "Access-Control-Request-Method": "POST"}
    responses = (
        client.get("/api/info", headers=headers),
        client.options("/api/compare", headers=headers),
    )
    assert not [name for r in responses for name in r.headers if name.startswith("access-control")]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("query=" + "a" * 2001, "2000 characters"),
        ("query=a&top=101", "'top'"),
        ("query=a&offset=10001", "'offset'"),
        ("query=a&min_score=nan", "finite"),
        ("query=a" + "&where=year=1" * 17, "16 items"),
        ("query=a&where=year=red", "number"),
        ("query=a&were=year=1", "'were'"),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_parameters_are_rejected_with_the_cause(client, query, cause):
    response = client.get(f"/api/search?{query}")
    assert response.status_code == 422
    assert cause in response.json()["detail"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"rows": [{"text": "a" * 600_000}] * 2}, 413),
        ({"rows": [{"text": "a"}] * 101}, 422),
        ({"rows": [{"text": "a", "id": "old"}]}, 422),
        ({"rows": [{"text": "\ud800"}]}, 422),
    ],
)
def test_invalid_bodies_are_rejected(client, body, status):
    headers = {"Content-Type": "application/json"}
    assert (
        client.post("/api/compare", content=json.dumps(body), headers=headers).status_code == status
    )


@pytest.mark.parametrize(("host", "token"), [("0.0.0.0", None), ("", None), ("127.0.0.1", "short")])
def test_another_address_needs_a_long_token(index, host, token):
    with pytest.raises(InputError, match="`token`"):
        create_app(index, host=host, token=token)


def test_with_a_token_every_endpoint_requires_it():
    client = create_client(Index.build([Document("a", "cat")]), host="0.0.0.0", token=TOKEN)
    for endpoint in ("search", "similar", "document", "documents", "info", "overview"):
        for headers in ({}, {"Authorization": f"Bearer {TOKEN}0"}):
            assert client.get(f"/api/{endpoint}", headers=headers).status_code == 401
    assert client.post("/api/compare", json={}).status_code == 401
    assert client.get("/api/info", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_the_command_listens_on_loopback_and_stops_on_interrupt(index, cli):
    command = [sys.executable, "-m", "lsa", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url, port = re.search(
                r"(http://127\.0\.0\.1:(\d+)/)", process.stderr.readline()
            ).groups()
            with build_opener(ProxyHandler({})).open(f"{url}api/info", timeout=60) as response:
                assert json.load(response)["documents"] == 7
                assert response.headers["Cross-Origin-Resource-Policy"] == "same-origin"
            assert "Set --host or --port" in cli("serve", "--port", port).err
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 0)
