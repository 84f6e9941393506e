"""The methods with which a `Translator` writes text."""

import dataclasses
import functools
import numbers
import os
from collections.abc import Iterable
from typing import Any

import jax

from gemma_keras.api import texts
from gemma_keras.api.inputs import decode_config
from gemma_keras.api.kept import Kept
from gemma_keras.api.text_trainer import TextTrainer
from gemma_keras.config import PromptConfig, TextConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.resources import Entries
from gemma_keras.errors import UserError
from gemma_keras.inference.file_job import FileJob
from gemma_keras.inference.generator import Generator
from gemma_keras.inference.reporting import Tally
from gemma_keras.inference.translation import Pipeline
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.text.languages import Direction, choose_directions, only_direction
from gemma_keras.text.segment import Checked, Segment


class Translating(TextTrainer):
    """Translates and generates with the weights as they are now."""

    def translate(
        self,
        sources: Any,
        *,
        details: bool = False,
        source_lang: str | None = None,
        target_lang: str | None = None,
        glossary: Entries = None,
        memory: Entries = None,
        force: bool = False,
        **decoding: Any,
    ) -> Any:
        """Translations as the `translate` command gives them: one for a text, a dict for a dict, and else a list.

        Args:
            sources: a text, or a list, array, Series or dict of them, or a table with a `source` column.
            details: give a `Checked` for each text, with its `text`, `confidence`, `problems` and `made_by`.
            source_lang, target_lang: the direction, for a model that has several.
            glossary: terms to obey, in place of the model's own: a file's name, a dict or pairs.
            memory: more pairs to draw matches from, in the same forms.
            force: go on in a direction that the model was not trained on, or with a memory that looks wrong.
            decoding: the decoding flags, such as `decoding="beam"`.
        """
        given, config = texts.read(sources, "sources", "source", (str, Segment, Pair)), decode_config(decoding)
        prompt = PromptConfig(source_lang=source_lang, target_lang=target_lang, force=force)
        model = self._for_call(prompt, memory, glossary)
        items = [self._with_languages(each, model, prompt) if isinstance(each, Pair) else each for each in given.items]
        with self._kept.pipeline(model, config) as pipeline:
            results = pipeline.translate(items)
        if details:
            return given.shaped(results)
        tally = Tally("outputs")
        tally.add(results)
        tally.warn_by_number("index", start=0)
        return given.shaped([result.text for result in results])

    def translate_files(
        self,
        input: str | os.PathLike[str],
        output: str | os.PathLike[str],
        *,
        source_lang: str | None = None,
        target_lang: str | None = None,
        glossary: Entries = None,
        memory: Entries = None,
        force: bool = False,
        input_format: str | None = None,
        encoding: str | None = None,
        overwrite: bool = False,
        strict: bool = False,
        review: str | os.PathLike[str] | None = None,
        **decoding: Any,
    ) -> list[Checked]:
        """Translates a file, a folder or a glob as the `translate` command does. The options are its flags.

        Returns a `Checked` for each line or segment, file after file. Its `segment` has the source and its place.
        """
        if jax.process_count() > 1:
            raise UserError("On several hosts, each would write the output. Call translate, and write on one host.")
        text = TextConfig(
            input=_path(input, "input"),
            output=_path(output, "output"),
            input_format=input_format,
            encoding=encoding,
            overwrite=overwrite,
            strict=strict,
            review="" if review is None else _path(review, "review"),
        )
        config, prompt = (
            decode_config(decoding),
            PromptConfig(source_lang=source_lang, target_lang=target_lang, force=force),
        )
        stored, results = self.network.stored, list[Checked]()

        def load() -> tuple[Pipeline, str]:
            model = self._for_call(prompt, memory, glossary)
            sums = [float(weight.sum(dtype="float32")) for weight in model.weights().values()]
            return Pipeline(model, config), repr((stored.fingerprint, sums))

        FileJob(text, results.extend).run(
            load,
            inputs=[os.fspath(each) for each in (memory, glossary) if isinstance(each, str | os.PathLike)],
            model_paths=[stored.location, *(stored.run.bases() if stored.run else [])],
        )
        return results

    def generate(
        self,
        inputs: Any,
        max_length: int | None = None,
        stop_token_ids: Any = "auto",
        strip_prompt: bool = False,
        **decoding: Any,
    ) -> Any:
        """Continues whole prompts, as a KerasHub `CausalLM` does: nothing is added to them but `<bos>`.

        Args:
            inputs: a prompt, or several in any container that `translate` takes. A table's column is `prompts`.
            max_length: the most tokens of a prompt and its continuation together. Default: a row's length.
            stop_token_ids: `"auto"` for the ends of a text and of a turn, or ids, or None to go on to `max_length`.
            strip_prompt: return the continuations alone.
            decoding: the decoding flags. The search is greedy unless they name another.
        """
        given, config = texts.read(inputs, "inputs", "prompts"), decode_config(decoding)
        model = dataclasses.replace(self._loaded(), tuned=True, decoding="greedy")
        length = PromptConfig(max_seq_len=max_length).max_seq_len or self._row_length
        written = Generator(model, config, stops=_stops(stop_token_ids)).continuations(given.items, length)
        if not strip_prompt:
            written = [prompt + text for prompt, text in zip(given.items, written, strict=True)]
        return given.shaped(written)

    @functools.wraps(TextTrainer.fit)
    def fit(self, *args: Any, **kwargs: Any) -> Any:
        with self._kept.training():
            return super().fit(*args, **kwargs)

    @functools.cached_property
    def _kept(self) -> Kept:
        return Kept()

    def _for_call(self, prompt: PromptConfig, memory: Entries, glossary: Entries) -> LoadedModel:
        """The model with one call's direction, memory and glossary."""
        model = self._loaded()
        direction = self._direction(model, prompt)
        own = model.resources.lent(self.network.template.serving(direction), direction)
        resources = self._kept.resources(own, direction, memory, glossary, prompt.force)
        return dataclasses.replace(model, resources=resources, asked=[direction])

    def _direction(self, model: LoadedModel, prompt: PromptConfig) -> Direction:
        template = self.network.template
        if not (prompt.source_lang or prompt.target_lang):
            return only_direction(model.directions)
        if model.tuned or not template.names_language:
            return only_direction(template.directions_for(prompt, "This model"))
        return only_direction(choose_directions(prompt, template.directions))

    def _with_languages(self, pair: Pair, model: LoadedModel, prompt: PromptConfig) -> Pair:
        """The pair in the call's direction, or in its own if it names one that the model can translate."""
        [asked] = model.directions
        own = Direction(pair.source_lang or asked.source_lang, pair.target_lang or asked.target_lang).normalised()
        if own != asked and not pair.whole_prompt:
            self._direction(model, dataclasses.replace(prompt, **own._asdict()))
        return pair._replace(**own._asdict())


def _path(given: Any, name: str) -> str:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise UserError(f"{name} must be one path, not {given!r:.200}.")
    return os.fspath(given)


def _stops(given: Any) -> list[int] | None:
    """The ids that end a text, or None for the model's own."""
    if given is None:
        return []
    if isinstance(given, str) and given == "auto":
        return None
    ids = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(each, numbers.Integral) for each in ids):
        raise UserError(f'stop_token_ids must be "auto", None or token ids, not {given!r:.200}.')
    return ids
