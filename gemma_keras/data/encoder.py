"""The one encoder, for preprocessing, `fit` and translation."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gemma_keras.data.template import Template
from gemma_keras.data.vocabulary import Vocabulary

if TYPE_CHECKING:
    import tensorflow as tf


class Encoder:
    """Turns text into token ids: with TensorFlow ops only for training, and with no TensorFlow for translating.

    ```
    tokens       <bos> Translate this into French : \\n Hello . \\n Bonjour . <eos>
    target_mask    0       0      0    0     0    0  0   0   0  0    1    1   1
    ```
    """

    def __init__(self, vocabulary: Vocabulary, template: Template) -> None:
        self.vocabulary = vocabulary
        self.template = template
        self.stop = vocabulary.special_id(template.stop_token)
        # A special token is a boundary that no merge crosses, so only the text that touches the source has to be
        # tokenised with it. The rest of the template becomes ids once.
        *self._head_parts, self._lead = vocabulary.split(template.opening + template.prefix)
        self._trail, *self._tail_parts = vocabulary.split(template.suffix + template.closing)

    @functools.cached_property
    def _head_and_tail(self) -> tuple[list[int], list[int]]:
        """Made on first use, since training on a prepared set needs no tokenizer."""
        head, tail = self._template_ids(self._head_parts), self._template_ids(["", *self._tail_parts])
        return [self.vocabulary.bos, *head], tail

    def prompts(self, sources: tf.Tensor, prefixes: tf.Tensor | None = None) -> tf.RaggedTensor:
        """`[batch]` strings to `[batch, (length)]` ids. `prefixes` are those of `Template.prefix_for`."""
        from gemma_keras.data import by_word

        head, tail = self._head_and_tail
        return _surround(head, by_word.tokenize(self.vocabulary, self._text(sources, prefixes)), tail)

    def pairs(
        self, sources: tf.Tensor, targets: tf.Tensor, prefixes: tf.Tensor | None = None
    ) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """`[batch]` strings to tokens and target mask, each `[batch, (length)]`."""
        import tensorflow as tf

        from gemma_keras.data import by_word

        prompts = self.prompts(sources, prefixes)
        answers = _surround([], by_word.tokenize(self.vocabulary, targets), [self.stop])
        mask = tf.concat([tf.zeros_like(prompts, tf.int8), tf.ones_like(answers, tf.int8)], axis=1)
        return tf.concat([prompts, answers], axis=1), mask

    def prompt_lists(self, sources: Sequence[str], prefixes: Sequence[str] | None = None) -> list[list[int]]:
        """The same ids as `prompts`."""
        head, tail = self._head_and_tail
        texts = map(self._text, sources, prefixes or [self.template.prefix] * len(sources))
        return [[*head, *self.vocabulary.encode(text), *tail] for text in texts]

    def _text(self, source: Any, prefix: Any) -> Any:
        """What is tokenised as text, for strings or for tensors of them."""
        lead = self._lead
        if prefix is not None and self.template.names_language:
            lead = lead.removesuffix(self.template.prefix) + prefix
        return lead + source + self._trail

    def _template_ids(self, parts: list[str]) -> list[int]:
        ids: list[int] = []
        for place, part in enumerate(parts):
            ids += [self.vocabulary.special[part]] if place % 2 else self.vocabulary.encode(part)
        return ids


def _surround(before: list[int], tokens: tf.RaggedTensor, after: list[int]) -> tf.RaggedTensor:
    import tensorflow as tf

    def repeated(ids: list[int]) -> list[tf.Tensor]:
        return [tf.tile([ids], [tokens.nrows(tf.int32), 1])] if ids else []

    return tf.concat([*repeated(before), tokens, *repeated(after)], axis=1)
