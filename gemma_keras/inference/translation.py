"""The one path from a source text to a checked translation, for the commands and for Python.

A source is cut into pieces, and each is translated with its matches and terms in its prompt. Most come out right. One
that does not is searched for again under constraints, and whatever is still wrong then is reported.
"""

import dataclasses
import enum
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gemma_keras.config import DecodeConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.inference import phrases
from gemma_keras.inference.generator import LONGEST_SOURCE, Generator, Translation
from gemma_keras.inference.requests import Constraints, Request
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.text import codes, degenerate, segments
from gemma_keras.text.glossary import Term

_MOST_CODES = 64
_NO_LOOPS = Constraints(repetition_penalty=1.2, no_repeat_ngram_size=4, prompt_repeats=False)


class Problem(enum.Enum):
    """Why a translation needs a look. Each value completes "3 of 20 lines ..."."""

    EMPTY = "got an empty translation"
    LOOPING = "repeat themselves, also with a stricter search"
    TOO_SHORT = "are far shorter than their source, also with a stricter search"
    CUT_OFF = "hit the length cap and are cut off; raise --max_new_tokens"
    CODES_GUESSED = "had tags or placeholders added or removed, since the model could not get them right; check them"
    MISSED_TERMS = "miss a term of the glossary"
    TOO_LONG = "hold a sentence longer than any that the model was trained on; check them"


class Checked(NamedTuple):
    """A translation, with what is wrong with it. `missed` are those of the source's `terms` that it does not obey."""

    text: str
    problems: frozenset[Problem] = frozenset()
    terms: Sequence[Term] = ()
    missed: Sequence[Term] = ()
    from_memory: bool = False


