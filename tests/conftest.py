"""Settings that must be in place before JAX starts, here and in the processes that tests start."""

import functools
import gc
import importlib.metadata
import inspect
import os
import sys
from pathlib import Path

import pytest

os.environ["KERAS_BACKEND"] = "jax"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["WANDB_MODE"] = "disabled"
# The test models are so small that compiling is all the cost.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# These nearly halve it again. XLA aborts on an unknown flag, so only a version that was tried gets them.
if importlib.metadata.version("jaxlib").startswith("0.10."):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1")
elif importlib.metadata.version("jaxlib") == "0.12.2":
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.02"
# Compiled programs are kept between runs. Their key is a hash of the program, so no entry goes stale.
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(__file__).parents[1] / ".jax_cache")
# Importing and tracing make millions of objects that live on, and the collector would go through them again and again.
gc.set_threshold(100_000)


def _module_of(thing, filename=None, *, search=inspect.getmodule):
    """kagglehub and W&B ask for each frame's module, and `inspect` would search thousands of modules to answer."""
    return sys.modules.get(thing.f_globals.get("__name__")) if inspect.isframe(thing) else search(thing, filename)


inspect.getmodule = _module_of


def pytest_runtest_logfinish():
    """What outlives a test is not looked at again. Otherwise each full collection, as in a verdict, takes seconds."""
    gc.collect()
    gc.freeze()


def pytest_collection_modifyitems(items):
    """The folders with the longest files go first, so that both workers end on short ones, together."""
    items.sort(key=lambda item: item.path.parent.name not in ("commands", "training", "model", "inference"))


@pytest.fixture(scope="session")
def preset(tmp_path_factory):
    """From a family's name to the folder of its small KerasHub preset."""
    from tests import tiny_models

    return functools.cache(lambda family: tiny_models.save_preset(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keeps tests out of the user's cache."""
    os.environ["GEMMA_KERAS_CACHE"] = str(tmp_path_factory.getbasetemp() / "cache")


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, which spares a start-up, and checks its exit status."""
    from tests import commands_run

    return functools.partial(commands_run.here, capsys)
