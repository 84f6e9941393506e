"""Documents to translated documents, for the command, the server and Python alike."""

import collections
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gemma_keras.documents import Document
from gemma_keras.text.segment import Checked, Segment

# From segments and their numbers, which fix what is sampled, to their translations.
Translate = Callable[[Sequence[Segment], Sequence[int]], list[Checked]]


class TranslatedFile(NamedTuple):
    """A filled document. `results` has an entry for each of its messages, and `left` is as in `Document`."""

    content: bytes
    results: list[Checked]
    left: collections.Counter[str]


def translate_files(documents: Sequence[Document], translate: Translate) -> list[TranslatedFile]:
    """A text is translated once for each context that it has, however many files hold it."""
    by_text: dict[str, dict[Segment, Segment]] = {}
    for document in documents:
        for segment in document.segments:
            by_text.setdefault(segment.text, {}).setdefault(segment._replace(place=""), segment)
    # Equal texts go together and have one number, so they share a search unless their contexts change the prompt.
    segments = [segment for by_context in by_text.values() for segment in by_context.values()]
    numbers = {text: number for number, text in enumerate(by_text, 1)}
    results = translate(segments, [numbers[segment.text] for segment in segments])
    done = {segment._replace(place=""): result for segment, result in zip(segments, results, strict=True)}
    files = []
    for document in documents:
        own = [done[segment._replace(place="")] for segment in document.segments]
        files.append(TranslatedFile(*document.finished(own), document.left))
    return files
