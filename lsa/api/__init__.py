"""The Index facade over storage, indexing and search, and the index cache."""
