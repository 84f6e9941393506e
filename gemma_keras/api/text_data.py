"""The part of a `Translator` that turns text into batches, and remembers what it was trained on."""

import dataclasses
import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gemma_keras.api.inputs import Pairs, as_pairs, tidied
from gemma_keras.api.orders import Order
from gemma_keras.api.state import UNMADE, TranslatorState
from gemma_keras.config import DEFAULT_LENGTH, DataConfig, PromptConfig, TrainConfig
from gemma_keras.corpus import checks
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.sampling import sample_of
from gemma_keras.data.lengths import LengthFilter
from gemma_keras.data.preparation import Preparation
from gemma_keras.data.preprocessor import TranslationPreprocessor
from gemma_keras.data.sample import TrainingSample, source_hashes
from gemma_keras.data.tokens import Tokens, tokenise
from gemma_keras.data.training_set import TrainingSet
from gemma_keras.errors import UserError
from gemma_keras.formats import run_folder
from gemma_keras.model import devices
from gemma_keras.model.loaded import LONG_SOURCE, LoadedModel
from gemma_keras.model.network import Network
from gemma_keras.text.languages import spell_directions
from gemma_keras.training.batches import ROWS_AN_UPDATE, Batches
from gemma_keras.training.trainer import Trainer

_PAIRS_READ_AT_ONCE = 16_384


@dataclasses.dataclass(frozen=True)
class RowOptions:
    """How pairs become batches. The fields are the flags' namesakes, but `batch_size` counts a whole update's rows."""

    max_seq_len: int
    batch_size: int | None = None
    packing: bool = True
    seed: int = 0
    direction_temperature: float | None = None
    force: bool = False

    def checked(self) -> "RowOptions":
        """The settings check each value, and turn NumPy's numbers into ones that a run's record can hold."""
        training = TrainConfig(
            batch_size=self.batch_size, packing=self.packing, direction_temperature=self.direction_temperature
        )
        data, length = (
            DataConfig(seed=self.seed, force=self.force),
            PromptConfig(max_seq_len=self.max_seq_len).max_seq_len,
        )
        assert length is not None
        return RowOptions(
            length, training.batch_size, training.packing, data.seed, training.direction_temperature, data.force
        )


