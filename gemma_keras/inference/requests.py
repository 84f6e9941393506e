"""What the engine is asked, and what it answers. All of it is in token ids."""

import dataclasses
import graphlib
from collections.abc import Collection, Sequence
from typing import NamedTuple


@dataclasses.dataclass(frozen=True)
class Phrase:
    """Tokens that an output must hold. Other phrases are named by their index in `Constraints.required`.

    A phrase that lies within a longer one does not count there. To ask for a phrase twice, list it twice.

    Attributes:
        alternatives: its spellings, any one of which will do.
        once: whether it may be written only where it counts: not again, and not before those that it follows.
        after: the phrases that must come before it.
        closed_by: the phrase that closes this one, as a tag. Only the innermost open pair can close.
    """

    alternatives: Sequence[Sequence[int]]
    once: bool = False
    after: Collection[int] = ()
    closed_by: int | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Constraints:
    """What one output must and must not hold. The tokens of a required phrase are exempt from all the rest.

    Attributes:
        required: the search cannot stop while one of these is missing.
        banned: token sequences that are never written.
        repetition_penalty: a token that has occurred has a positive score divided by this, a negative one multiplied.
        no_repeat_ngram_size: no run of this many tokens occurs twice; 0 for no limit.
        prompt_repeats: whether the prompt's tokens count as having occurred for those two, as in transformers.
        ends_early: a hypothesis that holds every phrase must end where a stop is its likeliest token. Ranking by the
            mean log-probability would otherwise spread a costly phrase over as many easy tokens as it can add.
    """

    required: Sequence[Phrase] = ()
    banned: Sequence[Sequence[int]] = ()
    repetition_penalty: float = 1.0
    no_repeat_ngram_size: int = 0
    prompt_repeats: bool = True
    ends_early: bool = False

    def __post_init__(self) -> None:
        if not all(self.banned) or not all(each.alternatives and all(each.alternatives) for each in self.required):
            raise ValueError("A required phrase or a banned sequence has no tokens.")
        graphlib.TopologicalSorter(dict(enumerate(self.predecessors()))).prepare()  # Raises a ValueError for a cycle.

    def __bool__(self) -> bool:
        guarded = self.repetition_penalty != 1 or self.no_repeat_ngram_size > 0
        return guarded or bool(self.required or self.banned)

    def predecessors(self) -> list[set[int]]:
        """For each required phrase, those that it follows, with the one that it closes."""
        before = [set(phrase.after) for phrase in self.required]
        for index, phrase in enumerate(self.required):
            if phrase.closed_by is not None:
                before[phrase.closed_by].add(index)
        return before


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Request:
    """A prompt to continue. A request is equal only to itself, so it can key a dictionary.

    Attributes:
        cap: the most new tokens. It is raised where the required phrases alone need more.
        line: with the seed, fixes what is sampled.
        shared: how many of the prompt's first tokens other requests begin with too. They are computed once.
        n_best: how many outputs beam search returns, up to its size. Sampling returns all that it draws.
    """

    prompt: Sequence[int]
    cap: int
    line: int = 1
    constraints: Constraints = dataclasses.field(default_factory=Constraints)
    shared: int = 0
    n_best: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.shared < len(self.prompt) or self.cap < 1 or self.n_best < 1:
            raise ValueError("A request needs a prompt that is longer than its shared part, and room for an output.")

    @property
    def longest(self) -> int:
        """The cap, with room for every required phrase and a stop token."""
        return max(self.cap, sum(max(map(len, phrase.alternatives)) for phrase in self.constraints.required) + 1)


class Output(NamedTuple):
    """New tokens, which end with a stop token unless they were cut off.

    `log_prob` is the model's own log-probability of them all, before any penalty, ban or temperature.
    """

    tokens: list[int]
    cut_off: bool
    log_prob: float


class Result(NamedTuple):
    """A request's outputs, of which there is at least one. Beam search puts its best first."""

    request: Request
    outputs: list[Output]
