"""The SGML test sets of WMT and IWSLT, which are seldom valid XML. These are only read."""

import re
from collections.abc import Iterator
from xml.sax import saxutils

from gemma_keras.documents.entries import Entry
from gemma_keras.documents.files import File
from gemma_keras.errors import UserError

_PART = re.compile(r"""(?i)<(doc|seg)\b(?:[^>]*?\b(?:doc)?id\s*=\s*["']?([^"'>]*))?[^>]*>(?:(.*?)</seg>)?""")


def entries(file: File) -> Iterator[Entry]:
    document = None
    for number, line in enumerate(file.lines(), 1):
        for part in _PART.finditer(line.replace("<seg", "\n<seg")):
            if part[1].lower() == "doc":
                document = part[2]
            elif part[3] is None and not part[0].endswith("/>"):
                raise UserError(f"{file.name}:{number}: this <seg> does not end on its line. Join its lines.")
            else:
                text = saxutils.unescape(part[3] or "", {"&quot;": '"', "&apos;": "'"})
                yield Entry(number, [[text]], key=(document, part[2]))
