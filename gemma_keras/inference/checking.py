"""What can be wrong with the translation of one piece of text."""

import dataclasses

from gemma_keras.corpus.pairs import Pair
from gemma_keras.inference.generator import LONGEST_SOURCE, Generator, Translation
from gemma_keras.inference.requests import Request
from gemma_keras.text import codes, degenerate, enclosures, icu, icu_plurals, mining, proofreading
from gemma_keras.text.enclosures import Enclosure
from gemma_keras.text.glossary import Glossary, Term
from gemma_keras.text.languages import Direction
from gemma_keras.text.memory import Match
from gemma_keras.text.segment import Checked, Problem

# A piece has at most this many codes. A bounded one has at most this many tokens, unless its model learnt longer ones.
_MOST_CODES, _MOST_TOKENS = 48, 128
# Only a run of one character makes longer tokens.
_WIDEST_TOKEN = 32


def has_codes_of(source: str, text: str, language: str) -> bool:
    """Whether a person's translation into `language` has the codes of its source.

    An ICU message has its own language's branches, and so repeats a code more or less often.
    """
    if not icu.find(source):
        return codes.are_kept(source, text)
    ours, theirs = ({choice.variable for choice in icu.find(each)} for each in (source, text))
    return ours == theirs and icu_plurals.is_complete(text, language) and not codes.disagree(source, text)


