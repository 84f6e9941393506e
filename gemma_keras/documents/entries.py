"""What a file gives as training data."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from gemma_keras.documents.files import File
from gemma_keras.documents.marked import Marked


class Entry(NamedTuple):
    """One thing that a file says, in each language that it has.

    Attributes:
        languages: as the file spells them. None where it does not say.
        key: what pairs an entry of one language with its translation in another file.
        context: what tells it from entries with the same source. `rewrite` gives its segments the same.
        unfit: why it is no translation, as a plural such as `fuzzy entries`.
        stale: the file marks its target as out of date or unconfirmed.
    """

    line: int
    texts: Sequence[Marked]
    languages: Sequence[str | None] = (None,)
    key: Hashable = None
    context: str = ""
    unfit: str = ""
    stale: bool = False


Entries = Callable[[File], Iterator[Entry]]
