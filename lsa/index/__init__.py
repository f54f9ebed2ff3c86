"""The stored index format and read access to it."""
