"""`evaluate`: a model beside its base, beside another model, or among several runs, on test pairs."""

import dataclasses
import gc
import logging
import os
from collections.abc import Iterator

import numpy as np

from gemma_keras import flagfile, runs, storage
from gemma_keras.config import EvaluateSettings, ModelConfig, PromptConfig
from gemma_keras.corpus.locations import TEST_SPLITS
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.data.resources import Resources
from gemma_keras.data.sample import source_hashes
from gemma_keras.data.template import Template
from gemma_keras.errors import UserError
from gemma_keras.evaluation import ranking
from gemma_keras.evaluation.comparison import Comparison
from gemma_keras.formats import loading
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.model.network import Network
from gemma_keras.services import artifacts, tracking
from gemma_keras.storage import disk
from gemma_keras.text.languages import spell_directions
from gemma_keras.training import verdict

logger = logging.getLogger(__name__)


def evaluate(settings: EvaluateSettings) -> None:
    names = settings.model.model.split(",")
    if len(names) > 1 and not os.path.exists(settings.model.model):
        _rank(settings, names)
        return
    folder = _output_folder(settings, settings.model.model)
    comparison, _ = _evaluate(settings, folder)
    print(comparison.summary())
    logger.info("Report: %s", folder.file(runs.REPORT))


def _rank(settings: EvaluateSettings, names: list[str]) -> None:
    """Evaluates each model alone, in the first one's directions, and prints one table."""
    if settings.baseline.baseline not in ("base", "none"):
        raise UserError("Several models are compared with the first of them. Put the --baseline first in --model.")
    for name in names:
        if not name.startswith(artifacts.SCHEME):
            loading.locate(name)
    alone, comparisons, flags = dataclasses.replace(settings.baseline, baseline="none"), [], []
    home, prompt = _output_folder(settings, "runs"), settings.prompt
    for number, name in enumerate(names, 1):
        model = dataclasses.replace(settings.model, model=name)
        own = dataclasses.replace(settings, model=model, baseline=alone, prompt=prompt)
        comparison, run = _evaluate(own, runs.Run(home.file(f"{number}-{artifacts.short_name(name)}")), name)
        comparisons.append(comparison)
        flags.append(run.record().settings if run else {"model": name})
        prompt = dataclasses.replace(prompt, directions=spell_directions(comparison.by_direction))
        gc.collect()
    print(ranking.table(comparisons, flags, settings.decoding.seed))
    logger.info("Each one's report is in %s", home.location)


def _evaluate(settings: EvaluateSettings, folder: runs.Run, name: str = "") -> tuple[Comparison, runs.Run | None]:
    """Writes the verdict into `folder`. Returns it with the model's run if it is one."""
    folder.verdict().check([settings.data.data, settings.prompt.memory, settings.prompt.glossary])
    flags = flagfile.flatten(settings.model, settings.baseline, settings.data, settings.decoding)
    with tracking.start(settings.wandb, job_type="evaluate", settings=flags) as tracker, storage.lock(folder.location):
        model, baseline = artifacts.fetch(settings.model, tracker), artifacts.fetch(settings.baseline, tracker).baseline
        other = None if baseline in ("base", "none") else ModelConfig(model=baseline, dtype=model.dtype)
        run, other_run = loading.find_run(model.model), loading.find_run(other.model) if other else None
        directions = loading.open_model(model).directions(settings.prompt)
        with disk.writing_temporary_files():  # Every pair, so that line N of the outputs belongs to pair N.
            pairs = list(read_pairs(artifacts.fetch(settings.data, tracker), *directions, splits=TEST_SPLITS))

        loaded = loading.load(model, settings.prompt, settings.devices)
        trial, template = verdict.Trial.of(pairs, loaded, settings.decoding), loaded.network.template
        warnings = list(_doubts(pairs, trial, [run, other_run], with_memory=bool(settings.prompt.memory)))
        warnings += [f"There are no {each} test pairs." for each in directions if each not in trial.pairs]
        for warning in warnings:
            logger.warning("%s", warning)
        name = name or ("tuned" if run or loaded.network.stored.template else settings.model.model)
        tuned, base = trial.translate(loaded, name), None
        if other or (run and baseline == "base"):
            with_base = loaded.network if loaded.network.lora and not other else None
            del loaded
            gc.collect()  # The second model may need all the memory.
            second = _baseline(settings, model, other, run, with_base, template, trial)
            base = trial.translate(second, settings.baseline.baseline)
        elif baseline == "base":
            logger.info("%s is not a run, so it has no base to compare with. Name a --baseline.", settings.model.model)

        comparison = trial.compare(tuned, base, verdict.training_of(run) if run else None)
        about = {"Model": settings.model.model, "Test data": settings.data.data}
        about |= {"Base model": run.record().base} if run else {}
        verdict.write(folder, comparison, about=about, trial=trial, tracker=tracker, warnings=warnings)
    return comparison, run


def _output_folder(settings: EvaluateSettings, model: str) -> runs.Run:
    name = f"evaluations/{artifacts.short_name(model)}-{artifacts.short_name(settings.data.data)}"
    folder = runs.Run(storage.absolute(settings.output.output_dir or name))
    # A run's own flagfile names its folder, whose verdict must stay.
    return runs.Run(folder.file(name)) if folder.exists() else folder


def _doubts(
    pairs: list[Pair], trial: verdict.Trial, compared: list[runs.Run | None], *, with_memory: bool
) -> Iterator[str]:
    """Why the scores may mislead."""
    if count := sum(not pair.source.strip() or not pair.target.strip() for pair in pairs):
        yield f"{count:,} of {len(pairs):,} test pairs have an empty side, and are scored as they are."
    for run in filter(None, compared):
        trained = run.array(runs.SOURCES)
        if trained is not None and (count := int(np.isin(source_hashes(p.source for p in pairs), trained).sum())):
            yield (
                f"{count:,} of {len(pairs):,} test sources are in the training data of {run.location}, "
                "so its scores are too high."
            )
    known = (trial.resources.memory(key).exact(pair.source) for key, own in trial.pairs.items() for pair in own)
    if with_memory and (count := sum(map(bool, known))):
        yield f"{count:,} of {len(pairs):,} test sources are in the memory, so prompts can show their answers."


def _baseline(
    settings: EvaluateSettings,
    model: ModelConfig,
    other: ModelConfig | None,
    run: runs.Run | None,
    with_base: Network | None,
    template: Template,
    trial: verdict.Trial,
) -> LoadedModel:
    if other:
        prompt = PromptConfig(directions=spell_directions(template.directions))
        if loading.open_model(other).template:  # A tuned model has its own prompt.
            prompt = PromptConfig(directions=spell_directions(trial.pairs))
        else:
            prompt = dataclasses.replace(prompt, matches=template.matches, glossary=settings.prompt.glossary)
        loaded = loading.load(other, prompt, settings.devices)
        if loaded.tuned or run is None:
            own = loaded.resources.extended(*trial.pairs, memory=settings.prompt.memory).memories
            return dataclasses.replace(loaded, resources=Resources(own, trial.resources.glossaries))
        with_base = loaded.network
        template = with_base.template
    assert run is not None
    stored = with_base.stored if with_base else loading.open_base(run, model.base_model)
    shots = settings.baseline.shots
    return verdict.base_model(stored, template, run.record(), trial, dtype=model.dtype, shots=shots, loaded=with_base)
