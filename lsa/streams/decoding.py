"""Decode bytes to text, for every reader of users' files. chardet detects the encoding."""

import codecs
import re

lazy import chardet

from lsa.errors import InputError

_WIDE_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# The encodings in common use. With the rare Latin code pages, "Niño" would become "Niņo".
_CANDIDATE_ENCODINGS = (
    *("utf-8", "utf-16-be", "utf-16-le", "cp874", "cp866", "koi8-r", "koi8-u", "mac-cyrillic"),
    *(f"cp{number}" for number in range(1250, 1259)),
    *(f"iso8859-{number}" for number in (1, 2, 5, 6, 7, 8, 9, 15)),
    *("big5hkscs", "gb18030", "cp949", "iso2022_kr"),
    *("cp932", "euc_jis_2004", "iso2022_jp_2", "iso2022_jp_ext"),
)
# A long run of ASCII is the same in every candidate, but outweighs the text that tells them apart.
# "<" ends a run, so that a charset declaration in markup is kept.
_LONG_ASCII_RUN = re.compile(rb"(?<![\s!-;=-~])([\s!-;=-~]{100})[\s!-;=-~]+([\s!-;=-~]{100})")
_WIDE_CODECS = ("utf-16", "utf-32")


def decode_text(data: bytes, *, encoding: str | None = None) -> str:
    """Decode a whole file. See `decode_file`."""
    return decode_file(data, encoding=encoding)[0]


def decode_file(data: bytes, *, encoding: str | None = None) -> tuple[str, str]:
    """Return the text without any byte-order mark, and the name of its encoding.

    `encoding` replaces detection, for a file that has no byte-order mark and is not UTF-8.
    """
    wide_encoding = get_wide_encoding(data, encoding)
    if not wide_encoding and (text := decode_utf8(data)) is not None:
        return text, "utf-8"
    encoding = wide_encoding or encoding or detect_encoding(data)
    return data.decode(encoding, "replace").removeprefix("\ufeff"), encoding


def decode_utf8(data: bytes) -> str | None:
    """Return None unless `data` is UTF-8. ISO-2022 has valid bytes, which mean other characters."""
    try:
        return None if 0x1B in data and b"\x1b$" in data else data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        return None


def detect_encoding(data: bytes) -> str:
    """Return the encoding of text that has no byte-order mark."""
    data = _LONG_ASCII_RUN.sub(rb"\1\2", data)
    result = chardet.detect(
        data, max_bytes=len(data), include_encodings=_CANDIDATE_ENCODINGS, prefer_superset=True
    )
    return (result["encoding"] or "windows-1252").lower()  # None means binary data.


def get_wide_encoding(head: bytes, encoding: str | None = None) -> str | None:
    """Return the UTF-16 or UTF-32 codec that a byte-order mark, or else `encoding`, specifies."""
    if bom_encoding := _WIDE_BOMS.get(head[:4]) or _WIDE_BOMS.get(head[:2]):
        return bom_encoding
    if (
        encoding
        and b"\0" in head
        and (name := codecs.lookup(encoding).name).startswith(_WIDE_CODECS)
    ):
        return name if name.endswith("e") else f"{name}-le"
    return None


def check_encoding(encoding: object) -> None:
    """Require None or the name of a text encoding."""
    try:
        if encoding is not None:
            "a".encode(encoding)  # type: ignore[arg-type]
    except LookupError, TypeError, ValueError:
        raise InputError(
            f'`encoding` cannot be {encoding!r}; give a name such as "windows-1252" or "gbk".'
        ) from None
