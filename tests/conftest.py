import json
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import settings

from lsa.cli.app import run

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def isolate_cache(tmp_path_factory):
    """Keep every test away from the user's cache directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LSA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@dataclass
class CliResult:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.split("\n") if line]


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run `lsa` in this process, in an empty working directory, with a separate cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LSA_INDEX", raising=False)
    monkeypatch.setenv("LSA_DEBUG", "1")
    monkeypatch.setenv("LSA_CACHE", str(tmp_path / ".cache"))

    def invoke_cli(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        return CliResult(code, *capsys.readouterr())

    return invoke_cli


@pytest.fixture
def write(tmp_path):
    """Write files, given as {path: text or bytes}, below `tmp_path`."""

    def write_files(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return write_files


@pytest.fixture
def docs(tmp_path, write, monkeypatch):
    """A directory `docs` of four short files, with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)
    write(
        {
            "docs/cat.txt": "The cat chased a mouse through the barn.",
            "docs/dog.txt": "A dog chased the cat, then slept in the barn.",
            "docs/space/moon.txt": "The rocket reached the moon and entered orbit.",
            "docs/space/mars": "A rocket left orbit for Mars.",
        }
    )
    return tmp_path / "docs"


@pytest.fixture(scope="session")
def themed_texts():
    """600 seeded texts on six themes, with a long tail of rare words."""
    rng = np.random.default_rng(0)
    return [
        " ".join(f"t{n % 6 * rng.integers(2)}w{rng.zipf(1.3) % 400}" for _ in range(40))
        for n in range(600)
    ]
