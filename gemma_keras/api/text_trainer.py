"""`fit`, `evaluate` and `predict` on text, as a KerasHub task has them."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from gemma_keras import keras_internals
from gemma_keras.api import orders, scores
from gemma_keras.api.inputs import (
    as_pairs,
    given_pairs,
    holds_text,
    in_memory,
    is_column,
    refuse_generated_text,
    text_batches,
)
from gemma_keras.api.orders import Order
from gemma_keras.api.text_data import RowOptions, TextData
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.tokens import Tokens
from gemma_keras.errors import UserError
from gemma_keras.training.checkpoints import Checkpoints

Arguments = dict[str, Any]
_SET_THE_RATE = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)


class TextTrainer(TextData):
    """Keras's methods, which here also take pairs and `tf.data` sets of text."""

    def fit(self, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        """As `keras.Model.fit`, and also on text. Each epoch has a new order.

        With pairs, `batch_size` counts rows, a `Checkpoints` callback resumes by itself, and `max_seq_len`, `packing`,
        `seed`, `direction_temperature` and `force` are as for `dataset`.
        """
        names = kwargs.keys() & {"max_seq_len", "packing", "seed", "direction_temperature", "force"}
        own = {name: kwargs.pop(name) for name in names}
        own["max_seq_len"] = own.get("max_seq_len") or self._row_length
        given = _by_name(keras.Model.fit, args, kwargs)
        options = RowOptions(batch_size=given.get("batch_size"), **own).checked()
        if not self.compiled:
            self.compile()
        if any(isinstance(callback, _SET_THE_RATE) for callback in _callbacks(given)):
            self.use_optimizer(self.optimizer)
        pairs = _pairs_in(given)
        try:
            return self._fit_data(given, options) if pairs is None else self._fit_pairs(pairs, given, options)
        finally:
            self.restored = {}

    def _fit_pairs(self, pairs: list[Pair], given: Arguments, options: RowOptions) -> keras.callbacks.History:
        checkpoints = [callback for callback in _callbacks(given) if isinstance(callback, Checkpoints)]
        for callback in checkpoints:
            callback.restore_once(self)
        held_out = _validation_pairs(given)
        share = given.pop("validation_split", 0)
        if not 0 <= (share or 0) < 1:
            raise UserError(f"validation_split must be a share from 0 to under 1, not {share!r}.")
        is_split = bool(share) and given.get("validation_data") is None
        if is_split:
            kept = int(len(pairs) * (1 - share))  # As in Keras, the last ones are held out.
            pairs, held_out = pairs[:kept], pairs[kept:]
        if held_out and not self._resumes_version_2:
            found = self._training_set(pairs, held_out, options, is_split=is_split)
            rows = (
                self._validation_rows(found.validation, _for_validation(given, options)) if found.validation else None
            )
            given |= {"validation_data": rows, "validation_batch_size": None}
            held_out = found.validation_pairs
        else:
            found = self._training_set(pairs, [], options)
            held_out = self._batch_validation_data(given, held_out, options)
        batches = self._batches(found.train, options, by_epochs=not given.get("steps_per_epoch"))
        order = Order(batches, 0, given.get("steps_per_epoch") or batches.steps_an_epoch)
        start = given.get("initial_epoch", 0) * order.length
        for callback in checkpoints:
            start = callback.steps_into(self, batches) or start
        return self._fit_order(order, start, given, held_out)

    def _fit_data(self, given: Arguments, options: RowOptions) -> keras.callbacks.History:
        """Trains on `tf.data` or on tokens. A checkpoint must have been restored, and the data go on from it."""
        x, epochs, first_epoch = given.pop("x", None), given.get("epochs", 1), given.get("initial_epoch", 0)
        length, done = given.get("steps_per_epoch"), 0
        texts = text_batches(x, options.batch_size or self._default_batch_size())
        if texts is not None:
            x = self._text_rows(texts, validation=False, steps=length and length * epochs, force=options.force)
            given["batch_size"] = None
        for callback in (each for each in _callbacks(given) if isinstance(each, Checkpoints)):
            callback.expect(self, orders.recognise(x, self._state.orders, callback.restored_step, first_epoch))
            done = callback.restored_step
        held_out = self._batch_validation_data(given, _validation_pairs(given), options)
        order = None if length else orders.find(x, self._state.orders)
        if order:
            return self._fit_order(order, order.start_step + first_epoch * order.length, given, held_out)
        length = length or _batches_in(x)
        done = max(done, first_epoch * length)
        steps = done + (epochs - first_epoch) * length if length else None
        given["callbacks"] = scores.arranged(given.get("callbacks"), held_out)
        return self.fit_with_schedule(x, done=done, steps=steps, **given)

    def _fit_order(
        self, order: Order, start: int, given: Arguments, held_out: list[Pair] | None
    ) -> keras.callbacks.History:
        """Each epoch goes on where the last one ended. One that is resumed halfway is a short one."""
        first_epoch, done = divmod(start - order.start_step, order.length)
        callbacks = scores.arranged(given.get("callbacks"), held_out)
        if done and isinstance(callbacks, list):
            stop = orders.StopEpoch(order.length - done)
            callbacks = [orders.ResumeAfter(stop), *callbacks, stop]
        options = {name: value for name, value in given.items() if name not in ("x", "y", "batch_size")}
        options |= {"callbacks": callbacks, "initial_epoch": first_epoch, "steps_per_epoch": order.length}
        end = order.start_step + given.get("epochs", 1) * order.length
        return self.fit_batches(order.batches, start=start, end=end, **options)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.evaluate`, and also on text."""
        given = _by_name(keras.Model.evaluate, args, kwargs)
        options = RowOptions(self._row_length, given.get("batch_size")).checked()
        rows = self._rows_to_score(given.get("x"), _pairs_in(given), options, given.get("steps"))
        if rows is not None:
            given |= {"x": rows, "y": None, "batch_size": None}
        if not self.compiled:
            self.compile()
        with keras_internals.values_kept_on_error(self):
            return super().evaluate(**given)

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.predict`, and also on sources or pairs. It gives logits; `translate` gives text."""
        given = _by_name(keras.Model.predict, args, kwargs)
        x = in_memory(given["x"])
        if holds_text(x):
            x = [x] if isinstance(x, str) else x
            if not isinstance(x, list | tuple) or not all(isinstance(item, str) for item in x):
                x = {name: [getattr(pair, name) for pair in as_pairs(x)] for name in ("source", "target")}
            x = tf.data.Dataset.from_tensor_slices(x if isinstance(x, dict) else list(x))
        texts = text_batches(x, given.get("batch_size") or self._default_batch_size())
        if texts is not None:
            layer = self._attached()
            prepare = (
                layer if "target" in texts.element_spec else lambda batch: layer.generate_preprocess(batch["source"])
            )
            given |= {"x": texts.map(tf.autograph.experimental.do_not_convert(prepare)), "batch_size": None}
        return super().predict(**given)

    def _batch_validation_data(
        self, given: Arguments, pairs: list[Pair] | None, options: RowOptions
    ) -> list[Pair] | None:
        """Turns any text in `fit`'s validation data into batches. Returns its `pairs`, as they are scored."""
        if pairs == []:
            given["validation_data"] = None
            return None
        options = _for_validation(given, options)
        rows = self._rows_to_score(given.get("validation_data"), pairs, options, given.get("validation_steps"))
        if rows is not None:
            given |= {"validation_data": rows, "validation_batch_size": None}
        return pairs and self._checked_pairs(pairs)

    def _validation_rows(self, tokens: Tokens, options: RowOptions) -> tf.data.Dataset:
        return self._validation_batches(tokens, options).dataset()

    def _rows_to_score(
        self, x: Any, pairs: list[Pair] | None, options: RowOptions, steps: int | None
    ) -> tf.data.Dataset | None:
        """The batches of text that is not trained on. None if `x` is not text."""
        if pairs is not None:
            return self._validation_rows(self._validation_tokens(pairs, options), options)
        texts = text_batches(x, options.batch_size or self._default_batch_size())
        return None if texts is None else self._text_rows(texts, validation=True, steps=steps)


def _callbacks(given: Arguments) -> list[Any]:
    return keras.tree.flatten(given.get("callbacks") or [])


def _by_name(method: Callable[..., Any], args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
    """The arguments of a call to one of Keras's methods, all by name."""
    given = dict(zip(list(inspect.signature(method).parameters)[1:], args, strict=False)) | kwargs
    return given | {name: refuse_generated_text(given[name]) for name in ("x", "validation_data") if name in given}


def _pairs_in(given: Arguments) -> list[Pair] | None:
    pairs = given_pairs(given.get("x"), given.get("y"))
    for name in ("sample_weight", "class_weight") if pairs is not None else ():
        if given.get(name) is not None:
            raise UserError(
                f"{name} cannot weigh pairs: several share a row, whose weights mark the targets' tokens. "
                "Repeat the pairs that are to count more, and leave out those that are not to count."
            )
    return pairs


def _validation_pairs(given: Arguments) -> list[Pair] | None:
    data = given.get("validation_data")
    if isinstance(data, tuple) and len(data) in (2, 3) and is_column(data[0]):
        return _pairs_in(dict(zip(("x", "y", "sample_weight"), data, strict=False)))
    return given_pairs(data)


def _for_validation(given: Arguments, options: RowOptions) -> RowOptions:
    return dataclasses.replace(options, batch_size=given.get("validation_batch_size") or options.batch_size)


def _batches_in(x: Any) -> int:
    """0 if that is not known."""
    if isinstance(x, tf.data.Dataset):
        return max(int(x.cardinality()), 0)
    return len(x) if isinstance(x, keras.utils.PyDataset) else 0
