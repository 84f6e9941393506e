"""The decoding benchmark's work as token ids, and the clock that every contestant is timed by."""

import itertools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import harness, shapes

Tokens = list[list[int]]


class Job(NamedTuple):
    """Prompts, the longest first, whose first `shared` tokens are the same.

    With one beam the search is greedy. With `alone`, each prompt waits until the last one is done. With
    `turns`, the job is timed so many times, in turn with the other contestants.
    """

    prompts: Tokens
    caps: list[int]
    shared: int
    stops: list[int]
    references: list[str]
    beams: int = 1
    alone: bool = False
    turns: int = 0


def write(*, folder: str, model: str, data: str, loads: list[str], turns: int) -> dict:
    """A job for each load, such as `beam:20:alone`, on the first sentences of the data."""
    import gemma_keras
    from gemma_keras.config import DecodeConfig, ModelConfig, PromptConfig
    from gemma_keras.formats import loading
    from gemma_keras.inference.generator import Generator

    generator = Generator(loading.load(ModelConfig(model=model), PromptConfig()), DecodeConfig())
    jobs = []
    for search, count, *marks in (load.split(":") for load in loads):
        pairs = sorted(
            gemma_keras.read_pairs(data)[: int(count)], key=lambda pair: -len(generator.request(pair).prompt)
        )
        requests = list(map(generator.request, pairs))
        job = Job(
            prompts=[list(request.prompt) for request in requests],
            caps=[request.cap for request in requests],
            shared=min(request.shared for request in requests),
            stops=sorted(generator.stops),
            references=[pair.target for pair in pairs],
            beams={"greedy": 1, "beam": 4}[search],
            alone="alone" in marks,
            turns=turns,
        )
        jobs.append(job)
    Path(folder, "jobs.json").write_text(json.dumps(jobs))
    return {}


def write_random(*, folder: str, shape: str, count: int) -> dict:
    """One greedy job: sources as long as book sentences behind a prefix of seven, with caps of about that length."""
    random = np.random.default_rng(0)
    size = shapes.SHAPES[shape]["config"]["vocabulary_size"]
    prefix = random.integers(4, size, 7).tolist()
    lengths = np.sort(random.gamma(3, 9, count).clip(2, 100))[::-1]
    prompts = [prefix + random.integers(4, size, int(length)).tolist() for length in lengths]
    caps = (lengths * random.uniform(0.8, 1.5, count)).astype(int).tolist()
    Path(folder, "jobs.json").write_text(json.dumps([Job(prompts, caps, len(prefix), stops=[], references=[])]))
    return {}


def jobs_in(folder: str) -> list[Job]:
    return [Job(*fields) for fields in json.loads(Path(folder, "jobs.json").read_text())]


def time_jobs(folder: str, prepare: Callable[[Job], Callable[[], Tokens]], *, beams: bool = True) -> dict[str, Any]:
    """For each job, the prepared call's times and outputs. Without `beams`, a job of beam search gives None."""

    def timed(job: Job) -> dict[str, Any] | None:
        run = prepare(job) if beams or job.beams == 1 else None
        times, outputs = [], []
        for _ in range(job.turns or 1):
            if job.turns:
                harness.end_turn()
            began = time.perf_counter()
            outputs = run() if run else []
            times.append(time.perf_counter() - began)
        if job.turns:
            harness.end_turn()  # Preparing the next job takes a turn of its own.
        if not run:
            return None
        capped = (ids[:cap] for ids, cap in zip(outputs, job.caps, strict=True))
        texts = [list(itertools.takewhile(lambda token: token not in job.stops, ids)) for ids in capped]
        return {"times": times, "outputs": texts}

    return {"jobs": list(map(timed, jobs_in(folder)))}


def in_batches(
    generate: Callable[[Job, Tokens, int], Tokens], size: int, *, rehearse: bool = False
) -> Callable[[Job], Callable[[], Tokens]]:
    """For a library that takes a batch and a cap. It warms up on one prompt, or with `rehearse` on the whole job."""

    def prepare(job: Job) -> Callable[[], Tokens]:
        def run() -> Tokens:
            count = 1 if job.alone else size
            parts = (slice(start, start + count) for start in range(0, len(job.prompts), count))
            return [ids for part in parts for ids in generate(job, job.prompts[part], max(job.caps[part]))]

        if rehearse:
            run()
        else:
            generate(job, job.prompts[-1:], 2)
        return run

    return prepare
