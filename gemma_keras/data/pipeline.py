"""The tf.data pipeline: it gathers, pads, masks, batches and prefetches the planned rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from gemma_keras.data.packing import PADDING, SHARED, RowPlan
from gemma_keras.data.tokens import Tokens
from gemma_keras.errors import UserError

# Many steps are built by one call of each op, which keeps tf.data's cost for a call out of the rate.
_TOKENS_A_CALL = 1 << 16


class PackedRows:
    """Tokenised pairs as rows of `length` tokens.

    ```
    token_ids      <bos> Translate :  Hi  \\n  Salut  Yes  \\n   Oui   <pad>
    positions        0       1     2   3   4     5     3    4     5      0
    segment_ids      0       0     0   1   1     1     2    2     2     -1
    y                -       -     -   -  Salut <eos>  -   Oui  <eos>    -
    ```

    Segment 0 is the start that all prompts share, which every pair in the row sees. Without `packing`, a row is one
    whole pair and padding.
    """

    def __init__(self, tokens: Tokens, *, length: int, packing: bool = True, seed: int = 0) -> None:
        if not len(tokens) or tokens.lengths.max() > length:
            raise UserError(f"Rows need at least one pair, and none longer than {length} tokens.")
        self.tokens = tokens
        self.length = length
        self._shared = tokens.shared_length() if packing else 0
        # A pair's last token is only ever a label, so it takes no place in the row.
        self._sizes = tokens.lengths - 1 - self._shared
        self.plan = RowPlan(self._sizes, length - self._shared, packing=packing, seed=seed)

    def dataset(
        self, rows_a_step: int, *, steps: int | None = None, start_step: int = 0, share: tuple[int, int] = (0, 1)
    ) -> tf.data.Dataset:
        """`(x, y, sample_weight)` for steps `start_step` to `steps` (default: one epoch), across epochs.

        `share` is `(index, count)`: this host feeds only that part of each step's rows.
        """
        end = self.plan.steps(rows_a_step) if steps is None else steps
        own_rows = rows_a_step // share[1]
        own = slice(share[0] * own_rows, (share[0] + 1) * own_rows)
        ids, mask = tf.constant(self.tokens.ids), tf.constant(self.tokens.mask)

        def build(starts: tf.Tensor, sizes: tf.Tensor, counts: tf.Tensor) -> tuple[Any, ...]:
            batch = self._gather(ids, mask, starts, sizes, counts)
            return tf.nest.map_structure(lambda rows: tf.reshape(rows, [-1, own_rows, self.length]), batch)

        plans = tf.data.Dataset.from_generator(
            lambda: self._planned(rows_a_step, range(start_step, end), own),
            output_signature=(tf.TensorSpec([None], tf.int64),) * 3,
        )
        # A parallel map works ahead in the background, two runs of steps at a time, and so is the prefetch.
        # TensorFlow's own op logs "SEVERE STARVATION", whatever the log level, when a batch waits for ten seconds.
        options = tf.data.Options()
        options.autotune.enabled = False
        batches = plans.map(tf.autograph.experimental.do_not_convert(build), num_parallel_calls=2).unbatch()
        return batches.apply(tf.data.experimental.assert_cardinality(max(end - start_step, 0))).with_options(options)

    def _planned(self, rows_a_step: int, steps: range, own: slice) -> Iterator[tuple[np.ndarray, ...]]:
        """For a run of steps at a time: where each pair's own tokens start, how many they are, and pairs a row."""
        steps_an_epoch = self.plan.steps(rows_a_step)
        stride = max(1, _TOKENS_A_CALL // (rows_a_step * self.length))
        for epoch in range(steps.start // steps_an_epoch, -(-steps.stop // steps_an_epoch)):
            pairs, starts, counts = self.plan.epoch(epoch, rows_a_step)
            first, last = max(steps.start - epoch * steps_an_epoch, 0), steps.stop - epoch * steps_an_epoch
            starts, counts = starts[first:last, own], counts[first:last, own]
            for step in range(0, len(starts), stride):
                start, count = starts[step : step + stride].ravel(), counts[step : step + stride].ravel()
                chosen = pairs[np.repeat(start - (np.cumsum(count) - count), count) + np.arange(count.sum())]
                yield self.tokens.offsets[chosen] + self._shared, self._sizes[chosen], count

    def _gather(
        self, ids: tf.Tensor, mask: tf.Tensor, starts: tf.Tensor, sizes: tf.Tensor, counts: tf.Tensor
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor, tf.Tensor]:
        within = tf.ragged.range(sizes)  # [pairs, (size)]
        pair = within.value_rowids()
        row_splits = tf.gather(within.row_splits, tf.concat([[0], tf.cumsum(counts)], axis=0))
        filled = (counts > 0)[:, None]

        def lay_out(shared: np.ndarray, own: tf.Tensor, padding: int) -> tf.Tensor:
            fill = tf.constant(padding, own.dtype)
            rows = tf.RaggedTensor.from_row_splits(own, row_splits, validate=False)
            rest = rows.to_tensor(fill, shape=[None, self.length - self._shared])
            return tf.concat([tf.where(filled, tf.constant(shared[None], own.dtype), fill), rest], axis=1)

        places = tf.gather(starts, pair) + within.values
        numbers = tf.cast(tf.gather(tf.ragged.range(counts).values, pair) + 1, tf.int32)
        nothing = np.zeros(self._shared, np.int32)
        segments = lay_out(nothing + SHARED, numbers, PADDING)
        x = {
            "token_ids": lay_out(self.tokens.ids[: self._shared], tf.gather(ids, places), 0),
            "padding_mask": tf.not_equal(segments, PADDING),
            "positions": lay_out(np.arange(self._shared), tf.cast(within.values, tf.int32) + self._shared, 0),
            "segment_ids": segments,
        }
        weights = tf.cast(tf.gather(mask, places + 1), tf.float32)
        return x, lay_out(nothing, tf.gather(ids, places + 1), 0), lay_out(nothing, weights, 0)
