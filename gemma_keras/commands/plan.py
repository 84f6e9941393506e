"""`plan`: whether a job fits, before any weights are fetched or any machine is rented."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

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
from gemma_keras.model import cards, kernels
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import artifacts
from gemma_keras.text.wording import counted
from gemma_keras.training import inputs, memory
from gemma_keras.training.job import resolve

GIB = 1 << 30


class Limit(NamedTuple):
    """The bytes that JAX may use on each device, and a sentence on where that figure comes from."""

    size: float
    reason: str


class Plan:
    """A job on the machine that the settings describe, and the memory that its training step takes there.

    Attributes:
        limit: None where a device's memory is unknown.
        card: the GPU that the step is compiled for, in place of this machine's devices.
        widened: whether the activations are counted in float32, although the job is in bfloat16.
    """

    def __init__(self, settings: TrainSettings, config: PlanConfig) -> None:
        _provide_devices(settings.devices, config)
        cuda.check()
        self.card = cards.CARDS.get(config.device or "")
        self._absent = self.card.devices(jax.device_count()) if self.card else []
        self.limit = _limit(config, self.card)
        target = self._target(settings, config)
        stored, data = _inputs(settings)
        usable = self.limit.size if self.limit else None
        self.job = resolve(settings, stored, data, {}, backend=target, device_memory=usable)
        self.model = self.job.build_model(target if self.card else None)
        if self._absent:
            memory.move_mesh(self.model.network, self._absent)
        # For bfloat16, XLA on CPU makes a float32 copy of the embedding, which no accelerator would hold.
        estimated = target.accelerated and not self.model.network.decoder.kernels.accelerated
        self.widened = estimated and self.job.dtype == "bfloat16"
        self._compiled = dataclasses.replace(self.job, dtype="float32").build_model() if self.widened else self.model
        self._needed: dict[int, memory.DeviceMemory] = {}

    def compile(self, rows_a_device: int) -> jax.stages.Compiled:
        rows = rows_a_device * self.job.mesh.data * self.job.accumulation_steps
        return memory.compile_step(self._compiled, rows, self.job.data.max_seq_len, next(iter(self._absent), None))

    def needed(self, rows_a_device: int) -> memory.DeviceMemory:
        if rows_a_device not in self._needed:
            self._needed[rows_a_device] = memory.DeviceMemory.of(self.model, self.compile(rows_a_device))
        return self._needed[rows_a_device]

    def _target(self, settings: TrainSettings, config: PlanConfig) -> kernels.Kernels:
        """The kernels of the machine that is planned for, which choose the defaults."""
        if self.card and self.limit:
            return self.card.kernels(self.limit.size)
        own = kernels.for_backend()
        if config.device:
            return kernels.Kernels() if config.device == "tpu" else own
        # Where the flags describe another machine, bfloat16 says that it has accelerators.
        elsewhere = config.device_memory or config.devices or settings.devices.shape
        return kernels.Kernels() if elsewhere and settings.model.dtype == "bfloat16" else own


def plan(settings: TrainSettings, config: PlanConfig) -> None:
    planned = Plan(settings, config)
    job, limit, data = planned.job, planned.limit, planned.job.data
    trained = sum(math.prod(variable.shape) for variable in planned.model.trainable_variables)
    total = sum(map(math.prod, job.stored.shapes.values()))
    devices = planned.model.network.decoder.placement.describe(planned.card.name if planned.card else config.device)
    print(f"Model    {settings.model.model}: {total:,} weights, {trained:,} trained")
    print(f"Devices  {devices}, {job.dtype}, compiled for {'gpu' if planned.card else jax.default_backend()}")
    rows = counted(job.batch_size, "row")
    print(f"Update   {job.accumulation_steps} x {rows} of {data.max_seq_len} tokens", flush=True)
    if settings.data.data:
        epoch = f"{counted(len(data.train), 'pair')} in {counted(job.batches.rows.plan.rows, 'row')}"
        print(f"Steps    {job.steps:,}, for {epoch} an epoch")
        print(*(f"         {line}\n" for line in job.mixture()), sep="", end="")
    own = job.batch_size // job.mesh.data
    needed = planned.needed(own)
    print("\nMemory on each device (computed, not measured)")
    for name, size in (*dataclasses.asdict(needed).items(), ("total", needed.total)):
        print(f"  {name:<12}{size / GIB:9.3f} GiB")
    if planned.widened:
        print("The activations are those of float32. An accelerator needs less for bfloat16.")
    if not limit:
        return
    verdict = "fits" if needed.total <= limit.size else "does not fit"
    print(f"\nIt {verdict} in {limit.size / GIB:.3g} GiB. {limit.reason}".rstrip(), flush=True)
    if most := _largest(lambda count: planned.needed(count).total, limit.size, own):
        flags = f"--batch_size={most * job.mesh.data}"
        if job.dtype == "float32" and planned.model.network.decoder.kernels.accelerated:
            flags += " --dtype=float32"  # With a larger batch, the default might be another.
        print(f"The largest batch that fits is {flags} ({planned.needed(most).total / GIB:.3f} GiB).")
    else:
        print("No batch fits. Try --remat, a lower --max_seq_len, --quantize=int8, or more devices.")


def _provide_devices(devices: DeviceConfig, config: PlanConfig) -> None:
    """Plans for this machine's devices, or for simulated ones where the flags name a number or a kind."""
    count = config.devices or (math.prod(devices.shape) if devices.shape else None)
    if devices.shape and math.prod(devices.shape) != count:
        raise UserError(f"--mesh={devices.mesh} does not have --devices={count}. Pass one of the two.")
    if count or config.device:
        jax.config.update("jax_platforms", "cpu")
    if count:
        jax.config.update("jax_num_cpu_devices", count)
    if config.device in cards.CARDS:
        # A program for a card that is not there cannot be loaded, and it is not tuned as one to be run would be.
        jax.config.update("jax_enable_compilation_cache", False)


def _limit(config: PlanConfig, card: cards.Card | None) -> Limit | None:
    gib = config.device_memory or (card and card.gib)
    if not gib:
        here = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
        return Limit(here, "That is what JAX may use of this machine's device.") if here else None
    if (config.device or jax.default_backend()) == "tpu" or config.device == "cpu":
        return Limit(gib * GIB, "")
    share = cards.usable_share()
    reason = f"That is the {share:.0%} of a GPU's {gib:g} GiB that JAX may use, which {cards.SHARE_SETTING} sets."
    if not config.device:
        reason += " If it is no GPU, pass --device=tpu or --device=cpu."
    return Limit(gib * GIB * share, reason)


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
