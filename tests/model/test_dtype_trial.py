from types import SimpleNamespace

import pytest

from gemma_keras.config import TuningConfig
from gemma_keras.model import dtype_trial, precision
from gemma_keras.model.kernels import CpuKernels, processor


@pytest.fixture
def chosen(tmp_path, monkeypatch):
    """The dtypes of a large model, for training and for decoding, on a processor where a trial shows this gain."""
    monkeypatch.setenv("GEMMA_KERAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(processor, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(processor, "description", processor.description.__wrapped__)

    def choose(flags, gain):
        (tmp_path / "cpuinfo").write_text(f"model name\t: Some processor\nflags\t\t: fpu avx2 {flags}\n" * 2)
        monkeypatch.setattr(dtype_trial, "bfloat16_gain", lambda: gain)
        kernels, stored = CpuKernels(), SimpleNamespace(shapes={"embedding": (262144, 640)})
        return precision.for_training(kernels, stored, TuningConfig()), precision.for_decoding(kernels, stored)

    return choose


@pytest.mark.parametrize(
    ("flags", "gain", "dtype"),
    [
        ("avx512f", 9, "float32"),
        ("avx512_bf16", 0.7, "float32"),
        ("avx512_bf16", 1.05, "float32"),
        ("avx512_bf16", 1.4, "bfloat16"),
        ("amx_bf16", 2.5, "bfloat16"),
    ],
)
def test_a_cpu_trains_in_bfloat16_if_it_has_the_instructions_and_a_step_gains(chosen, flags, gain, dtype):
    assert chosen(flags, gain) == (dtype, "float32")


def test_a_processor_keeps_its_first_answer_and_another_gets_its_own(chosen):
    assert chosen("avx512_bf16", 1.4)[0] == chosen("avx512_bf16", 0.7)[0] == "bfloat16"
    assert chosen("avx512_bf16 amx_bf16", 0.7)[0] == "float32"


def test_the_timed_step_is_a_gradient_through_products_in_the_dtype_asked_for(monkeypatch):
    for name in ("_VOCABULARY", "_HIDDEN", "_WIDE", "_HEAD_DIM", "_LENGTH"):
        monkeypatch.setattr(dtype_trial, name, 8)
    step = dtype_trial._step("bfloat16")
    traced = step.func.trace(*step.args).jaxpr
    assert len(traced.out_avals) == 4  # A and B of two blocks.
    assert "bf16[2,8,8] = " in str(traced)
