"""Resource limits for one file, and the error with which an extractor rejects a file."""

from lsa.corpus.document import Skipped

MB = 10**6

MAX_TEXT_BYTES = 256 * MB  # Text loaded at once: a decompressed file, a record or a message.
MAX_BINARY_FILE_BYTES = 1000 * MB  # A PDF, Office or Parquet file.
MAX_UNZIPPED_BYTES = 512 * MB  # The parts of an Office file or e-book, excluding media.
MAX_PARSER_MEMORY_BYTES = 4000 * MB
PARSER_TIMEOUT_SECONDS = 60.0  # Plus one second for each megabyte of the file.
MAX_NESTING_DEPTH = 8  # Of attachments, forwarded messages and gzip layers.


class ExtractionError(Exception):
    """No text can be extracted from a file. `reason` is a value of `Skipped.reason`."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail

    def to_skipped(self, path: str, location: str = "") -> Skipped:
        """Return the record of this error for a file, or for a `location` such as "line 3"."""
        detail = ": ".join(filter(None, (location, self.detail)))
        return Skipped(path, self.reason, detail.encode("utf-8", "replace").decode())


def check_size(byte_count: int, max_bytes: int, subject: str = "the file") -> None:
    if byte_count > max_bytes:
        raise make_size_error(subject, max_bytes)


def make_size_error(subject: str, max_bytes: int) -> ExtractionError:
    return ExtractionError("oversized", f"{subject} exceeds the limit of {max_bytes / MB:,.0f} MB")


def make_nesting_error(subject: str) -> ExtractionError:
    return ExtractionError("oversized", f"{subject} is nested more than {MAX_NESTING_DEPTH} deep")


def classify_error(error: Exception) -> ExtractionError:
    """Map an exception raised while reading or parsing a file to a skip reason."""
    if isinstance(error, ExtractionError):
        return error
    # Decompressors also raise OSError for invalid data, but without an errno.
    if isinstance(error, OSError) and error.errno:
        return ExtractionError("unreadable", error.strerror or "")
    if isinstance(error, MemoryError):
        return ExtractionError("oversized", "there is not enough memory to read it")
    return ExtractionError("damaged", " ".join(str(error).split())[:200] or type(error).__name__)
