"""One extractor for each format. It returns `ExtractedText` or raises `ExtractionError`."""
