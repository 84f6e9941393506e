"""The default dtype on cards with and without bfloat16 arithmetic."""

import dataclasses
import functools
from types import SimpleNamespace

import pytest

from benchmarks import shapes
from gemma_keras.config import TuningConfig
from gemma_keras.model import cards, precision
from gemma_keras.model.kernels import GpuKernels


@functools.cache
def stored(shape):
    """Stands in for a model of a published shape, with no backbone to build."""
    sizes = shapes.SHAPES[shape]["config"]
    hidden, wide = sizes["hidden_dim"], sizes["intermediate_dim"]
    queries, keys = (sizes[f"num_{kind}_heads"] * sizes["head_dim"] for kind in ("query", "key_value"))
    widths = {"query": queries, "key": keys, "value": keys, "output": queries, "gate": wide, "up": wide, "down": wide}
    blocks = {f"blocks.{i}.{part}": (hidden, widths[part]) for i in range(sizes["num_layers"]) for part in widths}
    return SimpleNamespace(
        config=shapes.SHAPES[shape],
        shapes=blocks | {"embedding": (sizes["vocabulary_size"], hidden)},
        choose_lora=lambda tuning: tuning.lora_rank != 0,
    )


def card(name):
    return cards.CARDS[name].kernels(0.75 * cards.CARDS[name].gib * 2**30)


@pytest.mark.parametrize(
    ("name", "shape", "options", "wanted"),
    [
        ("t4", "gemma3_1b", {}, "float32"),
        ("t4", "gemma3_4b", {}, "bfloat16"),
        ("t4", "gemma3_4b", {"split": 4}, "float32"),
        ("t4", "gemma3_4b", {"split": 2}, "bfloat16"),
        ("t4", "gemma3_4b", {"split": 2, "quantize": "int8"}, "float32"),
        ("l4", "gemma3_1b", {}, "bfloat16"),
    ],
)
def test_a_t4_decodes_in_float32_where_that_fits(name, shape, options, wanted):
    assert precision.for_decoding(card(name), stored(shape), **options) == wanted


@pytest.mark.parametrize(
    ("tuning", "rows", "wanted"),
    [({}, 8, "float32"), ({}, 16, "bfloat16"), ({"remat": True}, 16, "float32"), ({"lora_rank": 0}, 1, "bfloat16")],
)
def test_a_t4_trains_in_float32_where_the_activations_fit_too_and_says_so(caplog, tuning, rows, wanted):
    assert precision.for_training(card("t4"), stored("gemma3_1b"), TuningConfig(**tuning), tokens=256 * rows) == wanted
    assert f"Using {wanted}" in caplog.text


@pytest.mark.parametrize(("capability", "has_it"), [("7.5", False), ("8.0", True), ("12.0", True), ("gfx942", True)])
def test_a_real_card_is_judged_by_its_compute_capability_and_jaxs_limit(capability, has_it):
    device = SimpleNamespace(compute_capability=capability, memory_stats=lambda: {"bytes_limit": 7})
    assert dataclasses.astuple(GpuKernels.of(device)) == (has_it, 7)
