"""The smallest edits that make a JSON text hold another value, in the text's own layout."""

import json
import re
from collections.abc import Iterator
from typing import Any

from gemma_keras.documents.keyed.fields import Field

_INDENTATION = re.compile(r"[ \t]*")


def edits(text: str, root: Field, old: Any, new: Any) -> Iterator[tuple[int, int, str]]:
    """From the value `old`, which `root` holds, to `new`. A new key goes where it belongs among sorted keys."""
    return _JsonEditor(text).edits(root, old, new)


class _JsonEditor:
    def __init__(self, text: str) -> None:
        self._text = text
        step, colon = re.search(r"\n([ \t]+)\S", text), re.search(r'"( ?: ?)', text)
        self._step, self._colon = step[1] if step else None, colon[1] if colon else ": "

    def edits(self, field: Field, old: Any, new: Any) -> Iterator[tuple[int, int, str]]:
        if old == new:
            return
        if not (field.children and isinstance(old, dict) and isinstance(new, dict) and old.keys() <= new.keys()):
            start, _ = field.inside
            yield start if field.children is None else start - 1, field.end, self._dumped(new, field)
            return
        for name, child in {child.name: child for child in field.children}.items():
            yield from self.edits(child, old[name], new[name])
        last = field.children[-1]
        for name in sorted(new.keys() - old.keys()):
            member = json.dumps(name, ensure_ascii=False) + self._colon + self._dumped(new[name], last)
            if later := next((child for child in field.children if str(child.name) > name), None):
                yield later.start, later.start, f"{member},{self._new_line(later)}"
            else:
                yield last.end, last.end, f",{self._new_line(last)}{member}"

    def _dumped(self, value: Any, beside: Field) -> str:
        separators = (",", self._colon)
        dumped = json.dumps(value, ensure_ascii=False, indent=self._step, separators=separators, sort_keys=True)
        return dumped.replace("\n", self._new_line(beside))

    def _new_line(self, field: Field) -> str:
        found = _INDENTATION.match(self._text, self._text.rfind("\n", 0, field.start) + 1) if self._step else None
        return f"\n{found[0]}" if found else ""
