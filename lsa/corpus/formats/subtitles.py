"""Extract the speech of SubRip, WebVTT and SubStation subtitles with pysubs2."""

import re
from html import unescape

import pysubs2

from lsa.corpus.content import ExtractedText
from lsa.corpus.format_detection import get_extension
from lsa.corpus.sections import create_section_marker

# pysubs2 leaves WebVTT's comments and cue identifiers in the text of the preceding cue.
_WEBVTT_NON_SPEECH = re.compile(r"\n\n(?:(?:NOTE|STYLE|REGION)\b.*+(?:\n.++)*+|.++(?=\n.*-->))")
_WEBVTT_VOICE = re.compile(r"<v(?:\.[^\s<>]*+)? ([^<>]*+)>")
_WEBVTT_TAGS = re.compile(r"</?[\w.:]++[^<>\n]*+>")


def extract_subtitles(source: str, name: str) -> ExtractedText:
    """Return a line for each line of speech, and a section for each cue, named by its time."""
    source, file_format = source.replace("\r\n", "\n").replace("\r", "\n"), get_extension(name)
    if file_format == "vtt":
        source = _WEBVTT_VOICE.sub(r"\1: ", _WEBVTT_NON_SPEECH.sub("\n", source))
        source = _WEBVTT_TAGS.sub("", source)
    lines: list[str] = []
    previous_lines: list[str] = []
    for cue in pysubs2.SSAFile.from_string(source, file_format).get_text_events():
        cue_lines = [" ".join(line.split()) for line in unescape(cue.plaintext).splitlines()]
        # Automatic captions scroll: each cue repeats a line of the previous one.
        if new_lines := [line for line in cue_lines if line and line not in previous_lines]:
            marker = create_section_marker(pysubs2.time.ms_to_str(cue.start).rjust(8, "0"))
            lines.append(marker + "\n".join(new_lines))
        previous_lines = cue_lines
    return ExtractedText("\n".join(lines))
