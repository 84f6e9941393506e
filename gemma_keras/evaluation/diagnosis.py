"""Whether a system is usable at all, and what to try next."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gemma_keras.evaluation.faults import Fault, Kind
from gemma_keras.text.memory import SHARE_THAT_PAYS

# The faults that leave nothing of an output, each with the words that complete "3 of 20 outputs ...".
_GRAVE = {
    Kind.EMPTY: "are empty",
    Kind.LOOPING: "loop",
    Kind.COPIED: "copy the source",
    Kind.WRONG_LANGUAGE: "are in the wrong language",
    Kind.CUT_OFF: "are cut off",
}
# Unrelated sentences score about half of this chrF. A system above it is usable even if copying the source scores as
# much, since the two languages may be close.
_SURELY_RELATED = 24
# A usable system's chrF is more than this many times its chrF against other sentences' references.
_MARGIN = 1.25
_FEWEST_FAULTS = 3
_SUSPECT_SHARE, _OVERFIT, _FEW_PAIRS = 0.05, 1.05, 5000


class Training(NamedTuple):
    """What is known of how a system was trained. `toy` says that it started from random weights."""

    pairs: int
    toy: bool = False
    suspect_pairs: int = 0
    close_matches: float = 0.0
    matches: int = 0
    metrics: Sequence[Mapping[str, Any]] = ()


def why_unusable(faults: Sequence[Sequence[Fault]], chrf: float, copy_chrf: float | None, chance: float) -> str | None:
    """The main fault of a system that is of no use.

    `copy_chrf` is the chrF of copying the source, if the task is translating. `chance` is the chrF of the outputs
    against other sentences' references.
    """
    grave = [[fault.kind for fault in found if fault.kind in _GRAVE] for found in faults]
    if sum(map(bool, grave)) >= max(len(grave) / 2, _FEWEST_FAULTS):
        counts = {kind: sum(kind in found for found in grave) for kind in _GRAVE}
        # A loop is also cut off, so that is named only if nothing else explains most of them.
        main = max(counts, key=lambda kind: counts[kind] / (2 if kind == Kind.CUT_OFF else 1))
        return f"{counts[main]:,} of {len(grave):,} outputs {_GRAVE[main]}"
    if copy_chrf is None or chrf > _SURELY_RELATED:
        return None
    if chrf <= copy_chrf:
        return f"its chrF of {chrf:.1f} is no better than copying the source ({copy_chrf:.1f})"
    if len(faults) >= _FEWEST_FAULTS and chrf <= _MARGIN * chance:
        return f"its outputs are about as like other sentences' references (chrF {chance:.1f}) as their own"
    return None


def next_step(training: Training, *, improved: bool) -> str | None:
    """The likeliest way to a better model. One that `improved` gets advice only where its run shows something."""
    losses = [line["val_loss"] for line in training.metrics if line.get("val_loss") is not None]
    if training.toy:
        return None if improved else "tiny is a toy, so train a pretrained model, such as --model=gemma3_270m"
    if training.suspect_pairs >= _SUSPECT_SHARE * training.pairs > 0:
        return f"train with --clean, since {training.suspect_pairs:,} of the pairs are suspect"
    if losses and losses[-1] > _OVERFIT * min(losses):
        return f"train for fewer --epochs, since the validation loss rose from {min(losses):.2f} to {losses[-1]:.2f}"
    if training.close_matches >= SHARE_THAT_PAYS and not training.matches:
        return f"train with --matches=1, since {training.close_matches:.0%} of the sources have a close match"
    if improved:
        return None
    if 0 < training.pairs < _FEW_PAIRS:
        return f"add more data, since {training.pairs:,} pairs are few, or try a larger model"
    return "try a larger model, which knows more of these languages"
