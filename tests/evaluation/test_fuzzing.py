"""Mutated query and qrels files give a result or an LsaError. LSA_FUZZ_RUNS lengthens the run."""

import os
import random

import pytest

from lsa.errors import LsaError
from lsa.evaluation.qrels import load_qrels
from lsa.evaluation.query_files import read_queries

RUN_COUNT = int(os.environ.get("LSA_FUZZ_RUNS", 300))
QUERY_FILES = [
    '{"_id": "1", "text": "café"}\n{"id": 2, "query": "moon"}\n',
    '[{"text": "a"}, "b"]',
    "id,text\n1,car pads\n2,moon\n",
    "q7\tcar pads\nq3\tmoon\n",
    "1. car pads\n2. moon\n",
    "<top>\n<num> Number: 7\n<title> salt &amp; sea\n</top>\n",
    '<topic number="7"><query>salt</query></topic>',
]
QRELS_FILES = [
    "1 0 a 1\n1 0 b -1\n2 Q0 c 2\n",
    "query-id\tcorpus-id\tscore\n1\ta\t1\n2\tb\t0\n",
    "1,0,a,1\n2,0,b,2\n",
    "relevance;doc_id;query_id\n2,0;a;1\n",
]
FRAGMENTS = [
    *(bytes([byte]) for byte in b"\t\n\r\0 ,;|\"'#[]{}<>-0\xff\x1b"),
    *(
        b"\xef\xbb\xbf",
        b"\xff\xfe",
        b"\x1f\x8b",
        b"PK\x03\x04",
        b"PAR1",
        b"\\ud800",
        b"&#99999999;",
    ),
    *(b"id", b"text", b"score", b"nan", b"1e999", b"null", b"<top>", b"<title>", b"sep=;\n"),
]


def mutate_bytes(data, rng):
    for _ in range(rng.randint(1, 5)):
        start = rng.randint(0, len(data))
        stop = start + rng.choice([0, 0, 1, 3, 20])
        replacement = rng.choice([b"", data[start:stop], *rng.sample(FRAGMENTS, 3)])
        data = data[:start] + replacement * rng.choice([1, 1, 1, 2, 50]) + data[stop:]
    return data


@pytest.mark.parametrize(
    ("read_file", "samples", "value_type"),
    [(read_queries, QUERY_FILES, str), (load_qrels, QRELS_FILES, dict)],
    ids=["queries", "qrels"],
)
def test_mutated_files_are_read_or_rejected(tmp_path, read_file, samples, value_type):
    rng, success_count = random.Random(0), 0
    for _ in range(RUN_COUNT):
        path = tmp_path / rng.choice(["file.txt", "file.txt", "file.csv"])
        path.write_bytes(mutate_bytes(rng.choice(samples).encode(), rng))
        try:
            result = read_file(path)
        except LsaError:
            continue
        assert all(type(id) is str and type(value) is value_type for id, value in result.items())
        success_count += bool(result)
    assert 0 < success_count < RUN_COUNT
