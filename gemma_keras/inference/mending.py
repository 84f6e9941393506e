"""The further searches for a piece whose first translation has faults, and the choice among a beam's outputs."""

import collections.abc
import dataclasses
import functools
import itertools

from gemma_keras.corpus.pairs import Pair
from gemma_keras.inference import phrases
from gemma_keras.inference.checking import Checker
from gemma_keras.inference.generator import Generator, Translation
from gemma_keras.inference.requests import Constraints, Phrase, Request
from gemma_keras.inference.shapes import MOST_NODES, MOST_PHRASES
from gemma_keras.text import codes, counts, degenerate, enclosures, mining, proofreading
from gemma_keras.text.enclosures import Enclosure, Span
from gemma_keras.text.memory import Match

_MOST_ENCLOSURES, _MOST_IDENTIFIERS = 6, 6
_NO_LOOPS = Constraints(repetition_penalty=1.2, no_repeat_ngram_size=4, prompt_repeats=False)

# Each yields requests one at a time, and is sent each one's translation.
Searches = collections.abc.Generator[Request, Translation, Translation]
_Placing = collections.abc.Generator[Request, Translation, Translation | None]


@dataclasses.dataclass(frozen=True)
class Mender:
    """The searches for the source of one pair. `match` is the first that its prompt shows.

    `numbers` are those of the segment, which the translation must have in digits.
    """

    generator: Generator
    checker: Checker
    line: int
    match: Match | None
    numbers: tuple[str, ...] = ()

    def searches(self, pair: Pair, first: Request) -> Searches:
        """Most pieces need only the `first`."""
        draft = yield first
        if any(self._faults(pair, draft)):
            placed = yield from self._without_tags(pair, draft)
            if placed:
                draft = self._best(pair, placed, draft)
            draft = yield from self._under_constraints(pair, draft)
        return self._in_usual_words(pair, draft)

    def _in_usual_words(self, pair: Pair, draft: Translation) -> Translation:
        """Of the beam's outputs with the fewest faults, the first that has the most of the memory's words."""
        usual = self.checker.usual_words(pair)
        if not (usual and draft.alternatives):
            return draft
        direction = self.generator.encoder.template.direction_of(pair)

        def rank(output: Translation) -> tuple[tuple[int, ...], int, int]:
            problems = proofreading.problems(pair.source, output.text, direction)
            return self._faults(pair, output), len(problems), -mining.count_usual(usual, pair.source, output.text)

        outputs = [draft._replace(alternatives=()), *draft.alternatives]
        best = min(outputs, key=rank)
        return best._replace(alternatives=tuple(output for output in outputs if output is not best))

    def _without_tags(self, pair: Pair, draft: Translation) -> _Placing:
        """Mends the text as if it had no pairs of codes, and then puts each pair around its own words.

        A model that is made to write tags that it does not expect puts them on other words, or spoils the sentence.
        """
        enclosed = enclosures.find(pair.source) if self.checker.translates(pair) else []
        if not 0 < len(enclosed) <= _MOST_ENCLOSURES:
            return None
        if not (codes.are_lost(pair.source, draft.text) or self.checker.misplaced(pair, draft.text)):
            return None
        bare = pair._replace(source=enclosures.removed(pair.source, enclosed))
        draft = draft._replace(text=enclosures.removed(draft.text, enclosed), alternatives=())
        draft = yield from self._under_constraints(bare, draft)
        places: dict[Span, Enclosure] = {}
        for enclosure in enclosed:
            term, near = self.checker.term_in(pair, enclosure), enclosure.start / len(pair.source)
            if term:
                known = self.checker.glossary(pair).form_used(term, draft.text) or ""
            else:  # A name or a number is copied. An ordinary word that the translation has too may mean another thing.
                known = "" if enclosure.words.isalpha() and enclosure.words.islower() else enclosure.words
            span = enclosures.locate([known], draft.text, near, places, exact=True)
            if span is None and not term:
                words = pair._replace(source=enclosure.words.strip())
                alone = yield self.checker.request(words, self.line, None, self.generator.config.beam_size)
                span = enclosures.locate((each.text for each in (alone, *alone.alternatives)), draft.text, near, places)
            if span is None:
                return None
            places[enclosures.with_signs(span, draft.text, enclosure)] = enclosure
        return draft._replace(text=enclosures.put_around(draft.text, places), alternatives=())

    def _under_constraints(self, pair: Pair, draft: Translation) -> Searches:
        if not any(self._faults(pair, draft)):
            return draft
        return self._best(pair, (yield self._stricter_request(pair, draft)), draft)

    def _faults(self, pair: Pair, draft: Translation) -> tuple[int, ...]:
        lost = counts.lost(self.numbers, pair.source, draft.text) if self.numbers else []
        return *self.checker.faults(pair, draft), len(lost), len(self._identifiers(pair, lacking_in=draft.text))

    def _identifiers(self, pair: Pair, lacking_in: str = "") -> list[str]:
        """The source's identifiers that a text lacks. One that is part of a term is the glossary's matter."""
        names = proofreading.altered_identifiers(pair.source, lacking_in) if self.checker.translates(pair) else []
        terms = self.checker.glossary(pair).find(pair.source) if names else []
        return [name for name in names if not any(name in term.source or term.source in name for term in terms)]

    def _stricter_request(self, pair: Pair, draft: Translation) -> Request:
        """Requires codes, terms, counts and identifiers. Bans a new line, and the draft's loop or invented codes."""
        vocabulary, glossary = self.generator.encoder.vocabulary, self.checker.glossary(pair)
        source, translates = pair.source, self.checker.translates(pair)
        for_codes = phrases.for_codes(source, vocabulary) if translates else []
        required = []
        for term in reversed(glossary.find(pair.source)):
            used = glossary.form_used(term, draft.text)
            forms = [*term.targets, *filter(None, [used])]
            required.append(phrases.for_term(forms, vocabulary, verbatim=term.verbatim))
            if not used and translates:
                # A model copies a foreign word in its source, so the term takes the place of the model's own word.
                source = source[: term.start] + term.targets[0] + source[term.start + len(term.source) :]
        for number in counts.lost(self.numbers, pair.source, ""):
            required.append(phrases.for_term([number, number.replace(".", ",")], vocabulary, verbatim=True))
        for name in self._identifiers(pair)[:_MOST_IDENTIFIERS]:
            required.append(phrases.for_term([name], vocabulary, verbatim=True))
        invented = {code.text for code in codes.surplus(pair.source, draft.text) if code.text not in pair.source}
        texts = (space + text for text in sorted(invented) for space in ("", " ") if translates)
        banned = phrases.spellings(texts, vocabulary)
        if translates and "\n" not in pair.source:
            # An untuned model ends its text with a line break.
            banned += [[token] for token in sorted(vocabulary.line_breaks - self.generator.stops)]
        if not self.checker.is_small(source):
            source = pair.source
        required, banned = self._as_many_as_fit(for_codes, required, banned)
        guard = _NO_LOOPS if translates and degenerate.loops(draft.text, pair.source) else Constraints()
        request = self.checker.request(
            pair._replace(source=source), self.line, self.match, self.generator.config.beam_size
        )
        constraints = dataclasses.replace(
            guard or request.constraints, required=required, banned=banned, ends_early=bool(required)
        )
        return dataclasses.replace(request, constraints=constraints)

    def _as_many_as_fit(
        self, for_codes: list[Phrase], others: list[Phrase], banned: list[list[int]]
    ) -> tuple[list[Phrase], list[list[int]]]:
        """The constraints that the engine has room for. Codes name each other, so they are taken all or none."""
        required: list[Phrase] = []
        for group in [for_codes, *([phrase] for phrase in others)]:
            more = required + group
            tokens = sum(max(map(len, phrase.alternatives)) for phrase in more)
            if len(more) < MOST_PHRASES and _nodes(more) <= MOST_NODES and tokens < self.checker.most_output_tokens:
                required = more
        shortest = sorted(banned, key=len)
        totals = itertools.accumulate(map(len, shortest))
        room = MOST_NODES - _nodes(required)
        return required, [each for each, total in zip(shortest, totals, strict=True) if total <= room]

    def _best(self, pair: Pair, retried: Translation, draft: Translation) -> Translation:
        """The first of the later search's outputs, and then the earlier one's, that has the fewest faults."""
        others = (other._replace(alternatives=retried.alternatives) for other in retried.alternatives)
        return min([retried, *others, draft], key=functools.partial(self._faults, pair))


def _nodes(required: list[Phrase]) -> int:
    return sum(len(spelling) for phrase in required for spelling in phrase.alternatives)
