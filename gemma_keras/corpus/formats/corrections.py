"""The corrections that the server has kept, as pairs."""

from collections.abc import Mapping

from gemma_keras.corpus.context import Reading, Use
from gemma_keras.corpus.pairs import Pair
from gemma_keras.storage.kept_texts import KeptText
from gemma_keras.text.languages import Direction, script


def latest_pairs(corrections: Mapping[str, KeptText], reading: Reading) -> list[Pair]:
    """The last correction of each source, oldest first.

    It counts only in its own direction, where its target is a person's. One for `fr-CA` serves for `fr` too, but
    never takes the place of one for `fr` itself.
    """
    latest: dict[tuple[Direction, str], Pair] = {}
    own: set[tuple[Direction, str]] = set()
    for origin, kept in corrections.items():
        named = kept.source_lang, kept.target_lang
        uses = [use for use in reading.uses(*named, origin) if _can_serve(kept, use)]
        if not uses:
            reading.leave_out("corrections in other directions", origin, named)
        for source, target in kept.pairs():
            for pair in reading.pairs(source, target, origin, uses):
                key = pair.direction, pair.source
                if pair.direction == named:
                    own.add(key)
                elif key in own:
                    continue
                latest.pop(key, None)
                latest[key] = pair
    return list(latest.values())


def _can_serve(kept: KeptText, use: Use) -> bool:
    return not use.reverse and script(kept.target_lang) == script(use.direction.target_lang)
