"""Run scikit-learn's own tests of five classes on lsa's classes of the same names.

Usage: python scripts/run_sklearn_tests.py [CLASS ...] [PYTEST_OPTION ...]

The tests come from the installed scikit-learn. The script prints each failing test function with
its first error, and exits with status 1 if fewer than 70% of the functions pass. A function passes
only if all its parametrized cases do. Skipped cases are not counted.
"""

import inspect
import logging
import sys
from collections import defaultdict
from importlib import import_module

import pytest

import lsa

MIN_PASS_RATE = 0.7
# Class name -> (the scikit-learn module that exports it, the module that tests it).
TARGETS = {
    "TfidfVectorizer": ("feature_extraction.text", "feature_extraction.tests.test_text"),
    "TruncatedSVD": ("decomposition", "decomposition.tests.test_truncated_svd"),
    "PCA": ("decomposition", "decomposition.tests.test_pca"),
    "KernelPCA": ("decomposition", "decomposition.tests.test_kernel_pca"),
    "LinearDiscriminantAnalysis": ("discriminant_analysis", "tests.test_discriminant_analysis"),
}


class SubstitutionPlugin:
    """Substitutes lsa's classes in the test modules, and records the tests that use them."""

    def __init__(self, class_names):
        self.class_by_module = {f"sklearn.{TARGETS[name][1]}": name for name in class_names}
        self.function_by_node = {}
        self.errors = defaultdict(list)  # (class, function) -> an error or None for each case.

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self):
        # The originals are restored after the imports, since lsa calls them on rare paths.
        with pytest.MonkeyPatch.context() as patch:
            for name, (module, _) in TARGETS.items():
                patch.setattr(import_module(f"sklearn.{module}"), name, getattr(lsa, name))
            return (yield)

    def pytest_collection_modifyitems(self, items):
        for item in items:
            name = self.class_by_module[item.module.__name__]
            if uses_class(item, getattr(lsa, name)):
                self.function_by_node[item.nodeid] = name, item.originalname
        items[:] = [item for item in items if item.nodeid in self.function_by_node]

    def pytest_runtest_logreport(self, report):
        if report.failed or (report.when == "call" and report.passed):
            error = format_error(report) if report.failed else None
            self.errors[self.function_by_node[report.nodeid]].append(error)


def uses_class(item, target):
    """Return whether a test receives `target` as a parameter or names it, also through helpers."""
    parameters = getattr(getattr(item, "callspec", None), "params", {}).values()
    if any(value is target or isinstance(value, target) for value in parameters):
        return True
    namespace, pending, visited = vars(item.module), [inspect.unwrap(item.function).__code__], set()
    while pending:
        code = pending.pop()
        visited.add(code)
        values = [namespace.get(name) for name in code.co_names]
        if any(value is target for value in values):
            return True
        helpers = [value.__code__ for value in values if inspect.isfunction(value)]
        nested = [constant for constant in code.co_consts if inspect.iscode(constant)]
        pending += {c for c in helpers + nested if c.co_filename == code.co_filename} - visited
    return False


def format_error(report):
    crash = getattr(report.longrepr, "reprcrash", None)
    return " ".join((crash.message if crash else str(report.longrepr)).split())[:160]


def print_summary(errors):
    """Print the failures and the pass counts, and return the fraction of functions that pass."""
    for (name, function), cases in errors.items():
        if failures := [error for error in cases if error]:
            print(f"FAILED {name} {function} ({len(failures)} of {len(cases)}): {failures[0]}")
    for label in [*dict.fromkeys(name for name, _ in errors), "total"]:
        functions = [cases for (name, _), cases in errors.items() if label in (name, "total")]
        passed = sum(not any(cases) for cases in functions)
        all_cases = [error for cases in functions for error in cases]
        print(
            f"{label}: {passed} of {len(functions)} functions, "
            f"{all_cases.count(None)} of {len(all_cases)} cases"
        )
    return passed / max(len(functions), 1)


def main():
    options = [argument for argument in sys.argv[1:] if argument not in TARGETS]
    plugin = SubstitutionPlugin([name for name in TARGETS if name in sys.argv] or list(TARGETS))
    logging.getLogger("lsa").setLevel(logging.ERROR)
    defaults = ["-c", "", "-p", "no:cacheprovider", "-q", "--tb=line", "--no-summary", "--pyargs"]
    status = pytest.main([*defaults, *plugin.class_by_module, *options], plugins=[plugin])
    pass_rate = print_summary(plugin.errors)
    is_complete = status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    sys.exit(0 if is_complete and pass_rate >= MIN_PASS_RATE else 1)


if __name__ == "__main__":
    main()
