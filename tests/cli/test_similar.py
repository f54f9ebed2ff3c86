import numpy as np
import pytest

from lsa import Index
from lsa.cli.compare import _print_matrix
from lsa.cli.hits import print_hits
from lsa.cli.options import HitFormat
from lsa.search.comparison import Comparison


def test_similar_accepts_an_id_or_an_unindexed_file(cli, docs, write):
    cli("index", "docs")
    (row,) = cli("similar", "./docs/cat.txt", "--format", "json").rows
    assert (row["query"], row["id"]) == ("docs/cat.txt", "docs/dog.txt")
    write({"copy.txt": (docs / "cat.txt").read_text(), "other.txt": "Quokkas smile."})
    assert cli("similar", "copy.txt", "--format", "json").rows[0]["score"] == 1
    assert cli("similar", "other.txt").code == 1
    for arguments in [], ["missing.txt"], ["docs"], ["docs/cat.txt", "--all"]:
        assert cli("similar", *arguments).code == 2


@pytest.mark.parametrize("format", list(HitFormat))
def test_all_neighbours_output_matches_generic_hit_output(cli, docs, write, capsys, format):
    write({"docs/=a, b.txt": '=A cat, "quoted", \x9b in the barn, 100%s.'})
    cli("index", "docs")
    output = cli("similar", "--all", "--format", format.value).out
    index = Index.open(".lsa")
    options = {"explain": False, "field_names": index.reader.fields.types, "show_query": True}
    print_hits(index.similar_many(), format, **options)
    assert output == capsys.readouterr().out
    assert output.count("docs/space/mars") >= 2


@pytest.fixture
def products(cli, write):
    write({"shop.csv": "sku,name,price\nA,cordless phone TG1032,30\nB,dishwasher rack,400\n"})
    cli("index", "shop.csv", "--text-column", "name", "--id-column", "sku")


def test_queries_file_is_matched_by_record(cli, products, write):
    write({"offers.csv": "ref,offer\nx,dishwashr\ny,dishwasher rack\nz,ψψψ\n"})
    arguments = "similar", "--queries", "offers.csv", "--format", "json"
    columns = "--text-column", "offer", "--id-column", "ref"
    result = cli(*arguments, *columns)
    assert [(row["query"], row["id"]) for row in result.rows] == [("x", "B"), ("y", "B")]
    assert 'No hits for 1 of 3 records: "z"' in result.err
    assert [row["query"] for row in cli(*arguments, *columns, "--one-to-one").rows] == ["y"]
    assert not cli(*arguments, *columns, "--where", "price<100").rows


def test_queries_file_may_have_one_text_per_line(cli, products, write):
    write({"offers.txt": "phone tg-1032\ndishwashers\n"})
    rows = cli("similar", "--queries", "offers.txt", "-n", 1, "--format", "json").rows
    assert [row["id"] for row in rows] == ["A", "B"]


def test_conflicting_options_and_repeated_ids_are_errors(cli, products, write):
    write({"offers.csv": "id,text\nx,phone\nx,rack\n"})
    for arguments, message in [
        (["A", "--one-to-one"], "need --queries"),
        (["--all", "--unlike", "A"], "--unlike needs"),
        (["--queries", "offers.csv"], "ids repeat"),
    ]:
        result = cli("similar", *arguments)
        assert result.code == 2 and message in result.err


def test_unlike_lowers_the_scores_and_is_not_listed(cli, docs):
    cli("index", "docs")
    arguments = "similar", "docs/cat.txt", "docs/space/mars", "--format", "json"
    assert {row["id"] for row in cli(*arguments).rows} == {"docs/dog.txt", "docs/space/moon.txt"}
    rows = cli(*arguments, "--unlike", "docs/dog.txt").rows
    assert [row["id"] for row in rows] == ["docs/space/moon.txt"]


def test_compare_prints_and_plots_the_matrix(cli, docs, tmp_path):
    cli("index", "docs")
    items = "docs/cat.txt", "docs/dog.txt", "=a $rocket$"
    (hit,) = cli("similar", items[0], "--format", "json").rows
    rows = cli("compare", *items, "--format", "json", "--plot", "map.svg").rows
    assert [(row["row"], row["column"]) for row in rows[:2]] == [items[:1] * 2, items[:2]]
    assert [row["score"] for row in rows[:2]] == pytest.approx([1, hit["score"]], abs=1e-6)
    assert "dog.txt" in (tmp_path / "map.svg").read_text()
    assert "[2] docs/dog.txt" in cli("compare", *items).out
    lines = cli("compare", *items[1:], "--against", items[0], "--format", "csv").out.splitlines()
    assert lines[0] == "item,docs/cat.txt" and lines[2].startswith("'=a")
    assert cli("compare", "docs/cat.txt").code == cli("compare", "docs/cta.txt", "x").code == 2


def test_the_comparison_table_has_four_decimals(capsys):
    scores = np.array([[1, -2e-4], [-1e-6, 1]], np.float32)
    _print_matrix(Comparison(rows=["a", "b"], columns=["a", "b"], scores=scores), is_square=True)
    lines = capsys.readouterr().out.splitlines()
    assert lines[1:] == ["[1] a  1.0000  -0.0002", "[2] b  0.0000   1.0000"]
