"""The copies of weights that decoding makes, each against the weights as they are."""

import functools
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import gemma_keras
from gemma_keras.config import DecodeConfig
from gemma_keras.inference import kv_cache, logits, weights
from gemma_keras.inference.translation import Pipeline
from gemma_keras.model.int8 import Int8Projection, Int8Rows
from gemma_keras.model.kernels import CpuKernels, GpuKernels, Kernels, Work, cpu, processor
from gemma_keras.model.loaded import LoadedModel

GIB = 2**30


def error(got, want):
    return np.linalg.norm(np.float32(got) - want) / np.linalg.norm(want)


@pytest.mark.parametrize("tokens", [1, 4, 9])
def test_the_cpus_integer_product_is_exact_however_its_rows_are_shared_out(tokens, monkeypatch):
    monkeypatch.setattr(processor, "description", lambda: "avx2")
    monkeypatch.setattr(cpu, "_WEIGHTS_A_THREAD", 100)
    monkeypatch.setattr(cpu.os, "cpu_count", lambda: 3)
    matrix, x = (np.random.default_rng(rows).integers(-127, 128, (rows, 40), np.int8) for rows in (50, tokens))
    got = jax.jit(CpuKernels().integer_product)(matrix, x)
    assert np.array_equal(got, matrix.astype(int) @ x.T)


@pytest.mark.parametrize(
    ("instructions", "is_xlas"), [("avx2", False), ("avx2 avx_vnni", True), ("avx2 avx512_vnni", True), ("asimd", True)]
)
def test_only_a_processor_with_avx2_and_no_vnni_avoids_xlas_integer_product(instructions, is_xlas, monkeypatch):
    monkeypatch.setattr(processor, "description", lambda: instructions)
    traced = jax.make_jaxpr(CpuKernels().integer_product)(np.ones((50, 40), np.int8), np.ones((4, 40), np.int8))
    assert ("dot_general" in str(traced)) == is_xlas


def test_an_int8_projection_keeps_the_small_channels_beside_an_outlier():
    random = np.random.default_rng(0)
    matrix, x = random.standard_normal((48, 96), np.float32), random.standard_normal((9, 96), np.float32)
    x[:, 5] *= 300
    matrix[:, 5] /= 30
    rounded_as_it_is = jax.jit(lambda: Int8Rows.of(matrix).times(Kernels(), x).T)()
    assert error(rounded_as_it_is, x @ matrix.T) > 0.1
    assert error(jax.jit(lambda: Int8Projection.of(matrix)(Kernels(), x))(), x @ matrix.T) < 0.02


@pytest.mark.parametrize(
    ("settings", "int8", "most_error"), [({"quantize": "int8"}, False, 1e-5), ({"dtype": "bfloat16"}, True, 0.03)]
)
def test_a_merged_copy_projects_as_the_weights_and_their_adapters_do(preset, settings, int8, most_error):
    network, random = gemma_keras.load(preset("gemma1"), lora_rank=2, **settings).network, np.random.default_rng(0)
    network.assign(lambda name: 0.2 * random.standard_normal(network.named()[name].shape))
    decoder, merged = weights.prepared(network.decoder, network.values(), screens=False, int8=int8)
    assert decoder.dtype == "float32"
    assert isinstance(merged["blocks.0.query"].matrix, Int8Projection) == int8

    @functools.partial(jax.jit, static_argnums=0)
    def projected(decoder, values, x):
        block = {name.removeprefix("blocks.0."): value for name, value in values.items()}
        return decoder.project_all(block, ("query", "key", "value", "gate", "up"), x)

    x = random.standard_normal((1, 3, network.stored.shapes["embedding"][1]), np.float32)
    got, want = projected(decoder, merged, x), projected(decoder, network.values(), x)
    assert got.keys() == want.keys()
    assert max(error(got[part], want[part]) for part in want) < most_error


