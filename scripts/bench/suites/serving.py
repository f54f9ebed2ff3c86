"""`lsa serve` on the dictionary: the delay until a saved file is found, and a load test."""

import json
import random
import re
import shutil
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode

import psutil

from bench.measure import LSA, Row, Timing

CLIENT_COUNT = 8
LOAD_SECONDS = 60
SAVE_INTERVAL_SECONDS = 0.25
SAVE_COUNT = 20


@contextmanager
def start_server(data):
    """Index the dictionary and a directory of notes, and yield (process, port, notes directory)."""
    directory = data.work / "serving"
    shutil.rmtree(directory, ignore_errors=True)
    notes, index = directory / "notes", directory / "index"
    notes.mkdir(parents=True)
    (notes / "first.txt").write_text("The first note.")
    command = [LSA, "index", data.write_dictionary(), notes, "-i", index]
    subprocess.run(command, check=True, capture_output=True)
    command = [LSA, "serve", "-i", index, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = int(re.search(r":(\d+)/", process.stderr.readline())[1])
            yield psutil.Process(process.pid), port, notes
        finally:
            process.terminate()


def fetch_json(connection, endpoint, **parameters):
    """Return the response's JSON, or None for any status but 200."""
    connection.request("GET", f"/api/{endpoint}?{urlencode(parameters)}")
    response = connection.getresponse()
    body = response.read()
    return json.loads(body) if response.status == 200 else None


def time_save(connection, path, word):
    """Write a file that contains a new `word`, and return the seconds until a search finds it."""
    start = time.perf_counter()
    path.write_text(f"A note about the harbour and its {word}.")
    while time.perf_counter() - start < 30:
        hits = fetch_json(connection, "search", query=word, top=1)["hits"]
        if hits and word in hits[0]["passage"]:
            return time.perf_counter() - start
        time.sleep(0.01)
    raise TimeoutError(f"{path} was not found.")


def generate_word(rng):
    return "".join(rng.choices("bcdfghjklmnpqrtvwxz", k=12))


def freshness(data):
    rng = random.Random(0)
    with (
        start_server(data) as (_, port, notes),
        closing(HTTPConnection("127.0.0.1", port)) as client,
    ):
        count = fetch_json(client, "info")["documents"]
        delays = [
            time_save(client, notes / f"{n}.txt", generate_word(rng)) for n in range(SAVE_COUNT)
        ]
    check = f"median of {SAVE_COUNT}; slowest {max(delays):.2f} s"
    timing = Timing(statistics.median(delays))
    yield Row("from saving a file to finding it", f"{count:,} documents", timing, check=check)


def run_client(port, texts, seed, deadline):
    """Search; one time in ten, also fetch the best hit and its neighbours. Return latencies."""
    rng, latencies, error_count = random.Random(seed), [], 0

    def fetch_timed(endpoint, **parameters):
        nonlocal error_count
        start = time.perf_counter()
        response = fetch_json(connection, endpoint, **parameters)
        latencies.append(time.perf_counter() - start)
        error_count += response is None
        return response

    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        while time.perf_counter() < deadline:
            words = re.findall(r"[a-z]{3,}", rng.choice(texts)) or ["harbour"]
            response = fetch_timed("search", query=" ".join(rng.choices(words, k=4)))
            if response and response["hits"] and rng.random() < 0.1:
                fetch_timed("document", id=response["hits"][0]["id"])
                fetch_timed("similar", id=response["hits"][0]["id"])
    return latencies, error_count


def load(data):
    texts, rng = data.load_dictionary(), random.Random(0)
    with start_server(data) as (process, port, notes), ThreadPoolExecutor(CLIENT_COUNT) as pool:
        deadline = time.perf_counter() + LOAD_SECONDS
        clients = [pool.submit(run_client, port, texts, n, deadline) for n in range(CLIENT_COUNT)]
        delays, private_sizes = [], []
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            while time.perf_counter() < deadline:
                path = notes / f"{rng.randrange(50)}.txt"  # Both new and changed files.
                delays.append(time_save(connection, path, generate_word(rng)))
                memory = process.memory_info()
                private_sizes.append((memory.rss - getattr(memory, "shared", 0)) / 1e6)
                time.sleep(max(0, SAVE_INTERVAL_SECONDS - delays[-1]))
        results = [client.result() for client in clients]
    latencies = [latency for client_latencies, _ in results for latency in client_latencies]
    quarter = len(private_sizes) // 4
    sizes = (statistics.median(private_sizes[n * quarter :][:quarter]) for n in range(4))
    yield Row(
        f"99th percentile, {CLIENT_COUNT} clients for {LOAD_SECONDS} s",
        f"dictionary, {len(delays)} saves",
        Timing(statistics.quantiles(latencies, n=100)[-1]),
        check=f"{len(latencies) / LOAD_SECONDS:,.0f} requests/s; "
        f"{sum(count for _, count in results)} errors; "
        f"slowest save found in {max(delays):.2f} s; "
        f"private MB by quarter: {', '.join(f'{size:.0f}' for size in sizes)}",
    )


JOBS = [freshness, load]
