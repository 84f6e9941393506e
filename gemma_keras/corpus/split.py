"""A corpus that has been read, checked, and split into training and validation pairs."""

import array
import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from gemma_keras.config import DataConfig
from gemma_keras.corpus import groups, plausibility
from gemma_keras.corpus.checks import ALWAYS_DROPPED, DETECT_FIRST, Check, examine
from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.locations import VALIDATION_SPLITS, Input, locate
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.reading import no_pairs, stream
from gemma_keras.corpus.sampling import sample_of
from gemma_keras.corpus.spool import Spool
from gemma_keras.errors import UserError
from gemma_keras.text import detection
from gemma_keras.text.languages import Direction

_BATCH_PAIRS = 500
_DETECT_EVERY = 50


class _Labels(NamedTuple):
    """For each pair, the index of its input (-1 for validation data), that of its direction, and its weight."""

    input_names: list[str]
    inputs: np.ndarray
    directions: np.ndarray
    weights: np.ndarray


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Checked and split pairs, on disk. Each array has an entry a pair: those of `--data`, then validation data."""

    reading: Reading
    language_checked: int
    split_method: str
    _spool: Spool
    _findings: np.ndarray
    _kept: np.ndarray
    _in_validation: np.ndarray
    _labels: _Labels

    @property
    def train_count(self) -> int:
        return int(np.count_nonzero(self._kept & ~self._in_validation))

    @property
    def validation_count(self) -> int:
        return int(np.count_nonzero(self._kept & self._in_validation))

    def train(self) -> Iterator[Pair]:
        return self._spool.select(self._kept & ~self._in_validation)

    def train_weights(self) -> np.ndarray:
        """How often each training pair is to be seen in an epoch."""
        return self._labels.weights[self._kept & ~self._in_validation]

    def validation(self) -> Iterator[Pair]:
        return self._spool.select(self._kept & self._in_validation)

    def confirmed(self) -> Iterator[Pair]:
        """The memory: every sound pair of `--data`, with those that are held out or stand twice."""
        faults = _dropped_checks(self.reading.config) & ~(Check.DUPLICATE | Check.IN_VALIDATION)
        return self._spool.select((self._findings & faults == 0) & (self._labels.inputs >= 0))

    def dropped(self) -> Iterator[tuple[Pair, str]]:
        """Each pair that is on neither side, with the name of the check that dropped it."""
        reasons = (Check(findings & -findings).key for findings in self._findings[~self._kept].tolist())
        return zip(self._spool.select(~self._kept), reasons, strict=True)

    def found_by(self, check: Check) -> Iterator[Pair]:
        return self._spool.select(self._findings & int(check) > 0)

    def drops(self, check: Check) -> bool:
        return bool(check & _dropped_checks(self.reading.config))

    def counts(self) -> dict[str, int]:
        """Pairs by fate and by check. `read` is `train + validation + dropped`; a pair can fail several checks."""
        return {
            **self._counts(slice(None)),
            "language_checked": self.language_checked,
            "with_inline_codes": self.reading.segments_with_codes,
            "left_out_by_readers": self.reading.left_out.total(),
        }

    def by_direction(self) -> dict[str, dict[str, int]]:
        """The counts of each direction, if there are several."""
        return self._counts_by(list(map(str, self.reading.directions)), self._labels.directions)

    def breakdown(self) -> list[str]:
        """A line for each direction and for each input, where there are several."""
        lines, by_input = [], self._counts_by(self._labels.input_names, self._labels.inputs)
        for name, counts in (*self.by_direction().items(), *by_input.items()):
            faults = ", ".join(f"{check.title} {counts[check.key]:,}" for check in Check if counts[check.key])
            lines.append(
                f"  {name}: {counts['train']:,} for training, {counts['validation']:,} for validation, "
                f"{counts['dropped']:,} dropped; {faults or 'no faults'}."
            )
        return lines

    def _counts_by(self, names: list[str], labels: np.ndarray) -> dict[str, dict[str, int]]:
        if len(names) == 1:
            return {}
        unique = [name if names.count(name) == 1 else f"{name} ({index})" for index, name in enumerate(names, 1)]
        return {name: self._counts(labels == index) for index, name in enumerate(unique)}

    def _counts(self, chosen: np.ndarray | slice) -> dict[str, int]:
        kept, in_validation, findings = self._kept[chosen], self._in_validation[chosen], self._findings[chosen]
        fates = {"train": kept & ~in_validation, "validation": kept & in_validation, "dropped": ~kept}
        fates |= {"suspect": kept & (findings > 0)} | {check.key: findings & int(check) for check in Check}
        return {"read": len(kept)} | {name: int(np.count_nonzero(found)) for name, found in fates.items()}

    def summary(self) -> str:
        counts = self.counts()
        lines = [self.headline(), *self.breakdown(), *(f"Left out {line}." for line in self.reading.left_out_lines())]
        for dropped, opening in ((True, "Dropped"), (False, "Suspect, and kept (--clean drops them)")):
            found = [check for check in Check if counts[check.key] and self.drops(check) == dropped]
            if found:
                lines.append(f"{opening}: " + ", ".join(f"{c.title} {counts[c.key]:,}" for c in found) + ".")
        return "\n".join(lines + self._language_coverage())

    def headline(self) -> str:
        counts = self.counts()
        return (
            f"Read {counts['read']:,} pairs: {counts['train']:,} for training, "
            f"{counts['validation']:,} for validation ({self.split_method}), {counts['dropped']:,} dropped."
        )

    def remarks(self) -> list[str]:
        """How far the language check went, and why the corpus would be refused for translating, if it would."""
        read = self._spool.select(self._findings & ALWAYS_DROPPED == 0)
        return [*self._language_coverage(), *plausibility.faults(sample_of(read))]

    def _language_coverage(self) -> list[str]:
        if not self.language_checked:
            return ["Languages were not checked."]
        if self.language_checked < len(self._kept):
            return [f"Languages were checked on a sample of {self.language_checked:,}; --clean checks every pair."]
        return []


@contextlib.contextmanager
def load_corpus(config: DataConfig, *directions: Direction) -> Iterator[Corpus]:
    """A corpus with something to train on, valid inside the `with` block."""
    with examine_corpus(config, *directions) as corpus:
        if not corpus.train_count:
            raise UserError(f"No pair of {config.data} is left to train on.\n{corpus.summary()}")
        if missing := [name for name, counts in corpus.by_direction().items() if not counts["train"]]:
            raise UserError(
                f"{config.data} has no {' or '.join(missing)} pairs to train on. Add some, or leave that direction "
                f"out.\n{corpus.summary()}"
            )
        if config.validation_data and not corpus.validation_count:
            raise UserError(f"No pair of {config.validation_data} is left to validate on.\n{corpus.summary()}")
        yield corpus


@contextlib.contextmanager
def examine_corpus(config: DataConfig, *directions: Direction) -> Iterator[Corpus]:
    """Like `load_corpus`, but every pair may have been dropped: that is when a report is needed most."""
    reading = Reading(config, *directions)
    inputs = locate(config.data, reading)
    weights = _weights(config, inputs)
    if config.validation_data:
        held_out = [found.read for found in locate(config.validation_data, reading, preferred=VALIDATION_SPLITS)]
    else:
        held_out = [found.validation for found in inputs if found.validation and config.validation_fraction]
    with tempfile.TemporaryFile(prefix="gemma-keras-") as file:
        collector = _Collector(Spool(file), reading)
        size = collector.add(reading.capped(collector.numbering(inputs)))
        if not size:
            raise no_pairs(config.data, reading)
        if not collector.add(stream(held_out, reading)) and config.validation_data:
            raise no_pairs(config.validation_data, reading)
        yield _split(collector, size, [found.name for found in inputs], weights)


def _weights(config: DataConfig, inputs: list[Input]) -> list[float]:
    """A weight for each input. Aligned files take one between them, or the same one each."""
    weights, ends = config.weights, np.cumsum([found.entries for found in inputs])
    if len(weights) == ends[-1] and all(len(set(part)) == 1 for part in np.split(np.array(weights), ends[:-1])):
        return [weights[end - 1] for end in ends]
    if len(weights) not in (0, len(inputs)):
        raise UserError(
            f"--data_weights has {len(weights)} numbers, and needs one for each of these {len(inputs)} inputs: "
            f"{'; '.join(found.name for found in inputs)}."
        )
    return weights or [1.0] * len(inputs)


class _Collector:
    """Spools the pairs, and keeps 32 bytes of each: its findings, its direction, its input, and three hashes."""

    def __init__(self, spool: Spool, reading: Reading) -> None:
        self.spool, self.reading, self.hashes = spool, reading, groups.Hashes(reading.config.seed)
        self.findings, self.directions, self.inputs = array.array("H"), array.array("H"), array.array("i")
        self.language_checked = 0
        self._input = -1

    def numbering(self, inputs: list[Input]) -> Iterator[Pair]:
        """The inputs' pairs. `add` notes which input is being read as it takes each."""
        for number, found in enumerate(inputs):
            self._input = number
            yield from stream([found.read], self.reading)

    def add(self, pairs: Iterator[Pair]) -> int:
        count, numbers = 0, {direction: index for index, direction in enumerate(self.reading.directions)}
        with tqdm(desc="Reading", unit=" pairs", unit_scale=True, disable=None, delay=1, leave=False) as progress:
            while numbered := [(pair, self._input) for pair in itertools.islice(pairs, _BATCH_PAIRS)]:
                batch, inputs = zip(*numbered, strict=True)
                every = 1 if self.reading.config.clean or count < DETECT_FIRST else _DETECT_EVERY
                sample = range(0, len(batch), every) if detection.available() else ()
                self.language_checked += len(sample)
                self.findings.frombytes(examine(batch, sample).tobytes())
                self.directions.extend([numbers.get(pair.direction, 0) for pair in batch])
                self.inputs.extend(inputs)
                self.hashes.add(batch)
                self.spool.append(list(batch))
                count += len(batch)
                progress.update(len(batch))
        self._input = -1
        return count