def test_a_copy_is_made_only_where_it_fits(preset, monkeypatch):
    network = gemma_keras.load(preset("gemma1"), lora_rank=2, dtype="bfloat16").network
    values = network.values()

    def prepared(room):
        monkeypatch.setattr(weights, "room_for_copies", lambda: room)
        decoder, result = weights.prepared(network.decoder, values, screens=True)
        return decoder.dtype, "blocks.0.query.lora_a" in result, logits.SCREEN in result

    copy, screen = weights.fusing.copied_bytes(values, "float32"), values["embedding"].size
    assert prepared(0) == ("bfloat16", True, False)
    assert prepared(copy) == ("float32", False, False)
    assert prepared(copy + screen) == ("float32", False, True)


@pytest.mark.parametrize(("limit", "held", "copy"), [(10.9, 3.72, 2.6), (16.5, 1.86, 1.3), (59.3, 7.3, 6.0)])
def test_the_copy_of_1b_fits_on_a_t4_and_an_l4_and_that_of_4b_on_an_h100(limit, held, copy, monkeypatch):
    card = SimpleNamespace(memory_stats=lambda: {"bytes_limit": limit * GIB, "bytes_in_use": held * GIB})
    monkeypatch.setattr(jax, "local_devices", lambda: [card])
    assert copy <= weights.room_for_copies() / GIB <= limit - held - limit / 8


@pytest.mark.parametrize(("limit", "held", "first_share"), [(10.9, 6.5, 1 / 8), (10.9, 7.6, 1 / 8), (16.5, 13, 1 / 16)])
def test_both_searches_caches_leave_room_for_a_step_on_a_card_that_is_nearly_full(
    limit, held, first_share, monkeypatch
):
    """1B with its copy on a T4, 4B on a T4, and 12B in int8 on an L4."""
    stats = {"bytes_limit": int(limit * GIB), "bytes_in_use": int(held * GIB)}
    monkeypatch.setattr(jax, "local_devices", lambda: [SimpleNamespace(memory_stats=lambda: stats)])
    assert kv_cache.room() == int(stats["bytes_limit"] * first_share)
    for _ in range(2):
        stats["bytes_in_use"] += kv_cache.room()
    assert stats["bytes_limit"] - stats["bytes_in_use"] > GIB

    monkeypatch.setattr(jax, "process_count", lambda: 2)
    assert kv_cache.room() == stats["bytes_limit"] // 8


def test_a_card_that_does_not_report_its_memory_is_not_taken_to_have_plenty(monkeypatch):
    card = SimpleNamespace(platform="gpu", compute_capability="7.5", memory_stats=lambda: None)
    monkeypatch.setattr(jax, "local_devices", lambda: [card])
    assert weights.room_for_copies() == 0
    assert GpuKernels.of(card).default_dtype(Work(training=False, weights=10**9, float32_bytes=8 * GIB)) == "bfloat16"


def test_copies_on_a_cpu_keep_within_a_containers_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "_CONTAINER_LIMITS", [tmp_path / "absent", tmp_path / "limit"])
    monkeypatch.setattr(weights.psutil, "virtual_memory", lambda: SimpleNamespace(available=400 * GIB))
    (tmp_path / "limit").write_text("max\n")
    assert weights.room_for_copies() == 200 * GIB
    (tmp_path / "limit").write_text(f"{40 * GIB}\n")
    assert 10 * GIB < weights.room_for_copies() < 20 * GIB


def test_the_second_search_shares_the_firsts_copy_in_int8(preset):
    model = LoadedModel(network=gemma_keras.load(preset("gemma1"), lora_rank=2).network)
    pipeline = Pipeline(model, DecodeConfig(decoding="greedy", decode_int8=True, decode_batch_size=8))
    first, second = pipeline._generator.engine, pipeline._stricter.engine
    assert first is not second
    assert first._weights is second._weights
    assert isinstance(first._weights["blocks.0.query"].matrix, Int8Projection)
    assert pipeline.identity() != Pipeline(model, DecodeConfig(decoding="greedy", decode_batch_size=8)).identity()
