"""Updating subtitles. Each cue is a passage, and its source is the whole sentence that it is a part of."""

from collections.abc import Mapping

from gemma_keras.documents import cues
from gemma_keras.documents.marked import Marked
from gemma_keras.documents.updating.keyless import KeylessUpdate
from gemma_keras.documents.updating.passages import Cut, Passage
from gemma_keras.documents.updating.units import Unit, short_hash

_TIMESTAMPS = " times="
# In rolling captions, the lines of another sentence stand between those of one.
_MOST_BETWEEN = 3


class SubtitleUpdate(KeylessUpdate):
    def _source_units(self) -> list[Unit]:
        """Timestamps are no part of a passage, but a translation has to follow when they change."""
        found = super()._source_units()
        for index, unit in enumerate(found[:-1]):
            if stamps := "".join(each[1] for each in cues.TIMESTAMP.finditer(self._source.markup(index))):
                markup = unit.source.markup + _TIMESTAMPS + short_hash(stamps, 4)
                found[index] = unit._replace(source=unit.source._replace(markup=markup))
        return found

    def _translations_in(self, passage: Passage) -> list[Marked]:
        return [passage.whole]

    def _with_translations(self, wanted: list[Unit], target: Cut, own_of: Mapping[int, int]) -> list[Unit]:
        """Gives each cue of a sentence the translation of the whole sentence, in which a repeated line stands once."""
        found = super()._with_translations(wanted, target, own_of)
        for sentence in _sentences(found):
            lines = {_line(found[index]): found[index].translation for index in sentence}
            for index in sentence:
                cue = found[index]
                if cue.translation:
                    # A person may have changed only this showing of the line.
                    own = lines | {_line(cue): cue.translation}
                    found[index] = cue._replace(translation=(" ".join(text for each in own.values() for text in each),))
        return found


def _line(cue: Unit) -> str:
    """Tells the parts of a sentence apart. It is empty for a cue that holds all of one."""
    return cue.source.markup.partition(_TIMESTAMPS)[0]


def _sentences(units: list[Unit]) -> list[list[int]]:
    """The indices of the cues of each sentence that has several."""
    found: list[list[int]] = []
    latest: dict[tuple[str, ...], list[int]] = {}
    for index, cue in enumerate(units):
        if not _line(cue):
            continue
        sentence = latest.get(cue.source.parts)
        if sentence is None or index - sentence[-1] > _MOST_BETWEEN + 1:
            sentence = latest[cue.source.parts] = []
            found.append(sentence)
        sentence.append(index)
    return found
