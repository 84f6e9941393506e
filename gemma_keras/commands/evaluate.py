"""`evaluate`: a model beside its base, or beside another model, on test pairs."""

import gc
import logging

import numpy as np

from gemma_keras import flagfile, runs, storage
from gemma_keras.config import DataConfig, EvaluateJob, ModelConfig, PromptConfig
from gemma_keras.corpus.locations import TEST_SPLITS
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.data.sample import source_hashes
from gemma_keras.data.template import Template
from gemma_keras.formats import loading
from gemma_keras.inference.systems import Subject
from gemma_keras.model.network import Network
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import artifacts, tracking
from gemma_keras.training import verdict
from gemma_keras.training.inference import load_subject

logger = logging.getLogger(__name__)


def evaluate(job: EvaluateJob) -> None:
    folder = _output_folder(job)
    about = {"Model": job.model.model, "Test data": job.data.data}
    settings = flagfile.flatten(job.model, job.baseline, job.data, job.decoding)
    with tracking.start(job.wandb, job_type="evaluate", settings=settings) as tracker, storage.lock(folder.location):
        model, baseline = artifacts.fetch(job.model, tracker), artifacts.fetch(job.baseline, tracker)
        run = loading.find_run(model.model)
        other = (
            None if baseline.baseline in ("base", "none") else ModelConfig(model=baseline.baseline, dtype=model.dtype)
        )
        compared = [found for found in (run, other and loading.find_run(other.model)) if found]
        pairs = _read(artifacts.fetch(job.data, tracker), job.prompt, loading.open_model(model))
        warnings = [*_without_source(pairs), *(warning for each in compared for warning in _trained_on(each, pairs))]
        for warning in warnings:
            logger.warning("%s", warning)

        subject = load_subject(model, job.prompt, job.devices)
        template = subject.network.template
        tuned = subject.run("tuned" if subject.tuned else job.model.model, pairs, job.decoding)
        base = None
        if other or (run and baseline.baseline == "base"):
            with_base = subject.network if subject.network.lora and not other else None
            del subject
            gc.collect()  # The second model may need all the memory.
            second = _baseline(job, model, other, run, with_base, template, pairs)
            base = second.run(job.baseline.baseline, pairs, job.decoding)
        elif baseline.baseline == "base":
            logger.info("%s is not a run, so it has no base to compare with. Name a --baseline.", job.model.model)
        comparison = verdict.write(
            folder,
            pairs,
            tuned,
            base,
            template,
            run=run,
            about=about,
            decoding=job.decoding,
            tracker=tracker,
            warnings=warnings,
        )
    print(comparison.summary())
    logger.info("Report: %s", folder.file(runs.REPORT))


def _output_folder(job: EvaluateJob) -> runs.Run:
    name = "evaluations/" + "-".join(artifacts.short_name(location) for location in (job.model.model, job.data.data))
    folder = runs.Run(storage.absolute(job.output.output_dir or name))
    # A run's own flagfile names its folder, whose verdict must stay.
    return runs.Run(folder.file(name)) if folder.exists() else folder


def _read(data: DataConfig, prompt: PromptConfig, stored: StoredModel) -> list[Pair]:
    """Every pair, so that line N of the outputs belongs to pair N. A tuned model knows its own languages."""
    if stored.template:
        stored.template.check(prompt, stored.location)
    return list(read_pairs(stored.with_own_languages(data, prompt), splits=TEST_SPLITS))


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


def _baseline(
    job: EvaluateJob,
    model: ModelConfig,
    other: ModelConfig | None,
    run: runs.Run | None,
    with_base: Network | None,
    template: Template,
    pairs: list[Pair],
) -> Subject:
    if other:
        languages = PromptConfig(source_lang=template.source_lang, target_lang=template.target_lang)
        subject = load_subject(other, languages, job.devices)
        if subject.tuned or run is None:
            return subject
        with_base = subject.network
    assert run is not None
    stored = with_base.stored if with_base else loading.open_base(run, model.base_model)
    return verdict.base_subject(
        stored, template, run.record(), dtype=model.dtype, shots=job.baseline.shots, test=pairs, loaded=with_base
    )
