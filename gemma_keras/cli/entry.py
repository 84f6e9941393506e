"""From the command line to a command, and from its failures to messages."""

import functools
import importlib
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from gemma_keras.cli import flags, process
from gemma_keras.cli.commands import COMMANDS
from gemma_keras.errors import UserError

_HELP = {"-h", "-help", "--help", "--helpfull", "--helpshort"}
_OUT_OF_MEMORY = (
    "Out of memory. To train, lower --batch_size and raise --accumulation_steps by the same factor, or try --remat, "
    "a lower --max_seq_len, --shard_weights or --quantize=int8; `gemma-keras plan` shows what fits. "
    "To translate, lower --decode_batch_size. On a GPU, --dtype=bfloat16 takes half the memory of float32, and JAX "
    "uses only 75% of the card unless you set XLA_CLIENT_MEM_FRACTION, for example to 0.9."
)
_NCCL_ADVICE = (
    "NCCL needs more shared memory than a container has by default: pass --shm-size=1g to `docker run`. "
    "For NCCL's own log, set NCCL_DEBUG=INFO."
)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in _HELP or (name in COMMANDS and _HELP & set(rest)):
        try:
            print(_help(name), flush=True)
        except BrokenPipeError:
            _reader_left()
        sys.exit(0)
    try:
        if name not in COMMANDS:
            raise UserError(f"There is no command {name!r}. The commands are {', '.join(COMMANDS)}.")
        command = COMMANDS[name]
        process.set_up(compiles=command.compiles, only_decodes=command.only_decodes)
        parsed = flags.Flags(rest)
        parsed.require(command)
        settings: list[object] = [parsed.config(group) for group in command.groups]
    except UserError as error:
        _fail(str(error), 2)

    prepare_to_compile = functools.partial(process.prepare_to_compile, only_decodes=command.only_decodes)
    try:
        if command.compiles:
            prepare_to_compile()
        elif command.may_compile:
            settings.append(prepare_to_compile)
        getattr(importlib.import_module(f"gemma_keras.commands.{name}"), name)(*settings)
        sys.stdout.flush()
    except KeyboardInterrupt:
        _fail("Interrupted.", 128 + signal.SIGINT)
    except SystemExit as stop:
        _leave(int(stop.code or 0))
    except BrokenPipeError:
        _reader_left()
    except Exception as error:
        _fail(_explain(error), 1)
    sys.exit(0)


def _reader_left() -> NoReturn:
    """The reader, such as `head`, has seen enough."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(0)


def _explain(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
        return _OUT_OF_MEMORY
    if "Gloo" in str(error) or "NCCL" in str(error):
        return _explain_lost_contact(str(error))
    traceback.print_exception(error)
    return "This is a fault in gemma-keras, not in your command. Please report it with the lines above."


def _explain_lost_contact(cause: str) -> str:
    """Devices exchange data through NCCL on GPUs, and through Gloo on CPUs."""
    hosts = sys.modules.get("gemma_keras.training.hosts")
    if hosts and hosts.are_several():
        summary = "Lost contact with another host. Restart the job to resume it."
    else:
        summary = "This machine's devices could not exchange data."
    return "\n".join([summary, cause, _NCCL_ADVICE] if "NCCL" in cause else [summary, cause])


def _help(name: str) -> str:
    if name in COMMANDS:
        command = COMMANDS[name]
        usage = " ".join(f"--{flag}=..." for flag in command.required)
        described = flags.describe(command)
        return f"gemma-keras {name} {usage} [--flagfile=FILE] [flags]\n\n{command.summary}\n{described}"
    commands = "".join(f"  {name:<12}{command.summary}\n" for name, command in COMMANDS.items())
    return f"gemma-keras COMMAND [flags]\n\n{commands}\n`gemma-keras COMMAND --help` lists a command's flags."


def _fail(message: str, status: int) -> NoReturn:
    print(f"Error: {message}" if status <= 2 else message, file=sys.stderr)
    _leave(status)


def _leave(status: int) -> NoReturn:
    if hosts := sys.modules.get("gemma_keras.training.hosts"):
        hosts.leave_at_once(status)
    sys.exit(status)
