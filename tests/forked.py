"""`gemma-keras` as a real process that is forked from a server, which has already imported the slow libraries."""

import atexit
import concurrent.futures
import contextlib
import gc
import itertools
import multiprocessing
import os
import pkgutil
import signal
import sys

PATIENCE = 400
_SERVER = multiprocessing.get_context("forkserver")
# Importing these starts no JAX backend, which a fork would not survive. Each child imports our own code itself.
_SERVER.set_forkserver_preload(["keras_hub", "orbax.checkpoint", "sacrebleu", "scipy.stats"])


class Forked:
    """The part of `subprocess.Popen` that the tests use, with text pipes for all three streams.

    The libraries were imported before `env` applied, so they heed only the variables that `_run` hands on.
    With `pause=(NAME, N)`, the thread that makes the Nth call of that function or method waits there for `resume`.
    """

    def __init__(self, arguments, *, env, cwd, pause=None):
        (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = (_SERVER.Pipe(duplex=False) for _ in range(3))
        self._control, control = _SERVER.Pipe()
        ends = stdin, stdout, stderr, control
        self._process = _SERVER.Process(target=_run, args=(arguments, env, cwd, pause, *ends), daemon=True)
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


def _run(arguments, env, cwd, pause, stdin, stdout, stderr, control):
    import jax

    gc.freeze()  # Collecting would copy every page that the server's objects lie on.
    for number, end in enumerate((stdin, stdout, stderr)):
        with end:
            os.dup2(end.fileno(), number)
    # The server's own streams were opened on files, and still take themselves for seekable.
    streams = ((0, "r"), (1, "w"), (2, "w", 1))
    sys.stdin, sys.stdout, sys.stderr = (open(*stream, encoding="utf-8") for stream in streams)  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(cwd)
    jax.config.update("jax_num_cpu_devices", int(env.get("JAX_NUM_CPU_DEVICES", -1)))
    jax.config.update("jax_compilation_cache_dir", env["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_disable_most_optimizations", env["JAX_DISABLE_MOST_OPTIMIZATIONS"] == "1")
    os.environ.clear()
    os.environ.update(env)
    from gemma_keras.cli import main

    if pause:
        _pause_in(*pause, control)
    try:
        main(arguments)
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
