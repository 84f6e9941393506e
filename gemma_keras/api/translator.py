"""The model that users hold: Keras's `compile` and `fit`, with pairs in and translations out."""

import collections
import dataclasses
import logging
import numbers
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, overload

import keras
import keras_hub
import tensorflow as tf

from gemma_keras import runs, storage
from gemma_keras.api.orders import Order, recognise
from gemma_keras.config import DEFAULT_LENGTH, DataConfig, DecodeConfig, PromptConfig, TrainConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.lengths import LengthFilter
from gemma_keras.data.pipeline import PackedRows
from gemma_keras.data.resources import Entries, Resources
from gemma_keras.data.sample import TrainingSample
from gemma_keras.data.teaching import Teacher
from gemma_keras.data.tokens import Tokens, tokenise
from gemma_keras.errors import UserError
from gemma_keras.formats import run_folder
from gemma_keras.inference.translation import Pipeline, Problem
from gemma_keras.model import sharding
from gemma_keras.model.loaded import LONG_SOURCE, LoadedModel
from gemma_keras.model.network import Network
from gemma_keras.text.languages import choose_directions, only_direction
from gemma_keras.training.checkpoints import Checkpoints
from gemma_keras.training.trainer import Trainer

logger = logging.getLogger(__name__)
Pairs = Iterable[Pair | Sequence[str]]


def as_pairs(pairs: Pairs) -> list[Pair]:
    result = list(pairs)
    for pair in result:
        two_texts = isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(text, str) for text in pair)
        if not isinstance(pair, Pair) and not two_texts:
            raise UserError(f"Each pair must be a (source, target) tuple of strings, not {pair!r:.200}.")
    return [pair if isinstance(pair, Pair) else Pair(pair[0], pair[1]) for pair in result]


@dataclasses.dataclass
class _State:
    """What a `Translator` knows beside its weights, kept apart so that Keras does not track it.

    Attributes:
        run: the model as the run that it was loaded from has it, if there is one.
        untuned_sums: the sum of each trainable weight as loaded, if the model was not tuned then.
        orders: the last few data sets that it made.
    """

    resources: Resources
    sample: TrainingSample = dataclasses.field(default_factory=TrainingSample)
    max_seq_len: int = DEFAULT_LENGTH
    run: LoadedModel | None = None
    untuned_sums: list[float] | None = None
    orders: collections.deque[Order] = dataclasses.field(default_factory=lambda: collections.deque(maxlen=8))


