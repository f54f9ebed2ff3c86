"""Corpus exploration: topics, clusters, related terms, duplicates, summaries and export."""
