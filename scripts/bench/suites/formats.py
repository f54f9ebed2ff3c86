"""Text extraction: correctness on sample files, and the speed of listing and reading."""

import json
import shutil
import sys

from bench.measure import Row, create_peer_environment, get_peer_command, time_call, time_process
from lsa.corpus.reader import CorpusReader
from lsa.corpus.sources import ReadOptions, Source
from lsa.corpus.walk import list_files

_COUNT_FILES_READ = """
import sys
from lsa.corpus.reader import CorpusReader
from lsa.corpus.sources import ReadOptions, Source
from lsa.corpus.walk import list_files
files = list_files([Source.from_path(sys.argv[1])], ReadOptions()).files
with CorpusReader(ReadOptions()) as reader:
    print(len({result.file for result in reader.read(files) if result.documents}))
"""


def phrases(data):
    """Each sample file must give its phrase, or be skipped for its reason."""
    expected = json.loads((data.root / "formats.json").read_text("utf-8"))
    files = _list_source(data.root / "formats")
    timing = time_call(lambda: list(_read_files(files)), repeats=1)
    failures = []
    for name, answer in expected.items():
        file_results = [result for result in timing.result if result.file.id.endswith(f"/{name}")]
        text = " ".join(f"{d.title} {d.text}" for result in file_results for d in result.documents)
        reasons = [skip.reason for result in file_results for skip in result.skipped]
        if answer in ("no-text", "encrypted"):
            is_correct = not text and reasons == [answer.replace("-", " ")]
        else:
            is_correct = not reasons and answer in " ".join(text.split())
        if not is_correct:
            failures.append(name)
    check = f"{len(expected) - len(failures)} of {len(expected)} right"
    check += f"; WRONG: {', '.join(failures)}" if failures else ""
    yield Row("phrase or reason", "sample files", timing, check=check)


def mixed(data):
    """Whole processes, on the samples five times over and 40 pages of Python's manual."""
    directory = data.work / "mixed"
    if not directory.exists():
        for copy in range(5):
            (directory / str(copy)).mkdir(parents=True)
            for path in (data.root / "formats").iterdir():
                shutil.copyfile(path, directory / str(copy) / path.name)
        pages = sorted(data.unpack_debian_package("python3.11-doc").rglob("library/*.html"))
        for page in pages[:: len(pages) // 40][:40]:
            shutil.copyfile(page, directory / page.name)
    timing = time_process(sys.executable, "-c", _COUNT_FILES_READ, directory)
    _, script = get_peer_command("markitdown_folder")
    # markitdown pins the versions of its dependencies.
    requirement = "markitdown[docx,pdf,pptx,xlsx]"
    python = create_peer_environment(data.work / "markitdown-venv", requirement)
    peer_timing = time_process(python, script, directory, repeats=1)
    check = f"text from {int(timing.result)} files, peer {int(peer_timing.result)}"
    yield Row(
        "extract",
        f"{len(_list_source(directory))} mixed files",
        timing,
        "markitdown",
        peer_timing,
        check,
    )


def plain(data):
    for name, source in [
        ("20 Newsgroups", data.unpack_newsgroups()),
        ("the dictionary", data.write_dictionary()),
        ("the Linux tree", data.unpack_linux()),
    ]:
        walk = time_call(lambda source=source: _list_source(source))
        if source.is_dir():
            yield Row("walk", name, walk, check=f"{len(walk.result):,} files")
        read = time_call(lambda walk=walk: sum(len(r.documents) for r in _read_files(walk.result)))
        yield Row("read, one thread", name, read, check=f"{read.result:,} documents")


def _list_source(source):
    return list_files([Source.from_path(source)], ReadOptions()).files


def _read_files(files):
    with CorpusReader(ReadOptions()) as reader:
        yield from reader.read(files)


JOBS = [phrases, mixed, plain]
