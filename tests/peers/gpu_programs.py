"""Compiles the training and decoding steps for NVIDIA cards, at Gemma 3's real widths, and writes each as text.

It runs in a process of its own, with JAX's CUDA plugin on the path: `python -m tests.peers.gpu_programs FOLDER NAME...`
"""

import dataclasses
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import gemma_keras  # noqa: F401  Before Keras, so that Keras runs on JAX.

BLOCKS = 2


class Training(NamedTuple):
    """With `loops`, the blocks run as a loop, as those of a model with over 26 do."""

    card: str
    flags: str = ""
    loops: bool = False
    shape: str = "gemma3_1b"


class Decoding(NamedTuple):
    """`adapters` is "merged" or "apart". With `prefill`, the program is the prompt's pass and not the step."""

    card: str
    search: str
    adapters: str = "apart"
    flags: str = ""
    shape: str = "gemma3_1b"
    constrained: bool = False
    prefill: bool = False


PROGRAMS = {
    "plain": Training("t4"),
    "remat": Training("l4", "--remat"),
    "int8": Training("a100", "--quantize=int8"),
    "block_loop": Training("h100", loops=True),
    "mesh": Training("a100", "--mesh=2,2 --shard_weights"),
    "prefill": Decoding("l4", "greedy", prefill=True),
    "greedy": Decoding("t4", "greedy"),
    "greedy_merged": Decoding("l4", "greedy", adapters="merged"),
    "greedy_int8": Decoding("l4", "greedy", flags="--quantize=int8"),
    "greedy_converted": Decoding("t4", "greedy", flags="--dtype=bfloat16", shape="gemma3_4b"),
    "beam": Decoding("h100", "beam"),
    "sampling": Decoding("a100", "sample", shape="gemma3_4b"),
    "constraints": Decoding("l4", "beam", constrained=True),
}


def compiled(program):
    from benchmarks import cards
    from gemma_keras.model.kernels import GpuKernels

    with tempfile.TemporaryDirectory() as folder:
        flags = ("--batch_size=8", *program.flags.split())
        plan = cards.plan_for(program.shape, folder, program.card, *flags, num_layers=BLOCKS)
    if isinstance(program, Training):
        with mock.patch.object(GpuKernels, "loops", return_value=program.loops):
            return plan.compile(8 // plan.job.mesh.data)
    return _decoding(program, plan.model.network, plan.card)


def _decoding(program, network, card):
    import jax
    import numpy as np

    from gemma_keras.config import DecodeConfig
    from gemma_keras.inference import kv_cache, step
    from gemma_keras.inference.searches import SEARCHES
    from gemma_keras.model import cards, fusing

    decoder, search = network.decoder, SEARCHES[program.search](DecodeConfig())
    weights = {name: jax.ShapeDtypeStruct(each.shape, each.dtype) for name, each in network.named().items()}
    if program.adapters == "merged":
        weights = jax.eval_shape(lambda apart: fusing.fuse(apart, decoder.lora_scale, decoder.dtype), weights)
    cache = jax.eval_shape(lambda: kv_cache.Pool(decoder, {}, 2**14).arrays)
    pack, states = _engines_arguments(decoder, search, program.constrained)
    sharding = jax.sharding.SingleDeviceSharding(card.devices(1)[0])

    def on_card(*arguments):
        return jax.tree.map(lambda each: jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=sharding), arguments)

    if program.prefill:
        lowered = step.prefill.jitted(decoder.kernels).lower(decoder, *on_card(weights, cache, *pack))
    else:
        stops = np.zeros(network.vocab_size, bool)
        lowered = step.step.jitted(decoder.kernels).lower(decoder, search, *on_card(weights, stops, cache, states))
    return lowered.compile(cards.WITHOUT_A_CARD)


def _engines_arguments(decoder, search, constrained):
    """The pack and the states that an engine of the default width passes on, for a request of 40 tokens."""
    import numpy as np

    from gemma_keras.config import DecodeConfig
    from gemma_keras.inference import step
    from gemma_keras.inference.engine import Engine
    from gemma_keras.inference.requests import Constraints, Phrase, Request

    # They do not depend on the model's size, so this engine has no blocks.
    empty = dataclasses.replace(decoder, architecture=dataclasses.replace(decoder.architecture, blocks=()))
    rules = Constraints(required=[Phrase(alternatives=[[5, 6]])], banned=[[7]]) if constrained else Constraints()
    with (
        mock.patch("gemma_keras.inference.kv_cache.bytes_a_slot", return_value=1),
        mock.patch.object(step, "prefill") as prefill,
        mock.patch.object(step, "step", side_effect=lambda *given: given[-2:]) as one_step,
    ):
        rows = DecodeConfig().decode_batch_size
        engine = Engine(empty, {"embedding": np.zeros((8, 1), np.float32)}, search, stops=[1], rows=rows)
        engine.submit([Request(prompt=[2] * 40, cap=500, constraints=rules)])
        engine.step()
    return prefill.call_args.args[-3:], one_step.call_args.args[-1]


if __name__ == "__main__":
    folder, *names = sys.argv[1:]
    for name in names:
        program = compiled(PROGRAMS[name])
        Path(folder, f"{name}.txt").write_text(program.as_text())
        Path(folder, f"{name}.bytes").write_text(str(program.memory_analysis().temp_size_in_bytes))
