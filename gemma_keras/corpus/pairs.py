"""The unit of a corpus."""

import functools
import json
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from gemma_keras.text.languages import Direction


class Pair(NamedTuple):
    """A source and its target, with their languages as normalised BCP 47 tags."""

    source: str
    target: str
    source_lang: str = ""
    target_lang: str = ""
    whole_prompt: bool = False
    """The source is a complete prompt, and gets no translation prefix."""
    origin: str = ""
    """Where it was read, such as `file.tsv:12`."""
    context: str = ""
    """What tells it from other pairs with the same source, as `Segment.context` does."""

    @property
    def direction(self) -> Direction:
        return Direction(self.source_lang, self.target_lang)


# A pair from a tuple of all its fields, in half the time of `Pair(...)`, for the loops that make millions.
make_pair: Callable[[tuple[str, str, str, str, bool, str, str]], Pair] = functools.partial(tuple.__new__, Pair)


def json_line(fields: Mapping[str, object]) -> str:
    """Readable JSON that no reader can take for two lines."""
    return (
        re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(fields, ensure_ascii=False))
        + "\n"
    )