def _split(collector: _Collector, size: int, names: list[str], input_weights: list[float]) -> Corpus:
    """Marks duplicates and leaks, and chooses the validation pairs. The first `size` pairs came from `--data`."""
    reading, config, hashes = collector.reading, collector.reading.config, collector.hashes
    findings, inputs, wholes = map(np.asarray, (collector.findings, collector.inputs, hashes.wholes))
    in_validation, weights = np.arange(len(findings)) >= size, np.array([*input_weights, 1], np.float32)[inputs]
    for side in (slice(size), slice(size, None)):
        _, first, copy_of = np.unique(wholes[side], return_index=True, return_inverse=True)
        repeated = findings[side] != Check.EMPTY_SIDE
        repeated[first] = False
        findings[side][repeated] |= int(Check.DUPLICATE)
        # A pair that several inputs hold is seen as often as the heaviest of them asks.
        np.maximum.at(weights[side], first[copy_of[repeated]], weights[side][repeated])
    kept = findings & _dropped_checks(config) == 0
    together = np.asarray(hashes.sources)
    if config.format_version > 1:
        together = hashes.groups(kept, by_target=len(reading.directions) > 1)
    if in_validation.any():
        leaked = ~in_validation & (findings != Check.EMPTY_SIDE) & np.isin(together, together[kept & in_validation])
        findings[leaked] |= int(Check.IN_VALIDATION)
        kept &= ~leaked
        method = "from --validation_data" if config.validation_data else "the set's own split"
    else:
        in_validation[kept] = groups.hold_out(together[kept], config.validation_fraction)
        method = f"--validation_fraction={config.validation_fraction:g}"
    labels = _Labels(names, inputs, np.asarray(collector.directions), weights)
    return Corpus(reading, collector.language_checked, method, collector.spool, findings, kept, in_validation, labels)


def _dropped_checks(config: DataConfig) -> int:
    if not config.clean:
        return ALWAYS_DROPPED
    return sum(Check) - Check.CODES_DISAGREE if config.format_version == 1 else sum(Check)
