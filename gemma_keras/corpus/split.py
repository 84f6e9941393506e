"""A corpus that has been read, checked, and split into training and validation pairs."""

import array
import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Iterator

import numpy as np
from tqdm import tqdm
from xxhash import xxh3_64_intdigest

from gemma_keras.config import DataConfig
from gemma_keras.corpus.checks import ALWAYS_DROPPED, Check, examine
from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.locations import VALIDATION_SPLITS, locate
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.reading import no_pairs, stream
from gemma_keras.corpus.spool import Spool
from gemma_keras.errors import UserError
from gemma_keras.text import detection
from gemma_keras.text.languages import Direction

_BATCH_PAIRS = 500
# Detecting languages costs more than all the rest, so a report makes do with a sample. Dropping needs every pair.
_DETECT_FIRST = 5000
_DETECT_EVERY = 50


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

    @property
    def train_count(self) -> int:
        return int(np.count_nonzero(self._kept & ~self._in_validation))

    @property
    def validation_count(self) -> int:
        return int(np.count_nonzero(self._kept & self._in_validation))

    def train(self) -> Iterator[Pair]:
        return self._spool.select(self._kept & ~self._in_validation)

    def validation(self) -> Iterator[Pair]:
        return self._spool.select(self._kept & self._in_validation)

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
            "read": len(self._kept),
            "train": self.train_count,
            "validation": self.validation_count,
            "dropped": int(np.count_nonzero(~self._kept)),
            **{check.key: int(np.count_nonzero(self._findings & int(check))) for check in Check},
            "language_checked": self.language_checked,
            "with_inline_codes": self.reading.segments_with_codes,
            "left_out_by_readers": self.reading.left_out.total(),
        }

    def summary(self) -> str:
        counts = self.counts()
        lines = [self.headline(), *(f"Left out {line}." for line in self.reading.left_out_lines())]
        for dropped, opening in ((True, "Dropped"), (False, "Suspect, and kept (--clean drops them)")):
            found = [check for check in Check if counts[check.key] and self.drops(check) == dropped]
            if found:
                lines.append(f"{opening}: " + ", ".join(f"{c.title} {counts[c.key]:,}" for c in found) + ".")
        return "\n".join(lines + self.remarks())

    def headline(self) -> str:
        counts = self.counts()
        return (
            f"Read {counts['read']:,} pairs: {counts['train']:,} for training, "
            f"{counts['validation']:,} for validation ({self.split_method}), {counts['dropped']:,} dropped."
        )

    def remarks(self) -> list[str]:
        """How far the language check went, and what to do if it doubts the corpus as a whole."""
        counts, remarks = self.counts(), []
        if not self.language_checked:
            remarks.append("Languages were not checked.")
        elif self.language_checked < counts["read"]:
            remarks.append(
                f"Languages were checked on a sample of {self.language_checked:,}; --clean checks every pair."
            )
        # Short pairs are never judged, so a fifth is most of those that can be.
        if 5 * counts[Check.SWAPPED_LANGUAGES.key] > self.language_checked:
            remarks.append("The sides look swapped. Exchange the files, or --source_column and --target_column.")
        elif 5 * counts[Check.WRONG_LANGUAGE.key] > self.language_checked:
            remarks.append("Much of the text is in another language. Check --source_lang and --target_lang.")
        return remarks


@contextlib.contextmanager
def load_corpus(config: DataConfig, direction: Direction) -> Iterator[Corpus]:
    """A corpus with something to train on, valid inside the `with` block."""
    with examine_corpus(config, direction) as corpus:
        if not corpus.train_count:
            raise UserError(f"No pair of {config.data} is left to train on.\n{corpus.summary()}")
        if config.validation_data and not corpus.validation_count:
            raise UserError(f"No pair of {config.validation_data} is left to validate on.\n{corpus.summary()}")
        yield corpus


