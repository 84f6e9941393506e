"""Updating JSON and ARB."""

import json
import re
from collections.abc import Collection

from gemma_keras.documents import locale_json, marked
from gemma_keras.documents.locale_json import Path
from gemma_keras.documents.marked import Marked
from gemma_keras.documents.updating.keyed import KeyedUpdate, other_form
from gemma_keras.documents.updating.outline import Item, Outline
from gemma_keras.documents.updating.units import Unit
from gemma_keras.errors import UserError

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(rf"(?:(?P<name>{_STRING})\s*:\s*)?(?P<value>{_STRING}|[\[{{]|[^\s,\]}}]+)|[\]}}]")
_NUMBERED_FORM = re.compile(r"(.+)_\d")


class JsonUpdate(KeyedUpdate):
    """An entry's `node` is its path and its text."""

    def read(self, target: str | None) -> list[Unit]:
        if target is None:
            # A new file is a copy of the source, and names its own language.
            self.source_text = locale_json.with_locale(self.source_text, self.source_file.name, self.direction)
        self._in_ascii = target is not None and target.isascii() and bool(re.search(r"\\u(?!00[0-7])", target))
        return super().read(target)

    def outline(self, text: str, name: str, keys: Collection[str]) -> Outline:
        messages = locale_json.message_paths(text, name)
        top = Item("", 0, len(text), children=[])
        around: list[tuple[Item, Path]] = [(top, ())]
        line, counted = 1, 0
        for token in _TOKEN.finditer(text):
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            value = token["value"]
            if value is None:
                group, _ = around.pop()
                group.inside, group.end = (group.end, token.start()), token.end()
                group.follows = not group.children and group.stays_with is None
                continue
            parent, parent_path = around[-1]
            assert parent.children is not None
            own_name = _decoded(token["name"]) if token["name"] else len(parent.children)
            path = () if parent is top else (*parent_path, own_name)
            item = Item(own_name, *token.span(), token.span("value"), stays_with=_companion(path), line=line)
            parent.children.append(item)
            if value in "[{":
                item.children = []
                around.append((item, path))
                continue
            key = ".".join(str(part).replace("\\", "\\\\").replace(".", "\\.") for part in path)
            is_string = value.startswith('"')
            if path in messages or (key in keys and (is_string or value == "null")):
                item.key, item.node = key, (path, _decoded(value) if is_string else "")
            else:
                item.follows = not is_string
        [root] = top.children or []
        if root.children is None:
            raise UserError(f"{name} holds no keys. A locale file is a JSON object.")
        return Outline(text, root, ",")

    def text_of(self, item: Item) -> Marked:
        _, text = item.node
        return [text]

    def context_of(self, item: Item) -> str:
        path, _ = item.node
        return ".".join(map(str, path))

    def escaped(self, text: Marked, source: Item, *, is_verbatim: bool) -> str:
        return json.dumps(marked.words(text), ensure_ascii=self._in_ascii)


def _decoded(string: str) -> str:
    return json.loads(string) if "\\" in string else string[1:-1]


def _companion(path: Path) -> str | None:
    """The key that an ARB note is about, or the one that shows that a plural form's plural is still there."""
    name = path[-1] if path else None
    if not isinstance(name, str):
        return None
    if len(path) == 1 and name.startswith("@") and not name.startswith("@@"):
        return name[1:]
    # Older versions of i18next number the forms.
    found = _NUMBERED_FORM.fullmatch(name)
    return f"{found[1]}_plural" if found else other_form(name)
