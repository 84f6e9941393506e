"""Two systems' scores and faults on one test set, and the verdict on which is better."""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sacrebleu.metrics import BLEU, CHRF

from gemma_keras.evaluation.diagnosis import Training, next_step, why_unusable
from gemma_keras.evaluation.faults import Fault, Kind, find_faults, kinds
from gemma_keras.evaluation.scores import Statistics, bleu_metric, measure
from gemma_keras.evaluation.significance import MIN_DIFFERING, Difference, paired_bootstrap
from gemma_keras.text.glossary import Term
from gemma_keras.text.languages import Direction
from gemma_keras.text.wording import counted

METRIC_LABELS = {"chrf": "chrF", "bleu": "BLEU"}
_CHANCE_SAMPLE = 500
# The baselines that need no model, by their keys in scores.json.
COPY_LABELS = {"source": "copying the source", "best_match": "copying the best match"}


@dataclass(frozen=True)
class System:
    """What one model gave for a test set."""

    name: str
    outputs: Sequence[str]
    cut_off: Sequence[bool]  # for each output, whether it hit the length cap
    loss: float | None  # per target token
    terms_asked: int | None = None  # None with no glossary
    missed_terms: Sequence[tuple[int, Term]] = ()  # each with the index of its output
    tokens: float = 1  # the number of target tokens that the loss is a mean over
    confidences: Sequence[float] = ()  # for each output
    with_a_problem: Sequence[bool] = ()  # for each output

    @property
    def terms_met(self) -> int:
        return (self.terms_asked or 0) - len(self.missed_terms)


