"""The language of a side that its file does not name, such as the `msgid` of a gettext catalogue."""

import collections
from collections.abc import Sequence

from gemma_keras.corpus.context import MismatchError, Reading
from gemma_keras.text import detection, languages

# Messages are too short to judge one at a time.
_TEXTS_JUDGED_TOGETHER = 10
_ENOUGH_CHARACTERS = 100


def detected(
    name: str, named: Sequence[str | None], sample: Sequence[tuple[str, str]], reading: Reading
) -> list[str | None]:
    """The languages of a file's two sides, with that of an unnamed one filled in if it is not the one asked for.

    `sample` has the file's first sources and targets.
    """
    first, second = named
    uses = reading.uses(first, second, name)
    if not uses or not sample:
        return [first, second]
    assumed, assumed_second = uses[0].languages
    sources, targets = zip(*sample, strict=True)
    first = first or _other_language(sources, assumed)
    second = second or _other_language(targets, assumed_second)
    # By custom a catalogue's source is English. Any other that would be learnt as the target needs some evidence.
    needs_evidence = first is None and uses[0].reverse and languages.primary(assumed) != "en"
    if needs_evidence and not _may_be(" ".join(sources), assumed):
        raise MismatchError(
            f"{name} holds translations into {second}, and does not say from which language. If that is "
            f"{assumed}, name it in the file, as with `X-Source-Language: {assumed}` in a gettext header, or "
            "pass --force. If not, choose the languages with --source_lang and --target_lang."
        )
    return [first, second]


def _other_language(texts: Sequence[str], assumed: str) -> str | None:
    """The language of most of the texts, if it is surely not the `assumed` one."""
    starts = range(0, len(texts), _TEXTS_JUDGED_TOGETHER)
    groups = [" ".join(texts[start : start + _TEXTS_JUDGED_TOGETHER]) for start in starts]
    votes = collections.Counter(detection.wrong_language(group, assumed) for group in groups)
    [(language, count)] = votes.most_common(1)
    return language if 2 * count > len(groups) else None


def _may_be(text: str, language: str) -> bool:
    """Whether text in which no other language was found for sure can be taken to be in this one."""
    if not detection.knows(language) or len(text) >= _ENOUGH_CHARACTERS:
        return True
    return detection.likely_language(text) == languages.primary(language)
