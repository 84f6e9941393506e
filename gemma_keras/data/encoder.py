"""The one encoder, for preprocessing, `fit` and translation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gemma_keras.data.template import Template
from gemma_keras.data.vocabulary import Vocabulary

if TYPE_CHECKING:
    import tensorflow as tf


_NOTHING = -1


class Frame(NamedTuple):
    """What surrounds a source: ids, the text that is tokenised with it on each side, and ids again.

    A special token is a boundary that no merge crosses, so the rest of a template becomes ids once.
    """

    head: Any
    lead: Any
    trail: Any
    tail: Any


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
        self._frames: dict[Template, Frame] = {}

    def prompts(self, sources: tf.Tensor, frames: Frame | None = None) -> tf.RaggedTensor:
        """`[batch]` strings to `[batch, (length)]` ids. Without `frames`, all are in the first direction."""
        from gemma_keras.data import by_word

        head, lead, trail, tail = frames or self._frame(self.template)
        return _surround(head, by_word.tokenize(self.vocabulary, lead + sources + trail), tail)

    def pairs(
        self, sources: tf.Tensor, targets: tf.Tensor, frames: Frame | None = None
    ) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """`[batch]` strings to tokens and target mask, each `[batch, (length)]`."""
        import tensorflow as tf

        from gemma_keras.data import by_word

        prompts = self.prompts(sources, frames)
        answers = _surround([], by_word.tokenize(self.vocabulary, targets), [self.stop])
        mask = tf.concat([tf.zeros_like(prompts, tf.int8), tf.ones_like(answers, tf.int8)], axis=1)
        return tf.concat([prompts, answers], axis=1), mask

    def prompt_lists(self, sources: Sequence[str], template: Template | None = None) -> list[list[int]]:
        """The same ids as `prompts`. `template` is that of another direction."""
        head, lead, trail, tail = self._frame(template or self.template)
        return [[*head, *self.vocabulary.encode(lead + source + trail), *tail] for source in sources]

    def whole_prompt(self, text: str) -> list[int]:
        """The ids of a prompt that its user has laid out, with any special tokens in it as such."""
        return [self.vocabulary.bos] * self.template.bos + self._template_ids(self.vocabulary.split(text))

    def stacked(self, templates: Sequence[Template]) -> Frame:
        """The templates' frames as arrays with a row for each. Rows of ids are padded to one length."""

        def padded(rows: Sequence[list[int]]) -> np.ndarray:
            return np.array([row + [_NOTHING] * (max(map(len, rows)) - len(row)) for row in rows], np.int32)

        heads, leads, trails, tails = zip(*map(self._frame, templates), strict=True)
        return Frame(padded(heads), np.array(leads, object), np.array(trails, object), padded(tails))

    def _frame(self, template: Template) -> Frame:
        """Made on first use, since training on a prepared set needs no tokenizer."""
        if template not in self._frames:
            *before, lead = self.vocabulary.split(template.opening + template.prefix)
            trail, *after = self.vocabulary.split(template.suffix + template.closing)
            head = [self.vocabulary.bos] * template.bos + self._template_ids(before)
            self._frames[template] = Frame(head, lead, trail, self._template_ids(["", *after]))
        return self._frames[template]

    def _template_ids(self, parts: list[str]) -> list[int]:
        ids: list[int] = []
        for place, part in enumerate(parts):
            ids += [self.vocabulary.special[part]] if place % 2 else self.vocabulary.encode(part)
        return ids


def _surround(before: Any, tokens: tf.RaggedTensor, after: Any) -> tf.RaggedTensor:
    """`before` and `after` are ids for every row, or a padded row of ids for each."""
    import tensorflow as tf

    def rows(ids: Any) -> tf.RaggedTensor:
        ids = tf.convert_to_tensor(ids, tf.int32)
        ids = tf.broadcast_to(ids, [tokens.nrows(tf.int32), tf.shape(ids)[-1]])
        return tf.ragged.boolean_mask(ids, ids != _NOTHING)

    return tf.concat([rows(before), tokens, rows(after)], axis=1)