class TextData(Trainer):
    """Pairs in memory are packed. A `tf.data.Dataset` of text goes through `preprocessor`, a padded pair a row."""

    def __init__(self, network: Network, **kwargs: Any) -> None:
        super().__init__(network, **kwargs)
        self._state = TranslatorState(untuned_sums=None if network is None or network.stored.tuned else self._sums())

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
            decoding=run_folder.default_search(self.network.template, state.sample) if tuned else "greedy",
        )
        return dataclasses.replace(model, max_seq_len=state.max_seq_len, resources=state.resources)

    @property
    def preprocessor(self) -> Any:
        """A `TranslationPreprocessor` with this model's tokenizer and prompt. Its `sequence_length` is a row's."""
        if self._state.preprocessor is UNMADE:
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

    @property
    def _resumes_version_2(self) -> bool:
        """Such a checkpoint's pairs were trained on as they were given: unstripped, and beside validation pairs."""
        return self.restored.get("format_version") == 2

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
        force: bool = False,
    ) -> tf.data.Dataset:
        """Batches of `(x, y, sample_weight)` for `fit` or `evaluate`. Over-long pairs are left out, and counted.

        Args:
            pairs: `(source, target)` tuples, or what `read_pairs` gives.
            batch_size: rows in an update, over all devices. Default: that of `train`.
            epochs: passes, each in a new order. To Keras they are one epoch.
            steps: updates in all; wins over `epochs`.
            start_step: skip this many updates, to resume.
            max_seq_len: tokens in a row. Default: the preprocessor's `sequence_length` if it was used, or 256.
            packing: several pairs a row.
            seed: fixes the order.
            validation: these pairs are not trained on, so the model does not remember them as seen.
            direction_temperature: as the flag. Validation pairs are never sampled up.
            force: go on with pairs that are mostly swapped, copied, garbled, too long or in another language.
        """
        if max_seq_len is None:
            max_seq_len = getattr(self._state.preprocessor, "sequence_length", DEFAULT_LENGTH)
        options = RowOptions(max_seq_len, batch_size, packing, seed, direction_temperature, force).checked()
        length = TrainConfig(epochs=epochs, steps=steps)
        if not isinstance(start_step, numbers.Integral) or start_step < 0:
            raise UserError(f"start_step must be a whole number of at least 0, not {start_step!r}.")
        if validation:
            batches = self._validation_batches(self._validation_tokens(as_pairs(pairs), options), options)
        else:
            batches = self._batches(
                self._training_set(as_pairs(pairs), [], options).train, options, by_epochs=not steps
            )
        order = Order(batches, start_step, length.steps or (length.epochs or 1) * batches.steps_an_epoch)
        self._state.orders.append(order)
        return order.dataset

    def _training_set(
        self, train: list[Pair], validation: list[Pair], options: RowOptions, *, is_split: bool = False
    ) -> TrainingSet:
        """The pairs as `train` prepares them. The model takes note of them, for `translate`, `compare` and `save`.

        `is_split` says that the validation pairs were held out of the training data.
        """
        state = self._state
        self._decide_task(train)
        train, validation = self._checked_pairs(train), self._checked_pairs(validation)
        # Pairs that were held out of the training files belong in the memory. Those of a test file do not.
        files = {pair.origin.rpartition(":")[0] for pair in train if pair.origin}
        confirmed = train + [pair for pair in validation if is_split or pair.origin.rpartition(":")[0] in files]
        preparation = Preparation(
            train=lambda: train,
            validation=lambda: validation,
            confirmed=lambda: confirmed,
            encoder=self.network.encoder,
            resources=state.resources,
            max_seq_len=options.max_seq_len,
            seed=options.seed,
            force=options.force or self._resumes_version_2,
        )
        found = TrainingSet.from_pairs(preparation)
        suspect = checks.count_suspects(list(map(found.template.with_languages, train + validation)))
        state.data = dataclasses.replace(found, suspect=suspect if found.template.translates else 0).facts()
        state.resources, state.sample = found.resources, state.sample.joined(found.sample)
        state.max_seq_len = options.max_seq_len
        return found

    def _validation_tokens(self, pairs: list[Pair], options: RowOptions) -> Tokens:
        pairs, encoder = self._checked_pairs(pairs), self.network.encoder
        render = self._state.resources.without(pair.source for pair in pairs).renderer(encoder, options.max_seq_len)
        lengths = LengthFilter(options.max_seq_len, "validation", force=True)
        return Tokens.join([tokens for _, tokens in lengths.that_fit(tokenise(pairs, encoder, render))])

    def _batches(self, tokens: Tokens, options: RowOptions, *, by_epochs: bool) -> Batches:
        """Batches to train on. A resumed run keeps its size on another machine.

        `by_epochs`: the run's length is not given in steps, so that smaller batches give it more updates.
        """
        may_shrink = by_epochs and bool(self.network.lora)
        size = options.batch_size or self.restored.get(ROWS_AN_UPDATE)
        return self._sized(tokens, options, lambda rows: size or self._usual_batch_size(rows, may_shrink=may_shrink))

    def _validation_batches(self, tokens: Tokens, options: RowOptions) -> Batches:
        unsampled = dataclasses.replace(options, direction_temperature=1)
        return self._sized(tokens, unsampled, lambda rows: options.batch_size or self._usual_batch_size(rows))

    def _sized(self, tokens: Tokens, options: RowOptions, size: Callable[[int], int]) -> Batches:
        batches = Batches(
            tokens,
            size,
            max_seq_len=options.max_seq_len,
            packing=options.packing,
            seed=options.seed,
            temperature=options.direction_temperature,
        )
        self.network.decoder.placement.check_rows(batches.rows_an_update)
        return batches

    def _default_batch_size(self) -> int:
        """For text in `tf.data`, whose rows are not counted."""
        return self.restored.get(ROWS_AN_UPDATE) or self._usual_batch_size(0)

    def _usual_batch_size(self, rows: int, *, may_shrink: bool = False) -> int:
        """That of `train`, for an epoch of this many rows."""
        decoder = self.network.decoder
        replicas, accelerated = decoder.placement.size(decoder.placement.data), decoder.kernels.accelerated
        default = devices.default_batch_size(replicas, rows, accelerated=accelerated, may_shrink=may_shrink)
        return default * self.accumulation_steps

    def _decide_task(self, pairs: Sequence[Pair]) -> None:
        if self._state.task_is_open and pairs:
            self._state.task_is_open = False
            template = self.network.template
            if not template.translates:
                self.network.prompt_with(template.for_data(sample_of(pairs)))

    def _checked_pairs(self, pairs: list[Pair]) -> list[Pair]:
        """The pairs as the readers would give them."""
        self._check_languages(pairs)
        return pairs if self._resumes_version_2 else tidied(pairs, strip=self._strips)

    def _check_languages(self, pairs: list[Pair]) -> None:
        template = self.network.template
        known = {template.toward(direction).prefix for direction in template.directions}
        for pair in {(pair.direction, pair.whole_prompt): pair for pair in pairs}.values():
            if template.other_directions and not all(pair.direction):
                raise UserError("With several directions, each pair must be a Pair that names its two languages.")
            prefix, direction = template.for_pair(pair).prefix, template.direction_of(pair)
            if prefix not in known:
                raise UserError(
                    f"These pairs call for the prefix {prefix!r}, and the model translates with "
                    f"{template.prefix!r}. Pass load() their target_lang, or a prefix ('' for whole prompts)."
                )
            checked = template.translates and not pair.whole_prompt and not self._resumes_version_2
            if checked and not template.serving(direction):
                raise UserError(
                    f"These pairs are {direction}, and the model translates {spell_directions(template.directions)}. "
                    "Pass load() their source_lang and target_lang."
                )

    @property
    def _strips(self) -> bool:
        """With no prefix and another task than translation, each source is a whole prompt, and its spaces are text."""
        return bool(self.network.template.prefix) or self.network.template.translates

    def _text_rows(
        self, texts: tf.data.Dataset, *, validation: bool, steps: int | None, force: bool = False
    ) -> tf.data.Dataset:
        """Batches of text as the preprocessor's rows. The first `steps` are read once ahead, to check and note them."""
        if "target" not in texts.element_spec:
            raise UserError('This data set has only sources. Give {"source": ..., "target": ...} or such tuples.')
        layer = self._attached()
        if steps or texts.cardinality() != tf.data.INFINITE_CARDINALITY:
            sample = _sample_of(texts.take(steps or -1))
            options = RowOptions(self._row_length, force=force)
            if validation:
                self._validation_tokens(list(sample.pairs), options)
            else:
                self._training_set(list(sample.pairs), [], options)
                self._state.sample = self._state.sample.joined(dataclasses.replace(sample, pairs=()))
                self._state.data["train_pairs"] = len(sample.sources)
        if not validation and steps:  # A shuffled stream gives `fit` other pairs than it gave the sample.
            texts = texts.map(tf.autograph.experimental.do_not_convert(self._noting_sources))
        rows = functools.partial(_rows, layer, strip=self._strips)
        return texts.map(tf.autograph.experimental.do_not_convert(rows))

    def _noting_sources(self, texts: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        def note(sources: np.ndarray) -> np.ndarray:
            self._state.streamed.update(map(bytes.decode, sources))
            return sources

        noted = tf.numpy_function(note, [texts["source"]], tf.string)
        return texts | {"source": tf.ensure_shape(noted, texts["source"].shape)}

    def _sample(self) -> TrainingSample:
        """Of all the text that the model was given to train on."""
        state = self._state
        if streamed := list(state.streamed):
            state.streamed.difference_update(streamed)
            state.sample = state.sample.joined(TrainingSample((), source_hashes(streamed), state.sample.seed))
        return state.sample

    def _attached(self) -> Any:
        template = self.network.template
        if self.preprocessor is None or template.terms or template.other_directions:
            raise UserError(
                "Text in tf.data needs model.preprocessor, which knows no matches, terms or further directions. "
                "Pass a list of pairs."
            )
        return self.preprocessor


def _sample_of(texts: tf.data.Dataset) -> TrainingSample:
    """Reads batches of text to their end, without holding them all in memory."""
    sample = TrainingSample()
    for batch in texts.rebatch(_PAIRS_READ_AT_ONCE).as_numpy_iterator():
        sides = (map(bytes.decode, batch[name]) for name in ("source", "target"))
        sample = sample.extended(list(map(Pair, *sides)))
    return sample


def _rows(layer: TranslationPreprocessor, texts: dict[str, tf.Tensor], *, strip: bool) -> Any:
    """The layer's batch. A pair that is too long or has an empty side keeps its row, empty and with no weight."""
    stripped = {name: tf.strings.strip(text) for name, text in texts.items()}
    texts = stripped if strip else texts
    counts = layer.fits(texts) & (stripped["source"] != "") & (stripped["target"] != "")
    x, y, weights = layer({name: tf.where(counts, text, "") for name, text in texts.items()})
    return x, y, weights * tf.cast(counts, weights.dtype)[:, None]