@dataclass(frozen=True, kw_only=True)
class ScoredSystem:
    """A system with its scores and faults."""

    system: System
    statistics: dict[str, Statistics]  # by the keys of METRIC_LABELS
    faults: Sequence[tuple[Fault, ...]]  # for each output
    fault_counts: dict[Kind, int]  # outputs with each fault that was looked for
    chance: float  # chrF with each output set against another sentence's reference

    def score(self, metric: str) -> float:
        return self.statistics[metric].score()

    def as_json(self) -> dict[str, Any]:
        loss, asked = self.system.loss, self.system.terms_asked
        terms = {} if asked is None else {"terms": {"asked": asked, "met": self.system.terms_met}}
        return {
            "name": self.system.name,
            **{metric: self.score(metric) for metric in METRIC_LABELS},
            # JSON has no NaN or infinity.
            "loss": float(loss) if loss is not None and math.isfinite(loss) else None,
            "faults": {kind.value: count for kind, count in self.fault_counts.items()},
            **terms,
        }


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The tuned system set against the base, or alone."""

    sources: Sequence[str]
    references: Sequence[str]
    source_lang: str
    target_lang: str
    translation: bool
    tuned: ScoredSystem
    base: ScoredSystem | None
    differences: dict[str, Difference]  # tuned less base, by metric; empty with no base
    copies: dict[str, Statistics] = dataclasses.field(default_factory=dict)  # chrF, by the keys of COPY_LABELS
    parts: Sequence["Comparison"] = ()  # one for each direction, if there are several
    training: Training | None = None

    @property
    def by_direction(self) -> dict[Direction, "Comparison"]:
        return {Direction(part.source_lang, part.target_lang): part for part in self.parts or [self]}

    @functools.cached_property
    def directions(self) -> list[Direction]:
        """The direction of each sentence."""
        return [direction for direction, part in self.by_direction.items() for _ in part.sources]

    @property
    def results(self) -> list[ScoredSystem]:
        return [self.tuned] if self.base is None else [self.base, self.tuned]

    @property
    def signatures(self) -> dict[str, str]:
        """Directions may differ in BLEU's tokenizer."""
        each = [part.tuned.statistics for part in self.by_direction.values()]
        return {metric: " ".join(dict.fromkeys(own[metric].signature for own in each)) for metric in METRIC_LABELS}

    def main_fault(self, result: ScoredSystem) -> str | None:
        """Why a system is not usable, if it is not."""
        copied = self.copies["source"].score() if self.copies else None
        return why_unusable(result.faults, result.score("chrf"), copied, result.chance)

    @property
    def outcome(self) -> str | None:
        """Either "unusable", or by chrF "better", "worse" or "no clear difference". None for a usable system alone."""
        if self.main_fault(self.tuned):
            return "unusable"
        if self.base is None:
            return None
        return {1: "better", -1: "worse", 0: "no clear difference"}[self.differences["chrf"].sign]

    @property
    def verdict(self) -> str:
        """The answer in one line: whether the system is usable, how it compares, and what to try next."""
        sentences = [self._finding()]
        if self.outcome != "unusable":
            sentences += [f"In {key} it is not usable: {fault}." for key, fault in self._unusable_parts().items()]
            if self.base and (fault := self.main_fault(self.base)):
                sentences.append(f"That says little, since the baseline is not usable: {fault}.")
        if step := self.next_step:
            sentences.append(f"Next: {step}.")
        return " ".join(sentences)

    @property
    def next_step(self) -> str | None:
        improved = self.outcome in (None, "better") and not self._unusable_parts()
        return next_step(self.training, improved=improved) if self.training else None

    def _unusable_parts(self) -> dict[Direction, str]:
        faults = {direction: part.main_fault(part.tuned) for direction, part in self.by_direction.items()}
        return {direction: fault for direction, fault in faults.items() if fault}

    def _finding(self) -> str:
        name, count = self.tuned.system.name, len(self.sources)
        sample = f"on {counted(count, 'sentence')}"
        if fault := self.main_fault(self.tuned):
            both = "; ".join(f"{result.system.name} {result.score('chrf'):.1f}" for result in reversed(self.results))
            return f"{name} is not usable: {fault}. chrF {sample}: {both}."
        if self.base is None:
            return (
                f"{name} scores chrF {self.tuned.score('chrf'):.1f} and BLEU {self.tuned.score('bleu'):.1f} {sample}."
            )
        chrf, bleu = self.differences["chrf"], self.differences["bleu"]
        relation = f"is {self.outcome} than" if chrf.sign else f"shows {self.outcome} from"
        finding = f"{name} {relation} {self.base.system.name}"
        if list(self.tuned.system.outputs) == list(self.base.system.outputs):
            return f"{finding}: their outputs are the same {sample}."
        if not chrf.enough_sentences:
            # An interval from so few would claim more than is known.
            return (
                f"{finding}: chrF {signed(chrf.value)} {sample}, but they differ on {chrf.differing}, "
                f"too few to judge (it takes {MIN_DIFFERING})."
            )
        dissent = f", though BLEU goes the other way, {_with_interval(bleu)}" if chrf.sign * bleu.sign < 0 else ""
        return f"{finding}: chrF {_with_interval(chrf)} {sample}{dissent}."

    def as_json(self) -> dict[str, Any]:
        """The content of scores.json."""
        return self._figures() | {"directions": {str(key): part._figures() for key, part in self.by_direction.items()}}

    def _figures(self) -> dict[str, Any]:
        differences = {
            metric: {"value": each.value, "interval": list(each.interval), "p": each.p, "differing": each.differing}
            for metric, each in self.differences.items()
        }
        return {
            "verdict": self.verdict,
            "outcome": self.outcome,
            "sentences": len(self.sources),
            "tuned": self.tuned.as_json(),
            "base": None if self.base is None else self.base.as_json(),
            "difference": differences or None,
            "copying": {key: statistics.score() for key, statistics in self.copies.items()},
            "next_step": self.next_step,
            "signatures": self.signatures,
        }

    def summary(self) -> str:
        """A table for the terminal, with the verdict as its last line."""
        results = self.results
        rows = [["", *(result.system.name for result in results)]]
        rows += [[label, *(f"{r.score(metric):.1f}" for r in results)] for metric, label in METRIC_LABELS.items()]
        losses = [result.system.loss for result in results]
        if any(loss is not None for loss in losses):
            rows.append(["loss per token", *("-" if loss is None else f"{loss:.3f}" for loss in losses)])
        if (asked := self.tuned.system.terms_asked) is not None:
            rows.append([f"terms met, of {asked:,}", *(f"{result.system.terms_met:,}" for result in results)])
        for kind in self.tuned.fault_counts:
            if any(result.fault_counts[kind] for result in results):
                rows.append([kind.label, *(f"{result.fault_counts[kind]:,}" for result in results)])
        if self.parts:
            for direction, part in self.by_direction.items():
                rows.append([f"chrF {direction}", *(f"{result.score('chrf'):.1f}" for result in part.results)])
        notes = [f"chrF of {COPY_LABELS[key]}: {statistics.score():.1f}" for key, statistics in self.copies.items()]
        notes += [f"{METRIC_LABELS[metric]}: {signature}" for metric, signature in self.signatures.items()]
        return "\n".join([aligned(rows), "", *notes, "", self.verdict])


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table for the terminal, with its labels on the left."""
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([label.ljust(label_width), *map(str.rjust, cells, widths)]) for label, *cells in rows)


def compare(
    *,
    sources: Sequence[str],
    references: Sequence[str],
    tuned: System,
    base: System | None,
    source_lang: str,
    target_lang: str,
    translation: bool,
    seed: int,
    best_matches: Sequence[str] = (),
) -> Comparison:
    """Score both systems, count their faults, and test the difference. `translation` is False for prompt tasks.

    `best_matches` are the targets that a memory has for the sources most like these.
    """
    metrics: dict[str, BLEU | CHRF] = {"chrf": CHRF(), "bleu": bleu_metric(target_lang)}
    others = [*references[len(references) // 2 :], *references[: len(references) // 2]]

    def assess(system: System) -> ScoredSystem:
        faults = [
            find_faults(source, reference, output, cut_off=cut_off, target_lang=target_lang, translation=translation)
            for source, reference, output, cut_off in zip(
                sources, references, system.outputs, system.cut_off, strict=True
            )
        ]
        counts = Counter(fault.kind for found in faults for fault in found)
        return ScoredSystem(
            system=system,
            statistics={name: measure(metric, system.outputs, references) for name, metric in metrics.items()},
            faults=faults,
            chance=measure(metrics["chrf"], system.outputs[:_CHANCE_SAMPLE], others[:_CHANCE_SAMPLE]).score(),
            fault_counts={kind: counts[kind] for kind in kinds(translation=translation)},
        )

    ours = assess(tuned)
    theirs = None if base is None else assess(base)
    copies = {"source": sources, "best_match": best_matches} if translation else {}
    return Comparison(
        sources=sources,
        references=references,
        source_lang=source_lang,
        target_lang=target_lang,
        translation=translation,
        tuned=ours,
        base=theirs,
        differences=differences(ours, theirs, seed),
        copies={key: measure(metrics["chrf"], texts, references) for key, texts in copies.items() if len(texts)},
    )


def differences(ours: ScoredSystem, theirs: ScoredSystem | None, seed: int) -> dict[str, Difference]:
    if theirs is None:
        return {}
    return {name: paired_bootstrap(own, theirs.statistics[name], seed=seed) for name, own in ours.statistics.items()}


def signed(points: float) -> str:
    """A difference to one decimal place, or to as many as show that it is not 0."""
    return f"{points:+.1f}" if abs(points) >= 0.05 or points == 0 else f"{points:+.1g}"


def _with_interval(difference: Difference) -> str:
    low, high = difference.interval
    return f"{signed(difference.value)} (95% interval {signed(low)} to {signed(high)})"
