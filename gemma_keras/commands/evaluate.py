"""`evaluate`: a model beside its base, beside another model, or among several runs, on test pairs."""

import dataclasses
import functools
import gc
import hashlib
import logging
import math
import os
from collections.abc import Iterable

import numpy as np

from gemma_keras import flagfile, runs, secrets, storage
from gemma_keras.config import EvaluateSettings, ModelConfig, PromptConfig
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.corpus.splits import TEST_SPLITS
from gemma_keras.data.preparation import check_pairs
from gemma_keras.data.resources import Resources
from gemma_keras.data.sample import source_hashes
from gemma_keras.errors import UserError
from gemma_keras.evaluation import ranking
from gemma_keras.evaluation.comparison import Comparison
from gemma_keras.evaluation.diagnosis import Training
from gemma_keras.formats import loading, run_folder, unfinished
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import artifacts, tracking
from gemma_keras.storage import disk
from gemma_keras.text.languages import spell_directions
from gemma_keras.training import verdict
from gemma_keras.training.resume import with_absolute_paths

logger = logging.getLogger(__name__)


def evaluate(settings: EvaluateSettings) -> None:
    names = settings.model.model.split(",")
    if len(names) > 1 and not os.path.exists(settings.model.model):
        _rank(settings, names)
        return
    comparison, folder = _evaluate(settings, _output_folder(settings, settings.model.model))
    print(comparison.summary())
    logger.info("Report: %s", folder.file(runs.REPORT))


def _rank(settings: EvaluateSettings, names: list[str]) -> None:
    """Evaluates each model alone, in the first one's directions and on pairs that none has seen, and prints a table."""
    if settings.baseline.baseline not in ("base", "none"):
        raise UserError("Several models are compared with the first of them. Put the --baseline first in --model.")
    models = [dataclasses.replace(settings.model, model=name) for name in names]
    found = []
    for model in models:
        with artifacts.start_if_needed(settings.wandb, "check", model) as tracker:
            found.append(loading.find_run(artifacts.fetch(model, tracker).model))
    alone, comparisons = dataclasses.replace(settings.baseline, baseline="none"), []
    home, prompt = _output_folder(settings, "runs"), settings.prompt
    for number, model in enumerate(models, 1):
        own = dataclasses.replace(settings, model=model, baseline=alone, prompt=prompt)
        folder = dataclasses.replace(home, location=home.file(f"{number}-{artifacts.short_name(model.model)}"))
        comparison, _ = _evaluate(own, folder, model.model, rivals=found)
        comparisons.append(comparison)
        prompt = dataclasses.replace(prompt, directions=spell_directions(comparison.by_direction))
        gc.collect()
    flags = [run.record().settings if run else {"model": name} for name, run in zip(names, found, strict=True)]
    print(ranking.table(comparisons, flags, settings.decoding.seed))
    logger.info("Each one's report is in %s", home.location)


def _evaluate(
    settings: EvaluateSettings, folder: runs.Run, name: str = "", rivals: Iterable[runs.Run | None] = ()
) -> tuple[Comparison, runs.Run]:
    """Writes the verdict into `folder` or under it, and says where.

    Pairs that a baseline or any of the `rivals` was trained on do not count.
    """
    folder.verdict().check([settings.data.data, settings.prompt.memory, settings.prompt.glossary])
    flags = flagfile.flatten(settings.model, settings.baseline, settings.data, settings.decoding)
    with tracking.start(settings.wandb, job_type="evaluate", settings=flags) as tracker, storage.lock(folder.location):
        model, baseline = artifacts.fetch(settings.model, tracker), artifacts.fetch(settings.baseline, tracker).baseline
        other = None if baseline in ("base", "none") else ModelConfig(model=baseline, dtype=model.dtype)
        stored = loading.open_model(model, latest=True)
        other_stored = loading.open_model(other, latest=True) if other else None
        run, other_run = stored.run, other_stored.run if other_stored else None
        template, directions = loading.prompting(stored, settings.prompt)
        folder = _folder_for_steps(settings, folder, [run, other_run])
        with disk.writing_temporary_files():  # Every pair, so that line N of the outputs belongs to pair N.
            pairs = list(read_pairs(artifacts.fetch(settings.data, tracker), *directions, splits=TEST_SPLITS))
        if not settings.data.force:
            check_pairs(pairs, "The test data", template)
        sources = (run_folder.sample_of(each).sources for each in (run, other_run, *rivals) if each)
        trained_on = np.concatenate([source_hashes(()), *sources])

        load_baseline = None
        if other and other_stored:
            load_baseline = functools.partial(_other_model, other, other_stored, run, settings)
        elif run and baseline == "base":
            load_baseline = functools.partial(_own_base, run, model.base_model, settings.baseline.shots)
        elif baseline == "base":
            logger.info("%s is not a run, so it has no base to compare with. Name a --baseline.", settings.model.model)
        name = name or ("tuned" if stored.template else settings.model.model)
        found = verdict.judge(
            loading.load(model, settings.prompt, settings.devices, opened=stored),
            pairs,
            settings.decoding,
            trained_on,
            load_baseline,
            _training_of(run) if run else None,
            names=(_with_step(name, run), _with_step(settings.baseline.baseline, other_run)),
            shots=settings.baseline.shots,
        )
        for flag, each in ((settings.model.model, run), (settings.baseline.baseline, other_run)):
            if each and unfinished.step_of(each):
                found.trial.warnings.append(f"{secrets.redact(flag)}: {unfinished.note(each)}")
        about = {"Model": settings.model.model, "Test data": settings.data.data}
        about |= {"Base model": run.record().base} if run else {}
        found.write(folder, about, tracker)
    return found.comparison, folder


