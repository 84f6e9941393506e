"""Some HTML and a person's translation of it, as pairs of segments."""

import collections
import re
from collections.abc import Sequence

from gemma_keras.documents import html
from gemma_keras.documents.files import InMemory
from gemma_keras.documents.filling import Filler
from gemma_keras.documents.marked import Marked, Speller
from gemma_keras.errors import UserError
from gemma_keras.text.languages import Direction

# A tag is the same one in both languages, though these attributes are translated.
_PROSE_ATTRIBUTE = re.compile(rf"""\s(?:{"|".join(sorted(html.PROSE))})\s*=\s*(?:"[^"]*"|'[^']*')""")


def aligned(source: str, target: str, direction: Direction) -> list[tuple[str, str]]:
    """Each text with its translation, spelt as when the HTML is translated: `Press <g1>Save</g1>.`"""
    sources, targets = _texts(source, "q", direction), _texts(target, "s", direction)
    if len(sources) != len(targets):
        raise UserError(
            f"the source and the correction have {len(sources):,} and {len(targets):,} texts. "
            "Each paragraph, item and attribute is translated alone, so give each its own."
        )
    pairs = []
    for one, other in zip(sources, targets, strict=True):
        speller = Speller()
        pairs.append((speller.text(_named(one)).strip(), speller.text(_named(other)).strip()))
    return pairs


def _texts(markup: str, name: str, direction: Direction) -> list[Marked]:
    found: list[Marked] = []

    def collect(passage: str, _: Marked, texts: Sequence[Marked]) -> str:
        found.extend(texts)
        return passage

    file = InMemory(name, b"", None)
    html.fragment(markup, Filler(file, direction, lambda each: each.text, collections.Counter(), trace=collect))
    return found


def _named(text: Marked) -> Marked:
    """With a name, a tag keeps its number wherever the translation has moved it."""
    return [
        piece if isinstance(piece, str) else piece._replace(name=_PROSE_ATTRIBUTE.sub("", piece.raw)) for piece in text
    ]
