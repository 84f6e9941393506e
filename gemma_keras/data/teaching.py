"""Training prompts that teach a model to use matches and terms, and to do without them."""

import random
from collections.abc import Callable, Iterable

from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.resources import Resources, fitting
from gemma_keras.text import mining
from gemma_keras.text.glossary import Term

# The shares of prompts that are bare, and of the others that get a mined term, and of those that get it disguised.
_BARE, _MINED, _DISGUISED = 0.15, 0.4, 0.5


class Teacher:
    """`render` gives a training pair's source with matches and terms. It depends on the pairs and the seed alone."""

    def __init__(
        self, resources: Resources, pairs: Callable[[], Iterable[Pair]], encoder: Encoder, max_seq_len: int, seed: int
    ) -> None:
        self._resources, self._encoder, self._max_seq_len, self._seed = resources, encoder, max_seq_len, seed
        template = encoder.template
        self._mined = {
            direction: mining.word_pairs(
                (pair.source, pair.target) for pair in pairs() if template.direction_of(pair) == direction
            )
            for direction in template.directions
            if template.terms
        }
        self._mined_sources = {direction: list(mined) for direction, mined in self._mined.items()}

    def render(self, pair: Pair) -> str:
        template = self._encoder.template
        if pair.whole_prompt or not template.terms:
            return pair.source
        direction = template.direction_of(pair)
        glossary, chance = self._resources.glossary(direction), random.Random(f"{self._seed} {pair.source}")
        if chance.random() < _BARE:
            return pair.source
        matches = self._resources.memory(direction).matches(pair.source, template.matches, but_itself=True)
        # A term that the reference does not obey would teach the model to ignore terms.
        terms = [
            term._replace(targets=(target,))
            for term in glossary.find(pair.source)
            for target in [t for t in term.targets if glossary.form_used(term._replace(targets=(t,)), pair.target)][:1]
        ]
        source = pair.source
        if chance.random() < _MINED and (mined := _mined_term(pair, terms, self._mined.get(direction, {}), chance)):
            if chance.random() < _DISGUISED:
                # A term that the model would have chosen anyway teaches little. With another word in the source, only
                # the term leads to the reference, as with a glossary that goes against the model's habits.
                other = chance.choice(self._mined_sources[direction])
                source = source[: mined.start] + other + source[mined.start + len(mined.source) :]
                mined = mined._replace(source=other)
            terms = sorted([*terms, mined], key=lambda term: term.start)
        text = fitting(pair._replace(source=source), matches, terms, self._encoder, self._max_seq_len)
        return pair.source if text == source else text


def _mined_term(pair: Pair, terms: list[Term], mined: dict[str, str], chance: random.Random) -> Term | None:
    """A mined word pair that this pair has, outside its glossary terms."""
    targets = mining.content_words(pair.target)
    found = [
        Term(match[0], (targets[mined[word]][0],), match.start())
        for word, match in mining.content_words(pair.source).items()
        if mined.get(word) in targets and not any(match[0] in term.source for term in terms)
    ]
    return chance.choice(found) if found else None
