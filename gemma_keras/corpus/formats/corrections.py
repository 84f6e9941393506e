"""The corrections that the server has kept, as pairs."""

from collections.abc import Mapping

from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.pairs import Pair
from gemma_keras.storage.kept_texts import KeptText
from gemma_keras.text.languages import Direction


def latest_pairs(corrections: Mapping[str, KeptText], reading: Reading) -> list[Pair]:
    """The last correction of each source. It counts only in its own direction, where its target is a person's."""
    latest: dict[tuple[Direction, str], Pair] = {}
    for origin, kept in corrections.items():
        uses = [use for use in reading.uses(kept.source_lang, kept.target_lang, origin) if not use.reverse]
        if not uses:
            reading.leave_out("corrections in other directions", origin, (kept.source_lang, kept.target_lang))
        for source, target in kept.pairs():
            for pair in reading.pairs(source, target, origin, uses):
                latest[pair.direction, pair.source] = pair
    return list(latest.values())
