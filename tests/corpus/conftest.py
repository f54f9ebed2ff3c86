import io
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from lsa.corpus.reader import CorpusReader
from lsa.corpus.sources import ReadOptions, Source
from lsa.corpus.walk import list_files

OOXML = "http://schemas.openxmlformats.org"


@dataclass
class ReadResult:
    documents: list
    skipped: list

    @property
    def texts(self):
        return {document.id: " ".join(document.text.split()) for document in self.documents}

    @property
    def reasons(self):
        return {Path(skip.path).name: skip.reason for skip in self.skipped}


@pytest.fixture
def write(write, tmp_path, monkeypatch):
    """Write files below an empty working directory."""
    monkeypatch.chdir(tmp_path)
    return write


@pytest.fixture
def read_sources():
    def read_all(*sources, **options):
        options = ReadOptions(**options)
        listing = list_files([Source.from_path(source) for source in sources], options)
        with CorpusReader(options, jobs=1) as reader:
            results = list(reader.read(listing.files))
        assert list(dict.fromkeys(result.file for result in results)) == listing.files
        skipped = [skip for result in results for skip in result.skipped]
        documents = [document for result in results for document in result.documents]
        return ReadResult(documents, listing.skipped + skipped)

    return read_all


class SampleFactory:
    """The smallest files that the formats' libraries accept."""

    @staticmethod
    def create_zip(parts):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as package:
            for name, body in parts.items():
                package.writestr(name, body)
        return buffer.getvalue()

    @staticmethod
    def create_pdf(*pages, title="", trailer="", catalog="", page_entries=""):
        """A page is lines of text or, if it starts with "[", an operand of the TJ operator."""
        kids = " ".join(f"{5 + 2 * n} 0 R" for n in range(len(pages)))
        objects = [
            f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
            f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
            "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
            f"<</Title({title})>>",
        ]
        for n, page in enumerate(pages):
            lines = " ".join(f"({line}) '" for line in page.splitlines())
            lines = f"{page} TJ" if page.startswith("[") else lines
            stream = f"BT /F 12 Tf 14 TL 50 750 Td {lines} ET"
            objects += [
                f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]{page_entries}"
                f"/Resources<</Font<</F 3 0 R>>>>/Contents {6 + 2 * n} 0 R>>",
                f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
            ]
        body, table = "%PDF-1.4\n", "0000000000 65535 f \n"
        for number, text in enumerate(objects, 1):
            table += f"{len(body):010} 00000 n \n"
            body += f"{number} 0 obj\n{text}\nendobj\n"
        size = len(objects) + 1
        ending = f"trailer\n<</Size {size}/Root 1 0 R/Info 4 0 R{trailer}>>\nstartxref\n{len(body)}"
        return f"{body}xref\n0 {size}\n{table}{ending}\n%%EOF\n".encode()

    @staticmethod
    def create_ole(streams):
        """Return a compound file, in which a dictionary is a storage.

        Padding each stream to 4,096 bytes avoids the mini stream.
        """
        end, free = 0xFFFFFFFE, 0xFFFFFFFF
        entries, contents = [("Root Entry", streams, free)], []  # Name, value and next sibling.
        children = {}
        for index, (_, value, _) in enumerate(entries):
            if isinstance(value, dict):
                children[index] = first = len(entries)
                siblings = [*range(first + 1, first + len(value)), free]
                entries += zip(value, value.values(), siblings, strict=True)
        directory_sectors = (len(entries) + 3) // 4
        table, directory = [0xFFFFFFFD], b""

        def allocate_sectors(count):
            start = len(table)
            table.extend([*range(start + 1, start + count), end])
            return start

        allocate_sectors(directory_sectors)
        for index, (name, value, sibling) in enumerate(entries):
            encoded = f"{name}\0".encode("utf-16-le")
            entry_type, start, size = 1 if index else 5, end, 0
            if index not in children:
                entry_type, start, size = 2, allocate_sectors(8), 4096
                contents.append(value)
            links = free, sibling, children.get(index, free)
            fields = encoded, len(encoded), entry_type, 1, *links, start, size
            directory += struct.pack("<64sHBBIII36xIQ", *fields)
        header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16)
        header += struct.pack("<5H6x10I", 62, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0, 0)
        return b"".join(
            [
                header.ljust(512, b"\xff"),
                struct.pack(f"<{len(table)}I", *table).ljust(512, b"\xff"),
                directory.ljust(512 * directory_sectors, b"\0"),
                *(data.ljust(4096, b"\0") for data in contents),
            ]
        )

    @staticmethod
    def _create_relationships(kind, *targets):
        kind = f"{OOXML}/officeDocument/2006/relationships/{kind}"
        links = (
            f'<Relationship Id="r{n}" Type="{kind}" Target="{t}"/>' for n, t in enumerate(targets)
        )
        space = f"{OOXML}/package/2006/relationships"
        return f'<Relationships xmlns="{space}">{"".join(links)}</Relationships>'

    def create_docx(self, *paragraphs, title="", **more):
        body = "".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in paragraphs)
        space = f"{OOXML}/wordprocessingml/2006/main"
        return self.create_zip(
            {
                "_rels/.rels": self._create_relationships("officeDocument", "word/document.xml"),
                "word/document.xml": f'<w:document xmlns:w="{space}"><w:body>{body}</w:body>'
                "</w:document>",
                "docProps/core.xml": f'<p xmlns:dc="dc"><dc:title>{title}</dc:title></p>',
                **more,
            }
        )

    def create_pptx(self, *slides):
        spaces = (
            f'xmlns:p="{OOXML}/presentationml/2006/main" xmlns:a="{OOXML}/drawingml/2006/main" '
            f'xmlns:r="{OOXML}/officeDocument/2006/relationships"'
        )
        names = [f"slides/slide{n}.xml" for n in range(len(slides))]
        ids = "".join(f'<p:sldId id="{256 + n}" r:id="r{n}"/>' for n in range(len(slides)))
        parts = {
            "_rels/.rels": self._create_relationships("officeDocument", "ppt/presentation.xml"),
            "ppt/_rels/presentation.xml.rels": self._create_relationships("slide", *names),
            "ppt/presentation.xml": f"<p:presentation {spaces}><p:sldIdLst>{ids}</p:sldIdLst>"
            "</p:presentation>",
        }
        for name, text in zip(names, slides, strict=True):
            shape = f"<p:sp><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"
            parts[f"ppt/{name}"] = (
                f"<p:sld {spaces}><p:cSld><p:spTree>{shape}</p:spTree></p:cSld></p:sld>"
            )
        return self.create_zip(parts)

    def create_odt(self, text, **more):
        space = "urn:oasis:names:tc:opendocument:xmlns"
        return self.create_zip(
            {
                "mimetype": "application/vnd.oasis.opendocument.text",
                "content.xml": f'<o:document-content xmlns:o="{space}:office:1.0" '
                f'xmlns:t="{space}:text:1.0"><o:body><o:text><t:p>{text}</t:p></o:text></o:body>'
                "</o:document-content>",
                **more,
            }
        )

    def create_epub(self, title, text, **more):
        return self.create_zip(
            {
                "mimetype": "application/epub+zip",
                "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book.opf"/>'
                "</rootfiles></container>",
                "book.opf": '<package xmlns="http://www.idpf.org/2007/opf" '
                f'xmlns:dc="http://purl.org/dc/elements/1.1/"><metadata><dc:title>{title}</dc:title>'
                "</metadata><manifest>"
                '<item id="c" href="c.xhtml" media-type="application/xhtml+xml"/>'
                '</manifest><spine><itemref idref="c"/></spine></package>',
                "c.xhtml": f"<html><body><p>{text}</p></body></html>",
                **more,
            }
        )

    @staticmethod
    def create_xlsx(**sheets):
        import openpyxl

        book, buffer = openpyxl.Workbook(write_only=True), io.BytesIO()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(buffer)
        return buffer.getvalue()


@pytest.fixture
def samples():
    return SampleFactory()
