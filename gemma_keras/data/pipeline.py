"""The tf.data pipeline: it gathers, pads, masks, batches and prefetches the planned rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from gemma_keras.data.packing import DEFAULT_TEMPERATURE, PADDING, SHARED, RowPlan, with_temperature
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

    Segment 0 is the start that all prompts of the row's direction share, which every pair in the row sees. Without
    `packing`, a row is one whole pair and padding. `temperature` samples small directions up.
    """

    def __init__(
        self,
        tokens: Tokens,
        *,
        length: int,
        packing: bool = True,
        seed: int = 0,
        temperature: float = DEFAULT_TEMPERATURE,
    ) -> None:
        if not len(tokens) or tokens.lengths.max() > length:
            raise UserError(f"Rows need at least one pair, and none longer than {length} tokens.")
        self.tokens = tokens
        self.length = length
        directions = range(tokens.directions.max() + 1)
        self._shared = np.array([tokens.shared_length(each) if packing else 0 for each in directions])
        # A pair's last token is only ever a label, so it takes no place in the row.
        self._sizes = tokens.lengths - 1 - self._shared[tokens.directions]
        self.weights = with_temperature(tokens.weights, tokens.directions, temperature)
        self.plan = RowPlan(
            self._sizes,
            length - self._shared,
            packing=packing,
            seed=seed,
            directions=tokens.directions,
            weights=self.weights,
        )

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

        def build(*plan: tf.Tensor) -> tuple[Any, ...]:
            batch = self._gather(ids, mask, *plan)
            return tf.nest.map_structure(lambda rows: tf.reshape(rows, [-1, own_rows, self.length]), batch)

        plans = tf.data.Dataset.from_generator(
            lambda: self._planned(rows_a_step, range(start_step, end), own),
            output_signature=(tf.TensorSpec([None], tf.int64),) * 4,
        )
        # A parallel map works ahead in the background, two runs of steps at a time, and so is the prefetch.
        # TensorFlow's own op logs "SEVERE STARVATION", whatever the log level, when a batch waits for ten seconds.
        options = tf.data.Options()
        options.autotune.enabled = False
        batches = plans.map(tf.autograph.experimental.do_not_convert(build), num_parallel_calls=2).unbatch()
        return batches.apply(tf.data.experimental.assert_cardinality(max(end - start_step, 0))).with_options(options)

    def _planned(self, rows_a_step: int, steps: range, own: slice) -> Iterator[tuple[np.ndarray, ...]]:
        """For a run of steps at a time: each segment's first token, size and first position, and segments a row."""
        steps_an_epoch = self.plan.steps(rows_a_step)
        stride = max(1, _TOKENS_A_CALL // (rows_a_step * self.length))
        for epoch in range(steps.start // steps_an_epoch, -(-steps.stop // steps_an_epoch)):
            pairs, starts, counts = self.plan.epoch(epoch, rows_a_step)
            first, last = max(steps.start - epoch * steps_an_epoch, 0), steps.stop - epoch * steps_an_epoch
            starts, counts = starts[first:last, own], counts[first:last, own]
            for step in range(0, len(starts), stride):
                start, count = starts[step : step + stride].ravel(), counts[step : step + stride].ravel()
                chosen = pairs[np.repeat(start - (np.cumsum(count) - count), count) + np.arange(count.sum())]
                yield self._segments(chosen, count)

    def _segments(self, pairs: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
        """Puts the shared start, which is taken from a row's first pair, before the pairs of each row that has any."""
        firsts = (np.cumsum(counts) - counts)[counts > 0]
        offsets, shared = self.tokens.offsets[pairs], self._shared[self.tokens.directions[pairs]]
        return (
            np.insert(offsets + shared, firsts, offsets[firsts]),
            np.insert(self._sizes[pairs], firsts, shared[firsts]),
            np.insert(shared, firsts, 0),
            counts + (counts > 0),
        )

    def _gather(
        self,
        ids: tf.Tensor,
        mask: tf.Tensor,
        starts: tf.Tensor,
        sizes: tf.Tensor,
        positions: tf.Tensor,
        counts: tf.Tensor,
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor, tf.Tensor]:
        within = tf.ragged.range(sizes)  # [segments, (size)]
        segment = within.value_rowids()
        row_splits = tf.gather(within.row_splits, tf.concat([[0], tf.cumsum(counts)], axis=0))

        def lay_out(values: tf.Tensor, padding: int = 0) -> tf.Tensor:
            rows = tf.RaggedTensor.from_row_splits(values, row_splits, validate=False)
            return rows.to_tensor(tf.constant(padding, values.dtype), shape=[None, self.length])

        places = tf.gather(starts, segment) + within.values
        numbers = tf.cast(tf.gather(tf.ragged.range(counts).values, segment), tf.int32) + SHARED
        segments = lay_out(numbers, PADDING)
        x = {
            "token_ids": lay_out(tf.gather(ids, places)),
            "padding_mask": tf.not_equal(segments, PADDING),
            "positions": lay_out(tf.cast(tf.gather(positions, segment) + within.values, tf.int32)),
            "segment_ids": segments,
        }
        labels = tf.where(numbers == SHARED, 0, tf.gather(ids, places + 1))
        return x, lay_out(labels), lay_out(tf.cast(tf.gather(mask, places + 1), tf.float32))
