"""Near-duplicate detection: shingling, MinHash LSH, pair verification and star clustering."""
