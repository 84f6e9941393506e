"""Updating Qt Linguist's `.ts` files."""

import functools
from collections.abc import Hashable

from gemma_keras.documents import marked
from gemma_keras.documents.files import InMemory
from gemma_keras.documents.filling import written
from gemma_keras.documents.marked import Marked
from gemma_keras.documents.updating import elements, units
from gemma_keras.documents.updating.outline import Item, Outline
from gemma_keras.documents.updating.units import NewText, Unit
from gemma_keras.documents.xml import editor, inline, qt
from gemma_keras.documents.xml.editor import Editor
from gemma_keras.documents.xml.nodes import Node
from gemma_keras.storage.sync_lock import Original

# What lupdate takes from the program.
_FOLLOWED = ("location", "source", "comment", "extracomment")
# The state that a message gets back when its source returns.
_RETIRED = {"vanished": "", "obsolete": "unfinished"}


class QtUpdate(elements.BilingualUpdate):
    """An entry's `node` is its message and its context."""

    @functools.cached_property
    def _followed(self) -> list[str]:
        """A file that was made without locations gets none."""
        has_no_locations = "<message" in (self.target_text or "") and "<location" not in (self.target_text or "")
        return [tag for tag in _FOLLOWED if tag != "location" or not has_no_locations]

    def _notes(self, own: Item) -> list[str]:
        message, _ = own.node
        return list(filter(None, [qt.own_comment(message)]))

    def _outline(self, text: str, file: InMemory, *, is_source: bool) -> Outline:
        found, items = elements.outline(text, file.name, "ts", ["context"], _name)
        root = found.root.node
        translated = not is_source and any("".join(each.itertext()).strip() for each in root.iter("translation"))
        if self.filler(file).relabels(*qt.languages_of(root), translated=translated) and not translated:
            edit = Editor(text, file.name, "ts")
            edit.set(edit.units[0], {"language": self.direction.target_lang.replace("-", "_")})
            text = edit.text()
            found, items = elements.outline(text, file.name, "ts", ["context"], _name)
        for name in root.descendants("name"):
            if name in items:
                items[name].follows = True
        listed = qt.messages_in(node for node in items if node.tag in ("name", "message"))
        messages = [(message, context) for message, context in listed if message.child("source") is not None]
        keys = units.numbered(
            message.get("id") or f"{context}\x04{message.findtext('source')}" for message, context in messages
        )
        for (message, context), key in zip(messages, keys, strict=True):
            if qt.state_of(message) not in _RETIRED or (not is_source and key in self._source.entries):
                items[message].key, items[message].node = key, (message, context)
        return Outline(text, found.root)

    def _unit(self, key: str, item: Item | None, own: Item | None) -> Unit:
        unit = Unit(key, "")
        if item:
            message, context = item.node
            source = _original(message)
            unit = Unit(key, context, source, line=item.line, is_counted=qt.is_plural(message))
            unit = unit.asking(qt.messages_of(message, self.direction))
        if own is None:
            return unit
        message, context = own.node
        texts = [inline.marked(form, message) for form in _forms(message)]
        if unit.is_counted and any(marked.words(text).strip() for text in texts[len(unit.forms) :]):
            # A form beyond those that Qt counts is never shown, but it may be a person's.
            unit = unit.asking([*unit.messages, *unit.messages[-1:] * (len(texts) - len(unit.forms))])
        return unit._replace(
            context=context,
            translation=tuple(units.spelling(text, _original(message)) for text in texts),
            digest=units.digest_of(texts),
            is_marked=qt.state_of(message) in ("unfinished", "obsolete"),
            translates=_original(message),
        )

    def _entry(self, item: Item, own: Item | None, new: NewText | None) -> str:
        message, _ = item.node
        if own:
            markup = self._following(own.node[0], message)
        else:
            unwanted = ["translatorcomment", *(tag for tag in _FOLLOWED if tag not in self._followed)]
            markup = elements.edited(message.outer, lambda edit, copy: _clear(edit, copy, unwanted))
        if not new:
            return markup

        def fill(edit: Editor, copy: Node) -> None:
            kept = [form.data[form.content_start : form.close].decode() for form in _forms(copy)]
            forms = [
                kept[index] if text is None else written(units.restored(text, _source_text(message)), editor.escape)
                for index, text in enumerate(new.texts)
            ]
            content = qt.content_of(message, forms)
            if new.is_marked:
                qt.suggest(edit, copy, content, new.note)
                return
            for comment in copy.children("translatorcomment"):
                if own_words := qt.own_comment(copy):
                    edit.fill(comment, editor.escape(own_words))
                else:
                    edit.remove(comment)
            if (translation := copy.child("translation")) is not None:
                edit.fill(translation, content, {"type": ""})
            else:
                edit.add_after(copy.children()[-1], editor.element("translation", content))

        return elements.edited(markup, fill)

    def _following(self, own: Node, message: Node) -> str:
        """The target's message, with what the source now says about it."""
        theirs, ours = ([each.outer for each in node.children(*self._followed)] for node in (message, own))
        if theirs == ours and qt.state_of(own) not in _RETIRED and qt.is_plural(own) == qt.is_plural(message):
            return own.outer

        def follow(edit: Editor, copy: Node) -> None:
            edit.set(copy, {"numerus": message.get("numerus", "")})
            first, *others = copy.children(*self._followed)
            edit.replace(first, first, theirs[0])
            for markup in theirs[1:]:
                edit.add_after(first, markup)
            for other in others:
                edit.remove(other)
            for translation in copy.children("translation"):
                if translation.get("type") in _RETIRED:
                    edit.set(translation, {"type": _RETIRED[translation.get("type", "")]})

        return elements.edited(own.outer, follow)


def _name(node: Node) -> Hashable:
    return node.tag, node.get("id") or node.findtext("name") or node.findtext("source"), node.findtext("comment")


def _source_text(message: Node) -> Marked:
    return inline.marked(message.child("source"), message)


def _original(message: Node) -> Original:
    """A plural has its source twice, as a catalogue has a singular and a plural."""
    original = units.original_of(_source_text(message))
    return original._replace(parts=original.parts * 2) if qt.is_plural(message) else original


def _forms(message: Node) -> list[Node]:
    return message.descendants("numerusform") or message.children("translation")


def _clear(edit: Editor, message: Node, tags: list[str]) -> None:
    for child in message.children(*tags):
        edit.remove(child)
    for translation in message.children("translation"):
        edit.fill(translation, "", {"type": "unfinished", "variants": ""})
