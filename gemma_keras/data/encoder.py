"""Text to token ids, within a template."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from gemma_keras.data.template import Template
from gemma_keras.data.vocabulary import Vocabulary

if TYPE_CHECKING:
    import tensorflow as tf

_GAP = -1


class Frame(NamedTuple):
    """What surrounds a source: ids, the text that is tokenised with it on each side, and ids again.

    A special token is a boundary that no merge crosses, so the rest of a template becomes ids once.
    """

    head: list[int]
    lead: str
    trail: str
    tail: list[int]


class Encoder:
    """Turns text into token ids: as lists, or with TensorFlow ops for the preprocessor layer.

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

    def prompts(self, sources: tf.Tensor) -> tf.RaggedTensor:
        """`[batch]` strings to `[batch, (length)]` ids, in the first direction."""
        ids = self._prompts_with_gaps(sources)
        return _without_gaps(ids, ids)

    def pairs(self, sources: tf.Tensor, targets: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """`[batch]` strings to tokens and target mask, each `[batch, (length)]`."""
        import tensorflow as tf

        prompts = self._prompts_with_gaps(sources)
        answers = _surround([], self._tokenize(targets), [self.stop])
        mask = tf.concat([tf.zeros_like(prompts, tf.int8), tf.ones_like(answers, tf.int8)], axis=1)
        ids = tf.concat([prompts, answers], axis=1)
        return _without_gaps(ids, ids), _without_gaps(mask, ids)

    def prompt_lists(self, sources: Sequence[str], template: Template | None = None) -> list[list[int]]:
        """The same ids as `prompts`. `template` is that of another direction."""
        frame = self._frame(template or self.template)
        middles = self.vocabulary.encode_all([frame.lead + source + frame.trail for source in sources])
        return [[*frame.head, *middle, *frame.tail] for middle in middles]

    def whole_prompt(self, text: str) -> list[int]:
        """The ids of a prompt that its user has laid out. Special tokens in it are read as such, and `<bos>` once."""
        ids = self._template_ids(self.vocabulary.split(text))
        return ids if text.startswith("<bos>") else self._start(self.template) + ids

    def _prompts_with_gaps(self, sources: tf.Tensor) -> tf.Tensor:
        frame = self._frame(self.template)
        return _surround(frame.head, self._tokenize(frame.lead + sources + frame.trail), frame.tail)

    def _start(self, template: Template) -> list[int]:
        return [self.vocabulary.bos] if template.bos else []

    def _tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        import tensorflow as tf

        with tf.init_scope():  # The tokenizer is made on first use, which may be inside a trace.
            tokenizer = self.vocabulary.tokenizer
        return tokenizer.tokenize(texts)

    def _frame(self, template: Template) -> Frame:
        """Made on first use, since training on a prepared set needs no tokenizer."""
        if template not in self._frames:
            *before, lead = self.vocabulary.split(template.opening + template.prefix)
            trail, *after = self.vocabulary.split(template.suffix + template.closing)
            head = self._start(template) + self._template_ids(before)
            self._frames[template] = Frame(head, lead, trail, self._template_ids(["", *after]))
        return self._frames[template]

    def _template_ids(self, parts: list[str]) -> list[int]:
        ids: list[int] = []
        for place, part in enumerate(parts):
            ids += [self.vocabulary.special[part]] if place % 2 else self.vocabulary.encode(part)
        return ids


def _surround(before: list[int], tokens: tf.RaggedTensor, after: list[int]) -> tf.Tensor:
    """Rows with gaps in them. Joining ragged tensors would take TensorFlow many times as long to trace."""
    import tensorflow as tf

    def in_every_row(ids: list[int]) -> tf.Tensor:
        return tf.broadcast_to(tf.constant(ids, tf.int32), [tokens.nrows(tf.int32), len(ids)])

    return tf.concat([in_every_row(before), tokens.to_tensor(_GAP), in_every_row(after)], axis=1)


def _without_gaps(values: tf.Tensor, ids: tf.Tensor) -> tf.RaggedTensor:
    """The `values` at the places where `ids` has a token."""
    import tensorflow as tf

    is_token = ids != _GAP
    lengths = tf.math.count_nonzero(is_token, axis=1)
    return tf.RaggedTensor.from_row_lengths(tf.gather_nd(values, tf.where(is_token)), lengths, validate=False)
