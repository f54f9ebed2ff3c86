import pytest

from lsa import Index, LsaError

ALL = {"cat.txt", "dog.txt", "moon.txt", "mars"}
SPACE = {"moon.txt", "mars"}


def search_names(index, path):
    return {hit.id.rpartition("/")[2] for hit in index.search("barn rocket", path=path)}


@pytest.mark.parametrize("absolute", [False, True])
def test_globs_match_as_people_write_them(docs, absolute):
    index = Index.build(docs if absolute else "docs")
    for glob in (
        "docs/space/*",
        "./docs/space",
        "space",
        "space/",
        "*/space/*",
        "**/space/**",
        "*spa*",
        f"{docs}/space/*",
        docs / "space",
        f"../{docs.parent.name}/docs/s*",
    ):
        assert search_names(index, glob) == SPACE, glob
    assert search_names(index, "*.txt") == ALL - {"mars"}
    assert search_names(index, "docs/*.txt") == search_names(index, "!space") == ALL - SPACE
    assert search_names(index, ["cat.txt", "{mars,venus}"]) == {"cat.txt", "mars"}
    assert search_names(index, ["*.txt", "!dog*"]) == {"cat.txt", "moon.txt"}
    assert search_names(index, "*") == search_names(index, ".") == ALL
    assert (
        search_names(index, [])
        == search_names(index, "*.pdf")
        == search_names(index, f"*{docs.parent.name}*")
        == set()
    )


def test_records_match_by_id_or_by_file(write, tmp_path):
    write({"a.jsonl": '{"_id": "x1", "text": "barn"}\n{"_id": "y1", "text": "rocket"}\n'})
    index = Index.build(tmp_path / "a.jsonl")
    assert search_names(index, "x*") == {"x1"}
    assert search_names(index, "*.jsonl") == {"x1", "y1"}


def test_neighbours_can_be_filtered():
    index = Index.build({"a1": "cat dog", "a2": "cat", "b1": "cat dog"})
    assert [[hit.id for hit in hits] for hits in index.similar_many(path="a*")] == [
        ["a2"],
        ["a1"],
        ["a1", "a2"],
    ]


def test_a_malformed_glob_is_named(docs):
    with pytest.raises(LsaError, match=r'"\[z-a\]"'):
        Index.build(docs).search("barn", path="[z-a]")
