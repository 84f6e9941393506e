"""Which way a Word document runs. Word refuses properties that are not in the order of its schema."""

import re
from collections.abc import Iterator

import regex

from gemma_keras.documents.xml.editor import Editor
from gemma_keras.documents.xml.nodes import Node

# For a paragraph, a table and a section: the property that turns it, and the properties that come before that.
_SWITCHES = {
    "ppr": (
        "bidi",
        "pstyle keepnext keeplines pagebreakbefore framepr widowcontrol numpr suppresslinenumbers pbdr shd tabs "
        "suppressautohyphens kinsoku wordwrap overflowpunct toplinepunct autospacede autospacedn",
    ),
    "tblpr": ("bidiVisual", "tblstyle tblppr tbloverlap"),
    "sectpr": (
        "bidi",
        "headerreference footerreference footnotepr endnotepr type pgsz pgmar papersrc pgborders lnnumtype pgnumtype "
        "cols formprot valign noendnote titlepg textdirection",
    ),
}
# Right-to-left text takes its weight, slant and size from the second property of each pair.
_TWINS = (("b", "bcs", "bCs"), ("i", "ics", "iCs"), ("sz", "szcs", "szCs"))
_AFTER_RTL = re.compile(r"<(?:(?:\w+:)?(?:cs|em|eastAsianLayout|specVanish|oMath|rPrChange)\b|w1\d\w*:)|\Z")
_RIGHT, _LEFT = r"\p{Bidi_Class=R}\p{Bidi_Class=AL}", r"\p{Bidi_Class=L}"
_RIGHT_TO_LEFT = regex.compile(rf"([{_RIGHT}](?:[^{_LEFT}]*[{_RIGHT}])?\p{{M}}*)")
_LEFT_TO_RIGHT = regex.compile(rf"([{_LEFT}](?:[^{_RIGHT}]*[{_LEFT}0-9])?[\p{{M}}+#]*)")


def turned(text: str, name: str, direction: str) -> str:
    """A part whose paragraphs, tables and sections are laid out in `direction`, and were in the other."""
    edit = Editor(text, name, "p", "tblpr", "sectpr")
    for node in (node for unit in edit.units for node in unit.iter() if isinstance(node, Node)):
        if any(each.tag.endswith("prchange") for each in node.lineage()):
            continue  # A tracked change holds the properties as they once were.
        if node.tag == "p" and node.child("ppr") is None:
            _prepend(edit, node, f"<{node.prefix}pPr>{_switch(node, 'bidi', direction)}</{node.prefix}pPr>")
        elif node.tag in _SWITCHES:
            _turn(edit, node, direction)
        elif node.tag == "rpr":
            _add_twins(edit, node, direction)
        elif node.tag == "rtl" and direction == "ltr":
            edit.remove(node)
    return edit.text()


def _switch(node: Node, name: str, direction: str) -> str:
    """It is switched off and not left out, since a style may switch it on."""
    return f"<{node.prefix}{name}/>" if direction == "rtl" else f'<{node.prefix}{name} {node.prefix}val="0"/>'


def _turn(edit: Editor, properties: Node, direction: str) -> None:
    name, earlier = _SWITCHES[properties.tag]
    switch = _switch(properties, name, direction)
    if (present := properties.child(name.lower())) is not None:
        edit.replace(present, present, switch)
    elif before := properties.children(*earlier.split()):
        edit.add_after(before[-1], switch)
    else:
        _prepend(edit, properties, switch)


def _prepend(edit: Editor, parent: Node, markup: str) -> None:
    if children := parent.children():
        edit.add_before(children[0], markup)
    else:
        edit.fill(parent, markup)


def _add_twins(edit: Editor, properties: Node, direction: str) -> None:
    """Keeps a run's weight, slant and size when its text comes to be in the other kind of script."""
    for tag, twin_tag, twin_name in _TWINS:
        own, twin = properties.child(tag), properties.child(twin_tag)
        if direction == "rtl" and own is not None and twin is None:
            edit.add_after(own, _renamed(own, twin_name))
        elif direction == "ltr" and own is None and twin is not None:
            edit.replace(twin, twin, _renamed(twin, tag) + twin.outer)


def _renamed(node: Node, name: str) -> str:
    return node.outer.replace(node.name, node.prefix + name)


def stretches(words: str, paragraph: str, direction: str) -> Iterator[tuple[str, bool]]:
    """Some words of a paragraph in parts, each with whether its run is right to left.

    That goes by the `direction` of their language, but Word garbles Latin words among Hebrew ones in such a run.
    """
    is_rtl = direction == "rtl"
    foreign = _LEFT_TO_RIGHT if is_rtl else _RIGHT_TO_LEFT
    parts = foreign.split(words) if _RIGHT_TO_LEFT.search(paragraph) else [words]
    return ((part, is_rtl != bool(index % 2)) for index, part in enumerate(parts) if part)


def right_to_left(style: str, prefix: str) -> str:
    """A run's properties, with the one that makes it right to left."""
    return _AFTER_RTL.sub(lambda found: f"<{prefix}rtl/>{found[0]}", style, count=1)
