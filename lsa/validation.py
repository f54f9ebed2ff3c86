"""Argument checks for public entry points. Each raises InputError that names the parameter."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from lsa.errors import InputError


def check_count(name: str, value: object, minimum: int = 1) -> None:
    """Require an integer of at least `minimum`. Booleans are rejected."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"`{name}` cannot be {value!r}; give an integer, at least {minimum}.")


def check_number(
    name: str, value: object, minimum: float = -math.inf, maximum: float = math.inf
) -> None:
    """Require a real number in the closed interval [minimum, maximum]. NaN is rejected."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not minimum <= float(value) <= maximum
    ):
        raise InputError(
            f"`{name}` cannot be {value!r}; give a number from {minimum} to {maximum}."
        )


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Require `value` to equal one of `choices`."""
    if value not in list(choices):
        listed = ", ".join(map(str, choices))
        raise InputError(f"`{name}` cannot be {value!r}; choose from {listed}.")
