"""Updating a Word document, as one text that has all the members of its zip."""

import base64
import io
import re
import zipfile

from gemma_keras.documents.files import InMemory
from gemma_keras.documents.filling import Filler
from gemma_keras.documents.updating.keyless import KeylessUpdate
from gemma_keras.documents.xml import docx

# XML has no place for these two characters. They stand around a member's name.
_MEMBER = re.compile("\x01([^\x02]*)\x02([^\x01]*)")
_SAVED_ANEW = re.compile(
    "\x01(?:docProps/|word/(?:settings|webSettings|fontTable)\\.xml)[^\x01]*"
    r'|<\?xml[^>]*>\s*|\s(?:\w+:(?:rsid\w*|paraId|textId|Ignorable)|xmlns:\w+)="[^"]*"'
)


class WordUpdate(KeylessUpdate):
    """Styles, pictures and links come first, as one gap, which follows the source unless a person changed it."""

    def decode(self, file: InMemory) -> str:
        texts = {}
        for member, data in docx.members(file.content, file.name):
            is_part = docx.PARTS.fullmatch(member.filename) is not None
            text = "".join(InMemory(file.name, data).text()) if is_part else base64.b64encode(data).decode()
            texts[is_part, member.filename] = f"\x01{member.filename}\x02{text}"
        return "".join(texts[name] for name in sorted(texts))

    def encode(self, text: str) -> bytes:
        if text == self.target_text:
            return self.target_file.content
        result = io.BytesIO()
        with zipfile.ZipFile(result, "w") as archive:
            for name, content in _MEMBER.findall(text):
                data = docx.encoded_part(content) if docx.PARTS.fullmatch(name) else base64.b64decode(content)
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        return result.getvalue()

    def rewrite(self, text: str, fill: Filler) -> str:
        def member(found: re.Match[str]) -> str:
            if not docx.PARTS.fullmatch(found[1]):
                return found[0]
            return f"\x01{found[1]}\x02{docx.rewrite_part(found[2], f'{fill.file.name}/{found[1]}', fill)}"

        return _MEMBER.sub(member, text)

    def steady(self, markup: str) -> str:
        return _SAVED_ANEW.sub("", markup)
