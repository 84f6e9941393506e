"""A page's front matter, in YAML or TOML. Its prose is known by its keys, at any depth."""

import json
import re
import tomllib
from collections.abc import Iterator

from gemma_keras.documents.files import MismatchError
from gemma_keras.documents.filling import Filler, spliced
from gemma_keras.documents.keyed import yaml_scalars, yaml_tree
from gemma_keras.documents.keyed.fields import Field
from gemma_keras.documents.keyed.prose import is_prose

_FRONT_MATTER = re.compile(r"(?s)(---|\+\+\+)[ \t]*\r?\n(?!\s*\n)(.*?\n)??(?:\1|\.\.\.)[ \t\r]*(?:\n|\Z)")
_PROSE_KEY = re.compile(
    r"(?i)(?:(?:link|sidebar|menu|nav|short|seo|meta|og|page|card|button)[_-]?)?(?:title|description|text)"
    r"|(?:sidebar|pagination)_label|(?:image[_-]?)?(?:alt|caption)"
    r"|subtitle|summary|excerpt|abstract|tagline|details|lead|heading|subheading|headline"
)
_UNREAD = "blocks of front matter that cannot be read"
# A string that has no key before it is matched too, so that nothing is looked for inside it.
_TOML_STRING = re.compile(
    r"""(?sx) \#[^\n]*
    | (?: (?<![\w-]) ["']? (?P<key>[\w-]++) ["']? [ \t]*=[ \t]* )?
      (?P<string> \"{3} (?:[^\\]|\\.)*? \"{3,5} | '{3}.*?'{3,5} | "(?:[^"\\\n]|\\.)*" | '[^'\n]*' )"""
)


def split(text: str) -> tuple[str, str]:
    """The front matter, which may be empty, and the body."""
    found = _FRONT_MATTER.match(text)
    return (found[0], text[found.end() :]) if found else ("", text)


def rewrite(head: str, fill: Filler) -> str:
    found = _FRONT_MATTER.match(head)
    if not found or not found[2]:
        return head
    # With an empty line for the opening mark, an error names the line of the file.
    translated = (_yaml if found[1] == "---" else _toml)("\n" + found[2], fill)
    return spliced(head, [(*found.span(2), translated[1:])])


def _yaml(text: str, fill: Filler) -> str:
    try:
        root = yaml_tree.parse(text, fill.file.name)
    except MismatchError:
        # Such as a template, `title: {{ name }}`, where a value belongs.
        fill.left[_UNREAD] += 1
        return text
    shared = {each for field in root.walk() if field.refers_to for each in field.refers_to.walk()}
    edits = []
    for field in _prose(root, is_top=True):
        if field in shared:
            fill.left["texts in front matter that other keys refer to"] += 1
            continue
        source, old = field.text or "", text[slice(*field.inside)]
        new = fill.text(source)
        scalar = old if new == source else yaml_scalars.scalar(new, old)
        edits.append((*field.inside, fill.traced(scalar, [source])))
    return spliced(text, edits)


def _prose(group: Field, *, is_top: bool = False) -> Iterator[Field]:
    for field in group.children or ():
        # At the top, MyST takes `label` for the page's id.
        has_prose = _PROSE_KEY.fullmatch(str(field.name)) or (field.name == "label" and not is_top)
        if has_prose and field.text and (is_top or is_prose(field.text, str(field.name))):
            yield field
        yield from _prose(field)


def _toml(text: str, fill: Filler) -> str:
    try:
        tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError):
        fill.left[_UNREAD] += 1
        return text
    edits = []
    for found in _TOML_STRING.finditer(text):
        if _PROSE_KEY.fullmatch(found["key"] or ""):
            old = found["string"]
            source = tomllib.loads(f"text = {old}")["text"]
            if not is_prose(source, found["key"]):
                continue
            new = fill.text(source)
            string = old if new == source else json.dumps(new, ensure_ascii=False).replace("\x7f", "\\u007f")
            edits.append((*found.span("string"), fill.traced(string, [source])))
    return spliced(text, edits)
