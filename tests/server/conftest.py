from datetime import date

import pytest

from lsa import Document, Index

MANUAL = "# Pump manual\n\n## Setup\n\nUnpack the café pump.\n\n## Repair\n\nReplace the gasket.\n"


@pytest.fixture
def index(docs, write):
    """An index of `docs`, a manual with sections, and two records with fields."""
    write({"docs/manual.md": MANUAL})
    records = [
        Document("old", "A rocket engine test.", metadata={"year": 1969, "day": date(1969, 7, 20)}),
        Document("new", "A reusable rocket landed.", metadata={"year": 2015}),
    ]
    return Index.build("docs", path=".lsa").add(records).refresh()
