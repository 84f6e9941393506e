"""`fit`, `evaluate` and `predict` on text, as a KerasHub task has them."""

import collections
import dataclasses
import functools
import inspect
import logging
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from gemma_keras.api import orders, scores
from gemma_keras.api.inputs import (
    Pairs,
    as_pairs,
    given_pairs,
    holds_text,
    is_column,
    refuse_generated_text,
    text_batches,
)
from gemma_keras.api.orders import Order
from gemma_keras.config import DEFAULT_LENGTH, DataConfig, PromptConfig, TrainConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.lengths import LengthFilter
from gemma_keras.data.packing import DEFAULT_TEMPERATURE
from gemma_keras.data.pipeline import PackedRows
from gemma_keras.data.preprocessor import TranslationPreprocessor
from gemma_keras.data.resources import Resources
from gemma_keras.data.sample import TrainingSample
from gemma_keras.data.teaching import Teacher
from gemma_keras.data.tokens import Tokens, tokenise
from gemma_keras.errors import UserError
from gemma_keras.model.loaded import LONG_SOURCE, LoadedModel
from gemma_keras.model.network import Network
from gemma_keras.training.checkpoints import Checkpoints
from gemma_keras.training.trainer import Trainer

logger = logging.getLogger(__name__)

_ROWS, _SAMPLED_BATCHES = 4, 100
_UNMADE = object()


@dataclasses.dataclass
class State:
    """What a `Translator` knows beside its weights, kept apart so that Keras does not track it.

    Attributes:
        run: the model as the run that it was loaded from has it, if there is one.
        untuned_sums: the sum of each trainable weight as loaded, if the model was not tuned then.
        preprocessor: the attached layer. It is made when it is first asked for, unless it has been set.
        saved_config: what a `.keras` file says of the model, until its weights arrive.
        orders: the last few data sets that it made.
    """

    resources: Resources = dataclasses.field(default_factory=Resources)
    sample: TrainingSample = dataclasses.field(default_factory=TrainingSample)
    max_seq_len: int = DEFAULT_LENGTH
    run: LoadedModel | None = None
    untuned_sums: list[float] | None = None
    preprocessor: Any = _UNMADE
    saved_config: dict[str, Any] = dataclasses.field(default_factory=dict)
    orders: collections.deque[Order] = dataclasses.field(default_factory=lambda: collections.deque(maxlen=8))


