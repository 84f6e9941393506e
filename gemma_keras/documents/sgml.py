"""The SGML test sets of WMT and IWSLT, which are seldom valid XML. These are only read."""

import re
from collections.abc import Iterator
from xml.sax import saxutils

from gemma_keras.documents import marked
from gemma_keras.documents.entries import Entry
from gemma_keras.documents.files import File
from gemma_keras.documents.marked import Marked, Markup
from gemma_keras.errors import UserError

_PART = re.compile(r"""(?i)<(doc|seg)\b(?:[^>]*?\b(?:doc)?id\s*=\s*["']?([^"'>]*))?[^>]*>(?:(.*?)</seg>)?""")
_TAG = re.compile(r"(</?[A-Za-z][\w-]*(?:\s[^<>]*)?>)")


def entries(file: File) -> Iterator[Entry]:
    document = None
    for number, line in enumerate(file.lines(), 1):
        for part in _PART.finditer(line.replace("<seg", "\n<seg")):
            if part[1].lower() == "doc":
                document = part[2]
            elif part[3] is None and not part[0].endswith("/>"):
                raise UserError(f"{file.name}:{number}: this <seg> does not end on its line. Join its lines.")
            else:
                text = part[3] or ""
                yield Entry(number, [[_unescaped(text)]], key=(document, part[2])).revised(texts=[_marked(text)])


def _marked(text: str) -> Marked:
    """The text with its pairs of tags, such as `<term>`, as codes. A lone tag is text, since few files escape `<`."""
    raws = _TAG.split(text)
    pieces = list(map(_piece, raws))
    paired = {place for pair in marked.partners(pieces).items() for place in pair}
    return [piece if place in paired else _unescaped(raws[place]) for place, piece in enumerate(pieces)]


def _piece(raw: str) -> str | Markup:
    tag = re.match(r"<(/?)([\w-]+)", raw) if _TAG.fullmatch(raw) else None
    if not tag:
        return raw
    own_id = re.search(r"""\bid\s*=\s*["']?([^"'\s>]+)""", raw)
    return Markup(raw, "close" if tag[1] else "open", tag[2].lower(), own_id[1] if own_id else tag[2].lower())


def _unescaped(text: str) -> str:
    return saxutils.unescape(text, {"&quot;": '"', "&apos;": "'"})
