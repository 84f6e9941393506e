"""Runs each contestant in a process of its own, so that its peak memory is its own too."""

import collections
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

PEERS_PYTHON = ".venv-peers/bin/python"


def run(*command: object) -> dict[str, Any]:
    """The JSON object on the command's last line of output, if any, with `wall_seconds` and `peak_gib`."""
    return in_turns(command)[0]


def in_turns(*commands: Sequence[object]) -> list[dict[str, Any]]:
    """`run` for each command. Only one runs at a time, until it calls `end_turn`.

    A shared machine's speed swings within minutes, so only times that are taken close together can be compared.
    """
    results = {}
    waiting = collections.deque(enumerate(map(_turns, commands)))
    while waiting:
        index, turns = waiting.popleft()
        try:
            next(turns)
            waiting.append((index, turns))
        except StopIteration as end:
            results[index] = end.value
    return [results[index] for index in range(len(commands))]


def end_turn() -> None:
    """Stops a process of `in_turns` until its next turn."""
    signal.raise_signal(signal.SIGSTOP)


def _turns(command: Sequence[object]) -> Generator[None, None, dict[str, Any]]:
    environment = os.environ | {"KERAS_BACKEND": "jax", "WANDB_MODE": "disabled"}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, env=environment)
        while True:
            _, status, usage = os.wait4(process.pid, os.WUNTRACED)
            if not os.WIFSTOPPED(status):
                break
            try:
                yield
            except GeneratorExit:  # Another command has failed. An interrupt lets this one end its own children.
                os.kill(process.pid, signal.SIGINT)
                raise
            finally:
                os.kill(process.pid, signal.SIGCONT)
        measured = {"wall_seconds": time.perf_counter() - began, "peak_gib": usage.ru_maxrss / 2**20}
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{process.args} failed:\n{errors.read()[-4000:]}")
        last = ["", *output.read().splitlines()][-1]
    return (json.loads(last) if last.startswith("{") else {}) | measured


def command(function: str, *, python: str = sys.executable, **arguments: Any) -> list[str]:
    """The command that runs `benchmarks.MODULE.FUNCTION(**arguments)`, which returns a dict."""
    module, name = function.split(".")
    code = f"import json, sys, benchmarks.{module} as m; print(json.dumps(m.{name}(**json.loads(sys.argv[1]))))"
    return [python, "-c", code, json.dumps(arguments)]


def call(function: str, **arguments: Any) -> dict[str, Any]:
    return run(*command(function, **arguments))


def note_step(log: str | None, **figures: float) -> None:
    if log:
        with open(log, "a") as file:
            file.write(json.dumps(figures) + "\n")


def steps_in(log: Path) -> list[dict[str, float]]:
    return [json.loads(line) for line in log.read_text().splitlines()]


def table(*rows: list[object]) -> None:
    header, *body = rows
    for row in (header, ["---"] * len(header), *body):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
