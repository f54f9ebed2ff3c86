"""The public corpora, unpacked on first use. docs/benchmarks.md credits their authors."""

import base64
import gzip
import json
import random
import subprocess
import tarfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Datasets:
    root: Path
    work: Path

    def __post_init__(self):
        self.work.mkdir(parents=True, exist_ok=True)

    def unpack_newsgroups(self):
        directory = self.work / "20news"
        if not directory.exists():
            with tarfile.open(self.root / "20news.tar.xz") as archive:
                archive.extractall(self.work, filter="data")
        return directory

    def load_newsgroups(self):
        """Return the texts of 20 Newsgroups, and the group of each."""
        files = sorted(path for path in self.unpack_newsgroups().rglob("*") if path.is_file())
        return [path.read_text("latin-1") for path in files], [path.parent.name for path in files]

    def write_dictionary(self):
        """Return the distinct entries of the GCIDE dictionary, as a JSON Lines file."""
        path = self.work / "dictionary.jsonl"
        if not path.exists():
            directory = self.unpack_debian_package("dict-gcide") / "usr/share/dictd"
            body = gzip.decompress((directory / "gcide.dict.dz").read_bytes())
            lines = (directory / "gcide.index").read_text("latin-1").splitlines()
            spans = sorted(
                {tuple(map(_parse_dictd_integer, line.split("\t")[1:3])) for line in lines}
            )
            _write_records(
                path, (body[offset : offset + size].decode("latin-1") for offset, size in spans)
            )
        return path

    def load_dictionary(self):
        return [record["text"] for record in read_records(self.write_dictionary())]

    def write_large_corpus(self, count):
        """Return `count` distinct documents, each made of halves of two dictionary entries."""
        path = self.work / f"large-{count}.jsonl"
        if not path.exists():
            entries, rng = [text.split() for text in self.load_dictionary()], random.Random(0)
            pairs = (rng.choices(entries, k=2) for _ in range(count))
            _write_records(path, (" ".join(a[: len(a) // 2] + b[len(b) // 2 :]) for a, b in pairs))
        return path

    def unpack_linux(self):
        package = self.unpack_debian_package("linux-source-6.1")
        if not (package / "linux-source-6.1").exists():
            subprocess.run(
                ["tar", "xf", "usr/src/linux-source-6.1.tar.xz"], cwd=package, check=True
            )
        return package / "linux-source-6.1"

    def write_passages(self, count):
        """Return passages of 400 characters from the Linux tree's manual, evenly spread."""
        path = self.work / f"passages-{count}.jsonl"
        if not path.exists():
            files = sorted((self.unpack_linux() / "Documentation").rglob("*.*"))
            pages = (file.read_text("utf-8", "replace") for file in files if file.is_file())
            passages = textwrap.wrap(" ".join(" ".join(pages).split()), 400)
            _write_records(path, (passages[i * len(passages) // count] for i in range(count)))
        return path

    def write_table(self, rows, columns):
        """Return a CSV file of correlated columns with 7 significant digits, and a class."""
        path = self.work / f"table-{rows}x{columns}.csv"
        if not path.exists():
            rng = np.random.default_rng(0)
            mixing, centres = rng.normal(size=(15, columns)), rng.normal(size=(5, columns))
            labels = rng.integers(5, size=rows)
            X = rng.normal(size=(rows, 15)) @ mixing + rng.normal(size=(rows, columns))
            frame = pl.DataFrame(X + centres[labels], [f"x{i}" for i in range(columns)])
            frame = frame.with_columns(label=np.array(list("abcde"))[labels])
            frame.write_csv(path.with_suffix(".tmp"), float_precision=6)
            path.with_suffix(".tmp").replace(path)
        return path

    def get_collection_path(self, name):
        """Return the directory of a judged collection, in BEIR's layout."""
        return self.root / "retrieval" / name

    def unpack_debian_package(self, package):
        """Return the directory that holds the files of a Debian package."""
        directory = self.work / package
        if not directory.exists():
            subprocess.run(["apt-get", "download", package], cwd=self.work, check=True)
            subprocess.run(
                ["dpkg", "-x", max(self.work.glob(f"{package}_*")), directory], check=True
            )
        return directory


def read_records(path):
    with open(path, encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def _write_records(path, texts):
    temporary = path.with_suffix(".tmp")
    with open(temporary, "w", encoding="utf-8") as file:
        for index, text in enumerate(texts):
            print(json.dumps({"_id": str(index), "text": text}), file=file)
    temporary.replace(path)


def _parse_dictd_integer(digits):
    return int.from_bytes(base64.b64decode(digits.rjust(8, "A")))
