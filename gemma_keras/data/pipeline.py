"""The tf.data pipeline: the planned rows, padded, masked, batched and prefetched."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from gemma_keras.data.packing import DEFAULT_TEMPERATURE, PADDING, SHARED, RowPlan, with_temperature
from gemma_keras.data.tokens import Tokens
from gemma_keras.errors import UserError

Rows = tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]
# Many steps are built at once, which keeps tf.data's cost for a call out of the rate.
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
        host, hosts = share
        own_rows = rows_a_step // hosts
        own = slice(host * own_rows, (host + 1) * own_rows)

        def spec(dtype: tf.DType) -> tf.TensorSpec:
            return tf.TensorSpec([None, own_rows, self.length], dtype)

        x = {name: spec(tf.int32) for name in ("token_ids", "positions", "segment_ids")} | {
            "padding_mask": spec(tf.bool)
        }
        runs = tf.data.Dataset.from_generator(
            lambda: self._runs_of_steps(rows_a_step, range(start_step, end), own),
            output_signature=(x, spec(tf.int32), spec(tf.float32)),
        )
        # A parallel map works ahead in the background, two runs of steps at a time, and so is the prefetch.
        # TensorFlow's own op logs "SEVERE STARVATION", whatever the log level, when a batch waits for ten seconds.
        options = tf.data.Options()
        options.autotune.enabled = False
        batches = runs.map(tf.autograph.experimental.do_not_convert(lambda *run: run), num_parallel_calls=2).unbatch()
        return batches.apply(tf.data.experimental.assert_cardinality(max(end - start_step, 0))).with_options(options)

    def arrays(self, rows_a_step: int) -> Iterator[Rows]:
        """The steps of one epoch as NumPy arrays. That spares building a data set that would be read once."""
        for x, y, weights in self._runs_of_steps(rows_a_step, range(self.plan.steps(rows_a_step)), slice(None)):
            for step in range(len(y)):
                yield {name: values[step] for name, values in x.items()}, y[step], weights[step]

    def _runs_of_steps(self, rows_a_step: int, steps: range, own: slice) -> Iterator[Rows]:
        steps_an_epoch = self.plan.steps(rows_a_step)
        stride = max(1, _TOKENS_A_CALL // (rows_a_step * self.length))
        for epoch in range(steps.start // steps_an_epoch, -(-steps.stop // steps_an_epoch)):
            pairs, starts, counts = self.plan.epoch(epoch, rows_a_step)
            first, last = max(steps.start - epoch * steps_an_epoch, 0), steps.stop - epoch * steps_an_epoch
            starts, counts = starts[first:last, own], counts[first:last, own]
            for step in range(0, len(starts), stride):
                start, count = starts[step : step + stride], counts[step : step + stride]
                chosen = pairs[np.repeat(start.ravel(), count.ravel()) + _counting(count.ravel())]
                yield self._rows(chosen, count)

    def _rows(self, pairs: np.ndarray, counts: np.ndarray) -> Rows:
        """`[steps, rows, length]` arrays, in which the rows take the next `counts` of `pairs`, `[steps, rows]`."""
        shape, counts, tokens = (*counts.shape, self.length), counts.ravel(), self.tokens
        # A row that has any pair begins with the shared start, which is taken from its first pair.
        firsts = (np.cumsum(counts) - counts)[counts > 0]
        offsets, shared = tokens.offsets[pairs], self._shared[tokens.directions[pairs]]
        sizes = np.insert(self._sizes[pairs], firsts, shared[firsts])
        segments_a_row = counts + (counts > 0)

        # From here on, each array has an entry for each token.
        within = _counting(sizes)
        places = np.repeat(np.insert(offsets + shared, firsts, offsets[firsts]), sizes) + within
        positions = np.repeat(np.insert(shared, firsts, 0), sizes) + within
        segments = np.repeat(_counting(segments_a_row), sizes) + SHARED
        rows = np.repeat(np.repeat(np.arange(len(counts)), segments_a_row), sizes)
        filled = (np.arange(self.length) < np.bincount(rows, minlength=len(counts))[:, None]).reshape(shape)

        def lay_out(values: np.ndarray, dtype: type = np.int32, padding: int = 0) -> np.ndarray:
            array: np.ndarray = np.full(shape, padding, dtype)
            array[filled] = values
            return array

        x = {
            "token_ids": lay_out(tokens.ids[places]),
            "padding_mask": filled,
            "positions": lay_out(positions),
            "segment_ids": lay_out(segments, padding=PADDING),
        }
        labels = np.where(segments == SHARED, 0, tokens.ids[places + 1])
        return x, lay_out(labels), lay_out(tokens.mask[places + 1], np.float32)


def _counting(sizes: np.ndarray) -> np.ndarray:
    """0, 1, 2 and so on up to each size in turn."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
