"""From models and test pairs to scores, a verdict and the report."""

import dataclasses
import functools
import json
import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tqdm import tqdm

from gemma_keras import runs, secrets
from gemma_keras.config import BaselineConfig, DecodeConfig, PromptConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.resources import Resources
from gemma_keras.data.template import Template
from gemma_keras.data.tokens import Tokens, tokenise
from gemma_keras.evaluation.comparison import Comparison, System, compare
from gemma_keras.evaluation.diagnosis import Training
from gemma_keras.evaluation.pooling import pooled
from gemma_keras.evaluation.report import render_report
from gemma_keras.formats import loading, run_folder
from gemma_keras.inference import scoring
from gemma_keras.inference.generator import one_line
from gemma_keras.inference.translation import Pipeline, Problem
from gemma_keras.model import sharding
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.model.network import Network
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import tracking
from gemma_keras.text.languages import Direction, spell_directions
from gemma_keras.training import hosts
from gemma_keras.training.active_run import ActiveRun
from gemma_keras.training.job import Job

logger = logging.getLogger(__name__)

Systems = dict[Direction, System]


class Trial(NamedTuple):
    """The test pairs of each direction, and how every system is to translate them. `places` were theirs as given."""

    pairs: dict[Direction, list[Pair]]
    decoding: DecodeConfig
    resources: Resources
    places: list[int]

    @classmethod
    def of(cls, pairs: Iterable[Pair], model: LoadedModel, decoding: DecodeConfig) -> "Trial":
        groups: dict[Direction, dict[int, Pair]] = {direction: {} for direction in model.directions}
        for place, pair in enumerate(pairs):
            groups.get(model.network.template.direction_of(pair), groups[model.directions[0]])[place] = pair
        by_direction = {direction: list(own.values()) for direction, own in groups.items() if own}
        places = [place for own in groups.values() for place in own]
        return cls(by_direction, model.with_own_search(decoding), model.resources, places)

    def translate(self, model: LoadedModel, name: str) -> Systems:
        """A model's translations of the test pairs, and its loss on their references."""
        if shots := len(model.examples) // len(model.network.template.directions):
            name += f" ({shots} example{'s' * (shots > 1)})"
        pipeline, encoder, systems = Pipeline(model, self.decoding, reuse=False), model.network.encoder, {}
        total = sum(map(len, self.pairs.values()))
        with tqdm(total=total, desc=f"Translating with {name}", unit=" lines", disable=None, leave=False) as bar:
            for direction, pairs in self.pairs.items():
                results, glossary = pipeline.translate(pairs, on_done=bar.update), model.resources.glossary(direction)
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
                    translation=not all(pair.whole_prompt for pair in pairs),
                    seed=self.decoding.seed,
                    best_matches=[memory.nearest_target(source) for source in sources if memory],
                )
            )
        return dataclasses.replace(pooled(parts, self.decoding.seed), training=training)


def judge(job: Job, network: Network, run: ActiveRun) -> None:
    """Compares the run's saved weights with its base model, on validation pairs."""
    folder, record = run.folder, run.record
    if not (pairs := job.data.validation_pairs[: job.sample_pairs]):
        return
    step = hosts.from_leader(folder.weights_facts)["step"]
    logger.info("Comparing the weights of step %d with the base model on %d validation pairs.", step, len(pairs))
    network.assign(lambda name: hosts.from_leader(functools.partial(folder.read_weight, runs.WEIGHTS, name)))
    model = run_folder.as_trained(network, record, job.data.resources)
    trial = Trial.of(pairs, model, DecodeConfig())
    tuned = trial.translate(model, "tuned")
    if not network.lora:
        network.load()
    untuned = base_model(job.stored, network.template, record, trial, dtype=job.dtype, loaded=network)
    base = trial.translate(untuned, "base")
    if sharding.is_leader():
        about = {"Model": folder.location, "Test data": f"{len(pairs):,} validation pairs of {record.data['name']}"}
        comparison = trial.compare(tuned, base, training_of(folder))
        write(folder, comparison, about=about | {"Base model": record.base}, trial=trial, tracker=run.tracker)


def base_model(
    stored: StoredModel,
    template: Template,
    record: runs.RunRecord,
    trial: Trial,
    *,
    dtype: str | None,
    shots: int = BaselineConfig().shots,
    loaded: Network | None = None,
) -> LoadedModel:
    """The model that a run started from, with its whole vocabulary. A `loaded` network's frozen weights are reused.

    It gets the same matches and terms as the run and, unless it was itself tuned, some training pairs: with a bare
    prompt it would only copy. A ready-made translator gets just its own prompt.
    """
    ready_made = stored.translator and not stored.template
    if ready_made:
        template = stored.template_for(PromptConfig(directions=spell_directions(template.directions)))
    if loaded is None or stored.trimmed_from or loaded.template != template:
        loaded = Network(stored.trimmed_from[0] if stored.trimmed_from else stored, template, dtype=dtype, frozen=True)
        loaded.load()
    tested, examples = {text for pairs in trial.pairs.values() for pair in pairs for text in pair[:2]}, []
    for direction in () if stored.tuned else template.directions:
        own = (each for each in record.examples if Direction(*each[2:] or template.direction) == direction)
        examples += [example for example in own if example[0] not in tested][:shots]
    resources = trial.resources
    model = loading.as_it_is(loaded, resources) if ready_made else run_folder.as_trained(loaded, record, resources)
    return dataclasses.replace(model, tuned=stored.tuned, adapters=False, examples=examples)


def training_of(run: runs.Run) -> Training:
    record = run.record()
    return Training(
        pairs=record.data.get("train_pairs", 0),
        toy=run.has(runs.BASE_WEIGHTS),
        suspect_pairs=record.data.get("suspect_pairs", 0),
        close_matches=record.data.get("close_matches", 0),
        matches=record.template.get("matches", 0),
        metrics=run.metrics(),
    )


def write(
    folder: runs.Run,
    comparison: Comparison,
    *,
    about: dict[str, str],
    trial: Trial,
    tracker: tracking.Tracker,
    warnings: Sequence[str] = (),
) -> None:
    """Writes the outputs, the scores and the report into `folder`."""
    facts = {name: secrets.redact(value) for name, value in about.items()} | {"Decoding": str(trial.decoding.decoding)}
    metrics = comparison.training.metrics if comparison.training else []
    report = render_report(comparison, metrics=metrics, facts=facts, warnings=warnings)
    scores = comparison.as_json()
    scores["warnings"] = list(warnings)
    texts = {runs.REPORT: report, runs.SCORES: json.dumps(scores, indent=2, ensure_ascii=False) + "\n"}
    for name, result in ((runs.TUNED_TEXT, comparison.tuned), (runs.BASE_TEXT, comparison.base)):
        if result:
            texts[name] = "".join(
                f"{output}\n" for _, output in sorted(zip(trial.places, result.system.outputs, strict=True))
            )
    with folder.verdict().publish() as staged:
        for name, text in texts.items():
            (staged / name).write_bytes(text.encode())
    sides = [side for side in ("tuned", "base") if scores[side]]
    figures = {f"{side}_{name}": scores[side][name] for side in sides for name in ("chrf", "bleu", "loss")}
    for direction, own in scores["directions"].items() if comparison.parts else ():
        figures |= {f"{side}_chrf/{direction}": own[side]["chrf"] for side in sides}
    tracker.summarise(figures | {"verdict": comparison.verdict})
