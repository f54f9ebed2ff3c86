"""Every command and its Python equivalent, on a small, a typical and a ten times larger input.

Nothing was tuned on the text, which is passages of Linux's manual. The reducers' own methods are
in the `reducers` and `svd` suites.
"""

import os
import shutil
from functools import partial

import lsa
from bench.building import time_build, time_sklearn
from bench.datasets import read_records
from bench.measure import LSA, Row, get_peer_command, time_call, time_process, time_warm
from bench.peers import pandas_jobs
from bench.peers.hybrid import HybridRetriever
from bench.peers.sklearn_jobs import SavedModel

PASSAGES = (300, 8_000, 80_000)
TABLES = ((300, 10), (50_000, 30), (500_000, 30))
QUERY = "allocate memory for the device driver"
PEER = "scikit-learn"


def documents(data):
    for count in PASSAGES:
        source, work = data.write_passages(count), _create_work_directory(data, "documents")
        texts, k = [record["text"] for record in read_records(source)], min(200, count // 4)
        built = time_build(source, work / "index", k=str(k), repeats=2)
        name = f"{count:,} passages"
        yield Row("`lsa index`", name, built, PEER, time_sklearn(data, source, k=str(k)))
        saved = time_call(partial(SavedModel(work / "peer").write, texts, k), 1)
        built = time_call(partial(lsa.Index.build, texts, n_components=k), 2)
        yield Row("`Index.build`", name, built, PEER, saved)
        queries = {str(n): " ".join(text.split()[5:11]) for n, text in enumerate(texts[:200])}
        (work / "queries.txt").write_text("\n".join(queries.values()), "utf-8")
        (work / "qrels.txt").write_text("".join(f"{n + 1} 0 {n} 1\n" for n in range(200)))
        (work / "long.txt").write_text("\n\n".join(texts[: count // 20]), "utf-8")
        index = lsa.Index.open(work / "index")
        yield from _time_cli_and_python(
            name, _list_jobs(index, work, queries, texts[::4]), saved.result, work
        )
        hybrid, query_texts = HybridRetriever(texts, saved.result.vectors), [*queries.values()]
        ours, theirs = (
            time_warm(partial(search, query_texts)) for search in (index.search_many, hybrid.search)
        )
        yield Row("`Index.search_many`", name, ours, hybrid.name, theirs)
        yield from _time_maintenance(name, index, source, work)


def _list_jobs(index, work, queries, texts):
    """Return each job's command, its Python equivalent, and the peer's job with arguments."""
    long_file, table, query_texts = work / "long.txt", work / "vectors.csv", [*queries.values()]
    judged = work / "queries.txt", work / "qrels.txt"
    return [
        (["search", QUERY], partial(index.search, QUERY), ["search", QUERY]),
        (
            ["search", "--queries", judged[0]],
            partial(index.search_many, query_texts),
            ["search", *query_texts],
        ),
        (["similar", "7"], partial(index.similar, "7"), ["similar", "7"]),
        (["similar", "--all", "--format", "trec"], index.similar_many, ["similar_all"]),
        (None, partial(index.transform, texts), ["transform", *texts]),
        (["topics", "-n", "20"], partial(lsa.topics, index, 20), ["topics"]),
        (["terms", "memory"], partial(lsa.terms, index, "memory"), ["terms", "memory"]),
        (["cluster", "--clusters", "20"], partial(lsa.cluster, index, 20), ["cluster"]),
        (["duplicates"], partial(lsa.duplicates, index), ["duplicates"]),
        (
            ["summarize", long_file],
            partial(lsa.summarize, index, long_file),
            ["summarize", long_file],
        ),
        (["export", "-o", table], partial(lsa.export, index, table), ["export", table]),
        (["report", "-o", work / "r.html"], partial(lsa.report, index, work / "r.html"), None),
        (
            ["evaluate", "--queries", judged[0], "--qrels", judged[1]],
            partial(lsa.evaluate, index, *judged),
            None,
        ),
        (["show", "7"], partial(index.document, "7"), None),
        (["info"], index.info, None),
        (["info", "--verify"], index.verify, None),
        (["index"], index.refresh, None),
        (None, partial(lsa.Index.open, index.path), None),
        (None, partial(index.unknown_words, QUERY), None),
        (None, partial(index.tokenizer.__call__, long_file.read_text("utf-8")), None),
    ]


def _time_cli_and_python(name, jobs, saved, work):
    for command, function, peer in jobs:
        if command:
            ours = time_process(LSA, *command, "-i", work / "index", repeats=2)
            script = *get_peer_command("sklearn_jobs"), saved.directory
            theirs = peer and time_process(*script, *peer, repeats=1)
            flags = [word for word in command[1:2] if str(word).startswith("--")]
            yield Row(
                f"`{' '.join(['lsa', command[0], *flags])}`", name, ours, *_make_peer_cells(theirs)
            )
        theirs = peer and time_warm(partial(getattr(saved, peer[0]), *peer[1:]))
        label = getattr(function, "func", function).__qualname__.replace("Searcher", "Index")
        label = label.replace("SimilarityIndex", "Index")
        yield Row(f"`{label}`", name, time_warm(function), *_make_peer_cells(theirs))


def _time_maintenance(name, index, source, work):
    note = lsa.Document("note", QUERY)
    yield Row(
        "`Index.iter_similar`", name, time_call(lambda: sum(map(len, index.iter_similar())), 1)
    )
    yield Row("`Index.save`", name, time_call(partial(index.save, work / "copy"), 1))
    yield Row("`Index.add`", name, time_call(partial(index.add, [note]), 1))
    yield Row("`Index.remove`", name, time_call(partial(index.remove, note.id), 1))
    os.environ["LSA_CACHE"] = os.fspath(work / "cache")
    yield Row("`lsa search --in`", name, time_process(LSA, "search", QUERY, "--in", source))
    yield Row("`lsa cache`", name, time_process(LSA, "cache"))
    yield Row("`cached_index`", name, time_warm(partial(lsa.cached_index, source)))
    yield Row("`list_cache`", name, time_warm(lsa.list_cache))
    yield Row("`clear_cache`", name, time_call(lsa.clear_cache, 1))


def tables(data):
    work = _create_work_directory(data, "tables")
    out, ours_saved, theirs_saved = work / "out.csv", work / "lsa.model", work / "peer.pickle"
    for rows, columns in TABLES:
        path, name = data.write_table(rows, columns), f"{rows:,} × {columns} CSV"
        for job in ("svd", "lda", "pca", "apply", "correlation"):
            if job == "apply":
                command = "apply", ours_saved, path
                function = partial(lsa.apply_model, ours_saved, path)
            elif job == "correlation":
                command = "select", path, "--method", job, "--target", "label"
                function = partial(lsa.select_table, path, job, target="label")
            else:
                command = "reduce", path, "--method", job, "--target", "label", "-k", "4"
                command += "--save", ours_saved
                function = partial(lsa.reduce_table, path, job, 4, target="label")
            peer = job, path, "4", theirs_saved, out
            ours = time_process(LSA, *command, "-o", out, repeats=2)
            theirs = time_process(*get_peer_command("pandas_jobs"), *peer, repeats=1)
            method = "" if job == "apply" else f", {job}"
            yield Row(f"`lsa {command[0]}`{method}", name, ours, "pandas", theirs)
            ours = time_warm(lambda function=function: function().write(out))
            theirs = time_warm(partial(pandas_jobs.run_job, *peer))
            yield Row(f"`{function.func.__name__}`{method}", name, ours, "pandas", theirs)
        result = lsa.reduce_table(path, "pca", 4, target="label")
        yield Row("`plot_table`", name, time_warm(partial(lsa.plot_table, result, work / "p.png")))
        yield Row("`Reducer.save`", name, time_warm(partial(result.reducer.save, ours_saved)))
        yield Row("`Reducer.load`", name, time_warm(partial(lsa.PCA.load, ours_saved)))


def _make_peer_cells(timing):
    return (PEER, timing) if timing else ()


def _create_work_directory(data, job):
    work = data.work / f"everything-{job}"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    return work


JOBS = [documents, tables]
