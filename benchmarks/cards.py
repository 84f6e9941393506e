"""What fits on which NVIDIA card, by `plan --device`. It needs JAX's CUDA plugin, but no card.

Each figure is from a whole model's training step, with the default LoRA and 8 rows of 256 tokens. Its cell names the
first of a few sets of flags with which that fits. Once a model fits with no flags, no larger card is compiled for.
"""

import argparse
import math
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from benchmarks import harness, shapes

_SHAPES = ("gemma3_1b", "gemma3_4b", "gemma3_12b", "gemma3_27b")
_TRIED = ("", "--remat", "--remat --quantize=int8")


def plan_for(shape: str, folder: str, card: str, *flags: str, **changes: int) -> Any:
    """The `Plan` of `gemma-keras plan --device=CARD` with these flags, for a model of a published shape."""
    import gemma_keras  # noqa: F401  Before Keras, so that Keras runs on JAX.
    from gemma_keras.cli.flags import Flags
    from gemma_keras.commands.plan import Plan
    from gemma_keras.config import PlanConfig, TrainSettings

    shapes.write_weightless_preset(shape, folder, **changes)
    parsed = Flags([f"--model={folder}", f"--device={card}", *flags])
    return Plan(parsed.config(TrainSettings), parsed.config(PlanConfig))


def _row(shape: str, cards: Iterable[str]) -> Iterator[str]:
    """A cell for each card. They come in rising order of memory."""
    flags = None
    for card in cards:
        if flags == "":
            yield "fits"
        else:
            flags, cell = _first_that_fits(shape, card)
            yield cell


def _first_that_fits(shape: str, card: str) -> tuple[str | None, str]:
    """The flags, or None, and the table's cell."""
    import numpy as np

    for flags in _TRIED:
        with tempfile.TemporaryDirectory() as folder:
            plan = plan_for(shape, folder, card, "--batch_size=8", *flags.split())
        weights = sum(math.prod(each.shape) * np.dtype(each.dtype).itemsize for each in plan.model.weights)
        if weights < plan.limit.size and (total := plan.needed(8).total) <= plan.limit.size:
            notes = ["float32"] if plan.job.dtype == "float32" else []
            notes += [f"`{flags}`"] if flags else []
            return flags, ", ".join([f"{total / 2**30:.1f} GiB", *notes])
    return None, "does not fit"


def main() -> None:
    from gemma_keras.model import cards

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=shapes.SHAPES, default=_SHAPES)
    options = parser.parse_args()
    titles = (f"{card.name} ({card.gib * cards.usable_share():.1f} GiB)" for card in cards.CARDS.values())
    harness.table(["model", *titles])
    for shape in options.shapes:
        print(f"| {' | '.join([shape, *_row(shape, cards.CARDS)])} |", flush=True)


if __name__ == "__main__":
    main()
