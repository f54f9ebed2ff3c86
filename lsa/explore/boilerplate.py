"""Separate a document's content from mail headers, quotations, signatures and repeated lines."""

import re
from collections.abc import Iterable

from lsa.text.segmentation import split_message

_ADDRESS = re.compile(r"@[\w-]+\.\w|://")
_QUOTATION = re.compile(r"\s*(?:\w{0,3}[>|]|:\s|In article <)|.*\b(?:writes|wrote):\s*$")
_MAX_LINE_LENGTH = 200  # A longer line is a paragraph, even if it contains an address.


def strip_quotations(text: str) -> str:
    """Return a mail message's body without its quoted lines. Other text is returned unchanged."""
    message = split_message(text)
    if not message.metadata:
        return text
    lines = message.body.split("\n")
    unquoted = ("" if _QUOTATION.match(line[:_MAX_LINE_LENGTH]) else line for line in lines)
    return "\n".join(unquoted).strip() or message.body


def extract_boilerplate(texts: Iterable[str]) -> str:
    """Concatenate the headers, signatures, address lines and repeated lines of `texts`."""
    seen_lines, boilerplate = set(), []
    for text in texts:
        message = split_message(text)
        boilerplate.append(message.metadata)
        for raw_line in message.body.split("\n"):
            line = raw_line.strip("> \t\r")
            may_have_address = ("@" in line or "://" in line) and len(line) < _MAX_LINE_LENGTH
            if line in seen_lines or (may_have_address and _ADDRESS.search(line)):
                boilerplate.append(line)
            elif line:
                seen_lines.add(line)
    return "\n".join(boilerplate)
