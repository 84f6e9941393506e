import re

import jax.numpy as jnp
import jaxlib
import numpy as np
import pytest

from benchmarks import shapes
from gemma_keras.commands import plan
from gemma_keras.config import PlanConfig
from gemma_keras.model import devices
from tests.commands_run import SMALL, TWO_EPOCHS, finish, metrics, start


def gibibytes(text, name):
    return float(re.search(rf"{name} +([\d.]+) GiB", text)[1])


def test_plan_counts_the_steps_that_train_then_takes(cli, unbroken):
    assert int(re.search(r"Steps +(\d+)", cli("plan", *TWO_EPOCHS).out)[1]) == len(metrics(unbroken()))


def test_bfloat16_means_an_accelerators_batch_only_where_the_flags_describe_another_machine(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "default_batch_size", lambda *_, accelerated, may_shrink: 3 if accelerated else 2)
    shapes.write_weightless_preset("toy", tmp_path)
    flags = (f"--model={tmp_path}", "--dtype=bfloat16", "--max_seq_len=16", "--lora_targets=query")
    assert "1 x 2 rows" in cli("plan", *flags).out
    assert "1 x 3 rows" in cli("plan", *flags, "--device_memory=0.00001").out


def test_plan_needs_no_weights_and_divides_them_over_simulated_devices(tmp_path):
    shapes.write_weightless_preset("toy", tmp_path, vocabulary_size=2**21, hidden_dim=4096)  # An embedding of 32 GiB.
    text = finish(
        start("plan", f"--model={tmp_path}", "--mesh=2,4", "--shard_weights", "--lora_rank=0", "--device_memory=8")
    ).out
    assert 4 <= gibibytes(text, "weights") < 4.01
    assert 8 <= gibibytes(text, "optimizer") < 8.02
    assert "does not fit in 6 GiB. That is the 75% of a GPU's 8 GiB that JAX may use" in text
    assert "No batch fits" in text


def test_bfloat16_halves_the_weights_and_counts_no_float32_copy_of_them(cli, tmp_path):
    shapes.write_weightless_preset("toy", tmp_path, hidden_dim=4096, intermediate_dim=32768)
    flags = (f"--model={tmp_path}", "--batch_size=1", "--max_seq_len=16", "--device_memory=0.1")
    whole, half = (cli("plan", *flags, f"--dtype={dtype}").out for dtype in ("float32", "bfloat16"))
    assert 0.5 <= gibibytes(half, "weights") / gibibytes(whole, "weights") < 0.51
    assert gibibytes(half, "activations") == gibibytes(whole, "activations") < gibibytes(half, "weights")
    assert "those of float32" in half


def test_int8_never_holds_float_copies_of_all_the_weights(cli, tmp_path):
    shapes.write_weightless_preset("toy", tmp_path, num_layers=10, hidden_dim=2048, intermediate_dim=16384)
    flags = (f"--model={tmp_path}", "--batch_size=1", "--max_seq_len=16", "--lora_targets=query")
    whole, small = (gibibytes(cli("plan", *flags, *more).out, "total") for more in ([], ["--quantize=int8"]))
    assert small < 0.4 * whole


@pytest.mark.parametrize(
    ("device", "setting", "gib"),
    [
        (None, None, 12),
        ("t4", "XLA_CLIENT_MEM_FRACTION", 8),
        ("t4", "XLA_PYTHON_CLIENT_MEM_FRACTION", 8),
        ("tpu", "XLA_CLIENT_MEM_FRACTION", 16),
        ("cpu", None, 16),
    ],
)
def test_the_limit_is_the_share_of_a_gpu_that_jax_may_use(monkeypatch, device, setting, gib):
    if setting:
        monkeypatch.setenv(setting, ".5")
    assert plan._limit(PlanConfig(device=device, device_memory=16), None).size == gib * 2**30


def test_a_share_that_jax_would_refuse_is_named(cli, monkeypatch):
    monkeypatch.setenv("XLA_CLIENT_MEM_FRACTION", "90%")
    assert "=90% is not a share" in cli("plan", "--model=tiny", "--device_memory=16", status=1).err
    monkeypatch.setenv("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.9")
    assert "Unset the second" in cli("plan", "--model=tiny", "--device_memory=16", status=1).err


def test_a_card_without_the_plugin_says_what_to_install(cli):
    assert f"jax-cuda12-plugin=={jaxlib.__version__} " in cli("plan", "--model=tiny", "--device=t4", status=1).err


def test_the_largest_batch_is_found_exactly_with_few_compilations():
    for limit in (5, 110, 111, 1000, 123456):
        for first in (1, 4, 300):
            tried = set()

            def needed(count, tried=tried):
                tried.add(count)
                return 100 + 10 * count + count**2 // 500

            found = plan._largest(needed, limit, first)
            assert len(tried) <= 10
            assert found == max((count for count in range(1, 20000) if needed(count) <= limit), default=0)


def test_running_out_of_memory_names_the_flags_and_shows_no_traceback(preset, tmp_path):
    # In one adapter's activations. At powers of two this large, the compiler of JAX 0.12 divides by zero.
    terabyte = ("--max_seq_len=4000000", "--lora_rank=60000", "--batch_size=1")
    flags = (*terabyte, "--validation_fraction=0", f"--output_dir={tmp_path}")
    messages = finish(start("train", *SMALL, f"--model={preset('gemma1')}", "--lora_targets=query", *flags), 1).err
    *earlier, last = messages.splitlines()
    assert earlier[-1].startswith("Training ")  # So it was the step that failed, and no check of the flags.
    assert last.startswith("Error: Out of memory. To train, lower --batch_size")
    assert "XLA_CLIENT_MEM_FRACTION" in last
    assert "Traceback" not in messages


@pytest.mark.parametrize("allocate", [bytearray, np.empty, jnp.zeros], ids=["python", "numpy", "xla"])
def test_each_allocators_failure_gets_that_advice(cli, monkeypatch, allocate):
    monkeypatch.setattr(plan, "plan", lambda *_: np.asarray(allocate(2**55)))
    assert cli("plan", "--model=tiny", status=1).err.startswith("Error: Out of memory. To train, lower --batch_size")


@pytest.mark.parametrize(
    ("rows", "replicas", "accelerated", "may_shrink", "wanted"),
    [
        (198, 1, False, True, 1),
        (450, 1, False, True, 2),
        (9000, 1, False, True, 4),
        (198, 1, False, False, 4),
        (198, 8, True, True, 8),
        (9000, 1, True, True, 8),
    ],
)
def test_the_default_batch_leaves_an_epoch_200_updates(rows, replicas, accelerated, may_shrink, wanted):
    assert devices.default_batch_size(replicas, rows, accelerated=accelerated, may_shrink=may_shrink) == wanted
