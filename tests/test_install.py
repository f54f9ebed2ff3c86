"""Package-level checks: public names, command help, forking and the sample corpus."""

import inspect
import multiprocessing
import re
from pathlib import Path

import pytest
import typer.main

import lsa
from lsa.cli.app import create_app

CORPORA = Path(__file__).parent.parent / "corpora"


def build_and_search(texts):
    index = lsa.Index.build(texts * 5, n_components=5)
    return index.singular_values.tolist(), index.search("t1w1")[0].id


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_forked_after_a_build_can_build(themed_texts):
    values, best = build_and_search(themed_texts)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        results = pool.map_async(build_and_search, [themed_texts] * 2).get(60)
    assert results == [(pytest.approx(values), best)] * 2


def test_every_public_name_loads():
    assert [getattr(lsa, name).__name__ for name in lsa.__all__] == lsa.__all__
    assert dir(lsa) == sorted([*lsa.__all__, "__version__"])


def test_every_command_has_an_example(cli):
    for name in typer.main.get_command(create_app()).commands:
        assert f"Example: lsa {name}" in " ".join(cli(name, "--help").out.split())


def test_the_sample_articles_give_hits_that_share_no_word_with_their_query():
    index = lsa.Index.build(CORPORA / "articles")
    rows = re.findall(r"^\| `([a-z ]+)` \| `(\S+)`", (CORPORA / "README.md").read_text(), re.M)
    assert len(rows) == 5
    for query, name in rows:
        blend, keyword = (index.search(query, mode=mode) for mode in ("blend", "keyword"))
        assert any(hit.id.endswith(name) for hit in blend)
        assert not any(hit.id.endswith(name) for hit in keyword)


@pytest.mark.parametrize("name", lsa.__all__)
def test_public_signatures_can_be_inspected(name):
    """Deferred annotations raise NameError here if they use a name imported for type checking."""
    value = getattr(lsa, name)
    members = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
    public = [member for key, member in members if key == "__init__" or key[0] != "_"]
    for function in public if inspect.isclass(value) else [value]:
        assert isinstance(inspect.signature(function), inspect.Signature)
