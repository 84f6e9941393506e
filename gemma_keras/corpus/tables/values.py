"""What the first values of a column say about it. A name can mislead, and many a table has none."""

import re
from collections.abc import Sequence

from gemma_keras.text import languages

SAMPLE_ROWS = 200
# Numbers, dates, keys such as `menu.open` or `ID(12)`, addresses, and the credit on Tatoeba's sentences.
_NOT_PROSE = re.compile(r"[\d\W_]*|\S*\d\S*|[\w./~-]*\w[_.:/]\w+|https?://\S+|CC[- ]BY.*", re.ASCII)


def is_word(cell: str) -> bool:
    return not _NOT_PROSE.fullmatch(cell) or (not cell.isascii() and any(map(str.isalpha, cell)))


def is_language(cell: str) -> bool:
    return languages.recognise(cell) is not None


def is_prose(cells: Sequence[str]) -> bool:
    filled = list(filter(None, cells))
    return 2 * sum(map(is_word, filled)) > len(filled)


def are_languages(cells: Sequence[str]) -> bool:
    """Whether the column gives each row's language. A list of languages to translate does not repeat them."""
    distinct = set(cells) - {""}
    return 0 < 3 * len(distinct) <= 2 * sum(map(bool, cells)) and all(map(languages.parse, distinct))


def hardly_varying(columns: Sequence[Sequence[str]]) -> set[int]:
    """The columns that only label the rows, as a domain or a provenance does, while the text beside them varies."""
    kinds = [set(cells) - {""} for cells in columns]
    most = max((len(own) for own, cells in zip(kinds, columns, strict=True) if is_prose(cells)), default=0)
    return {
        index
        for index, (own, cells) in enumerate(zip(kinds, columns, strict=True))
        if len(own) < min(most, sum(map(bool, cells)))
        and len(own) <= max(2, most // 5)
        and (len(own) == 1 < most // 3 or all(len(cell.split()) <= 3 for cell in own))
    }
