"""The methods with which a `Translator` writes text."""

import dataclasses
import logging
from collections.abc import Iterable
from typing import Any, overload

from gemma_keras.api.text_trainer import TextTrainer
from gemma_keras.config import DecodeConfig, PromptConfig
from gemma_keras.data.resources import Entries
from gemma_keras.inference.generator import Generator
from gemma_keras.inference.translation import Pipeline, Problem
from gemma_keras.text.languages import choose_directions, only_direction

logger = logging.getLogger(__name__)


class Translating(TextTrainer):
    """Translates and generates with the weights as they are now."""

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

    def generate(
        self,
        inputs: str | Iterable[str],
        max_length: int | None = None,
        stop_token_ids: Any = "auto",
        strip_prompt: bool = False,
        **decoding: Any,
    ) -> str | list[str]:
        """Continues whole prompts, as a KerasHub `CausalLM` does: nothing is added to them but `<bos>`.

        Args:
            max_length: the most tokens of a prompt and its continuation together. Default: a row's length.
            stop_token_ids: `"auto"` for the ends of a text and of a turn, or ids, or None to go on to `max_length`.
            strip_prompt: return the continuations alone.
            decoding: the decoding flags. The search is greedy unless they name another.
        """
        prompts = [inputs] if isinstance(inputs, str) else list(inputs)
        stops = None if isinstance(stop_token_ids, str) else stop_token_ids or ()
        model = dataclasses.replace(self._loaded(), tuned=True, decoding="greedy")
        length = PromptConfig(max_seq_len=max_length).max_seq_len or self._row_length
        texts = Generator(model, DecodeConfig(**decoding), stops=stops).continuations(prompts, length)
        texts = texts if strip_prompt else [prompt + text for prompt, text in zip(prompts, texts, strict=True)]
        return texts[0] if isinstance(inputs, str) else texts
