"""Time lsa beside its peers, check its answers, and print the results as Markdown tables.

    python scripts/benchmark.py DATA WORK [SUITE...]

DATA holds the public data sets, and WORK is a working directory for unpacking them.
"""

import argparse
import pkgutil
from importlib import import_module
from pathlib import Path

import bench.suites
from bench.datasets import Datasets
from bench.measure import HEADER


def main():
    suites = [module.name for module in pkgutil.iter_modules(bench.suites.__path__)]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="directory of public data sets")
    parser.add_argument("work", type=Path, help="working directory, kept between runs")
    parser.add_argument(
        "suites", nargs="*", help=f"any of {', '.join(suites)}; SUITE.JOB runs one job of a suite"
    )
    arguments = parser.parse_args()
    data = Datasets(arguments.data.resolve(), arguments.work.resolve())
    for choice in arguments.suites or suites:
        suite, _, job_name = choice.partition(".")
        print(f"\n### {choice}\n\n{HEADER}", flush=True)
        for job in import_module(f"bench.suites.{suite}").JOBS:
            if job_name in ("", job.__name__):
                for row in job(data):
                    print(row, flush=True)


if __name__ == "__main__":
    main()