@contextlib.contextmanager
def examine_corpus(config: DataConfig, direction: Direction) -> Iterator[Corpus]:
    """Like `load_corpus`, but every pair may have been dropped: that is when a report is needed most."""
    reading = Reading(config, direction)
    inputs = locate(config.data, reading)
    if config.validation_data:
        held_out = [found.read for found in locate(config.validation_data, reading, preferred=VALIDATION_SPLITS)]
    else:
        held_out = [found.validation for found in inputs if found.validation and config.validation_fraction]
    with tempfile.TemporaryFile(prefix="gemma-keras-") as file:
        collector = _Collector(Spool(file), config)
        size = collector.add(stream([found.read for found in inputs], reading, config.max_pairs))
        if not size:
            raise no_pairs(config.data, reading)
        if not collector.add(stream(held_out, reading)) and config.validation_data:
            raise no_pairs(config.validation_data, reading)
        yield _split(collector, size, reading)


class _Collector:
    """Spools the pairs, and keeps 18 bytes of each: its findings, and hashes of its source and of the whole."""

    def __init__(self, spool: Spool, config: DataConfig) -> None:
        self.spool = spool
        self.findings = array.array("H")
        self.sources = array.array("Q")
        self.wholes = array.array("Q")
        self.language_checked = 0
        self._clean = config.clean
        self._seed = config.seed % 2**64

    def add(self, pairs: Iterator[Pair]) -> int:
        count = 0
        with tqdm(desc="Reading", unit=" pairs", unit_scale=True, disable=None, delay=1, leave=False) as progress:
            while batch := list(itertools.islice(pairs, _BATCH_PAIRS)):
                every = 1 if self._clean or count < _DETECT_FIRST else _DETECT_EVERY
                sample = range(0, len(batch), every) if detection.available() else ()
                self.language_checked += len(sample)
                self.findings.frombytes(examine(batch, sample).tobytes())
                sources = [xxh3_64_intdigest(pair.source.encode(), self._seed) for pair in batch]
                rests = [f"{start} {end} {whole} {target}".encode() for _, target, start, end, whole, _ in batch]
                self.sources.extend(sources)
                self.wholes.extend(map(xxh3_64_intdigest, rests, sources))
                self.spool.append(batch)
                count += len(batch)
                progress.update(len(batch))
        return count


def _split(collector: _Collector, size: int, reading: Reading) -> Corpus:
    """Marks duplicates and leaks, and chooses the validation pairs. The first `size` pairs came from `--data`."""
    config = reading.config
    findings, sources, wholes = map(np.asarray, (collector.findings, collector.sources, collector.wholes))
    in_validation = np.arange(len(findings)) >= size
    for side in (slice(size), slice(size, None)):
        repeated = findings[side] != Check.EMPTY_SIDE
        repeated[np.unique(wholes[side], return_index=True)[1]] = False
        findings[side][repeated] |= int(Check.DUPLICATE)
    kept = findings & _dropped_checks(config) == 0
    if in_validation.any():
        leaked = ~in_validation & (findings != Check.EMPTY_SIDE) & np.isin(sources, sources[kept & in_validation])
        findings[leaked] |= int(Check.IN_VALIDATION)
        kept &= ~leaked
        method = "from --validation_data" if config.validation_data else "the set's own split"
    else:
        in_validation[kept] = _hold_out(sources[kept], config.validation_fraction)
        method = f"--validation_fraction={config.validation_fraction:g}"
    return Corpus(reading, collector.language_checked, method, collector.spool, findings, kept, in_validation)


def _dropped_checks(config: DataConfig) -> int:
    if not config.clean:
        return ALWAYS_DROPPED
    return sum(Check) - Check.CODES_DISAGREE * (not config.cleans_codes)


def _hold_out(sources: np.ndarray, fraction: float) -> np.ndarray:
    """Which pairs are held out: whole groups with one source, in the order of their seeded hashes, up to the share.

    So the split does not depend on the order of the file, and adding data moves few pairs across.
    """
    _, group_of, sizes = np.unique(sources, return_inverse=True, return_counts=True)
    missing = min(round(fraction * len(sources)), len(sources) - 1)
    chosen = np.cumsum(sizes) <= missing
    missing -= int(sizes[chosen].sum())
    for group in np.flatnonzero(~chosen & (sizes <= missing)):
        if missing == 0:
            break
        if sizes[group] <= missing:
            chosen[group] = True
            missing -= sizes[group]
    rest = np.flatnonzero(~chosen)
    # What remains is too big to fit, but the smallest of it may come nearer than stopping short.
    if len(rest) > 1 and sizes[rest].min() < 2 * missing:
        chosen[rest[sizes[rest].argmin()]] = True
    return chosen[group_of]
