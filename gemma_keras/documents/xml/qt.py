"""Qt Linguist's `.ts` files."""

import re
from collections.abc import Iterable, Iterator

from gemma_keras.documents import marked, plurals
from gemma_keras.documents.entries import SUGGESTIONS, Entry
from gemma_keras.documents.files import File
from gemma_keras.documents.filling import Filler, note_on, written
from gemma_keras.documents.messages import Message, plural_forms
from gemma_keras.documents.syntax import Syntax
from gemma_keras.documents.xml import editor, inline, nodes
from gemma_keras.documents.xml.editor import Editor
from gemma_keras.documents.xml.nodes import Node
from gemma_keras.text import languages
from gemma_keras.text.counts import Count
from gemma_keras.text.languages import Direction

_UNITS = ("name", "message")
UNFINISHED = {"type": "unfinished"}
_SYNTAX = Syntax(accelerator="&")
_EITHER_NUMBER = re.compile(r"(?<=[a-z])\((e?s)\)")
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
            if is_ours:
                yield entry.revised(unfit=SUGGESTIONS)
            else:
                yield from _with_forms(entry.revised(syntax=_SYNTAX), message)


def _with_forms(entry: Entry, message: Node) -> Iterator[Entry]:
    """An entry for each form of a plural, if the file's language tells which is which."""
    source_lang, target_lang = (languages.parse(each or "") for each in languages_of(message))
    forms = [inline.marked(form, message) for form in message.descendants("numerusform")]
    sent = messages_of(message, Direction(source_lang or "en", target_lang)) if forms and target_lang else []
    if len(sent) != len(forms) or not forms or not all(marked.words(form).strip() for form in forms):
        yield entry
        return
    yield entry._replace(message=sent[0])
    for each, form in zip(sent[1:], forms[1:], strict=True):
        if each.text != sent[0].text or each.has_number:
            yield entry._replace(
                texts=[entry.texts[0], form],
                message=each,
                formerly=entry._replace(texts=(), unfit="further plural forms", formerly=None),
            )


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
        forms = [entry.marked(inline.marked(source, message), each) for each in messages_of(message, fill.direction)]
        content = content_of(message, [written(form, editor.escape) for form in forms])
        suggest(edit, message, content, note_on(entry.problems))
    return edit.text()


def messages_of(message: Node, direction: Direction) -> list[Message]:
    """What to translate: the source, or for a plural one message for each of the forms that Qt counts."""
    source = marked.Spelt(inline.marked(message.child("source"), message)).source
    if not is_plural(message):
        return [Message(source, _SYNTAX)]
    sources = {"other": source}
    if languages.primary(direction.source_lang) == "en" and _EITHER_NUMBER.search(source):
        # A model would copy the brackets of "%n file(s)".
        sources = {"one": _EITHER_NUMBER.sub("", source), "other": _EITHER_NUMBER.sub(r"\1", source)}
    wanted, count = plurals.of_qt(direction.target_lang).numbers(), Count("%Ln" if "%Ln" in source else "%n")
    first, *others = plural_forms(sources, _SYNTAX, direction, wanted=wanted, count=count).values()
    # A memory that has the source as it stands has its first form.
    return [first._replace(given=source), *(each._replace(given="") for each in others)]


def is_plural(message: Node) -> bool:
    return message.get("numerus") == "yes"


def content_of(message: Node, forms: list[str]) -> str:
    """The markup inside a message's translation."""
    return "".join(editor.element("numerusform", form) for form in forms) if is_plural(message) else forms[0]


def suggest(edit: Editor, message: Node, content: str, note: str) -> None:
    """Sets the message's translation, and puts our mark and the `note` in the translator's comment."""
    comment, target = message.child("translatorcomment"), message.child("translation")
    ours = f"{_MARK} Check: {note}." if note else _MARK
    if comment is not None:
        edit.fill(comment, f"{editor.escape(own_comment(message))}\n{ours}".lstrip())
    if target is None:
        edit.add_after(message.children()[-1], editor.element("translation", content, UNFINISHED))
    else:
        edit.fill(target, content, UNFINISHED)
    if comment is None:
        # Qt's tools read a message's elements in any order, and this one keeps the translation next to its source.
        edit.add_after(message.children()[-1], editor.element("translatorcomment", ours))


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
