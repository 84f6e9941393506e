"""The batches of a training run: which rows each update gets."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from gemma_keras.data.packing import DEFAULT_TEMPERATURE
from gemma_keras.data.pipeline import PackedRows
from gemma_keras.data.tokens import Tokens
from gemma_keras.model import sharding

ROWS_AN_UPDATE = "--batch_size times --accumulation_steps"


class Batches:
    """Update N gets the same rows whenever it is asked for, so a step number is also a place in the data.

    `size` gives the rows of an update, from the number of rows in an epoch.
    """

    def __init__(
        self,
        tokens: Tokens,
        size: Callable[[int], int],
        *,
        max_seq_len: int,
        packing: bool,
        seed: int,
        temperature: float | None,
    ) -> None:
        self._packing, self._seed, self.temperature = packing, seed, temperature or DEFAULT_TEMPERATURE
        self.rows = PackedRows(tokens, length=max_seq_len, packing=packing, seed=seed, temperature=self.temperature)
        self.rows_an_update = size(self.rows.plan.rows)
        self.steps_an_epoch = self.rows.plan.steps(self.rows_an_update)

    def dataset(self, start: int = 0, end: int | None = None) -> tf.data.Dataset:
        """This host's `(x, y, sample_weight)` for the updates from `start` to `end`. Default: one epoch."""
        return self.rows.dataset(self.rows_an_update, steps=end, start_step=start, share=sharding.host_share())

    def identity(self) -> dict[str, Any]:
        """All that decides the batches, as a checkpoint stores it."""
        tokens = self.rows.tokens
        return {
            ROWS_AN_UPDATE: self.rows_an_update,
            "--max_seq_len": self.rows.length,
            "--packing": self._packing,
            "--seed": self._seed,
            **({"--direction_temperature": self.temperature} if tokens.directions.any() else {}),
            "pairs": len(tokens),
            "the hash of the data": tokens.fingerprint()[:12],
        }
