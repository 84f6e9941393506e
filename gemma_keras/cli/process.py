"""All that a command changes about its own process. A call from Python changes none of it."""

import atexit
import contextlib
import ctypes
import functools
import gc
import importlib.util
import io
import logging
import os
import platform
import signal
import sys
from pathlib import Path
from typing import Any

from gemma_keras import runtime
from gemma_keras.errors import UserError

_HUGE_PAGES, _HUGE_PAGE_MODE = "glibc.malloc.hugetlb", Path("/sys/kernel/mm/transparent_hugepage/enabled")
_M_TOP_PAD, _M_MMAP_THRESHOLD, _THREAD_HEAP = -2, -3, 64 * 2**20


def set_up(*, compiles: bool, only_decodes: bool = False) -> None:
    """`compiles` says whether the command runs a model, and `only_decodes` that it neither trains nor scores it."""
    if compiles and _on_cpu():
        _restart_with_huge_pages()
    if only_decodes and _is_our_program():
        _start_quickly()
    os.environ["KERAS_BACKEND"] = "jax"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    logger = logging.getLogger("gemma_keras")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)
    # As an exception, so that half-written files are cleared away. Training catches it first, to save.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def prepare_to_compile(*, only_decodes: bool = False) -> None:
    """The slower part of setting up, which imports JAX and so waits until the flags are known to be good."""
    _cache_compiled_programs()
    if platform.libc_ver()[0] == "glibc":
        _tune_malloc()
    if only_decodes and _is_our_program():
        _import_keras_alone()


class _Handler(logging.Handler):
    """Writes to standard error, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        try:
            label = "Warning: " if record.levelno == logging.WARNING else ""
            tqdm.write(label + record.getMessage(), file=sys.stderr)
        except OSError:  # Nobody reads the log any more, which is no reason to lose the work.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _on_cpu() -> bool:
    """Judged without starting JAX, which has to come after all that is set here."""
    if platforms := os.environ.get("JAX_PLATFORMS"):
        return platforms == "cpu"
    return not any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))


def _is_our_program() -> bool:
    """Whether the process is one of our own programs and nothing more."""
    arguments = sys.orig_argv[1:]
    return arguments[:2] == ["-m", "gemma_keras"] or (
        arguments == sys.argv and Path(sys.argv[0]).name in ("gemma-keras", "train.py")
    )


def _start_quickly() -> None:
    """KerasHub imports TensorFlow if it can, which takes seconds and which decoding does not need."""
    modules: dict[str, Any] = sys.modules
    modules.update(tensorflow=None, tensorflow_text=None)
    # Importing and tracing make millions of objects that live on, and the collector would walk them again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _import_keras_alone() -> None:
    """Keras and KerasHub import some libraries if they can, for work that decoding never gives them."""
    modules: dict[str, Any] = sys.modules
    hidden = [name for name in ("pandas", "matplotlib", "kagglehub", "huggingface_hub") if name not in modules]
    modules.update(dict.fromkeys(hidden))
    runtime.start()
    importlib.import_module("keras_hub")
    for name in hidden:
        del modules[name]


def _restart_with_huge_pages() -> None:
    """Replaces this process with itself, if that helps and if it is one of our own programs.

    On CPU, XLA takes each step's working memory from malloc and gives it back, so every step faults in a gigabyte or
    so of fresh pages. In 4 KiB pages that is a sixth of the step. glibc reads the setting only when a program starts.
    """
    tunables, arguments = os.environ.get("GLIBC_TUNABLES", ""), sys.orig_argv[1:]
    helps = os.access(_HUGE_PAGE_MODE, os.R_OK) and "[madvise]" in _HUGE_PAGE_MODE.read_text()
    if _is_our_program() and helps and _HUGE_PAGES not in tunables:
        environment = os.environ | {"GLIBC_TUNABLES": f"{tunables}:{_HUGE_PAGES}=1".removeprefix(":")}
        os.execve(sys.executable, [sys.executable, *arguments], environment)


def _cache_compiled_programs() -> None:
    from gemma_keras.storage.cache import cache_folder

    with contextlib.suppress(UserError):  # With no cache, everything still works.
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder("compiled")))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")


@functools.cache
def _tune_malloc() -> None:
    """After each long compilation, hands back what it freed, and on CPU has each thread keep the heap that it empties.

    XLA's matrix products on CPU each take megabytes of scratch memory and free them. Left alone, malloc can unmap the
    heap every time, and the next product faults its pages in anew: gigabytes a step.
    """
    import jax.monitoring

    glibc = ctypes.CDLL(None)

    def after_compiling(event: str, duration_secs: float, **_: object) -> None:
        if event.endswith("backend_compile_duration") and duration_secs > 0.5:
            glibc.malloc_trim(0)

    jax.monitoring.register_event_duration_secs_listener(after_compiling)
    if _on_cpu():
        glibc.mallopt(_M_TOP_PAD, _THREAD_HEAP)
        # Any such setting stops the threshold from rising by itself, so it is put where it would end.
        glibc.mallopt(_M_MMAP_THRESHOLD, _THREAD_HEAP // 2)
