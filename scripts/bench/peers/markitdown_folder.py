"""Convert each file in a directory with markitdown, and print how many gave any text."""

import contextlib
import sys
from pathlib import Path

from markitdown import MarkItDown

converter, read = MarkItDown(), 0
for path in sorted(Path(sys.argv[1]).rglob("*")):
    if path.is_file():
        with contextlib.suppress(Exception):
            read += bool(converter.convert_local(path).text_content.strip())
print(read)