def _with_step(name: str, run: runs.Run | None) -> str:
    step = unfinished.step_of(run)
    return f"{name} at step {step:,}" if step else name


def _training_of(run: runs.Run) -> Training:
    """The curves of a run that has not finished end at the step that is judged."""
    last = unfinished.step_of(run) or math.inf
    return verdict.training_of(run.record(), [line for line in run.metrics() if line["step"] <= last])


def _folder_for_steps(settings: EvaluateSettings, folder: runs.Run, judged: Iterable[runs.Run | None]) -> runs.Run:
    """Each step of an unfinished run gets a folder of its own, unless `folder` is the one that the user named."""
    steps, named = [str(step) for step in map(unfinished.step_of, judged) if step], settings.output.output_dir
    if not steps or (named and storage.absolute(named) == folder.location):
        return folder
    folder = dataclasses.replace(folder, location=folder.file(f"step-{'-'.join(steps)}"))
    folder.verdict().check()
    return folder


def _output_folder(settings: EvaluateSettings, model: str) -> runs.Run:
    """The default name holds a hash of all that decides the scores, so that no evaluation replaces another's."""
    flags = flagfile.flatten(settings.model, settings.baseline, settings.data, settings.prompt, settings.decoding)
    flags = with_absolute_paths(flags)
    del flags["decode_batch_size"], flags["force"]
    digest = hashlib.sha256(os.fsencode(flagfile.render(flags))).hexdigest()[:6]
    name = f"evaluations/{artifacts.short_name(model)}-{artifacts.short_name(settings.data.data)}-{digest}"
    folder = runs.Run(storage.absolute(settings.output.output_dir or name), settings.output.overwrite)
    # A run's own flagfile names its folder, whose verdict must stay.
    return dataclasses.replace(folder, location=folder.file(name)) if folder.exists() else folder


def _own_base(run: runs.Run, moved_to: str | None, shots: int, trial: verdict.Trial) -> LoadedModel:
    stored = trial.adapted.stored if trial.adapted else loading.open_base(run, moved_to)
    return verdict.base_model(stored, run.record(), trial, shots=shots, loaded=trial.adapted)


def _other_model(
    other: ModelConfig, stored: StoredModel, run: runs.Run | None, settings: EvaluateSettings, trial: verdict.Trial
) -> LoadedModel:
    """A tuned model has its own prompt and memory. Any other is prompted as the run's base would be."""
    if stored.template:
        prompt = PromptConfig(directions=spell_directions(trial.pairs), force=settings.prompt.force)
    else:
        directions = spell_directions(trial.template.directions)
        prompt = PromptConfig(directions=directions, matches=trial.template.matches, glossary=settings.prompt.glossary)
    loaded = loading.load(other, prompt, settings.devices, opened=stored)
    if loaded.tuned or run is None:
        own = loaded.resources.extended(*trial.pairs, memory=settings.prompt.memory, force=True).memories
        return dataclasses.replace(loaded, resources=Resources(own, trial.resources.glossaries))
    network, shots = loaded.network, settings.baseline.shots
    return verdict.base_model(
        network.stored, run.record(), trial, template=network.template, shots=shots, loaded=network
    )
