"""`plan`: whether a job fits, before any weights are fetched or any machine is rented."""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import numpy as np

from gemma_keras import cuda
from gemma_keras.config import DEFAULT_LENGTH, DeviceConfig, PlanConfig, TrainSettings
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.sample import TrainingSample
from gemma_keras.data.tokens import Tokens
from gemma_keras.data.training_set import TrainingSet
from gemma_keras.errors import UserError
from gemma_keras.formats import loading
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import artifacts
from gemma_keras.training import inputs, memory
from gemma_keras.training.job import resolve

GIB = 1 << 30


def plan(settings: TrainSettings, config: PlanConfig) -> None:
    _provide_devices(settings.devices, config)
    cuda.check()
    stored, data = _inputs(settings)
    limit = config.device_memory and config.device_memory * GIB
    # Where the flags describe another machine, bfloat16 says that it has accelerators.
    elsewhere = bool(limit or config.devices or settings.devices.shape)
    accelerated = elsewhere and settings.model.dtype == "bfloat16"
    job = resolve(settings, stored, data, {}, accelerated=accelerated, device_memory=limit)
    model = job.build_model()
    placement, replicas = model.network.decoder.placement, job.mesh.data
    # For bfloat16, XLA on CPU makes a float32 copy of the embedding, which no accelerator would hold.
    widened = accelerated and not model.network.decoder.kernels.accelerated
    compiled = dataclasses.replace(job, dtype="float32").build_model() if widened else model

    @functools.cache
    def needed(rows_a_device: int) -> memory.DeviceMemory:
        row_count = rows_a_device * replicas * job.accumulation_steps
        return memory.DeviceMemory.of(model, memory.compile_step(compiled, row_count, data.max_seq_len))

    own = job.batch_size // replicas
    trained = sum(math.prod(variable.shape) for variable in model.trainable_variables)
    total = sum(map(math.prod, stored.shapes.values()))
    print(f"Model    {settings.model.model}: {total:,} weights, {trained:,} trained")
    print(f"Devices  {placement.describe()}, {job.dtype}, compiled for {jax.default_backend()}")
    print(f"Update   {job.accumulation_steps} x {job.batch_size} rows of {data.max_seq_len} tokens")
    if settings.data.data:
        print(f"Steps    {job.steps:,}, for {len(data.train):,} pairs in {job.batches.rows.plan.rows:,} rows an epoch")
        print(*(f"         {line}\n" for line in job.mixture()), sep="", end="")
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


def _provide_devices(devices: DeviceConfig, config: PlanConfig) -> None:
    """Plans for this machine's devices, or for simulated ones where the flags name a number."""
    count = config.devices or (math.prod(devices.shape) if devices.shape else None)
    if devices.shape and math.prod(devices.shape) != count:
        raise UserError(f"--mesh={devices.mesh} does not have --devices={count}. Pass one of the two.")
    if count:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", count)


def _inputs(settings: TrainSettings) -> tuple[StoredModel, TrainingSet]:
    """Without --data, one empty pair stands in: memory depends only on the rows' shape."""
    with artifacts.start_if_needed(settings.wandb, "plan", settings.model, settings.data) as tracker:
        if settings.data.data:
            return inputs.prepare(settings, tracker, weights=False)
        if settings.tuning.trim_vocabulary:
            raise UserError("What --trim_vocabulary keeps depends on the text. Pass --data too.")
        stored = loading.open_model(artifacts.fetch(settings.model, tracker))
    tokens = Tokens.from_lengths(np.zeros(2), np.arange(2), np.array([2]))
    return stored, TrainingSet(
        tokenizer=stored.vocabulary.proto,
        template=stored.template_for(settings.prompt),
        max_seq_len=settings.prompt.max_seq_len or DEFAULT_LENGTH,
        train=tokens,
        sample=TrainingSample(),
        validation=tokens,
        validation_pairs=[Pair("", "")],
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