class Translator(Trainer):
    """A Gemma model to fine-tune and to translate with. Get one from `gemma_keras.load`."""

    def __init__(self, network: Network, **kwargs: Any) -> None:
        super().__init__(network, **kwargs)
        self._state = _State(Resources(), untuned_sums=None if network.stored.tuned else self._sums())

    @classmethod
    def _of_run(cls, loaded: LoadedModel, run: runs.Run) -> Self:
        """A saved run's model, with what the run knows of its training text."""
        record, sources = run.record(), run.array(runs.SOURCES)
        examples = [Pair(*each)._replace(whole_prompt=not record.translation) for each in record.examples]  # type: ignore[arg-type]
        sample = TrainingSample(examples, [] if sources is None else [sources])
        model = cls(loaded.network)
        model._state = _State(loaded.resources, sample, loaded.max_seq_len, loaded)
        return model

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
    def backbone(self) -> keras_hub.models.Backbone:
        """KerasHub's backbone, which holds the base weights. Adapters are kept beside it."""
        return self.network.backbone

    def dataset(
        self,
        pairs: Pairs,
        *,
        batch_size: int | None = None,
        epochs: int = 1,
        steps: int | None = None,
        start_step: int = 0,
        max_seq_len: int = DEFAULT_LENGTH,
        packing: bool = True,
        seed: int = 0,
        validation: bool = False,
    ) -> tf.data.Dataset:
        """Batches of `(x, y, sample_weight)` for `fit` or `evaluate`. Over-long pairs are left out, and counted.

        Args:
            pairs: `(source, target)` tuples, or what `read_pairs` gives.
            batch_size: rows in an update, over all devices. Default: 4, or one for each DATA device.
            epochs: passes, each in a new order. Keras's own `fit(epochs=...)` would repeat one order.
            steps: updates in all; wins over `epochs`.
            start_step: skip this many updates, to resume.
            max_seq_len: tokens in a row.
            packing: several pairs a row.
            seed: fixes the order.
            validation: these pairs are not trained on, so a saved run should not remember them as seen.
        """
        # The settings check the values, and turn NumPy's numbers into ones that a run's record can hold.
        max_seq_len = PromptConfig(max_seq_len=max_seq_len).max_seq_len or DEFAULT_LENGTH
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
        batch_size = batch_size or placement.whole_rows(4)
        placement.check_rows(batch_size)
        rows = PackedRows(Tokens.join(parts), length=max_seq_len, packing=packing, seed=seed)
        settings: dict[str, Any] = {
            "batch_size": batch_size,
            "max_seq_len": max_seq_len,
            "packing": packing,
            "seed": seed,
        }
        settings["pairs"] = f"{len(rows.tokens)} ({rows.tokens.fingerprint()[:12]})"
        order = Order(rows, batch_size, start_step, settings)
        self._state.orders.append(order)
        return order.batches(start_step, steps or epochs * rows.plan.steps(batch_size))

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

    def fit(self, x: Any = None, *args: Any, callbacks: Any = None, **kwargs: Any) -> keras.callbacks.History:
        """As `keras.Model.fit`. A run that `Checkpoints` restored must go on with its own data, from its own step."""
        for callback in keras.tree.flatten(callbacks):
            if isinstance(callback, Checkpoints) and self.compiled:
                step, epoch = callback._restored_step, kwargs.get("initial_epoch", 0)
                callback._expect(self, recognise(x, self._state.orders, step, epoch))
        return super().fit(x, *args, callbacks=callbacks, **kwargs)

    @overload
    def translate(self, sources: str, **options: Any) -> str: ...
    @overload
    def translate(self, sources: Iterable[str], **options: Any) -> list[str]: ...
    def translate(
        self,
        sources: str | Iterable[str],
        *,
        source_lang: str | None = None,
        target_lang: str | None = None,
        glossary: Entries = None,
        memory: Entries = None,
        **decoding: Any,
    ) -> str | list[str]:
        """A translation for a source, or for each, as the `translate` command gives it.

        Args:
            source_lang, target_lang: the direction, for a model that has several.
            glossary: terms to obey, in place of those given to `load`: a file's name, a dict or pairs.
            memory: more pairs to draw matches from, in the same forms.
            decoding: the decoding flags, such as `decoding="beam"`.
        """
        model, config = self._loaded(), DecodeConfig(**decoding)
        prompt, template = PromptConfig(source_lang=source_lang, target_lang=target_lang), self.network.template
        if not (source_lang or target_lang):
            direction = only_direction(model.directions)
        elif model.tuned or not template.names_language:
            direction = only_direction(template.directions_for(prompt, "This model"))
        else:
            direction = only_direction(choose_directions(prompt, template.directions))
        resources = model.resources.extended(direction, memory=memory, glossary=glossary)
        pipeline = Pipeline(dataclasses.replace(model, resources=resources, asked=[direction]), config)
        results = pipeline.translate([sources] if isinstance(sources, str) else list(sources))
        for problem in Problem:
            if found := [str(index) for index, result in enumerate(results) if problem in result.problems]:
                shown = ", ".join(found[:10]) + ", ..." * (len(found) > 10)
                logger.warning("%d of %d outputs %s (index %s).", len(found), len(results), problem.value, shown)
        return results[0].text if isinstance(sources, str) else [result.text for result in results]

    def save(self, filepath: str | os.PathLike[str], overwrite: bool = True) -> None:
        """Writes a run folder, which `gemma_keras.load` and the translate, evaluate and export commands take.

        It is a folder whatever its name: a `.keras` archive would copy gigabytes of frozen base beside the adapters.
        """
        self.jax_state_sync()
        run = runs.Run(storage.absolute(os.fspath(filepath)))
        if run.exists() and (run.record().settings or not overwrite):
            raise UserError(f"{run.location} holds a run that this would overwrite. Choose another folder.")
        run.check_free(self.network.stored.location)
        if self.network.template.matches:
            run.memory_file().check()
        steps = int(self.optimizer.iterations.value) if self.compiled and self.optimizer else 0
        record = run_folder.describe(self.network, self._state.sample, max_seq_len=self._state.max_seq_len, seed=0)
        model = self._loaded()
        record = dataclasses.replace(record, decoding=model.decoding, long_source=model.long_source)
        weights = self.network.trained_on_host()
        if sharding.is_leader():
            if not run.exists():  # So that a save that is cut off leaves a folder that the next one knows as ours.
                run.write_record(record)
            run_folder.write_base_files(run, self.network, self._state.sample, model.resources)
            run.write_weights(runs.WEIGHTS, weights, step=steps)
            run.write_record(dataclasses.replace(record, steps=steps, finished=True))