class Checker:
    """Makes the requests for pieces of text, and judges what comes back. Each piece is the source of a pair."""

    def __init__(self, generator: Generator, *, bounded: bool = False) -> None:
        self._generator, self._model, self._template = generator, generator.model, generator.encoder.template
        self._mined: dict[Direction, dict[str, str]] = {}
        # Half of a training row is its source. A prompt cannot be cut, so it may fill a whole row.
        row = self._model.max_seq_len
        trained_on = row // 2 if self._template.translates else row
        self.most_tokens = max(_MOST_TOKENS, trained_on) if bounded else max(LONGEST_SOURCE, row)
        self.most_output_tokens = 3 * self.most_tokens + 32

    def is_small(self, text: str) -> bool:
        """Whether a text can be one piece. The cost of a search grows much faster than its source."""
        if len(text.encode(errors="replace")) <= _MOST_CODES:  # Most texts need not be tokenised for this.
            return True
        return (
            len(text) <= _WIDEST_TOKEN * self.most_tokens
            and len(self._generator.encoder.vocabulary.encode(text)) <= self.most_tokens
            and (not self._template.translates or len(codes.find(text)) <= _MOST_CODES)
        )

    def longest_request(self, pair: Pair) -> Request:
        """A request as long as any that a piece in this pair's direction can make, with its matches and its terms."""
        frame = len(self._generator.request(pair._replace(source="")).prompt)
        shown = self._model.max_seq_len if self._template.terms else 0
        cap = min(self._generator.config.max_new_tokens or 0, 2 * self.most_output_tokens)
        return Request(prompt=[0] * (frame + max(self.most_tokens, shown)), cap=max(cap, self.most_output_tokens))

    def translates(self, pair: Pair) -> bool:
        return self._generator.translates(pair)

    def glossary(self, pair: Pair) -> Glossary:
        return self._model.resources.glossary(self._template.direction_of(pair))

    def usual_words(self, pair: Pair) -> dict[str, str]:
        """How the memory translates single words. Only beam search has outputs to choose among by them."""
        if self._generator.config.decoding != "beam" or not self.translates(pair):
            return {}
        direction = self._template.direction_of(pair)
        if direction not in self._mined:
            entries = self._model.resources.memory(direction).entries()
            self._mined[direction] = mining.word_pairs((source, target) for source, target, _ in entries)
        return self._mined[direction]

    def remembered(self, pair: Pair) -> Checked | None:
        """The memory's exact match, unless it breaks the codes or the glossary."""
        direction = self._template.direction_of(pair)
        match, language = (
            self._model.resources.memory(direction).exact(pair.source, pair.context),
            direction.target_lang,
        )
        if not match or not has_codes_of(pair.source, match.target, language) or self._missed(pair, match.target):
            return None
        return Checked(match.target, "memory", problems=[Problem.DISPUTED] if match.disputed else [])

    def request(self, pair: Pair, line: int, match: Match | None, n_best: int) -> Request:
        """The length cap follows the source alone, whatever else its prompt shows."""
        if self.usual_words(pair):
            n_best = max(n_best, self._generator.config.beam_size)
        bare = self._generator.request(pair, line, n_best=n_best)
        rendered = self._model.resources.rendered(pair, self._generator.encoder, self._model.max_seq_len, match)
        if rendered == pair.source:
            return bare
        request = self._generator.request(pair._replace(source=rendered), line, n_best=n_best)
        return dataclasses.replace(request, cap=bare.cap)

    def faults(self, pair: Pair, draft: Translation) -> tuple[int, ...]:
        """Counts the faults that a stricter search might mend, the gravest first. The smaller tuple is better."""
        missed = len(self._missed(pair, draft.text))
        if not self.translates(pair):
            return (missed,)
        surplus, lost_codes = codes.surplus(pair.source, draft.text), codes.are_lost(pair.source, draft.text)
        return len(self._degenerate(pair, draft)), lost_codes, missed, self.misplaced(pair, draft.text), len(surplus)

    def term_in(self, pair: Pair, enclosure: Enclosure) -> Term | None:
        """The glossary's term that fills this pair of the source's codes."""
        return next(
            (term for term in self.glossary(pair).find(enclosure.words) if term.source == enclosure.words.strip()), None
        )

    def misplaced(self, pair: Pair, text: str) -> int:
        """How many terms fill a pair of codes in the source, and are not between those codes in the text."""
        glossary, count = self.glossary(pair), 0
        for enclosure in enclosures.find(pair.source) if glossary else ():
            inside = (each.words for each in enclosures.find(text) if each.opening == enclosure.opening)
            term = self.term_in(pair, enclosure)
            if term and not any(glossary.form_used(term, each) for each in inside):
                count += 1
        return count

    def finished(self, pair: Pair, draft: Translation) -> Checked:
        """The draft with its codes put right and its problems named, and the alternatives that are no worse."""
        text, problems = draft.text, {Problem.CUT_OFF} if draft.cut_off else set()
        if self._model.tuned and draft.prompt_tokens > self._model.max_seq_len:
            problems.add(Problem.TOO_LONG)
        if not self.translates(pair):
            if not text:
                problems.add(Problem.EMPTY)
        else:
            problems |= self._degenerate(pair, draft)
            if not codes.are_kept(pair.source, text):
                text = codes.remove(text, codes.surplus(pair.source, text))
                text = text if codes.are_kept(pair.source, text) else codes.place(pair.source, text)
                problems.add(Problem.CODES_GUESSED)
            problems.update(proofreading.problems(pair.source, text, self._template.direction_of(pair)))
            if Problem.LOOPING in problems:
                problems.discard(Problem.REPEATED)
        others = [
            other.text
            for other in draft.alternatives
            if other.text not in ("", text) and self.faults(pair, other) <= self.faults(pair, draft)
            if codes.are_kept(pair.source, other.text) or not self.translates(pair)
        ]
        return Checked(text, problems=list(problems), alternatives=others)

    def _missed(self, pair: Pair, text: str) -> list[Term]:
        glossary = self.glossary(pair)
        return glossary.missed(glossary.find(pair.source), text)

    def _degenerate(self, pair: Pair, draft: Translation) -> set[Problem]:
        capped = draft.cut_off and self._generator.config.max_new_tokens
        if not draft.text:
            return {Problem.EMPTY}
        if degenerate.loops(draft.text, pair.source):
            return {Problem.LOOPING}
        if any(gap in draft.text and gap not in pair.source for gap in ("\n", "\n\n")):
            return {Problem.RAN_ON}
        return {Problem.TOO_SHORT} if not capped and degenerate.is_too_short(draft.text, pair.source) else set()
