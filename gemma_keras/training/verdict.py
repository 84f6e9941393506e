"""From a model and test pairs to scores, a verdict and the report, for `train`, `evaluate` and `compare`."""

import dataclasses
import gc
import itertools
import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from gemma_keras import runs, secrets
from gemma_keras.config import BaselineConfig, DecodeConfig, PromptConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.resources import Resources
from gemma_keras.data.sample import source_hashes
from gemma_keras.data.template import Template
from gemma_keras.data.tokens import Tokens, tokenise
from gemma_keras.errors import UserError
from gemma_keras.evaluation import flagging
from gemma_keras.evaluation.comparison import Comparison, System, compare
from gemma_keras.evaluation.diagnosis import Training
from gemma_keras.evaluation.pooling import pooled
from gemma_keras.evaluation.report import render_report
from gemma_keras.formats import loading, run_folder, tiny
from gemma_keras.inference import scoring
from gemma_keras.inference.generator import one_line
from gemma_keras.inference.translation import Pipeline
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.model.network import Network
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import tracking
from gemma_keras.text.languages import Direction, spell_directions
from gemma_keras.text.segment import Problem
from gemma_keras.text.wording import counted

logger = logging.getLogger(__name__)

Systems = dict[Direction, System]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trial:
    """The test pairs that count, by direction, and how every system is to translate them.

    Attributes:
        input_indices: each pair's index in the test data, to write the outputs in that order.
        size: how many pairs the test data has, with those that do not count.
        resources: the judged model's, without the test sources.
        adapted: its network if it has adapters, whose frozen weights are then the base model's.
    """

    pairs: dict[Direction, list[Pair]]
    input_indices: list[int]
    size: int
    warnings: list[str]
    decoding: DecodeConfig
    template: Template
    dtype: str
    resources: Resources
    adapted: Network | None

    @classmethod
    def of(cls, pairs: Sequence[Pair], model: LoadedModel, decoding: DecodeConfig, trained_on: np.ndarray) -> Self:
        """Only whole pairs count, and only those whose source's hash is not in `trained_on`."""
        network = model.network
        empty = np.array([not (pair.source.strip() and pair.target.strip()) for pair in pairs])
        seen = _seen(pairs, trained_on) & ~empty
        warnings = [
            f"{count:,} of {len(pairs):,} test {what}, and are not scored."
            for what, count in (
                ("pairs have an empty side", empty.sum()),
                ("sources are in the training data", seen.sum()),
            )
            if count
        ]
        groups: dict[Direction, list[int]] = {direction: [] for direction in model.directions}
        for index in np.flatnonzero(~empty & ~seen).tolist():
            groups[_direction_of(pairs[index], model)].append(index)
        if not any(groups.values()):
            raise UserError(
                f"There is nothing to judge by. {' '.join(warnings)} Test on pairs that the model has not seen."
            )
        warnings += [f"There are no {direction} test pairs." for direction, own in groups.items() if not own]
        return cls(
            pairs={direction: [pairs[index] for index in own] for direction, own in groups.items() if own},
            input_indices=list(itertools.chain.from_iterable(groups.values())),
            size=len(pairs),
            warnings=warnings,
            decoding=model.with_own_search(decoding),
            template=network.template,
            dtype=network.decoder.dtype,
            resources=model.resources.without(pair.source for pair in pairs),
            adapted=network if network.lora else None,
        )

    def translate(self, model: LoadedModel, name: str, borrowed: int = 0) -> Systems:
        """A model's translations of the test pairs, and its loss on their references.

        Its prompts show up to `borrowed` of the other test pairs as examples.
        """
        borrowed = min(borrowed, *(len(pairs) // 2 for pairs in self.pairs.values()))
        if shots := borrowed or len(model.examples) // len(model.network.template.directions):
            name += f" ({counted(shots, 'example')})"
        encoder, systems = model.network.encoder, {}
        total = len(self.input_indices)
        with tqdm(total=total, desc=f"Translating with {name}", unit=" lines", disable=None, leave=False) as bar:
            for direction, pairs in self.pairs.items():
                results, glossary = [], model.resources.glossary(direction)
                for prompted, own in _with_examples(model, pairs, borrowed):
                    results += Pipeline(prompted, self.decoding, reuse=False).translate(own, on_done=bar.update)
                batches = tokenise(pairs, encoder, model.resources.renderer(encoder, model.max_seq_len))
                tokens = Tokens.join([tokens for _, tokens in batches])
                systems[direction] = System(
                    name,
                    outputs=[one_line(result.text) for result in results],
                    cut_off=[Problem.CUT_OFF in result.problems for result in results],
                    loss=scoring.mean_loss(model, tokens),
                    terms_asked=sum(len(result.terms) for result in results) if glossary else None,
                    missed_terms=[(index, term) for index, result in enumerate(results) for term in result.missed],
                    tokens=float(tokens.mask.sum(dtype=float)),
                    confidences=[result.confidence for result in results],
                    with_a_problem=[bool(result.problems) for result in results],
                )
        return systems

    def compare(self, tuned: Systems, base: Systems | None, training: Training | None) -> Comparison:
        parts = []
        for direction, pairs in self.pairs.items():
            memory, sources = self.resources.memory(direction), [pair.source for pair in pairs]
            parts.append(
                compare(
                    sources=sources,
                    references=[one_line(pair.target) for pair in pairs],
                    tuned=tuned[direction],
                    base=base[direction] if base else None,
                    **direction._asdict(),
                    translation=self.template.translates,
                    seed=self.decoding.seed,
                    best_matches=[memory.nearest_target(source) for source in sources if memory],
                )
            )
        return dataclasses.replace(pooled(parts, self.decoding.seed), training=training)


@dataclasses.dataclass(frozen=True)
class Verdict:
    comparison: Comparison
    trial: Trial
    low_confidence: float

    def flags(self) -> flagging.Flagging | None:
        """None for another task than translation, where a low chrF does not make an output bad."""
        comparison = self.comparison
        return flagging.Flagging.of(comparison.tuned, self.low_confidence) if comparison.translation else None

    def own_low_confidence(self) -> float | None:
        """What these pairs show to be a low confidence, if they can."""
        return flagging.low_confidence(self.comparison.tuned) if self.comparison.translation else None

    def scores(self) -> dict[str, Any]:
        """The content of scores.json."""
        flags = self.flags()
        return self.comparison.as_json() | {
            "review": flags.as_json() if flags else None,
            "warnings": self.trial.warnings,
        }

    def write(self, folder: runs.Run, about: Mapping[str, str], tracker: tracking.Tracker) -> None:
        """Writes the outputs, the scores and the report into `folder`. A pair that did not count gets an empty line."""
        comparison, trial, scores = self.comparison, self.trial, self.scores()
        facts = {name: secrets.redact(value) for name, value in about.items()}
        facts["Decoding"] = str(trial.decoding.decoding)
        metrics = comparison.training.metrics if comparison.training else []
        report = render_report(comparison, metrics=metrics, facts=facts, warnings=trial.warnings, flagging=self.flags())
        texts = {runs.REPORT: report, runs.SCORES: json.dumps(scores, indent=2, ensure_ascii=False) + "\n"}
        for name, result in ((runs.TUNED_TEXT, comparison.tuned), (runs.BASE_TEXT, comparison.base)):
            if result:
                outputs = dict(zip(trial.input_indices, result.system.outputs, strict=True))
                texts[name] = "".join(outputs.get(index, "") + "\n" for index in range(trial.size))
        with folder.verdict().publish() as staged:
            for name, text in texts.items():
                (staged / name).write_bytes(text.encode())
        sides = [side for side in ("tuned", "base") if scores[side]]
        figures = {f"{side}_{name}": scores[side][name] for side in sides for name in ("chrf", "bleu", "loss")}
        for direction, own in scores["directions"].items() if comparison.parts else ():
            figures |= {f"{side}_chrf/{direction}": own[side]["chrf"] for side in sides}
        tracker.summarise(figures | {"verdict": comparison.verdict})


def judge(
    model: LoadedModel,
    pairs: Sequence[Pair],
    decoding: DecodeConfig,
    trained_on: np.ndarray,
    baseline: Callable[[Trial], LoadedModel] | None,
    training: Training | None,
    names: tuple[str, str] = ("tuned", "base"),
    shots: int = BaselineConfig().shots,
) -> Verdict:
    """Scores `model` and its baseline on the pairs that they have not seen.

    The baseline is loaded once `model` is let go, since it may need all the memory. An untuned one would only copy
    with a bare prompt, so if no training pairs are at hand it is shown `shots` other test pairs.
    """
    trial, (tuned_name, base_name) = Trial.of(pairs, model, decoding, trained_on), names
    for warning in trial.warnings:
        logger.warning("%s", warning)
    tuned, base = trial.translate(dataclasses.replace(model, resources=trial.resources), tuned_name), None
    low_confidence = model.unsure_under
    del model
    if baseline:
        if not trial.adapted:
            gc.collect()
        other = baseline(trial)
        resources = other.resources.without(pair.source for pair in pairs)
        borrowed = 0 if other.tuned or other.examples else shots
        base = trial.translate(dataclasses.replace(other, resources=resources), base_name, borrowed)
    return Verdict(trial.compare(tuned, base, training), trial, low_confidence)


def unseen(pairs: Sequence[Pair], trained_on: np.ndarray) -> list[Pair]:
    return list(itertools.compress(pairs, ~_seen(pairs, trained_on)))


def base_model(
    stored: StoredModel,
    record: runs.RunRecord,
    trial: Trial,
    *,
    template: Template | None = None,
    shots: int = BaselineConfig().shots,
    loaded: Network | None = None,
) -> LoadedModel:
    """The model that a run started from, with its whole vocabulary. A `loaded` network's frozen weights are reused.

    It gets the same matches and terms as the run and, unless it was itself tuned, some training pairs: with a bare
    prompt it would only copy. A ready-made translator gets just its own prompt.
    """
    template, ready_made = template or trial.template, stored.translator and not stored.template
    if ready_made:
        template = stored.template_for(PromptConfig(directions=spell_directions(template.directions)))
    if loaded is None or stored.trimmed_from or loaded.template != template:
        whole = stored.trimmed_from[0] if stored.trimmed_from else stored
        loaded = Network(whole, template, dtype=trial.dtype, frozen=True)
        loaded.load()
    examples = []
    if shots and not stored.tuned:
        tested = {text for pairs in trial.pairs.values() for pair in pairs for text in (pair.source, pair.target)}
        usable = [pair for pair in run_folder.examples_of(record) if pair.source not in tested]
        for direction in template.directions:
            own = [pair for pair in usable if template.direction_of(pair) == direction]
            examples += [[pair.source, pair.target, *direction] for pair in own[:shots]]
    resources = trial.resources
    model = loading.as_it_is(loaded, resources) if ready_made else run_folder.as_trained(loaded, record, resources)
    return dataclasses.replace(model, tuned=stored.tuned, adapters=False, examples=examples)


def training_of(record: runs.RunRecord, metrics: Sequence[Mapping[str, Any]] = ()) -> Training:
    return Training(
        pairs=record.data.get("train_pairs", 0),
        toy=record.base == tiny.NAME,
        suspect_pairs=record.data.get("suspect_pairs", 0),
        close_matches=record.data.get("close_matches", 0),
        matches=record.template.get("matches", 0),
        metrics=metrics,
    )


def _with_examples(model: LoadedModel, pairs: list[Pair], count: int) -> Iterator[tuple[LoadedModel, list[Pair]]]:
    """The pairs in two parts, each with a model that is shown `count` pairs of the other. With 0, they stay whole."""
    if not count:
        yield model, pairs
        return
    first, rest = pairs[:count], pairs[count:]
    for own, others in ((first, rest), (rest, first)):
        sources = {pair.source for pair in own}
        usable = [pair for pair in others if pair.source not in sources]
        examples = [[pair.source, pair.target, *pair.direction] for pair in usable[:count]]
        yield dataclasses.replace(model, examples=examples), own


def _seen(pairs: Sequence[Pair], trained_on: np.ndarray) -> np.ndarray:
    return np.isin(source_hashes(pair.source for pair in pairs), trained_on)


def _direction_of(pair: Pair, model: LoadedModel) -> Direction:
    """The model's direction that a test pair is scored in. A pair in other languages is refused."""
    template = model.network.template
    if pair.whole_prompt or not template.translates or not all(pair.direction):
        return model.directions[0]
    named = template.direction_of(pair)
    found = named if named in model.directions else template.serving(named)
    if found is None or found not in model.directions:
        raise UserError(
            f"Some test pairs are {named}, and the model translates {spell_directions(model.directions)}. "
            "Leave those pairs out, or load the model with their languages."
        )
    return found
