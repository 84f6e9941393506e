"""`plan`: whether a job fits, before any weights are fetched or any machine is rented."""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import numpy as np

from gemma_keras.config import PlanConfig, TrainJob
from gemma_keras.data.pipeline import PackedRows
from gemma_keras.data.preprocessor import DEFAULT_LENGTH
from gemma_keras.data.sample import TrainingSample
from gemma_keras.data.tokens import Tokens
from gemma_keras.data.training_data import TrainingData
from gemma_keras.errors import UserError
from gemma_keras.formats import loading
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import artifacts
from gemma_keras.training import memory, settling
from gemma_keras.training.building import build_model, build_on_current_mesh, open_inputs

GIB = 1 << 30


def plan(job: TrainJob, config: PlanConfig) -> None:
    _provide_devices(job, config)
    with artifacts.start_if_needed(job.wandb, "plan", job.model, job.data) as tracker:
        if job.data.data:
            stored, data = open_inputs(job, tracker, weights=False)
        elif job.tuning.trim_vocabulary:
            raise UserError("What --trim_vocabulary keeps depends on the text. Pass --data too.")
        else:
            stored = loading.open_model(artifacts.fetch(job.model, tracker))
            data = _one_pair(job, stored)
    rows = PackedRows(data.train, length=data.max_seq_len, packing=job.training.packing, seed=job.data.seed)
    # bfloat16 says that the job is meant for an accelerator, whatever this machine has.
    job = settling.settle(
        job, stored, data, rows, None, accelerated=job.model.dtype == "bfloat16" or jax.default_backend() != "cpu"
    )
    steps, limit = settling.total_steps(job, rows), config.device_memory and config.device_memory * GIB
    model = build_model(job, stored, data, steps, memory=limit)
    placement, training = model.network.decoder.placement, job.training
    replicas = placement.size(placement.data)
    # XLA on CPU computes bfloat16 on float32 copies of all the weights, which no accelerator would hold.
    widened = job.model.dtype == "bfloat16" and jax.default_backend() == "cpu"
    compiled = build_on_current_mesh(job, stored, data, steps, model.network.lora, "float32") if widened else model

    @functools.cache
    def needed(rows_a_device: int) -> memory.Memory:
        row_count = rows_a_device * replicas * training.accumulation_steps
        return memory.Memory.of(model, memory.compile_step(compiled, row_count, data.max_seq_len))

    own = (training.batch_size or 1) // replicas
    trained = sum(math.prod(variable.shape) for variable in model.trainable_variables)
    print(f"Model    {job.model.model}: {sum(map(math.prod, stored.shapes.values())):,} weights, {trained:,} trained")
    print(f"Devices  {placement.describe()}, {job.model.dtype}, compiled for {jax.default_backend()}")
    print(f"Update   {training.accumulation_steps} x {training.batch_size} rows of {data.max_seq_len} tokens")
    if job.data.data:
        print(f"Steps    {steps:,}, for {len(data.train):,} pairs in {rows.plan.rows:,} rows an epoch")
    print("\nMemory on each device (computed, not measured)")
    for name, size in (*dataclasses.asdict(needed(own)).items(), ("total", needed(own).total)):
        print(f"  {name:<12}{size / GIB:9.3f} GiB")
    if widened:
        print("The activations are those of float32. An accelerator needs less for bfloat16.")
    if limit:
        print(
            f"\nIt {'fits' if needed(own).total <= limit else 'does not fit'} in {config.device_memory:g} GiB.",
            flush=True,
        )
        if most := _largest(lambda count: needed(count).total, limit, own):
            print(
                f"The largest batch that fits is --batch_size={most * replicas} ({needed(most).total / GIB:.3f} GiB)."
            )
        else:
            print("No batch fits. Try --remat, a lower --max_seq_len, --quantize=int8, or more devices.")


def _provide_devices(job: TrainJob, config: PlanConfig) -> None:
    """Plans for this machine's devices, or for simulated ones where the flags name a number."""
    count = config.devices or (math.prod(job.devices.shape) if job.devices.shape else None)
    if job.devices.shape and math.prod(job.devices.shape) != count:
        raise UserError(f"--mesh={job.devices.mesh} does not have --devices={count}. Pass one of the two.")
    if count:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", count)


def _one_pair(job: TrainJob, stored: StoredModel) -> TrainingData:
    """Memory depends on the rows' shape only, so any data will do."""
    return TrainingData(
        tokenizer=stored.vocabulary.proto,
        template=stored.template_for(job.prompt),
        max_seq_len=job.prompt.max_seq_len or DEFAULT_LENGTH,
        train=Tokens.from_lengths(np.zeros(2), np.arange(2), np.array([2])),
        seen=TrainingSample(),
        validation=None,
        validation_pairs=[],
    )


def _largest(needed: Callable[[int], int], limit: float, start: int) -> int:
    """The largest count that fits, or 0. Memory is nearly linear in it, so a few compilations find it."""
    fits, fails = (start, None) if needed(start) <= limit else (0, start)
    previous, latest = start, 2 * start if fits else 1
    while fails is None or fails - fits > 1:
        fits, fails = (latest, fails) if needed(latest) <= limit else (fits, latest)
        slope = max((needed(latest) - needed(previous)) / ((latest - previous) or 1), 1)
        guess = min(latest + math.floor((limit - needed(latest)) / slope), 64 * latest)
        previous, latest = latest, max(guess if fails is None else min(guess, fails - 1), fits + 1)
    return fits
