"""The report of `gemma-keras inspect`."""

import collections
import itertools
from collections.abc import Iterator

import numpy as np

from gemma_keras.config import DataConfig
from gemma_keras.corpus.checks import Check
from gemma_keras.corpus.context import printable
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.split import Corpus, examine_corpus
from gemma_keras.storage import disk
from gemma_keras.text.languages import Direction
from gemma_keras.text.memory import CLOSE, SHARE_THAT_PAYS, Memory

_EXAMPLES = 3
_MOST_INPUTS = 20
_TEXT_WIDTH = 100
_BAR_WIDTH = 24
_MEMORY_PAIRS = 100_000
# In a sound corpus, the sides' lengths have a correlation of 0.9 or more.
_LEAST_CORRELATION, _ENOUGH_PAIRS = 0.7, 100


def describe(config: DataConfig, *directions: Direction) -> str:
    """What was read and from where, how long the pairs are, and what the checks found."""
    with disk.writing_temporary_files(), examine_corpus(config, *directions) as corpus:
        sections = [_inputs(corpus), _first_pairs(corpus), _lengths(corpus), _checks(corpus)]
        sections += [_matches(corpus), [corpus.headline(), *corpus.breakdown()]]
    return "\n\n".join("\n".join(section) for section in sections if section)


def _inputs(corpus: Corpus) -> list[str]:
    reading = corpus.reading
    lines = [f"Input ({', '.join(' to '.join(direction) for direction in reading.directions)})"]
    for name, facts in itertools.islice(reading.notes.items(), _MOST_INPUTS):
        lines += [f"  {printable(name)}", *(f"    {printable(fact, 300)}" for fact in facts[:8])]
    if len(reading.notes) > _MOST_INPUTS:
        lines.append(f"  and {len(reading.notes) - _MOST_INPUTS:,} more")
    return lines + [f"  Left out {line}" for line in reading.left_out_lines()]


def _first_pairs(corpus: Corpus) -> list[str]:
    lines = [line for pair in itertools.islice(corpus.train(), _EXAMPLES) for line in example(pair, "  ")]
    return ["First training pairs", *lines] if lines else []


def _lengths(corpus: Corpus) -> list[str]:
    """A histogram of the lengths, with each bin twice as wide as the one before."""
    sources: collections.Counter[int] = collections.Counter()
    targets: collections.Counter[int] = collections.Counter()
    for pair in itertools.chain(corpus.train(), corpus.validation()):
        sources[len(pair.source).bit_length()] += 1
        targets[len(pair.target).bit_length()] += 1
    if not sources:
        return []
    tallest = max((sources | targets).values())

    def bar(count: int) -> str:
        return f"{count:>9,} {'#' * -(-count * _BAR_WIDTH // tallest):<{_BAR_WIDTH}}"

    lines = [f"{'Length in characters':<20}{'source':>9}{'':{_BAR_WIDTH + 1}}{'target':>9}"]
    for bits in range(min(sources | targets), max(sources | targets) + 1):
        span = f"{2 ** (bits - 1):,} to {2**bits - 1:,}"
        lines.append(f"  {span:<18}{bar(sources[bits])}{bar(targets[bits])}".rstrip())
    return lines


def _checks(corpus: Corpus) -> list[str]:
    counts = corpus.counts()
    lines = ["Checks"]
    for check in Check:
        count = counts[check.key]
        fate = "dropped" if corpus.drops(check) else "kept; --clean drops them"
        lines.append(f"  {check.title:<27}{count:>9,}  {fate if count else ''}".rstrip())
        for pair in itertools.islice(corpus.found_by(check), _EXAMPLES):
            lines += example(pair, "      ")
    return lines + [f"  {remark}" for remark in (*corpus.remarks(), *_signs_of_misalignment(corpus))]


def _signs_of_misalignment(corpus: Corpus) -> Iterator[str]:
    lengths = collections.defaultdict(list)
    for pair in itertools.islice(corpus.train(), _MEMORY_PAIRS):
        if not pair.whole_prompt:
            lengths[pair.direction].append((len(pair.source), len(pair.target)))
    for direction, sides in lengths.items():
        judged = len(sides) >= _ENOUGH_PAIRS and np.ptp(sides, axis=0).all()
        if judged and (correlation := np.corrcoef(np.log(sides).T)[0, 1]) < _LEAST_CORRELATION:
            yield (
                f"The lengths of the {direction} sides hardly agree (correlation {correlation:.2f}), so many pairs may "
                "be misaligned. --alignment finds them."
            )


def _matches(corpus: Corpus) -> list[str]:
    """How many sources have a close match among the others, on an even sample."""
    pairs = (
        pair for pair in corpus.train() if not pair.whole_prompt and pair.direction == corpus.reading.directions[0]
    )
    memory = Memory(itertools.islice(pairs, _MEMORY_PAIRS))
    if len(memory) < 2:
        return []
    share = memory.share_with_close_match()
    among = "another pair" if corpus.train_count <= _MEMORY_PAIRS else f"one of the first {_MEMORY_PAIRS:,} pairs"
    advice = "is likely to pay" if share >= SHARE_THAT_PAYS else "is unlikely to pay"
    return [
        "Matches",
        f"  {share:.0%} of sources have a close match ({CLOSE}% or more) in {among}: --matches {advice}.",
    ]


def example(pair: Pair, indent: str) -> list[str]:
    labels = ("prompt", "response") if pair.whole_prompt else ("source", "target")
    sides = zip(labels, (pair.source, pair.target), strict=True)
    return [
        f"{indent}{printable(pair.origin)}",
        *(f"{indent}  {label}: {printable(text, _TEXT_WIDTH) or '(empty)'}" for label, text in sides),
    ]
