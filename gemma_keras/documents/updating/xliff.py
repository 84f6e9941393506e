"""Updating XLIFF 1.2 and 2."""

import functools
import re
from collections.abc import Hashable

from gemma_keras.documents.files import InMemory
from gemma_keras.documents.filling import AUTHOR, written
from gemma_keras.documents.marked import Marked
from gemma_keras.documents.messages import Message
from gemma_keras.documents.syntax import Syntax
from gemma_keras.documents.updating import elements, units
from gemma_keras.documents.updating.outline import Item, Outline
from gemma_keras.documents.updating.units import NewText, Unit
from gemma_keras.documents.xml import editor, xliff
from gemma_keras.documents.xml.editor import Editor
from gemma_keras.documents.xml.nodes import Node
from gemma_keras.storage.sync_lock import Original, Owner

_GROUPS = ("file", "body", "group")
_APPROVALS = dict.fromkeys(["approved", "mq:status", "m:confirmed"], "")
_COMMENT = re.compile(r"(?s)<!--.*?-->")


class XliffUpdate(elements.BilingualUpdate):
    @functools.cached_property
    def _syntax(self) -> Syntax:
        return xliff.syntax_of(item.node for item in self._source.entries.values())

    def _unit(self, key: str, item: Item | None, own: Item | None) -> Unit:
        unit = self._unit_in_prose(key, item, own)
        return unit.asking(Message(form, self._syntax) for form in unit.forms)

    def _unit_in_prose(self, key: str, item: Item | None, own: Item | None) -> Unit:
        sentences = list(xliff.sentences_of(item.node)) if item else []
        source = _original(item.node) if item else Original()
        forms = tuple(units.spelling(each.texts()[0]) for each in sentences)
        unit = Unit(key, sentences[0].context if sentences else "", source, forms, line=item.line if item else 0)
        if own is None:
            return unit
        present = [each for _, each in _open_sentences(own.node)]
        sources = [each.texts()[0] for each in present]
        texts = [each.texts()[1] if each.is_translated else [] for each in present]
        translates, digest, record = _original(own.node), units.digest_of(texts), self.records.get(key)
        # A tool may drop our qualifier, and leave the state.
        is_untouched = record and record.owner is not Owner.PERSON and units.has_same_words(digest, record.digest)
        return unit._replace(
            context=unit.context or next((each.context for each in present), ""),
            forms=tuple(map(units.spelling, sources)) if translates == source else forms,
            translation=tuple(map(units.spelling, texts, map(units.original_of, sources))),
            digest=digest,
            is_marked=any(
                each.is_translated and (each.is_stale or each.objection or (is_untouched and each.in_review))
                for each in present
            ),
            translates=translates,
            markup="".join(each.outer for each in own.node.descendants("target"))
            if any(map(units.has_codes, texts))
            else "",
        )

    def _notes(self, own: Item) -> list[str]:
        return _notes(own.node)

    def _outline(self, text: str, file: InMemory, *, is_source: bool) -> Outline:
        edit = Editor(text, file.name, *xliff.UNITS)
        xliff.relabel(edit, self.filler(file), keeps_targets=not is_source)
        # A file that has translations keeps its header as it is.
        if is_source or not any(each.is_translated for unit in edit.units for each in xliff.sentences_of(unit)):
            text = edit.text()
        found, items = elements.outline(text, file.name, "xliff", _GROUPS, _name)
        files = found.root.node.children("file")
        # An only file may change its name, and its units need only their ids.
        has_one_file = len(files if is_source else self._source.root.node.children("file")) == 1
        if has_one_file and files:
            items[files[0]].name = "file"
        every = [node for node in items if node.tag in xliff.UNITS]
        to_translate = [node for node in every if xliff.is_for_translation(node) and any(xliff.sentences_of(node))]
        keys = units.numbered(node.get("id", "") if has_one_file else _long_key(node) for node in to_translate)
        for node, key in zip(to_translate, keys, strict=True):
            items[node].key = key
        for node in every:
            items[node].follows = is_source and items[node].key is None
        return Outline(text, found.root)

    def _entry(self, item: Item, own: Item | None, new: NewText | None) -> str:
        is_current = own is not None and _original(own.node) == _original(item.node)
        if own and not new:
            return own.node.outer if is_current else _with_source(own.node, item.node)
        if own and is_current:
            markup, sentences = elements.edited(own.node.outer, _remove_our_note), _open_sentences(own.node)
        else:
            markup, sentences = (
                _afresh(item.node, own.node if own else None),
                list(enumerate(xliff.sentences_of(item.node))),
            )
        if not new:
            return markup
        contents = {
            index: written(units.restored(text, sentence.texts()[0]), editor.escape)
            for (index, sentence), text in zip(sentences, new.texts, strict=True)
            if text is not None
        }

        def fill(edit: Editor, unit: Node) -> None:
            parsed = list(xliff.sentences_of(unit))
            targets = {parsed[index]: content for index, content in contents.items()}
            xliff.set_targets(edit, targets, self.direction.target_lang, by_machine=new.is_marked)
            xliff.add_note(edit, unit, new.note)

        return elements.edited(markup, fill)


