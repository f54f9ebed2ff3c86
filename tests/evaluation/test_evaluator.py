import random
import sys
from math import log2
from pathlib import Path

import ir_measures
import pytest
from ir_measures import AP, RR, IPrec, P, nDCG

from lsa import Index
from lsa.errors import InputError, MissingExtraError
from lsa.evaluation.evaluator import evaluate, parse_measure
from lsa.plots.curve import plot_curve

ARTICLES = Path(__file__).parents[2] / "corpora/articles"


@pytest.fixture(scope="module")
def index():
    return Index.build({"a": "cat cat cat", "b b": "cat dog fish", "c": "bird", "d": "bird"})


def compute_scores(index, queries, qrels, **options):
    return evaluate(index, queries, qrels, modes="keyword", **options)[0].scores


def test_measures_are_those_of_the_textbook(index):
    ideal = 2 + 1 / log2(3)
    expected = {"nDCG@10": 2 / log2(3) / ideal, "MAP": 0.25, "MRR": 0.5, "Recall@100": 0.5}
    assert compute_scores(index, {1: "cat"}, {1: {"b b": 2, "c": 1, "a": 0}}) == pytest.approx(
        expected
    )


def test_a_judged_query_with_no_hits_scores_zero_and_an_unjudged_one_nothing(index):
    queries = {"1": "cat", "2": "unicorn", "3": "dog"}
    results = evaluate(index, queries, {"1": {"a": 1}, "2": {"c": 1}}, measures=["R@10"])
    assert [(r.mode, r.queries, r.scores["R@10"]) for r in results] == [
        (mode, 2, 0.5) for mode in ("blend", "latent", "keyword")
    ]


def test_ties_are_judged_in_the_order_that_users_see(index):
    assert compute_scores(index, {"1": "bird"}, {"1": {"c": 1}})["MRR"] == 1


def test_unmatched_ids_are_reported(index, caplog):
    scores = compute_scores(index, {"051": "dog"}, {"51": {"b%20b": 1, "ghost": 1}, "52": {"a": 1}})
    assert scores["Recall@100"] == 0.5
    assert '1 of 2 ("ghost")' in caplog.text and '1 of 2 ("52")' in caplog.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"qrels": {"9": {"a": 1}}}, "No query is judged"),
        ({"qrels": {"1": {"z": 1}}}, "No judged document"),
        ({"components": [50]}, "`components` cannot be 50"),
        ({"modes": ["best"]}, "`modes` cannot be"),
        *(({"measures": [name]}, "Cannot compute") for name in ("x", "P", "P@0", "P@", "P@1.5")),
    ],
)
def test_invalid_arguments_are_rejected(index, options, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(index, {"1": "cat"}, **{"qrels": {"1": {"a": 1}}, **options})


def test_without_the_extra_it_says_what_to_install(index, monkeypatch):
    monkeypatch.setitem(sys.modules, "ir_measures", None)
    with pytest.raises(MissingExtraError, match=r"lsa-toolkit\[evaluate\]"):
        evaluate(index, {"1": "cat"}, {"1": {"a": 1}})


def test_a_sweep_scores_as_an_index_of_each_size_would():
    full, small = (Index.build(ARTICLES, n_components=k) for k in (12, 3))
    queries = {"space": "moon rocket", "cars": "engine repair", "money": "interest"}
    qrels = {q: {id: 1 for id in full.ids if Path(id).parent.name == q} for q in queries}
    results = evaluate(full, queries, qrels, modes=["latent", "keyword"], components="sweep")
    assert [result.components for result in results] == [1, 2, 3, 4, 6, 8, 12, None]
    assert results[2].scores == pytest.approx(evaluate(small, queries, qrels)[1].scores)
    curve = plot_curve(results).axes[1].lines[0]
    assert curve.get_xydata().tolist() == [[r.components, r.scores["MAP"]] for r in results[:-1]]


def test_the_command_on_three_documents(cli, tmp_path):
    (tmp_path / "docs").mkdir()
    for name, text in {"a": "cats purr", "b": "dogs bark", "c": "fish swim"}.items():
        (tmp_path / "docs" / name).write_text(text)
    (tmp_path / "queries").write_text("7\tcat\n8\tfish\n")
    (tmp_path / "qrels").write_text("7 0 docs/a 1\n8 0 ./docs/c 1\n")
    cli("index", "docs")
    command = "evaluate", "--queries", "queries", "--qrels", "qrels"
    rows = cli(*command, "--format", "json").rows
    assert [(row["mode"], row["nDCG@10"]) for row in rows] == [
        (mode, 1) for mode in ("blend", "latent", "keyword")
    ]
    assert cli(*command, "--measure", "P@1", "--plot", "k.svg").code == 0
    assert "<svg" in (tmp_path / "k.svg").read_text()
    assert "give counts" in cli(*command, "-k", "many").err


@pytest.mark.parametrize(
    ("name", "measure"),
    [
        ("nDCG@10", nDCG @ 10),
        (" ndcg @ 10", nDCG @ 10),
        ("MAP", AP),
        ("mrr@3", RR @ 3),
        ("P(rel=2)@5", P(rel=2) @ 5),
        ("IPrec@0.5", IPrec @ 0.5),
        ("nDCG(gains={0: 0, 1: 3})", nDCG(gains={0: 0, 1: 3})),
    ],
)
def test_a_name_gives_its_measure_in_any_case(name, measure):
    assert parse_measure(name) == measure


@pytest.mark.parametrize("name", ["", "P(5)", "P(rel=x)@5", "P(rel=2)+(1)", "P@5@5", "AP(depth=1)"])
def test_a_malformed_name_is_refused(name):
    with pytest.raises(InputError, match="Cannot compute"):
        parse_measure(name)


@pytest.mark.parametrize("mode", ["blend", "latent", "keyword"])
def test_scores_equal_those_of_ir_measures_on_our_trec_run(cli, write, themed_texts, mode):
    rng = random.Random(0)
    ids = [f"d{n}" for n in rng.sample(range(120), 120)]
    Index.build(dict(zip(ids, themed_texts[:40] * 3, strict=True)), path=".lsa")  # Tied copies.
    queries = [*(" ".join(text.split()[:3]) for text in themed_texts[:8]), "unicorn"]
    qrels = [f"{n} 0 {id} {rng.randint(-1, 2)}" for n in range(9) for id in rng.sample(ids, 60)]
    write({"queries": "".join(f"{n}\t{query}\n" for n, query in enumerate(queries))})
    write({"qrels": "\n".join(qrels)})
    options = "--queries", "queries", "--mode", mode
    run = cli("search", *options, "--top", 1000, "--format", "trec").out
    names = ["nDCG@10", "AP", "RR@10", "Bpref", "infAP", "Judged@10", "NumRet"]
    flags = [flag for name in names for flag in ("--measure", name)]
    (row,) = cli("evaluate", *options, "--qrels", "qrels", *flags, "--format", "json").rows
    expected = ir_measures.calc_aggregate(
        map(parse_measure, names),
        list(ir_measures.read_trec_qrels("qrels")),
        list(ir_measures.read_trec_run(run)),
    )
    assert [row[name] for name in names] == pytest.approx(
        [expected[parse_measure(n)] for n in names]
    )


@pytest.mark.parametrize("plain", [False, True])
def test_plain_turns_the_query_syntax_off(index, plain):
    scores = compute_scores(index, {"1": "cat -dog"}, {"1": {"b b": 1}}, plain=plain)
    assert scores["Recall@100"] == plain
