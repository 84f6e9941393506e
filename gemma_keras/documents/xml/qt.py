"""Qt Linguist's `.ts` files."""

import re
from collections.abc import Iterable, Iterator

from gemma_keras.documents import plurals
from gemma_keras.documents.entries import SUGGESTIONS, Entry
from gemma_keras.documents.files import File
from gemma_keras.documents.filling import Filler, note_on, written
from gemma_keras.documents.xml import editor, inline, nodes
from gemma_keras.documents.xml.editor import Editor
from gemma_keras.documents.xml.nodes import Node

_UNITS = ("name", "message")
UNFINISHED = {"type": "unfinished"}
# Qt Linguist shows a translator's comment beside the message, and lupdate keeps it.
_MARK = "Suggested by gemma-keras."
_OUR_LINE = re.compile(rf"\n?{re.escape(_MARK)}(?: Check: [^\n]*?\.)?")


def entries(file: File) -> Iterator[Entry]:
    for message, context in messages_in(nodes.read(file, *_UNITS)):
        named, forms = languages_of(message), _forms(message)
        if state_of(message) in ("vanished", "obsolete"):
            yield Entry(message.line, (), named, unfit="obsolete entries")
        elif not forms:
            yield Entry(message.line, (), named, unfit="untranslated entries")
        else:
            texts = [inline.marked(side, message) for side in (message.child("source"), forms[0])]
            stale = state_of(message) == "unfinished"
            entry = Entry(message.line, texts, named, context=context, stale=stale)
            is_ours = stale and _MARK in message.findtext("translatorcomment", "")
            yield entry.revised(unfit=SUGGESTIONS) if is_ours else entry


def rewrite(text: str, fill: Filler) -> str:
    """Fills the empty translations, leaves them unfinished, and says in a comment that they are suggestions."""
    edit, language = Editor(text, fill.file.name, *_UNITS), fill.direction.target_lang
    if not edit.units:
        return text
    relabel = fill.relabels(*languages_of(edit.units[0]), translated=any(map(_forms, edit.units)))
    if relabel:
        edit.set(list(edit.units[0].lineage())[-1], {"language": language.replace("-", "_")})
    for message, context in messages_in(edit.units):
        source = message.child("source")
        if source is None or state_of(message) in ("vanished", "obsolete"):
            continue
        if _forms(message):
            if state_of(message) == "unfinished":
                fill.left["unfinished translations, which hold a guess for a person to confirm or clear"] += 1
            continue
        entry = fill.at(message.line, context)
        content = written(entry.marked(inline.marked(source, message)), editor.escape)
        if message.get("numerus") == "yes":
            # Qt's own count of forms, where it has laid them out for this language.
            laid_out = 0 if relabel else len(message.descendants("numerusform"))
            count = laid_out or plurals.of(language).size
            content = editor.element("numerusform", content) * count
        suggest(edit, message, content, note_on(entry.problems))
    return edit.text()


def suggest(edit: Editor, message: Node, content: str, note: str) -> None:
    """Sets the message's translation, and puts our mark and the `note` in the translator's comment."""
    comment, target = message.child("translatorcomment"), message.child("translation")
    ours = f"{_MARK} Check: {note}." if note else _MARK
    new_comment = editor.element("translatorcomment", ours) if comment is None else ""
    if comment is not None:
        edit.fill(comment, f"{editor.escape(own_comment(message))}\n{ours}".lstrip())
    if target is None:
        edit.add_after(message.children()[-1], new_comment + editor.element("translation", content, UNFINISHED))
        return
    edit.fill(target, content, UNFINISHED)
    if new_comment:
        edit.add_before(target, new_comment)


def own_comment(message: Node) -> str:
    """The translator's comment without our line."""
    return _OUR_LINE.sub("", message.findtext("translatorcomment", ""))


def messages_in(units: Iterable[Node]) -> Iterator[tuple[Node, str]]:
    """Each message with its context: the name of its `<context>`, and then its disambiguation, as `Dialog|verb`."""
    name = ""
    for unit in units:
        if unit.tag == "name":
            name = unit.text or ""
        else:
            disambiguation = unit.findtext("comment")
            yield unit, f"{name}|{disambiguation}" if disambiguation else name


def languages_of(message: Node) -> tuple[str | None, str | None]:
    return message.inherited("sourcelanguage"), message.inherited("language")


def state_of(message: Node) -> str | None:
    return next((translation.get("type") for translation in message.children("translation")), None)


def _forms(message: Node) -> list[Node]:
    """The translation, or its plural forms or its variants by length, as far as they are filled."""
    inside = (node for translation in message.children("translation") for node in translation.iter())
    return [node for node in inside if isinstance(node, Node) and (node.text or "").strip()]
