"""Default settings, importable without numpy for `--help`. docs/ranking.md has the evidence."""

LOCAL_WEIGHT = "log"
GLOBAL_WEIGHT = "entropy"
MAX_LATENT_TERMS = 100_000
MAX_COMPONENTS = 200


def choose_component_count(row_count: int) -> int:
    """Return k. It must be well below `row_count`, or the SVD does not generalize."""
    return min(MAX_COMPONENTS, max(row_count // 4, 8))


def choose_min_df(document_count: int) -> int:
    """Return `min_df`. A term in one document carries no co-occurrence between documents."""
    return 1 if document_count < 1000 else 2
