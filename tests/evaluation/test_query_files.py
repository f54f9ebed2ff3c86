import pytest

from lsa.errors import InputError
from lsa.evaluation.query_files import read_queries

RECORDS = '{"_id": "q1", "text": "café au lait"}\n\n{"id": 7, "query": "moon"}\n{"text": "x"}\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_queries_are_read_however_they_were_saved(tmp_path, encoding, newline):
    file = tmp_path / "queries"
    file.write_text(RECORDS, encoding, newline=newline)
    assert read_queries(file) == {"q1": "café au lait", "7": "moon", "4": "x"}
    file.write_text("café au lait\n\n  {braces} in C \nmoon", encoding, newline=newline)
    assert read_queries(file) == {"1": "café au lait", "3": "{braces} in C", "4": "moon"}


def test_a_json_array_is_not_taken_for_lines_of_text(tmp_path):
    (tmp_path / "queries").write_text('[\n{\n"_id": "a",\n"text": "moon"\n},\n"sun"\n]')
    assert read_queries(tmp_path / "queries") == {"a": "moon", "2": "sun"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "no queries"),
        ('[\n{\n"_id": "a",\n"text": "cut off', "Line 1"),
        ("a\0b", "not text"),
        ("```tsv\nq1\tcar\nq2\tmoon\nq3\tsun\n```\n", "Line 2 .* has a tab"),
        ('{"text": "a"}\n{"text": "b', "Line 2"),
        ('{"_id": "1", "words": "a"}', "Line 1"),
        ('{"_id": "1", "text": "a"}\n{"_id": 1, "text": "b"}', 'with the id "1"'),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "queries").write_text(content)
    with pytest.raises(InputError, match=message):
        read_queries(tmp_path / "queries")


@pytest.mark.parametrize(
    ("name", "content", "ids"),
    [
        ("q.tsv", "q7\tcar pads\nq3\tmoon\n", ["q7", "q3"]),
        ("q.tsv", "car pads\tq7\nmoon\tq3\n", ["q7", "q3"]),
        ("q.tsv", "cars\tcar pads\nsky\tmoon\n", ["cars", "sky"]),
        ("q.tsv", "topic\tquery\nq7\tcar pads\nq3\tmoon\n", ["q7", "q3"]),
        ("q.txt", "id,text\nq7,car pads\nq3,moon\n", ["q7", "q3"]),
        ("q.csv", "query\ncar pads\nmoon\n", ["2", "3"]),
        ("q.csv", "car pads\nmoon\n", ["1", "2"]),
        ("q.txt", "\x1b[31mcar pads\x1b[0m\nmoon\n", ["1", "2"]),
        ("q.txt", "Q1. car pads\nQ2. moon\n", ["Q1", "Q2"]),
    ],
)
def test_ids_and_headers_are_not_searched_for(tmp_path, name, content, ids):
    (tmp_path / name).write_text(content)
    assert read_queries(tmp_path / name) == dict(zip(ids, ["car pads", "moon"], strict=True))


def test_a_table_of_ids_alone_is_refused(tmp_path):
    (tmp_path / "q.csv").write_text("id\n1\n2\n3\n")
    with pytest.raises(InputError, match='"id" and "text"'):
        read_queries(tmp_path / "q.csv")


def test_a_leading_number_is_an_id_only_if_it_is_judged_as_one(tmp_path):
    file = tmp_path / "queries"
    file.write_text("2019 budget\n2020 budget\n")
    expected = {"1": "2019 budget", "2": "2020 budget"}
    assert read_queries(file) == read_queries(file, ["1", "2"]) == expected
    assert read_queries(file, ["2020"]) == {"2019": "budget", "2020": "budget"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.jsonl", '{"_id": "7", "text": "salt & sea"}\n{"_id": 3, "text": "moon"}\n'),
        ("q.tsv", "7\tsalt & sea\n3\tmoon\n"),
        ("q.txt", "7 salt & sea\n3: moon\n"),
        ("q.csv", "text,lang,id\nsalt & sea,en,7\nmoon,en,3\n"),
        (
            "topics",
            "<top>\n<num> Number: 7\n<title> Topic: salt\n & sea\n<desc> Description:\nNo.\n</top>"
            "\n<TOP><NUM>3</NUM><TITLE></TITLE><DESC>Description: moon</DESC></TOP>",
        ),
        (
            "topics.xml",
            '<topics><topic number="7"><query>salt &amp; sea</query></topic>\n'
            '<topic number="3" type="x"><query>moon</query></topic></topics>',
        ),
    ],
)
def test_queries_in_every_format(save_file, name, content):
    assert read_queries(save_file(content, name), ["3", "7"]) == {"7": "salt & sea", "3": "moon"}


def test_plain_queries_are_numbered_by_line(save_file):
    assert read_queries(save_file("1984 novel\nmoon\n")) == {"1": "1984 novel", "2": "moon"}


@pytest.mark.parametrize(
    ("content", "cause"), [("<top><title>moon</top>", "Topic 1"), ("1 a\n1 b\n", "two queries")]
)
def test_bad_queries_are_rejected_with_the_cause(save_file, content, cause):
    with pytest.raises(InputError, match=cause):
        read_queries(save_file(content), ["1"])
