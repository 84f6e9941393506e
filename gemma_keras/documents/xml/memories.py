"""The XML files whose units hold any number of languages: TMX, TBX and WMT's test sets. These are only read."""

import collections
from collections.abc import Iterator

from gemma_keras.documents.entries import Entry
from gemma_keras.documents.files import File
from gemma_keras.documents.xml import inline, nodes
from gemma_keras.documents.xml.nodes import Node
from gemma_keras.errors import UserError

# The user that translation tools name for a machine translation.
_MACHINE = "MT!"
_NOT_TO_USE = ("deprecated", "superseded", "notrecommended", "obsolete", "forbidden")


def tmx_entries(file: File) -> Iterator[Entry]:
    for unit in nodes.read(file, "tu"):
        variants = unit.children("tuv")
        entry = _entry(file, unit, [(variant, _segment(variant)) for variant in variants])
        level = next((prop.text for prop in unit.children("prop") if prop.get("type") == "x-ConfirmationLevel"), None)
        if (level or "").startswith(("Draft", "Rejected")):
            yield entry.revised(unfit="drafts and rejected translations")
        elif (unit.get("changeid") or unit.get("creationid")) == _MACHINE:
            yield entry.revised(stale=True)
        else:
            yield entry


def _segment(variant: Node) -> Node:
    """Some tools put the text right in the `tuv`."""
    if (segment := variant.child("seg")) is not None:
        return segment
    for note in variant.children("prop", "note"):
        variant.text = (variant.text or "") + (note.tail or "")
        variant.remove(note)
    return variant


def tbx_entries(file: File) -> Iterator[Entry]:
    """An entry for each concept, without the terms that it advises against."""
    for unit in nodes.read(file, "termentry", "conceptentry"):
        sections = unit.children("langset", "langsec")
        terms = [(section, term) for section in sections for term in section.descendants("term")]
        yield _entry(file, unit, [(section, term) for section, term in terms if not _is_deprecated(term)])


def _is_deprecated(term: Node) -> bool:
    notes = () if term.parent is None else term.parent.iter()
    statuses = (note.text or "" for note in notes if note.tag.endswith(("termnote", "status")))
    return any(status.lower().replace(" ", "").startswith(_NOT_TO_USE) for status in statuses)


def wmt_entries(file: File) -> Iterator[Entry]:
    """An entry for each segment, with its references. The systems' outputs are not read."""
    for document in nodes.read(file, "doc"):
        by_id = collections.defaultdict(list)
        for version in document.children("src", "ref"):
            for number, segment in enumerate(version.descendants("seg"), 1):
                by_id[segment.get("id", str(number))].append((version, segment))
        for sides in by_id.values():
            yield _entry(file, sides[0][1], sides)


def _entry(file: File, unit: Node, sides: list[tuple[Node, Node]]) -> Entry:
    """Each of `sides` is an element that names a language, and one that holds the text."""
    # Before TMX 1.3 the attribute was `lang`.
    labels = tuple(labelled.get("xml:lang") or labelled.get("lang") for labelled, _ in sides)
    if None in labels:
        tag = sides[labels.index(None)][0].tag
        raise UserError(f"{file.name}:{unit.line}: a <{tag}> has no xml:lang. Add it, or remove the unit.")
    return Entry(unit.line, [inline.marked(text, unit) for _, text in sides], labels)