class Pipeline:
    """With `reuse`, an exact match from the memory is returned as it is."""

    def __init__(self, model: LoadedModel, config: DecodeConfig, *, reuse: bool = True) -> None:
        self._model, self._reuse, self._glossary = model, reuse, model.resources.glossary
        self._generator = Generator(model, config)
        self._render = model.resources.renderer(self._generator.encoder, model.max_seq_len)

    def translate(
        self, sources: Sequence[str | Pair], *, first_line: int = 1, on_done: Callable[[int], object] = lambda _: None
    ) -> list[Checked]:
        """A translation for each source; a blank source gets a blank one. `on_done` hears how many more are done."""
        pairs = [source._replace(target="") if isinstance(source, Pair) else Pair(source, "") for source in sources]
        self.check([pair.source for pair in pairs], first_line=first_line)
        splits = [self._split(pair) for pair in pairs]
        pieces = [
            (line, pair._replace(source=piece))
            for line, (pair, split) in enumerate(zip(pairs, splits, strict=True), first_line)
            for piece in split.pieces
        ]
        results = iter(self._translate_pieces(pieces, _in_proportion(on_done, len(pairs), len(pieces))))
        return [
            self._joined(pair, split, list(itertools.islice(results, len(split.pieces))))
            for pair, split in zip(pairs, splits, strict=True)
        ]

    def check(self, sources: Sequence[str], *, first_line: int = 1) -> None:
        """Refuses a source with a piece that is too long to translate."""
        for line, source in enumerate(sources, first_line):
            for piece in self._split(Pair(source, "")).pieces if 4 * len(source) > LONGEST_SOURCE else ():
                self._generator.check([piece], first_line=line)

    def _translates(self, pair: Pair) -> bool:
        return not pair.whole_prompt and self._generator.encoder.template.translates

    def _split(self, pair: Pair) -> segments.Segments:
        if not pair.source.strip():
            return segments.Segments([], lambda _: "")
        if not self._translates(pair) or self._remembered(pair):
            return segments.Segments([pair.source], next)
        return segments.split(pair.source.strip(), self._model.network.template.source_lang, self._model.long_source)

    def _joined(self, pair: Pair, split: segments.Segments, parts: list[Checked]) -> Checked:
        text, terms = split.join(part.text for part in parts), self._glossary.find(pair.source)
        missed = self._glossary.missed(terms, text)
        problems = frozenset([Problem.MISSED_TERMS] if missed else []).union(*(part.problems for part in parts))
        return Checked(text, problems, terms, missed, bool(parts) and all(part.from_memory for part in parts))

    def _remembered(self, pair: Pair) -> Checked | None:
        target = self._model.resources.memory.exact(pair.source) if self._reuse else None
        if not target or not codes.are_kept(pair.source, target):
            return None
        missed = self._glossary.missed(self._glossary.find(pair.source), target)
        return None if missed else Checked(target, from_memory=True)

    def _translate_pieces(self, pieces: list[tuple[int, Pair]], on_done: Callable[[int], object]) -> list[Checked]:
        """`pieces` come with the numbers of their lines."""
        done = {index: found for index, (_, pair) in enumerate(pieces) if (found := self._remembered(pair))}
        on_done(len(done))
        requests = {index: self._request(*piece) for index, piece in enumerate(pieces) if index not in done}
        drafts = dict(zip(requests, self._generator.run(list(requests.values()), on_done), strict=True))
        faulty = [index for index, draft in drafts.items() if any(self._faults(pieces[index][1], draft))]
        retries = [self._stricter_request(*pieces[index], drafts[index]) for index in faulty]
        for index, retried in zip(faulty, self._stricter.run(retries) if retries else (), strict=True):
            others = (retried._replace(text=text) for text in retried.alternatives)
            drafts[index] = min(
                [retried, *others, drafts[index]], key=functools.partial(self._faults, pieces[index][1])
            )
        done |= {index: self._finished(pieces[index][1], draft) for index, draft in drafts.items()}
        return [done[index] for index in range(len(pieces))]

    def _request(self, line: int, pair: Pair) -> Request:
        """The length cap follows the source alone, whatever else its prompt shows."""
        bare, rendered = self._generator.request(pair, line), self._render(pair)
        if rendered == pair.source:
            return bare
        return dataclasses.replace(self._generator.request(pair._replace(source=rendered), line), cap=bare.cap)

    def _faults(self, pair: Pair, draft: Translation) -> tuple[int, ...]:
        """Counts of what a stricter search might mend, the gravest first, so that a better draft compares less."""
        missed = len(self._glossary.missed(self._glossary.find(pair.source), draft.text))
        if not self._translates(pair):
            return (missed,)
        surplus = codes.surplus(pair.source, draft.text)
        lost_codes = not codes.are_kept(pair.source, codes.remove(draft.text, surplus))
        return len(self._degenerate(pair, draft)), lost_codes, missed, len(surplus)

    def _degenerate(self, pair: Pair, draft: Translation) -> set[Problem]:
        capped = draft.cut_off and self._generator.config.max_new_tokens
        if not draft.text:
            return {Problem.EMPTY}
        if degenerate.loops(draft.text, pair.source):
            return {Problem.LOOPING}
        return {Problem.TOO_SHORT} if not capped and degenerate.is_too_short(draft.text, pair.source) else set()

    @functools.cached_property
    def _stricter(self) -> Generator:
        """Greedy search cannot weigh where a phrase fits best, so it hands over to beam search."""
        config = self._generator.config
        if config.decoding != "greedy":
            return self._generator
        return Generator(self._model, dataclasses.replace(config, decoding="beam"))

    def _stricter_request(self, line: int, pair: Pair, draft: Translation) -> Request:
        """Requires the codes and the terms, and bans the loop or the invented codes that the draft has."""
        vocabulary, source, translates = self._generator.encoder.vocabulary, pair.source, self._translates(pair)
        required = (
            phrases.for_codes(source, vocabulary) if translates and len(codes.find(source)) <= _MOST_CODES else []
        )
        for term in reversed(self._glossary.find(pair.source)):
            used = self._glossary.form_used(term, draft.text)
            required.append(
                phrases.for_term([*term.targets, *filter(None, [used])], vocabulary, verbatim=term.verbatim)
            )
            if not used and translates:
                # A model copies a foreign word in its source, so the term takes the place of the model's own word.
                source = source[: term.start] + term.targets[0] + source[term.start + len(term.source) :]
        invented = {code.text for code in codes.surplus(pair.source, draft.text) if code.text not in pair.source}
        texts = (space + text for text in sorted(invented) for space in ("", " ") if translates)
        guard = _NO_LOOPS if translates and degenerate.loops(draft.text, pair.source) else Constraints()
        request = self._request(line, pair._replace(source=source))
        constraints = dataclasses.replace(
            guard or request.constraints, required=required, banned=phrases.spellings(texts, vocabulary)
        )
        return dataclasses.replace(request, constraints=constraints, n_best=self._generator.config.beam_size)

    def _finished(self, pair: Pair, draft: Translation) -> Checked:
        text, problems = draft.text, {Problem.CUT_OFF} if draft.cut_off else set()
        if self._model.tuned and draft.prompt_tokens > self._model.max_seq_len:
            problems.add(Problem.TOO_LONG)
        if not self._translates(pair):
            return Checked(text, frozenset(problems if text else problems | {Problem.EMPTY}))
        if not codes.are_kept(pair.source, text):
            text = codes.remove(text, codes.surplus(pair.source, text))
            text = text if codes.are_kept(pair.source, text) else codes.place(pair.source, text)
            problems.add(Problem.CODES_GUESSED)
        return Checked(text, frozenset(problems | self._degenerate(pair, draft)))


def _in_proportion(on_done: Callable[[int], object], sources: int, pieces: int) -> Callable[[int], None]:
    """Turns counts of finished pieces into counts of sources."""
    finished = told = 0

    def count(more: int) -> None:
        nonlocal finished, told
        finished += more
        due = sources * finished // pieces if pieces else sources
        on_done(due - told)
        told = due

    return count