class TextTrainer(Trainer):
    """Pairs in memory are packed. A `tf.data.Dataset` of text goes through `preprocessor`, a padded pair a row."""

    def __init__(self, network: Network, **kwargs: Any) -> None:
        super().__init__(network, **kwargs)
        self._state = State(untuned_sums=None if network is None or network.stored.tuned else self._sums())

    def _sums(self) -> list[float]:
        return [float(variable.value.sum(dtype="float32")) for variable in self.trainable_variables]

    def _loaded(self) -> LoadedModel:
        """Whether it is tuned is asked of the weights, which `fit`, a checkpoint or a user's own loop may change."""
        self.jax_state_sync()
        state = self._state
        tuned = state.untuned_sums is None or state.untuned_sums != self._sums()
        model = state.run or LoadedModel(
            network=self.network,
            tuned=tuned,
            long_source=state.sample.long_source() or LONG_SOURCE,
            decoding=state.sample.decoding if tuned else "greedy",
        )
        return dataclasses.replace(model, max_seq_len=state.max_seq_len, resources=state.resources)

    @property
    def preprocessor(self) -> Any:
        """A `TranslationPreprocessor` with this model's tokenizer and prompt. Its `sequence_length` is a row's."""
        if self._state.preprocessor is _UNMADE:
            self._state.preprocessor = TranslationPreprocessor._of(self.network.encoder, self._state.max_seq_len)
        return self._state.preprocessor

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "preprocessor":  # Keras would take it for a part of the model.
            self._state.preprocessor = value
        else:
            super().__setattr__(name, value)

    @property
    def _row_length(self) -> int:
        return getattr(self._state.preprocessor, "sequence_length", self._state.max_seq_len)

    def dataset(
        self,
        pairs: Pairs,
        *,
        batch_size: int | None = None,
        epochs: int = 1,
        steps: int | None = None,
        start_step: int = 0,
        max_seq_len: int | None = None,
        packing: bool = True,
        seed: int = 0,
        validation: bool = False,
        direction_temperature: float | None = None,
    ) -> tf.data.Dataset:
        """Batches of `(x, y, sample_weight)` for `fit` or `evaluate`. Over-long pairs are left out, and counted.

        Args:
            pairs: `(source, target)` tuples, or what `read_pairs` gives.
            batch_size: rows in an update, over all devices. Default: 4, or one for each DATA device.
            epochs: passes, each in a new order. To Keras they are one epoch.
            steps: updates in all; wins over `epochs`.
            start_step: skip this many updates, to resume.
            max_seq_len: tokens in a row. Default: the preprocessor's `sequence_length` if it was used, or 256.
            packing: several pairs a row.
            seed: fixes the order.
            validation: these pairs are not trained on, so a saved run should not remember them as seen.
            direction_temperature: as the flag. Validation pairs are never sampled up.
        """
        # The settings check the values, and turn NumPy's numbers into ones that a run's record can hold.
        attached = getattr(self._state.preprocessor, "sequence_length", DEFAULT_LENGTH)
        max_seq_len = PromptConfig(max_seq_len=max_seq_len).max_seq_len or int(attached)
        batch_size = TrainConfig(batch_size=batch_size, epochs=epochs, steps=steps, packing=packing).batch_size
        seed = DataConfig(seed=seed).seed
        if not isinstance(start_step, numbers.Integral) or start_step < 0:
            raise UserError(f"start_step must be a whole number of at least 0, not {start_step!r}.")
        lengths, parts = LengthFilter(max_seq_len), []
        pairs = as_pairs(pairs)
        self._check_languages(pairs)
        for batch in tokenise(pairs, self.network.encoder, self._renderer(pairs, max_seq_len, seed, validation)):
            kept, tokens, _ = lengths.apply(*batch)
            parts.append(tokens)
            if not validation:
                self._state.sample.add(kept)
                self._state.max_seq_len = max_seq_len
        lengths.report("validation" if validation else "training")
        placement = self.network.decoder.placement
        batch_size = batch_size or placement.whole_rows(_ROWS)
        placement.check_rows(batch_size)
        temperature = (
            1 if validation else TrainConfig(direction_temperature=direction_temperature).direction_temperature
        )
        rows = PackedRows(
            Tokens.join(parts),
            length=max_seq_len,
            packing=packing,
            seed=seed,
            temperature=temperature or DEFAULT_TEMPERATURE,
        )
        settings: dict[str, Any] = {
            "batch_size": batch_size,
            "max_seq_len": max_seq_len,
            "packing": packing,
            "seed": seed,
        }
        settings["pairs"] = f"{len(rows.tokens)} ({rows.tokens.fingerprint()[:12]})"
        settings |= {"direction_temperature": temperature} if self.network.template.other_directions else {}
        order = Order(rows, batch_size, start_step, steps or epochs * rows.plan.steps(batch_size), settings)
        self._state.orders.append(order)
        return order.dataset

    def _check_languages(self, pairs: list[Pair]) -> None:
        template = self.network.template
        known = {template.toward(direction).prefix for direction in template.directions}
        for pair in {pair[2:5]: pair for pair in pairs}.values():
            if template.other_directions and not (pair.source_lang and pair.target_lang):
                raise UserError("With several directions, each pair must be a Pair that names its two languages.")
            if (prefix := template.for_pair(pair).prefix) not in known:
                raise UserError(
                    f"These pairs call for the prefix {prefix!r}, and the model translates with "
                    f"{template.prefix!r}. Pass load() their target_lang, or a prefix ('' for whole prompts)."
                )

    def _renderer(self, pairs: list[Pair], max_seq_len: int, seed: int, validation: bool) -> Callable[[Pair], str]:
        """Puts matches and terms in the prompts. Pairs that are trained on join the memory."""
        state, encoder = self._state, self.network.encoder
        if validation:
            return state.resources.renderer(encoder, max_seq_len)
        if encoder.template.matches:
            state.resources = state.resources.extended(*encoder.template.directions, memory=pairs)
        return Teacher(state.resources, lambda: pairs, encoder, max_seq_len, seed).render

    def fit(self, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        """As `keras.Model.fit`, and also on text. Each epoch has a new order.

        With pairs, `batch_size` counts rows, a `Checkpoints` callback resumes by itself, and `max_seq_len`, `packing`,
        `seed` and `direction_temperature` are as for `dataset`.
        """
        rows: dict[str, Any] = {
            name: kwargs.pop(name)
            for name in ("max_seq_len", "packing", "seed", "direction_temperature")
            if name in kwargs
        }
        given = _by_name(keras.Model.fit, args, kwargs)
        if not self.compiled:
            self.compile()
        pairs, batch_size = given_pairs(given.get("x"), given.get("y")), given.get("batch_size")
        if pairs is not None:
            if share := given.pop("validation_split", 0):  # As in Keras, the last ones are held out.
                kept = int(len(pairs) * (1 - share))
                pairs, given["validation_data"] = pairs[:kept], given.get("validation_data") or pairs[kept:]
            given |= {"x": pairs, "y": None}
        given = self._batched(given, rows, validation=False)
        order = None
        if pairs is not None or (given.get("epochs", 1) > 1 and not given.get("steps_per_epoch")):
            order = orders.find(given.get("x"), self._state.orders)
        if order and given.get("steps_per_epoch"):
            order = dataclasses.replace(order, end_step=given["steps_per_epoch"])
        start = self._first_step(given, order, resumes=pairs is not None)
        around: Sequence[keras.callbacks.Callback] = []
        if order:
            given["x"], arguments, around = order.in_epochs(start, given.get("epochs", 1))
            given |= arguments
        held_out = self._batch_validation_data(given, batch_size, rows)
        if not isinstance(given.get("callbacks"), keras.callbacks.CallbackList):
            given["callbacks"] = [*around[:1], *scores.arranged(_callbacks(given), held_out), *around[1:]]
        return super().fit(**given)

    def _first_step(self, given: dict[str, Any], order: Order | None, *, resumes: bool) -> int:
        """Where in its `order` a `fit` begins. Unless it `resumes` by itself, its data must suit what was restored."""
        epoch = given.get("initial_epoch", 0)
        start = order.start_step + epoch * (order.end_step - order.start_step) if order else 0
        for callback in (each for each in _callbacks(given) if isinstance(each, Checkpoints)):
            if order and resumes:
                start = callback._steps_into(self, order.settings) or start
            else:
                settings = orders.recognise(given.get("x"), self._state.orders, callback._restored_step, epoch)
                callback._expect(self, settings)
        return start

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.evaluate`, and also on text."""
        return super().evaluate(**self._batched(_by_name(keras.Model.evaluate, args, kwargs), {}, validation=True))

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.predict`, and also on sources or pairs. It gives logits; `translate` gives text."""
        given = _by_name(keras.Model.predict, args, kwargs)
        if holds_text(x := given["x"]):
            x = [x] if isinstance(x, str) else x
            if isinstance(x, Mapping) or not isinstance(x[0], str):
                x = {name: [getattr(pair, name) for pair in as_pairs(x)] for name in ("source", "target")}
            x = tf.data.Dataset.from_tensor_slices(x if isinstance(x, dict) else list(x))
        if (texts := text_batches(x, given.get("batch_size") or _ROWS)) is not None:
            layer = self._attached()
            prepare = (
                layer if "target" in texts.element_spec else lambda batch: layer.generate_preprocess(batch["source"])
            )
            given |= {"x": texts.map(tf.autograph.experimental.do_not_convert(prepare)), "batch_size": None}
        return super().predict(**given)

    def _batch_validation_data(
        self, given: dict[str, Any], batch_size: int | None, rows: dict[str, Any]
    ) -> list[Pair] | None:
        """Turns `fit`'s validation data into batches, and returns its pairs if it was text in memory."""
        data = given.get("validation_data")
        two_columns = isinstance(data, tuple) and len(data) == 2 and is_column(data[0])
        pairs = given_pairs(*data) if two_columns else given_pairs(data)  # type: ignore[misc]
        if pairs is not None:
            given["validation_data"] = data = pairs or None
        own = {"x": data, "batch_size": given.get("validation_batch_size") or batch_size}
        if (batches := self._batched(own, rows, validation=True)["x"]) is not data:
            given |= {"validation_data": batches, "validation_batch_size": None}
        return pairs

    def _batched(self, given: dict[str, Any], options: dict[str, Any], *, validation: bool) -> dict[str, Any]:
        """Keras's arguments, with any text in `x` and `y` turned into batches."""
        x, batch_size = given.get("x"), given.get("batch_size")
        if (pairs := given_pairs(x, given.get("y"))) is not None:
            if not self.compiled:
                self.compile()
            options = options | {"max_seq_len": options.get("max_seq_len") or self._row_length}
            x = self.dataset(pairs, batch_size=batch_size, validation=validation, **options)
        elif (texts := text_batches(x, batch_size or self.network.decoder.placement.whole_rows(_ROWS))) is not None:
            if "target" not in texts.element_spec:
                raise UserError('This data set has only sources. Give {"source": ..., "target": ...} or such tuples.')
            x = texts.map(tf.autograph.experimental.do_not_convert(functools.partial(_fitting, self._attached())))
            self._sample(texts, validation=validation)
        else:
            return given
        return given | {"x": x, "y": None, "batch_size": None}

    def _sample(self, texts: tf.data.Dataset, *, validation: bool) -> None:
        """Takes note of a data set's first pairs, as `dataset` does of all."""
        pairs: list[Pair] = []
        for batch in texts.take(_SAMPLED_BATCHES).as_numpy_iterator():
            pairs += as_pairs(zip(*(map(bytes.decode, batch[name]) for name in ("source", "target")), strict=True))
        lengths = LengthFilter(self._row_length)
        for tokenised in tokenise(pairs, self.network.encoder):
            lengths.apply(*tokenised)
        lengths.report("sampled validation" if validation else "sampled training")
        if not validation:
            self._state.sample.add(pairs)
            self._state.max_seq_len = self._row_length

    def _attached(self) -> Any:
        template = self.network.template
        if self.preprocessor is None or template.terms or template.other_directions:
            raise UserError(
                "Text in tf.data needs model.preprocessor, which knows no matches, terms or further directions. "
                "Pass a list of pairs."
            )
        return self.preprocessor


def _callbacks(given: dict[str, Any]) -> list[Any]:
    return keras.tree.flatten(given.get("callbacks") or [])


def _by_name(method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call to one of Keras's methods, all by name."""
    given = dict(zip(list(inspect.signature(method).parameters)[1:], args, strict=False)) | kwargs
    return given | {name: refuse_generated_text(given[name]) for name in ("x", "validation_data") if name in given}


def _fitting(layer: TranslationPreprocessor, texts: dict[str, tf.Tensor]) -> Any:
    """The layer's batch, in which a pair that is too long keeps its row, empty and with no weight."""
    fits = layer.fits(texts)
    x, y, weights = layer({name: tf.where(fits, text, "") for name, text in texts.items()})
    return x, y, weights * tf.cast(fits, weights.dtype)[:, None]
