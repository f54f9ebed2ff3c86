"""The report as a file: where it may be written, and what it discloses."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsa.api.index import Index
from lsa.errors import InputError, LsaError
from lsa.plots.report import report
from lsa.plots.report_data import group_by_directory
from lsa.plots.report_documents import compute_length_limit


@pytest.fixture
def index(tmp_path):
    source = tmp_path / "private" / "notes"
    source.mkdir(parents=True)
    (source / "a.html").write_text("<title>Cats</title><p>Cats chase mice. Password swordfish.</p>")
    (source / "b.txt").write_text("Cats\n\nCats eat fish.")
    (source / "c.bin").write_bytes(bytes(range(256)))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(source.parent)
        return Index.build("notes")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_only_the_owner_may_read_the_page(index, tmp_path):
    assert Path(report(index, tmp_path / "r.html").path).stat().st_mode & 0o077 == 0


def test_the_page_is_the_same_each_time_and_hides_where_the_sources_are(index, tmp_path):
    first, second = (Path(report(index, tmp_path / "r.html").path).read_text("utf-8") for _ in "12")
    assert first == second
    assert "c.bin" in first
    assert tmp_path.name not in first


@pytest.mark.parametrize("split", [None, "line"])
@pytest.mark.parametrize("excerpts", [True, False])
def test_without_excerpts_the_page_has_no_text_of_any_one_document(
    write, tmp_path, excerpts, split
):
    secret = "password hunter2\nhunter2 opens the vault\nnever tell anyone hunter2"
    write({f"docs/pets/{n}.txt": f"cats chase mice {n}\nkittens purr {n}" for n in range(10, 16)})
    write({f"docs/private/copy{n}.txt": secret for n in range(3)})
    write({"docs/private/a.html": "<title>Swordfish</title><p>The swordfish merger.</p>"})
    index = Index.build(tmp_path / "docs", split=split)
    page = Path(report(index, tmp_path / "r.html", excerpts=excerpts).path).read_text("utf-8")
    for word in ("hunter2", "vault", "swordfish"):
        assert (word in page.lower()) == excerpts
    assert "mice" in page


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("private/notes/a.html", "a source of the index"),
        ("r.txt", r"\.html"),
        ("private", "is a (folder|directory)"),
        ("absent/r.html", "no (folder|directory)"),
    ],
)
def test_a_bad_target_is_refused_and_nothing_is_touched(index, tmp_path, name, cause):
    def read_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = read_files()
    with pytest.raises(InputError, match=cause):
        report(index, tmp_path / name)
    assert read_files() == before


@pytest.mark.parametrize(
    ("paths", "names", "labels"),
    [
        (["/n/a/1", "/n/b/c/2", "/n/b/c/3", "/n/4", None], ["b/c", "a", "."], [1, 0, 0, 2, -1]),
        (["/n/x.mbox"] * 4 + ["/n/y.mbox"] * 2, ["x.mbox", "y.mbox"], [0, 0, 0, 0, 1, 1]),
        ([f"/n/{n % 2}/{n}/f" for n in range(60)], ["0", "1"], [0, 1] * 30),
        (["/n/1", "/n/2"], [], [-1, -1]),
        ([None], [], [-1]),
    ],
)
def test_directories_are_grouped_at_the_deepest_level_with_few_groups(paths, names, labels):
    result = group_by_directory([path and path.replace("/", os.sep) for path in paths])
    assert (result[0], result[1].tolist()) == (names, labels)


@pytest.mark.parametrize(
    ("flags", "present", "absent"),
    [
        ([], ["catnip", "dogwood"], ["Kim", "Lee", "91000"]),
        (["--fields", "owner"], ["Kim", "Lee"], ["91000"]),
        (["--where", "owner=Kim"], ["catnip"], ["dogwood", "Kim", "photo.bin"]),
    ],
)
def test_the_page_has_only_the_requested_fields_and_documents(cli, write, flags, present, absent):
    rows = ["pets like catnip,Kim,91000", "pets avoid dogwood,Lee,91000"] * 2
    write({"pets.csv": "\n".join(["text,owner,salary", *rows])})
    write({"more/photo.bin": bytes(range(256))})
    cli("index", "pets.csv", "more")
    assert cli("report", *flags).code == 0
    page = Path("lsa-report.html").read_text("utf-8")
    assert [word for word in present + absent if word in page] == present


def test_an_unknown_field_is_an_error_that_lists_the_fields(index, tmp_path):
    with pytest.raises(LsaError, match="extension"):
        report(index, tmp_path / "r.html", fields="owner")


@given(st.lists(st.integers(0, 50), min_size=1), st.integers(0, 300))
def test_the_length_limit_is_the_largest_within_the_budget(lengths, budget):
    limits = [n for n in range(budget + 1) if sum(min(n, length) for length in lengths) <= budget]
    assert compute_length_limit(np.array(lengths), budget) == max(limits)
