"""The decoding benchmark's work as token ids, and the clock that every contestant is timed by."""

import itertools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import shapes

Tokens = list[list[int]]


class Job(NamedTuple):
    """Prompts, the longest first, whose first `shared` tokens are the same. With one beam the search is greedy."""

    name: str
    beams: int
    prompts: Tokens
    caps: list[int]
    shared: int
    stops: list[int]


def write(*, folder: str, model: str | None, shape: str | None, sets: list[tuple[str, int]], beams: list[int]) -> dict:
    """A job for each search, on the first sentences of each set, or on random prompts for a `shape`."""
    jobs = [_random(shape, count) for _, count in sets] if shape else _real(model, sets)
    Path(folder, "jobs.json").write_text(json.dumps([job._replace(beams=size) for job in jobs for size in beams]))
    return {}


def jobs_in(folder: str) -> list[Job]:
    return [Job(*fields) for fields in json.loads(Path(folder, "jobs.json").read_text())]


def time_jobs(folder: str, prepare: Callable[[Job], Callable[[], Tokens]], *, beams: bool = True) -> dict[str, Any]:
    """For each job, the prepared call's seconds and outputs. Without `beams`, a job of beam search gives None."""

    def timed(job: Job) -> dict[str, Any]:
        run = prepare(job)
        began = time.perf_counter()
        outputs = zip(run(), job.caps, strict=True)
        seconds = time.perf_counter() - began
        texts = [list(itertools.takewhile(lambda token: token not in job.stops, ids[:cap])) for ids, cap in outputs]
        return {"seconds": seconds, "outputs": texts}

    return {"jobs": [timed(job) if beams or job.beams == 1 else None for job in jobs_in(folder)]}


def in_batches(
    generate: Callable[[Job, Tokens, int], Tokens], size: int, *, rehearse: bool = False
) -> Callable[[Job], Callable[[], Tokens]]:
    """For a library that takes a batch and a cap. It warms up on one prompt, or with `rehearse` on the whole job."""

    def prepare(job: Job) -> Callable[[], Tokens]:
        def run() -> Tokens:
            parts = (slice(start, start + size) for start in range(0, len(job.prompts), size))
            return [ids for part in parts for ids in generate(job, job.prompts[part], max(job.caps[part]))]

        if rehearse:
            run()
        else:
            generate(job, job.prompts[-1:], 2)
        return run

    return prepare


def _real(model: str | None, sets: list[tuple[str, int]]) -> list[Job]:
    import gemma_keras
    from gemma_keras.config import DecodeConfig, ModelConfig, PromptConfig
    from gemma_keras.formats import loading
    from gemma_keras.inference.generator import Generator

    generator = Generator(loading.load(ModelConfig(model=model), PromptConfig()), DecodeConfig())
    jobs = []
    for data, count in sets:
        requests = map(generator.request, gemma_keras.read_pairs(data, max_pairs=count))
        prompts, caps, shared = zip(*((each.prompt, each.cap, each.shared) for each in requests), strict=True)
        order = np.argsort([-len(prompt) for prompt in prompts], kind="stable")
        prompts, caps = ([column[index] for index in order] for column in (prompts, caps))
        jobs.append(Job(Path(data.split(",")[0]).name, 1, prompts, caps, min(shared), sorted(generator.stops)))
    return jobs


def _random(shape: str, count: int) -> Job:
    """Sources as long as book sentences behind a prefix of seven, with outputs capped at about that length."""
    random = np.random.default_rng(0)
    size = shapes.SHAPES[shape]["config"]["vocabulary_size"]
    prefix = random.integers(4, size, 7).tolist()
    lengths = np.sort(random.gamma(3, 9, count).clip(2, 100))[::-1]
    prompts = [prefix + random.integers(4, size, int(length)).tolist() for length in lengths]
    return Job(shape, 1, prompts, (lengths * random.uniform(0.8, 1.5, count)).astype(int).tolist(), len(prefix), [])
