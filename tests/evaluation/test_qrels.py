import pytest

from lsa.errors import InputError
from lsa.evaluation.qrels import load_qrels


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [
        "query-id\tcorpus-id\tscore\n1\tcafé\t2\n1\t007\t0\n2\t9\t1\n",
        "1\tcafé\t2\n1\t007\t0\n2\t9\t1",
        "1\tcafé\t2\t\n1\t007\t0\t\n2\t9\t1\t\n",
        "1 0 café 2\r\n1  0  007 0\r\n\r\n2 Q0 9 1\r\n",
        "1\t0\tcafé\t2\n1\t0\t007\t0\n2\t0\t9\t1\n",
        "# judged twice\nqid iter docno rel\n1 0 café 2\n1 0 café 2\n1 0 007 0\n2 0 9 1\n",
        "1 café 2\n1 007 0\n2 9 1\n",
        "relevance;note;doc_id;query_id\n2,0;x;café;1\n0,0;y;007;1\n1,0;z;9;2\n",
    ],
)
def test_judgements_in_every_format(save_file, content, encoding):
    expected = {"1": {"café": 2, "007": 0}, "2": {"9": 1}}
    assert load_qrels(save_file(content, encoding=encoding)) == expected


def test_an_id_between_tabs_may_contain_spaces(save_file):
    assert load_qrels(save_file("q\t0 a.txt\t1\n")) == {"q": {"0 a.txt": 1}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no judgements"),
        ("1 0 a 1\n1 0 b 0.5\n", '"0.5" on line 2'),
        ("1 0 a 99999999999\n", "up to 1,000"),
        ("1 0 a 1\n1 0 a 2\n", "second grade"),
        ("1 0 a 1\n1 0 7\n1 0 c 1\n", "Line 2 .* unlike"),
        ("1 Q0 a 1 0.9 run\n1 Q0 b 2 0.8 run\n", "a query id, a document id and a grade"),
        ("query-id\tcorpus-id\tscore\n1\ta\t1\n1\tb\t\n", "missing on line 3"),
    ],
)
def test_bad_judgements_are_rejected_with_the_cause(save_file, content, cause):
    with pytest.raises(InputError, match=cause):
        load_qrels(save_file(content))


def test_negative_grades_stay_distinct_from_zero(save_file):
    path = save_file("1 0 a -1\n1 0 b -2\n1 0 c 0\n")
    assert load_qrels(path) == {"1": {"a": -1, "b": -1, "c": 0}}
