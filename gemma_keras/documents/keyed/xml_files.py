"""Locale files in XML: Apple's .stringsdict, and .NET's .resx."""

import re

from gemma_keras.documents import accelerators
from gemma_keras.documents.files import MismatchError
from gemma_keras.documents.keyed.base import KeyedFile
from gemma_keras.documents.keyed.fields import Field
from gemma_keras.documents.syntax import Syntax
from gemma_keras.documents.updating import elements
from gemma_keras.documents.updating.outline import XML_COMMENT, Item
from gemma_keras.documents.xml import editor, nodes
from gemma_keras.file_formats import XML_ENCODING
from gemma_keras.text import segments

_FORMAT_SETTINGS = ("NSStringFormatSpecTypeKey", "NSStringFormatValueTypeKey")
# The strings of a form's designer that the program reads, and the user does not.
_DESIGNERS_OWN = re.compile(
    r">>.*|.+\.(?:Name|Tag|\w*ImageKey|Mask|\w*Format|FormatString|Filter|DefaultExt|FileName|\w*Member|DataPropertyName)"
)


class _XmlFile(KeyedFile):
    comment = XML_COMMENT
    declaration = XML_ENCODING

    def spelt(self, field: Field, text: str) -> str:
        old = self.value_of(field)
        if old.endswith("/>"):
            return f"{old[:-2].rstrip()}>{editor.escape(text)}</{nodes.root_of(old)}>"
        if old.startswith("<![CDATA[") and "]]>" not in text and not re.search(rf"\r|{nodes.FORBIDDEN}", text):
            return f"<![CDATA[{text}]]>"
        return editor.escape(text)

    def _root(self, tag: str, *groups: str) -> Item:
        if nodes.root_of(self.text) not in (tag, ""):
            raise MismatchError(f"{self.name} has <{nodes.root_of(self.text)}> as its root, where <{tag}> belongs.")
        outline, _ = elements.outline(self.text, self.name, tag, groups, lambda node: node.tag)
        return outline.root


def _string(name: str, start: int, end: int, value: Item) -> Field:
    """The field whose text the element `value` holds. The value of an element such as `<a/>` is all of it."""
    field = Field(name, start, end, value.inside or (value.start, value.end))
    if len(value.node):
        field.is_code, field.left = True, "strings with elements inside"
    else:
        field.text = value.node.text or ""
    return field


class StringsdictFile(_XmlFile):
    has_plural_keys = True
    format_signs = "%"

    def parse(self) -> Field:
        match self._root("plist", "dict").children:
            case [top] if top.node.tag == "dict":
                root = self._field("", top.start, top)
            case _:
                raise MismatchError(f"{self.name} holds no <dict>, as a .stringsdict does.")
        for message in root.children or ():
            # A translation names the variables of its format as it likes.
            message.is_open = True
        return root

    def unfit(self) -> dict[Field, str]:
        bare = (field for field in self.strings if not segments.has_letters(field.text or ""))
        return super().unfit() | dict.fromkeys(bare, "formats with no words")

    def _field(self, name: str, start: int, value: Item) -> Field:
        if value.node.tag == "string":
            field = _string(name, start, value.end, value)
            field.is_fixed = name in _FORMAT_SETTINGS
            return field
        field = Field(name, start, value.end, value.inside or (value.end, value.end))
        if value.node.tag == "dict":
            field.is_null = value.inside is None
            items = value.children or []
            keys, values = items[::2], items[1::2]
            if len(keys) != len(values) or any(key.node.tag != "key" for key in keys):
                raise self.error(value.start, "this <dict> lacks a <key> or a value. Give each key one value")
            field.children = [
                self._field(key.node.text or "", key.start, each) for key, each in zip(keys, values, strict=True)
            ]
        return field


class ResxFile(_XmlFile):
    format_signs = "{}"

    def syntax_of(self, texts: list[str]) -> Syntax:
        # Windows Forms marks a key with an ampersand, and WPF with an underscore.
        return Syntax(accelerator=accelerators.sign_in(texts) or "&")

    def parse(self) -> Field:
        root = self._root("root", "data")
        children = [self._field(item) for item in root.children or ()]
        # Outside a form, `User.Name` is a label. A form's translation need not show that it is one.
        if self.is_translation or any(str(child.name).startswith((">>", "$this.")) for child in children):
            for child in children:
                child.is_fixed = child.is_fixed or bool(_DESIGNERS_OWN.fullmatch(str(child.name)))
        return Field(
            "", root.start, root.end, root.inside or (root.end, root.end), children=children, is_null=not root.inside
        )

    def _field(self, item: Item) -> Field:
        node, name = item.node, item.node.get("name", "")
        parts = {child.node.tag: child for child in item.children or ()}
        is_string = node.get("mimetype") is None and node.get("type", "System.String").startswith("System.String")
        if node.tag != "data" or "value" not in parts or not is_string:
            # A header or a typed value, which each language's file may have in its own way.
            own_name = name if node.tag == "data" else f"<{node.tag} {name or node.get('alias', '')}>"
            return Field(own_name, item.start, item.end, (item.start, item.end), "", is_fixed=True)
        field = _string(name, item.start, item.end, parts["value"])
        note = parts["comment"].node.text or "" if "comment" in parts else ""
        field.is_fixed = "{Locked}" in note
        return field
