"""What is being exported: the merged weights, and what is known of how they were tuned."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import ml_dtypes
import numpy as np
from tqdm import tqdm

from gemma_keras import runs
from gemma_keras.config import ModelConfig, PromptConfig
from gemma_keras.data.template import Template, turn_markers
from gemma_keras.model import families, skeleton
from gemma_keras.model.stored import StoredModel

DTYPES = {"float32": np.dtype(np.float32), "bfloat16": np.dtype(ml_dtypes.bfloat16)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportedModel:
    """`run` is None for a plain conversion of a model."""

    config: ModelConfig
    stored: StoredModel
    run: runs.Run | None

    @functools.cached_property
    def record(self) -> runs.RunRecord | None:
        return self.run.record() if self.run else None

    @functools.cached_property
    def backbone(self) -> Any:
        """KerasHub's backbone without values, which spells out the settings that a config leaves to defaults."""
        return skeleton.backbone(self.stored.config)

    @functools.cached_property
    def architecture(self) -> families.Architecture:
        return families.architecture(self.backbone)

    @property
    def generation(self) -> int:
        """1 for Gemma 1, and so on."""
        later = {"Gemma3Backbone": 3, "Gemma4Backbone": 4}.get(self.stored.config["class_name"])
        return later or (2 if self.backbone.use_post_attention_norm else 1)

    @property
    def context_length(self) -> int:
        """The published length for this kind of model. KerasHub's settings hold none."""
        if self.generation < 3:
            return 8192
        return 32_768 if self.generation == 3 and self.backbone.global_rope_scaling_factor == 1 else 131_072

    @property
    def tuned(self) -> bool:
        return self.stored.template is not None

    @functools.cached_property
    def template(self) -> Template | None:
        """The training template; or for an untuned model, Gemma's bare turns if it knows them."""
        stored = self.stored
        if stored.template or not (stored.chat and turn_markers(stored.vocabulary)):
            return stored.template
        return Template.choose(PromptConfig(), stored.vocabulary, chat=True, translation=False)

    @property
    def stop_tokens(self) -> list[str]:
        """The tokens at which our own decoding stops: <eos>, then the end of a turn."""
        return ["<eos>", *(turn_markers(self.stored.vocabulary) or ())[1:]]

    @property
    def stop_ids(self) -> list[int]:
        return [self.stored.vocabulary.special[token] for token in self.stop_tokens]


def with_query_scale(model: ExportedModel, runtime_scale: float) -> StoredModel:
    """The weights that give our attention scores in a runtime that scales its queries by `runtime_scale`."""
    stored, factor = model.stored, np.float32(model.architecture.query_scale / runtime_scale)
    if factor == 1:
        return stored
    # A norm after the projection would undo a factor in the projection.
    part = "query_norm" if "blocks.0.query_norm" in stored.shapes else "query"
    offset = np.float32(model.architecture.norm_offset if part == "query_norm" else 0)

    def read(name: str, _: tuple[int, ...]) -> np.ndarray:
        weight = stored.read(name)
        return (weight.astype(np.float32) + offset) * factor - offset if name.endswith(f".{part}") else weight

    return dataclasses.replace(stored, reader=read)


def with_progress(names: Iterable[str]) -> Iterable[str]:
    return tqdm(names, desc="Exporting", unit=" weights", disable=None, leave=False)
