"""What a file gives as training data."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from gemma_keras.documents.files import File
from gemma_keras.documents.marked import Marked
from gemma_keras.documents.messages import Message
from gemma_keras.documents.syntax import PROSE, Syntax

SUGGESTIONS = "suggestions of a model, which no person has confirmed"


class Entry(NamedTuple):
    """One thing that a file says, in each language that it has.

    Attributes:
        languages: as the file spells them. None where it does not say.
        key: what pairs an entry of one language with its translation in another file.
        context: what tells it from entries with the same source. `rewrite` gives its segments the same.
        unfit: why it is no translation, as a plural such as `fuzzy entries`.
        stale: the file marks its target as out of date or unconfirmed.
        in_review: the file says that its target awaits a review, which a person's own translation may do too.
        passages: the parts that `sync` records one by one, such as a sentence's cues. Default: its last text.
        syntax: that of its texts, which are then paired as `translate` spells them for a model.
        category: of a plural's form in a file of one language. All the forms of a plural have one `key`.
        message: of a plural's form in a file of two languages, what `translate` is given for it.
        formerly: the entry as format versions 1 and 2 read it, if that may differ. Their runs resume with it.
    """

    line: int
    texts: Sequence[Marked]
    languages: Sequence[str | None] = (None,)
    key: Hashable = None
    context: str = ""
    unfit: str = ""
    stale: bool = False
    in_review: bool = False
    passages: Sequence[Marked] = ()
    syntax: Syntax = PROSE
    category: str = ""
    message: Message | None = None
    formerly: "Entry | None" = None

    def revised(self, **changes: Any) -> "Entry":
        """The entry with the changes that format version 3 brought to the reading of it."""
        return self._replace(**changes, formerly=self.formerly or self)


Entries = Callable[[File], Iterator[Entry]]
