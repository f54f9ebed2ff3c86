"""Turn sources into documents: directory walk, format detection and text extraction."""
