"""Text decoding and chunked reading, shared by the corpus and table readers."""
