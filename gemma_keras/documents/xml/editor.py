"""Changes to some elements of an XML file, which leave every other byte as it is."""

import re
from collections.abc import Mapping
from xml.sax import saxutils

from gemma_keras.documents.filling import spliced
from gemma_keras.documents.xml.nodes import FORBIDDEN, Node, Parser

_CHUNK = 2**20


def escape(text: str) -> str:
    return saxutils.escape(re.sub(FORBIDDEN, " ", text), {"\r": "&#13;"})


def element(name: str, content: str, attributes: Mapping[str, str] = {}) -> str:
    return f"{_with(f'<{name}>', attributes)}{content}</{name}>"


def with_attributes(node: Node, attributes: Mapping[str, str]) -> str:
    """The element's markup with these attributes set."""
    return _with(node.opening, attributes) + node.outer.removeprefix(node.opening)


class Editor:
    """`units` are the file's outermost elements with the given tags."""

    def __init__(self, text: str, name: str, *tags: str) -> None:
        self._data = text.encode()
        self._edits: dict[tuple[int, int], str] = {}
        chunks = (text[start : start + _CHUNK] for start in range(0, len(text), _CHUNK))
        self.units = list(Parser(name, tags, self._data).units(chunks))

    def set(self, node: Node, attributes: Mapping[str, str]) -> None:
        self._edits[node.start, node.content_start] = _with(node.opening, attributes)

    def fill(self, node: Node, content: str, attributes: Mapping[str, str] = {}) -> None:
        opening = re.sub(r"\s*/>\Z", ">", _with(node.opening, attributes))
        self.replace(node, node, f"{opening}{content}</{node.name}>")

    def replace(self, first: Node, last: Node, markup: str) -> None:
        self._edits[first.start, last.end] = markup

    def add_after(self, node: Node, markup: str) -> None:
        """Adds a sibling, on a line of its own if `node` is."""
        place = node.end, node.end
        self._edits[place] = self._edits.get(place, "") + self._indentation(node) + markup

    def remove(self, node: Node) -> None:
        """Removes an element, and its line if it has one to itself."""
        self._edits[node.start - len(self._indentation(node)), node.end] = ""

    def add_before(self, node: Node, markup: str) -> None:
        place = node.start, node.start
        self._edits[place] = self._edits.get(place, "") + markup + self._indentation(node)

    def _indentation(self, node: Node) -> str:
        found = re.search(rb"\n[ \t]*\Z", self._data[max(node.start - 200, 0) : node.start])
        return found[0].decode() if found else ""

    def text(self) -> str:
        return spliced(self._data, [(*span, markup.encode()) for span, markup in self._edits.items()]).decode()


def _with(opening: str, attributes: Mapping[str, str]) -> str:
    """A start tag with these attributes set. An empty value removes its attribute."""
    for name, value in attributes.items():
        present = {found[1]: found for found in re.finditer(r"""([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""", opening)}
        attribute = f"{name}={saxutils.quoteattr(value)}"
        if not value:
            if name in present:
                opening = opening[: present[name].start()].rstrip() + opening[present[name].end() :]
        elif name in present:
            opening = spliced(opening, [(*present[name].span(), attribute)])
        else:
            end = len(opening.removesuffix(">").removesuffix("/").rstrip())
            opening = f"{opening[:end]} {attribute}{opening[end:]}"
    return opening
