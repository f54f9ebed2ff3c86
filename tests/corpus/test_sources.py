import json
import os
from dataclasses import asdict

import pytest

from lsa.corpus.sources import ReadOptions, Source
from lsa.errors import InputError


@pytest.mark.parametrize("typed", ["docs", "./docs/", "docs//", "docs/sub/.."])
def test_equivalent_paths_give_one_source(write, typed):
    write({"docs/sub/a.txt": "a"})
    assert Source.from_path(typed) == Source("docs", os.path.realpath("docs"))


def test_empty_source_is_rejected():
    with pytest.raises(InputError, match="not a path"):
        Source.from_path("")


def test_options_round_trip_through_json():
    options = ReadOptions(include="*.md", text_column=["a", 2], split="page")
    assert (options.include, options.text_column) == (("*.md",), ("a", "2"))
    assert ReadOptions(**json.loads(json.dumps(asdict(options)))) == options


@pytest.mark.parametrize("options", [{"split": "word"}, {"include": [""]}, {"exclude": [None]}])
def test_invalid_options_are_rejected(options):
    with pytest.raises(InputError, match="cannot be"):
        ReadOptions(**options)
