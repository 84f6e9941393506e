"""Checks that JAX has started on the NVIDIA card. Left alone, it logs a failure and goes on with the CPU."""

import contextlib
import functools
import glob
import importlib.util
import logging
import os
from collections.abc import Iterator

from gemma_keras.errors import UserError

logger = logging.getLogger(__name__)
# Linux has a file for each card. WSL has one file for cards of any make, so there the sign is NVIDIA's driver.
_SIGNS_OF_A_CARD = ("/dev/nvidia[0-9]*", "/usr/lib/wsl/lib/libcuda.so*")
# The values of CUDA_VISIBLE_DEVICES with which a user, or Slurm, hides every card.
_NO_CARDS = ("", "-1", "NoDevFiles")


def plugins() -> dict[str, str]:
    """The version of each CUDA plugin of JAX's that is installed, under the name of JAX's extra for it."""
    versions = {}
    for name in ("cuda12", "cuda13"):
        if importlib.util.find_spec(f"jax_{name}_plugin"):
            from importlib import metadata  # Not at the top, where it would slow --help.

            with contextlib.suppress(metadata.PackageNotFoundError):  # Uninstalling can leave the folder behind.
                versions[name] = metadata.version(f"jax-{name}-plugin")
    return versions


def check() -> None:
    """Raises a `UserError` if a card and the plugin are there, and JAX cannot use the card.

    With only one of the two, it warns. It starts JAX, so it must come after `jax.distributed.initialize`.
    """
    platforms = _chosen_platforms()
    if platforms and not {"cuda", "gpu"} & set(platforms.split(",")):
        return
    if cause := _other_version() or _start():
        raise UserError(f"JAX cannot use an NVIDIA GPU: {cause}\n{_advice()}")


def _chosen_platforms() -> str | None:
    """JAX_PLATFORMS, or what the program has set in its place."""
    import jax

    return jax.config.values["jax_platforms"]


def _other_version() -> str | None:
    """Says so if a plugin was built for another jaxlib. Starting JAX with one can crash the process."""
    from jaxlib import __version__ as jaxlib_version

    for name, version in plugins().items():
        if version.split(".")[:3] != jaxlib_version.split(".")[:3]:
            return f"jax-{name}-plugin is at version {version}, and jaxlib at {jaxlib_version}."
    return None


@functools.cache
def _start() -> str | None:
    """Starts JAX, and returns the cause of a failure. That is kept, because JAX gives it only once."""
    import jax

    has_plugin, has_card = bool(plugins()), any(map(glob.glob, _SIGNS_OF_A_CARD))
    if not (has_plugin or has_card or _chosen_platforms()):
        return None
    with _jax_warnings_held_back() as warnings:
        try:
            backend = jax.default_backend()
        except RuntimeError as error:
            return "\n".join([*_exceptions(warnings), str(error)])
        except AssertionError:  # JAX skips CUDA where it sees no card, and was allowed nothing else.
            return f"JAX_PLATFORMS is {_chosen_platforms()}, but this machine shows no card."
    if backend != "cpu":
        for record in warnings:  # With a working card, they are no longer noise.
            logging.getLogger(record.name).handle(record)
        return None
    if os.environ.get("CUDA_VISIBLE_DEVICES") in _NO_CARDS:
        return None
    if has_plugin and has_card:
        return "\n".join(_exceptions(warnings)) or "CUDA failed to start, and JAX's log above says why."
    if has_card:
        logger.warning(
            "This machine has an NVIDIA GPU, but JAX's CUDA plugin is not installed, so this runs on the CPU. "
            "To use the GPU, install the cuda extra: pip install '.[cuda]'"
        )
    elif has_plugin:
        logger.warning(
            "JAX's CUDA plugin is installed, but this machine shows no NVIDIA GPU, so this runs on the CPU. "
            "In Docker, pass --gpus=all. In Colab, choose a GPU runtime."
        )
    return None


@contextlib.contextmanager
def _jax_warnings_held_back() -> Iterator[list[logging.LogRecord]]:
    """Collects what JAX would log as it starts, which is a traceback and a guess that the plugin is missing."""
    held: list[logging.LogRecord] = []

    def passes(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        held.append(record)
        return False

    source = logging.getLogger("jax._src.xla_bridge")
    source.addFilter(passes)
    try:
        yield held
    finally:
        source.removeFilter(passes)


def _exceptions(records: list[logging.LogRecord]) -> list[str]:
    return [str(record.exc_info[1]) for record in records if record.exc_info]


def _advice() -> str:
    import jax

    installed = plugins()
    extra = "cuda13" if "cuda13" in installed else "cuda12"
    lines = [
        f"To install the plugin and the CUDA libraries for this JAX: pip install 'jax[{extra}]=={jax.__version__}'",
        "Check that `nvidia-smi` lists the card, and that LD_LIBRARY_PATH holds no other CUDA libraries.",
        "To run on the CPU, set JAX_PLATFORMS=cpu.",
    ]
    if len(installed) > 1:
        lines.insert(0, "JAX takes one CUDA plugin, and has two: pip uninstall jax-cuda12-plugin jax-cuda12-pjrt")
    return "\n".join(lines)
