"""Files that hold keys such as `menu.open` where the source text belongs."""

import itertools
import re
from collections.abc import Iterator, Sequence

from gemma_keras.corpus.context import MismatchError, Reading
from gemma_keras.corpus.pairs import Pair

_KEY = re.compile(r"[A-Za-z][\w-]*([._:/]\w|[a-z][A-Z])[\w.:/-]*+", re.ASCII)
_ID = re.compile(r"(?=\D*\d)[a-z\d-]{6,}", re.ASCII)
# A table may be a glossary of names such as `DataFrame` or `Node.js`, so only this plainest kind counts there.
_DOTTED_KEY = re.compile(r"[a-z][\w-]+(\.[A-Za-z][\w-]+)+", re.ASCII)
_FEWEST, _SAMPLE = 5, 50


def in_catalogue(sample: Sequence[tuple[str, str]]) -> bool:
    """Whether most of these sources and targets have a key for a source."""
    return 2 * sum(itertools.starmap(_is_key, sample)) > len(sample)


def _is_key(source: str, target: str) -> bool:
    return source != target and bool(_KEY.fullmatch(source) or (_ID.fullmatch(source) and " " in target))


def refused(name: str, pairs: Iterator[Pair], reading: Reading) -> Iterator[Pair]:
    """The pairs of a file, or an error if most of its first ones have a key for a source."""
    if reading.has_old_rules or reading.config.force:
        return pairs
    sample = list(itertools.islice(pairs, min(_SAMPLE, reading.config.max_pairs or _SAMPLE)))
    found = [pair for pair in sample if _DOTTED_KEY.fullmatch(pair.source) and not _DOTTED_KEY.fullmatch(pair.target)]
    if len(found) >= _FEWEST and 2 * len(found) > len(sample):
        raise MismatchError(
            f"{name}: its sources are keys such as {found[0].source}, and not text. Choose the source's text with "
            "--source_column, or pass two locale files as --data=en.json,fr.json. If they are text, pass --force."
        )
    return itertools.chain(sample, pairs)
