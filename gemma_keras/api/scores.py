"""The callback that scores translations after each epoch."""

from typing import Any

import keras

from gemma_keras.api.inputs import Pairs, as_pairs, decode_config
from gemma_keras.config import VALIDATION_SAMPLES, DataConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError
from gemma_keras.training.validation import translation_scores


class TranslationScores(keras.callbacks.Callback):
    """Puts `val_chrf` and `val_bleu` in each epoch's logs, before any other callback reads them.

    They are the scores that `train` logs. With several directions they are means, and each direction's own are under
    `val_chrf/en:fr` and so on.

    Args:
        pairs: the pairs to translate. Default: those given to `fit` as `validation_data`.
        max_pairs: the most that are translated in each direction.
        decoding: the decoding flags. The search is greedy unless they name another.
    """

    def __init__(self, pairs: Pairs | None = None, max_pairs: int = VALIDATION_SAMPLES, **decoding: Any) -> None:
        super().__init__()
        self._own = None if pairs is None else as_pairs(pairs)
        self._most = DataConfig(max_pairs=max_pairs).max_pairs
        self._decoding = decode_config({"decoding": "greedy"} | decoding)
        self.validation_pairs: list[Pair] | None = None

    def on_train_begin(self, logs: Any = None) -> None:
        self._pairs = self.model._checked_pairs(self._own) if self._own else self.validation_pairs or []
        if not self._pairs:
            raise UserError("TranslationScores has no pairs. Give it some, or pass pairs as fit's validation_data.")

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        record, _ = translation_scores(
            self.model._loaded(), self._pairs, self._most or len(self._pairs), self._decoding
        )
        logs.update(record)


def arranged(callbacks: Any, validation_pairs: list[Pair] | None) -> Any:
    """`fit`'s callbacks with any `TranslationScores` first. Those that watch a score learn that higher is better."""
    if isinstance(callbacks, keras.callbacks.CallbackList):
        return callbacks
    callbacks = keras.tree.flatten(callbacks or [])
    for callback in callbacks:
        if isinstance(callback, TranslationScores):
            callback.validation_pairs = validation_pairs
        monitors_score = str(getattr(callback, "monitor", "")).startswith(("val_chrf", "val_bleu"))
        if monitors_score and getattr(callback, "mode", None) == "auto":
            callback.mode = "max"
    return sorted(callbacks, key=lambda callback: not isinstance(callback, TranslationScores))
