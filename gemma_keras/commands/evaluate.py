"""`evaluate`: a model beside its base, or beside another model, on test pairs."""

import dataclasses
import gc
import logging

import numpy as np

from gemma_keras import flagfile, runs, storage
from gemma_keras.config import DataConfig, EvaluateSettings, ModelConfig, PromptConfig
from gemma_keras.corpus.locations import TEST_SPLITS
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.data.resources import Resources
from gemma_keras.data.sample import source_hashes
from gemma_keras.data.template import Template
from gemma_keras.formats import loading
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.model.network import Network
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import artifacts, tracking
from gemma_keras.storage import disk
from gemma_keras.text.memory import Memory
from gemma_keras.training import verdict

logger = logging.getLogger(__name__)


def evaluate(settings: EvaluateSettings) -> None:
    folder = _output_folder(settings)
    folder.verdict().check([settings.data.data, settings.prompt.memory, settings.prompt.glossary])
    about = {"Model": settings.model.model, "Test data": settings.data.data}
    flags = flagfile.flatten(settings.model, settings.baseline, settings.data, settings.decoding)
    with tracking.start(settings.wandb, job_type="evaluate", settings=flags) as tracker, storage.lock(folder.location):
        model, baseline = artifacts.fetch(settings.model, tracker), artifacts.fetch(settings.baseline, tracker)
        run = loading.find_run(model.model)
        other = (
            None if baseline.baseline in ("base", "none") else ModelConfig(model=baseline.baseline, dtype=model.dtype)
        )
        compared = [found for found in (run, other and loading.find_run(other.model)) if found]
        pairs = _read(artifacts.fetch(settings.data, tracker), settings.prompt, loading.open_model(model))
        warnings = [*_without_source(pairs), *(warning for each in compared for warning in _trained_on(each, pairs))]
        loaded = loading.load(model, settings.prompt, settings.devices)
        resources = loaded.resources
        warnings += _in_memory(resources.memory, pairs) if settings.prompt.memory else []
        for warning in warnings:
            logger.warning("%s", warning)

        template, decoding = loaded.network.template, loaded.with_own_search(settings.decoding)
        tuned = verdict.translate(loaded, "tuned" if loaded.tuned else settings.model.model, pairs, decoding)
        base = None
        if other or (run and baseline.baseline == "base"):
            with_base = loaded.network if loaded.network.lora and not other else None
            del loaded
            gc.collect()  # The second model may need all the memory.
            second = _baseline(settings, model, other, run, with_base, template, resources, pairs)
            base = verdict.translate(second, settings.baseline.baseline, pairs, decoding)
        elif baseline.baseline == "base":
            logger.info("%s is not a run, so it has no base to compare with. Name a --baseline.", settings.model.model)
        comparison = verdict.write(
            folder,
            pairs,
            tuned,
            base,
            template,
            run=run,
            about=about,
            decoding=decoding,
            tracker=tracker,
            warnings=warnings,
        )
    print(comparison.summary())
    logger.info("Report: %s", folder.file(runs.REPORT))


def _output_folder(settings: EvaluateSettings) -> runs.Run:
    name = "evaluations/" + "-".join(
        artifacts.short_name(location) for location in (settings.model.model, settings.data.data)
    )
    folder = runs.Run(storage.absolute(settings.output.output_dir or name))
    # A run's own flagfile names its folder, whose verdict must stay.
    return runs.Run(folder.file(name)) if folder.exists() else folder


def _read(data: DataConfig, prompt: PromptConfig, stored: StoredModel) -> list[Pair]:
    """Every pair, so that line N of the outputs belongs to pair N. A tuned model knows its own languages."""
    if stored.template:
        stored.template.check(prompt, stored.location)
    with disk.writing_temporary_files():
        return list(read_pairs(data, stored.direction(prompt), splits=TEST_SPLITS))


def _without_source(pairs: list[Pair]) -> list[str]:
    count = sum(not pair.source.strip() or not pair.target.strip() for pair in pairs)
    return [f"{count:,} of {len(pairs):,} test pairs have an empty side, and are scored as they are."] if count else []


def _trained_on(run: runs.Run, pairs: list[Pair]) -> list[str]:
    trained = run.array(runs.SOURCES)
    count = 0 if trained is None else int(np.isin(source_hashes(pair.source for pair in pairs), trained).sum())
    if not count:
        return []
    return [
        f"{count:,} of {len(pairs):,} test sources are in the training data of {run.location}, "
        "so its scores are too high."
    ]


def _in_memory(memory: Memory, pairs: list[Pair]) -> list[str]:
    count = sum(memory.exact(pair.source) is not None for pair in pairs)
    return (
        [f"{count:,} of {len(pairs):,} test sources are in the memory, so prompts can show their answers."]
        if count
        else []
    )


def _baseline(
    settings: EvaluateSettings,
    model: ModelConfig,
    other: ModelConfig | None,
    run: runs.Run | None,
    with_base: Network | None,
    template: Template,
    resources: Resources,
    pairs: list[Pair],
) -> LoadedModel:
    if other:
        prompt = PromptConfig(source_lang=template.source_lang, target_lang=template.target_lang)
        if not loading.open_model(other).template:  # A tuned model has its own prompt.
            prompt = dataclasses.replace(prompt, matches=template.matches, glossary=settings.prompt.glossary)
        loaded = loading.load(other, prompt, settings.devices)
        if loaded.tuned or run is None:
            own = loaded.resources.extended(template.direction, memory=settings.prompt.memory).memory
            return dataclasses.replace(loaded, resources=Resources(own, resources.glossary))
        with_base = loaded.network
    assert run is not None
    stored = with_base.stored if with_base else loading.open_base(run, model.base_model)
    return verdict.base_model(
        stored,
        template,
        run.record(),
        resources,
        dtype=model.dtype,
        shots=settings.baseline.shots,
        test=pairs,
        loaded=with_base,
    )
