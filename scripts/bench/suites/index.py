"""`lsa index` as a whole process: a first build, and refreshes."""

import itertools
import shutil

from bench.building import compare_core_counts, compare_with_arpack, time_build, time_sklearn
from bench.measure import LSA, Row, time_process


def build(data):
    directory = data.work / "index"
    sources = {
        "20 Newsgroups": data.unpack_newsgroups(),
        "dictionary": data.write_dictionary(),
        "MED": data.get_collection_path("med") / "corpus.jsonl",
    }
    for name, source in sources.items():
        ours, theirs = time_build(source, directory, repeats=4), time_sklearn(data, source, 2)
        yield Row("`lsa index`", name, ours, "scikit-learn", theirs, compare_with_arpack(directory))


def cores(data):
    sources = {"20 Newsgroups": data.unpack_newsgroups(), "dictionary": data.write_dictionary()}
    for name, source in sources.items():
        yield compare_core_counts(source, data.work / "index", name, repeats=3)


def refresh(data):
    directory = data.work / "index"
    initial = time_build(data.unpack_newsgroups(), directory, k=None)
    refreshed = time_process(LSA, "index", "-i", directory)
    yield Row("refresh, nothing changed", "20 Newsgroups", refreshed, "a build", initial)

    source = _copy_pdf_and_html(data)
    files, offsets = sorted(path for path in source.rglob("*") if path.is_file()), itertools.count()

    def modify_files():
        for file in files[next(offsets) :: 100]:
            with open(file, "ab") as stream:
                stream.write(b"\n")

    initial = time_build(source, directory, k=None)
    refreshed = time_process(LSA, "index", "-i", directory, before=modify_files)
    name = f"{len(files):,} PDF and HTML files"
    yield Row("refresh, 1% changed", name, refreshed, "a build", initial)


def _copy_pdf_and_html(data):
    """Copy Python's HTML manual, and as many copies of the sample PDFs as it has pages."""
    directory = data.work / "pdf-and-html"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    pages = sorted(data.unpack_debian_package("python3.11-doc").rglob("*.html"))
    pdfs = itertools.cycle(sorted((data.root / "formats").glob("*.pdf")))
    for index, pair in enumerate(zip(pages, pdfs, strict=False)):
        for file in pair:
            shutil.copyfile(file, directory / f"{index}-{file.name}")
    return directory


JOBS = [build, cores, refresh]
