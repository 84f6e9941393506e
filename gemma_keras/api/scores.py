"""The callback that scores translations after each epoch."""

from typing import Any

import keras

from gemma_keras.api.inputs import Pairs, as_pairs
from gemma_keras.config import DataConfig, DecodeConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError
from gemma_keras.evaluation import scores
from gemma_keras.inference.translation import Pipeline


class TranslationScores(keras.callbacks.Callback):
    """Puts `val_chrf` and `val_bleu` in each epoch's logs, before any other callback reads them.

    With several directions they are means, and each direction's own are under `val_chrf/en:fr` and so on.

    Args:
        pairs: the pairs to translate. Default: those given to `fit` as `validation_data`.
        max_pairs: the most that are translated in each direction.
        decoding: the decoding flags. The search is greedy unless they name another.
    """

    def __init__(self, pairs: Pairs | None = None, max_pairs: int = 200, **decoding: Any) -> None:
        super().__init__()
        self._own, self._most = None if pairs is None else as_pairs(pairs), DataConfig(max_pairs=max_pairs).max_pairs
        self._decoding = DecodeConfig(decoding=decoding.pop("decoding", "greedy"), **decoding)
        self.validation_pairs: list[Pair] | None = None

    def on_train_begin(self, logs: Any = None) -> None:
        self.model._check_languages(self._own or self.validation_pairs or [])
        if not (self._own or self.validation_pairs):
            raise UserError("TranslationScores has no pairs. Give it some, or pass pairs as fit's validation_data.")

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        model, pairs = self.model._loaded(), self._own or self.validation_pairs or []
        pipeline, template, found = Pipeline(model, self._decoding, reuse=False), model.network.template, {}
        for direction in dict.fromkeys(map(template.direction_of, pairs)):
            own = [pair for pair in pairs if template.direction_of(pair) == direction][: self._most]
            texts = [result.text for result in pipeline.translate(own)], [pair.target for pair in own]
            found[direction] = {"val_chrf": scores.chrf(*texts), "val_bleu": scores.bleu(*texts, direction.target_lang)}
        for name in ("val_chrf", "val_bleu"):
            logs[name] = sum(own[name] for own in found.values()) / len(found)
            logs |= {f"{name}/{direction}": own[name] for direction, own in found.items() if len(found) > 1}


def arranged(callbacks: list[Any], validation_pairs: list[Pair] | None) -> list[Any]:
    """`fit`'s callbacks with any `TranslationScores` first. Those that watch a score learn that higher is better."""
    for callback in callbacks:
        if isinstance(callback, TranslationScores):
            callback.validation_pairs = validation_pairs
        monitors_score = str(getattr(callback, "monitor", "")).startswith(("val_chrf", "val_bleu"))
        if monitors_score and getattr(callback, "mode", None) == "auto":
            callback.mode = "max"
    return sorted(callbacks, key=lambda callback: not isinstance(callback, TranslationScores))
