"""What a command changes about its process. Such settings last, so the test has a process of its own."""

import os
import platform

import pytest

from gemma_keras.cli import process
from tests.commands_run import finish
from tests.forked import Forked

PROGRAM = """
import resource
from concurrent.futures import ThreadPoolExecutor
import gemma_keras
from gemma_keras.cli import process

def products(count):
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(count):
        scratch = [b"x" * 20_000_000 for _ in range(3)]
        del scratch
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

def faults():
    with ThreadPoolExecutor(1) as thread:
        return list(thread.map(products, [3, 20]))[1]

model = gemma_keras.load(folder, lora_rank=2)
model.compile()
model.fit(model.dataset([("A cat.", "Un chat.")], max_seq_len=40, batch_size=1), verbose=0)
after_fit = faults()
process.prepare_to_compile()
print(after_fit, faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="a setting of glibc's")
def test_a_command_has_threads_reuse_the_pages_that_they_freed_and_fit_leaves_malloc_alone(preset):
    done = finish(Forked(exec, PROGRAM, {"folder": preset("gemma1")}, env=dict(os.environ)))
    after_fit, in_a_command = map(int, done.out.split())
    assert in_a_command * 10 < after_fit


@pytest.mark.parametrize(
    ("platforms", "installed", "on_cpu"),
    [("", "", True), ("", "jax_plugins", False), ("", "libtpu", False), ("cpu", "libtpu", True), ("cuda", "", False)],
)
def test_the_device_is_judged_by_what_is_installed_and_asked_for(monkeypatch, tmp_path, platforms, installed, on_cpu):
    (tmp_path / installed).mkdir(exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("JAX_PLATFORMS", platforms)
    assert process._on_cpu() == on_cpu
