"""The encoder as a KerasHub preprocessor layer, for use with a stock model."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

import keras
import keras_hub
import tensorflow as tf

from gemma_keras import keras_internals
from gemma_keras.config import DEFAULT_LENGTH, PromptConfig
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.template import Template
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.text.languages import choose_directions, only_direction

Texts = Mapping[str, Any]


@keras.saving.register_keras_serializable(package="gemma_keras")
class TranslationPreprocessor(keras_internals.OpensAnyGemmaPreset, keras_hub.models.GemmaCausalLMPreprocessor):
    """KerasHub's Gemma preprocessor, for `{"source": ..., "target": ...}` and with the loss on the target only.

    It gives `(x, y, sample_weight)` for one pair or a batch, inside `tf.data.Dataset.map` or out of it. A pair that
    is longer than `sequence_length` is an error, never cut: leave those out with `dataset.filter(layer.fits)`.

    Args:
        tokenizer: a KerasHub Gemma tokenizer of any generation.
        prefix: text before the source. The default asks for a translation into `target_lang`.
        suffix: text after the source.
        target_lang: a language tag or name.
        template: `plain`, or `chat` for Gemma's turn format.
        sequence_length: tokens in a row.
    """

    # With Gemma's backbone here, KerasHub's own `Preprocessor.from_preset` would now and then return this class.
    backbone_cls = None

    def __init__(
        self,
        tokenizer: keras_hub.tokenizers.SentencePieceTokenizer,
        prefix: str | None = None,
        suffix: str | None = None,
        target_lang: str = "fr",
        template: str = "plain",
        sequence_length: int = DEFAULT_LENGTH,
        **kwargs: Any,
    ) -> None:
        super().__init__(tokenizer=tokenizer, sequence_length=sequence_length, **kwargs)
        self._prompt = PromptConfig(prefix=prefix, suffix=suffix, target_lang=target_lang, template=template)
        only_direction(choose_directions(self._prompt))
        self.built = True

    @classmethod
    def _of(cls, encoder: Encoder, sequence_length: int) -> Self:
        """The layer that prompts just as `encoder` does."""
        own = encoder.template
        layer = cls(encoder.vocabulary.tokenizer, own.prefix, own.suffix, own.target_lang, own.style, sequence_length)
        layer._encoder = encoder
        return layer

    @functools.cached_property
    def _encoder(self) -> Encoder:
        # A saved layer gets its tokenizer's file only after it is made, and the first use may be inside a trace.
        with tf.init_scope():
            vocabulary = Vocabulary(self.tokenizer.proto)
            return Encoder(vocabulary, Template.choose(self._prompt, vocabulary, chat=False))

    def call(self, x: Texts, y: None = None, sample_weight: None = None, sequence_length: int | None = None) -> Any:
        length = sequence_length or self.sequence_length

        def rows(x: Texts) -> Any:
            tokens, mask = self._encode(x)
            tf.debugging.assert_less_equal(
                tokens.row_lengths(),
                tf.constant(length, tf.int64),
                "A pair is longer than sequence_length. Raise it, or use dataset.filter(preprocessor.fits).",
            )
            shape = [None, length + 1]
            ids = tokens.to_tensor(self._encoder.vocabulary.pad, shape=shape)
            inputs = {"token_ids": ids[:, :-1], "padding_mask": tf.sequence_mask(tokens.row_lengths(), length)}
            return inputs, ids[:, 1:], tf.cast(mask.to_tensor(shape=shape)[:, 1:], tf.float32)

        return _apply(rows, x)

    def fits(self, x: Texts) -> tf.Tensor:
        """Whether a pair fits in `sequence_length`."""
        return _apply(lambda x: self._encode(x)[0].row_lengths() <= self.sequence_length, x)

    def generate_preprocess(self, x: Any, sequence_length: int | None = None) -> dict[str, Any]:
        """The training prompt for each source, as a stock `CausalLM.generate` takes it."""
        length = sequence_length or self.sequence_length

        def rows(x: Texts) -> dict[str, tf.Tensor]:
            tokens = self._encoder.prompts(x["source"])
            tf.debugging.assert_less(
                tokens.row_lengths(), tf.constant(length, tf.int64), "A prompt leaves no room. Raise max_length."
            )
            ids = tokens.to_tensor(self._encoder.vocabulary.pad, shape=[None, length])
            return {"token_ids": ids, "padding_mask": tf.sequence_mask(tokens.row_lengths(), length)}

        return _apply(rows, {"source": x})

    def get_config(self) -> dict[str, Any]:
        prompt = dataclasses.asdict(self._prompt)
        return super().get_config() | {name: prompt[name] for name in ("prefix", "suffix", "target_lang", "template")}

    def _encode(self, x: Texts) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        return self._encoder.pairs(x["source"], x["target"])


def _apply(function: Callable[[Texts], Any], x: Texts) -> Any:
    """Runs a function of batches on one pair or a batch, always as a graph, where the tokenizer gives tensors."""
    texts = {key: tf.convert_to_tensor(x[key], tf.string) for key in ("source", "target") if key in x}
    batch = {key: tf.reshape(value, [-1]) for key, value in texts.items()}
    try:
        result = (tf.function(function, autograph=False) if tf.executing_eagerly() else function)(batch)
    except tf.errors.InvalidArgumentError as error:  # Outside tf.data, Keras would drop this kind's message.
        raise UserError(error.message.partition("assertion failed: [")[2].partition("]")[0] or error.message) from None
    if texts["source"].shape.rank == 0:
        result = tf.nest.map_structure(lambda value: value[0], result)
    return tf.nest.map_structure(lambda value: value.numpy(), result) if tf.executing_eagerly() else result
