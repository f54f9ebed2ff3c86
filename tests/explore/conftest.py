from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import lsa

SUBJECTS = ("kiln", "reef", "loom", "fjord", "quartz")


@pytest.fixture(scope="session")
def make_texts():
    """Return a generator of `n` texts that cycle through `subjects`, mostly of background words."""

    def generate_texts(n, seed=0, subjects=SUBJECTS):
        rng = np.random.default_rng(seed)

        def draw_words(stem, n_choices, count):
            return [f"{stem}{number}x" for number in rng.integers(n_choices, size=count)]

        return [
            " ".join(draw_words(subjects[i % len(subjects)], 30, 8) + draw_words("any", 300, 25))
            for i in range(n)
        ]

    return generate_texts


@pytest.fixture(scope="session")
def frame(make_texts):
    """500 records with a text, its category, a date on consecutive days, and a price."""
    return pd.DataFrame(
        {
            "id": [f"r{i}" for i in range(500)],
            "text": make_texts(500),
            "category": SUBJECTS * 100,
            "day": [date(2023, 1, 1) + timedelta(i) for i in range(500)],
            "price": np.arange(500) / 4,
        }
    )


@pytest.fixture(scope="session")
def frame_index(frame):
    return lsa.Index.build(frame, n_components=30)