def _name(node: Node) -> Hashable:
    return node.tag, node.get("original") or node.get("id")


def _long_key(unit: Node) -> str:
    names = (node.get("original") or node.get("id") for node in unit.lineage() if node.tag == "file")
    return f"{next(names, '')}.{unit.get('id', '')}"


def _whole_source(unit: Node) -> Marked:
    """The unit's source, however a tool has cut it into sentences."""
    holders = unit.children("segment", "ignorable") if unit.tag == "unit" else [unit]
    return [piece for holder in holders for piece in xliff.text_of(holder.child("source", "seg-source"), unit)]


def _original(unit: Node) -> Original:
    """Tools wrap a source's lines anew, which is no change unless the file says that its white space counts."""
    text = _whole_source(unit)
    if not any(source.inherited("xml:space") == "preserve" for source in unit.descendants("source")):
        text = [re.sub(r"[ \t\r\n]+", " ", piece) if isinstance(piece, str) else piece for piece in text]
    return units.original_of(text)


def _open_sentences(unit: Node) -> list[tuple[int, xliff.Sentence]]:
    """With their indices, and without those that are locked while empty."""
    return [
        (index, each) for index, each in enumerate(xliff.sentences_of(unit)) if each.is_translated or not each.is_locked
    ]


def _is_ours(note: Node) -> bool:
    return AUTHOR in (note.get("from"), note.get("category"))


def _notes(unit: Node) -> list[str]:
    """The markup of what people may have added to a unit."""
    added = [node for node in unit.descendants("note") if node.parent is not None and node.parent.tag != "alt-trans"]
    added += unit.children("alt-trans")
    return [node.outer for node in added if not _is_ours(node)] + _COMMENT.findall(unit.outer)


def _remove_our_note(edit: Editor, unit: Node) -> None:
    for note in filter(_is_ours, unit.descendants("note")):
        is_alone = note.parent is not None and note.parent.tag == "notes" and len(note.parent) == 1
        edit.remove(note.parent if is_alone and note.parent is not None else note)


def _afresh(unit: Node, own: Node | None) -> str:
    """The source's unit with no target, and with the notes that only the target's unit has."""

    def clear(edit: Editor, copy: Node) -> None:
        edit.set(copy, _APPROVALS)
        for holder in (copy, *copy.children("segment", "ignorable")):
            for target in holder.children("target"):
                edit.remove(target)

    markup = elements.edited(unit.outer, clear)
    for note in reversed(_notes(own) if own is not None else []):
        if note.startswith("<!--") and note not in markup:
            markup = markup.replace(">", f">{note}", 1)
        elif note not in markup:
            markup = elements.edited(markup, functools.partial(xliff.place_note, markup=note))
    return markup


def _with_source(own: Node, unit: Node) -> str:
    """The target's unit with the new source, if the two are cut into sentences alike."""

    def sources(node: Node) -> list[Node]:
        holders = (node, *node.children("segment", "ignorable"))
        return [each for holder in holders for each in holder.children("source", "seg-source", "originaldata")]

    def replace(edit: Editor, copy: Node) -> None:
        if [each.tag for each in sources(copy)] == [each.tag for each in sources(unit)]:
            for old, new in zip(sources(copy), sources(unit), strict=True):
                edit.replace(old, old, new.outer)

    return elements.edited(own.outer, replace)
