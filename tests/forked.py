"""A real process that is forked from a server, which has already made the slow imports."""

import atexit
import concurrent.futures
import contextlib
import gc
import itertools
import multiprocessing
import multiprocessing.forkserver
import os
import pkgutil
import signal
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PATIENCE = 400
_SERVER = multiprocessing.get_context("forkserver")
# Importing these starts no JAX backend, which a fork would not survive.
_COMMANDS = [f"gemma_keras.commands.{name}" for name in ("train", "translate", "plan", "serve")]
_LIBRARIES = ["orbax.checkpoint", "sacrebleu", "scipy.stats"]
_SERVER.set_forkserver_preload(["tests.conftest", "tests.small_sizes", "gemma_keras.cli", *_COMMANDS, *_LIBRARIES])


class Forked:
    """The part of `subprocess.Popen` that the tests use, with text pipes for all three streams.

    It calls `function(*arguments)`, at the sizes of `small_sizes`.
    The libraries were imported before `env` applied, so they heed only the variables that `_run` hands on.
    With `pause=(NAME, N)`, the thread that makes the Nth call of that function or method waits there for `resume`.
    """

    def __init__(self, function, *arguments, env, pause=None):
        with contextlib.chdir(ROOT):  # The server imports from the folder that it starts in.
            multiprocessing.forkserver.ensure_running()
        (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = (_SERVER.Pipe(duplex=False) for _ in range(3))
        self._control, control = _SERVER.Pipe()
        ends = stdin, stdout, stderr, control
        self._process = _SERVER.Process(target=_run, args=(function, arguments, env, pause, *ends), daemon=True)
        self._process.start()
        self.pid = self._process.pid
        self.stdin, self.stdout, self.stderr = _text(to_stdin, "w"), _text(from_stdout, "r"), _text(from_stderr, "r")
        for end in ends:
            end.close()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=PATIENCE):
        self._process.join(timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()

    def wait_for_pause(self):
        assert self._control.poll(PATIENCE)
        with contextlib.suppress(EOFError):
            return self._control.recv()
        raise AssertionError(f"The process ended before its pause:\n{self.communicate()[1]}")

    def resume(self):
        self._control.close()

    def communicate(self, timeout=PATIENCE):
        self.stdin.close()
        with concurrent.futures.ThreadPoolExecutor(2) as readers:
            texts = readers.map(_read, (self.stdout, self.stderr))
            if self.wait(timeout) is None:
                self.kill()
                raise TimeoutError(list(texts))
            return tuple(texts)


def _text(end, mode):
    with end:
        return open(os.dup(end.fileno()), mode, encoding="utf-8")


def _read(pipe):
    if pipe.closed:
        return ""
    with pipe:
        return pipe.read()


def _run(function, arguments, env, pause, stdin, stdout, stderr, control):
    import jax

    from tests import small_sizes

    gc.freeze()  # Collecting would copy every page that the server's objects lie on.
    for number, end in enumerate((stdin, stdout, stderr)):
        with end:
            os.dup2(end.fileno(), number)
    # The server's own streams were opened on files, and still take themselves for seekable.
    streams = ((0, "r"), (1, "w"), (2, "w", 1))
    sys.stdin, sys.stdout, sys.stderr = (open(*stream, encoding="utf-8") for stream in streams)  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(ROOT)
    jax.config.update("jax_num_cpu_devices", int(env.get("JAX_NUM_CPU_DEVICES", -1)))
    jax.config.update("jax_compilation_cache_dir", env["JAX_COMPILATION_CACHE_DIR"])
    os.environ.clear()
    os.environ.update(env)
    small_sizes.shrink(pytest.MonkeyPatch())
    if pause:
        _pause_in(*pause, control)
    try:
        function(*arguments)
    finally:
        atexit._run_exitfuncs()  # multiprocessing skips them, and JAX and W&B say their goodbyes there.


def _pause_in(name, call, control):
    path, _, attribute = name.rpartition(".")
    owner, calls = pkgutil.resolve_name(path), itertools.count(1)
    real = getattr(owner, attribute)

    def pausing(*args, **kwargs):
        if next(calls) == call:
            control.send(None)
            control.poll(None)
        return real(*args, **kwargs)

    setattr(owner, attribute, pausing)
