"""A KerasHub backbone with its adapters, vocabulary and template: what training and decoding run."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import keras
import numpy as np

from gemma_keras.data.template import Template
from gemma_keras.formats import tiny
from gemma_keras.model import families, matrices, sharding, skeleton
from gemma_keras.model.decoder import Decoder
from gemma_keras.model.head import Head, Tiles
from gemma_keras.model.lora import Lora, initial_value
from gemma_keras.model.stored import StoredModel

if TYPE_CHECKING:
    from gemma_keras.data.preprocessor import Encoder


def default_dtype() -> str:
    return "float32" if jax.default_backend() == "cpu" else "bfloat16"


def default_learning_rate(stored: StoredModel, lora: Lora | None) -> float:
    if stored.location == tiny.NAME:
        return 2e-3
    return 5e-4 if lora else 3e-5


class Network(keras.Layer):
    """Made with shapes and layouts only, for the current `keras.distribution`. `load` then fills the weights.

    Whatever is trained is kept in float32; frozen weights are kept in `dtype`, in which the pass also computes.
    With no `lora`, every weight is trained unless `frozen` is set.
    """

    def __init__(
        self,
        stored: StoredModel,
        template: Template,
        *,
        dtype: str | None = None,
        lora: Lora | None = None,
        quantize: str | None = None,
        remat: bool = False,
        frozen: bool = False,
    ) -> None:
        super().__init__(name="network", dtype="float32")
        dtype = dtype or default_dtype()
        frozen = frozen or lora is not None
        policy = dtype if frozen or dtype == "float32" else f"mixed_{dtype}"
        self.stored, self.template, self.lora, self.quantization = stored, template, lora, quantize
        self.backbone = skeleton.backbone(stored.config, policy, int8=quantize == "int8")
        if frozen:
            self.backbone.trainable = False
        with skeleton.no_values():
            for name, shape in lora.shapes(stored.shapes).items() if lora else ():
                self.add_weight(name=name, shape=shape, initializer="zeros")
        placement = sharding.Placement.current()
        for name, variable in self.named().items():
            skeleton.place(variable, placement.weight_sharding(name, variable.shape))

        architecture = families.architecture(self.backbone)
        scale = lora.scale if lora else 1.0
        self.decoder = Decoder(
            architecture=architecture, dtype=dtype, lora_scale=scale, remat=remat, placement=placement
        )
        self.head = Head(tiles=Tiles.suited_to(self.vocab_size), cap=architecture.logit_cap, placement=placement)
        self.built = True

    @property
    def vocab_size(self) -> int:
        return self.backbone.vocabulary_size

    @functools.cached_property
    def encoder(self) -> "Encoder":
        from gemma_keras.data.preprocessor import Encoder  # Only text needs TensorFlow; the model runs without it.

        return Encoder(self.stored.vocabulary, self.template)

    def named(self) -> dict[str, keras.Variable]:
        adapters = {variable.name: variable for variable in self.weights if ".lora_" in variable.name}
        return families.named_weights(self.backbone) | adapters

    def values(self, *, adapters: bool = True) -> dict[str, jax.Array]:
        """The weights by name, as they are now or in the enclosing stateless scope. Without adapters: the base's."""
        return {name: variable.value for name, variable in self.named().items() if adapters or ".lora_" not in name}

    def trained(self) -> dict[str, keras.Variable]:
        """What a run has to store: the adapters, or else everything."""
        return {name: variable for name, variable in self.named().items() if not self.lora or ".lora_" in name}

    def load(self, seed: int = 0) -> None:
        """Reads the source one weight at a time, and starts the adapters from `seed`."""
        named = self.named()
        for name, variable in named.items():
            if ".lora_" in name:
                skeleton.fill(variable, initial_value(name, variable.shape, seed))
            elif f"{name}.scale" in named:
                kernel, scale = matrices.quantise(name, self.stored.read(name))
                skeleton.fill(variable, kernel)
                skeleton.fill(named[f"{name}.scale"], scale)
            elif not name.endswith(".scale"):
                skeleton.fill(variable, self.stored.read(name))

    def trained_on_host(self) -> dict[str, np.ndarray]:
        return {name: sharding.to_host(variable.value) for name, variable in self.trained().items()}

    def summed_loss(self, weights: Mapping[str, jax.Array], x: Any, y: jax.Array, mask: jax.Array) -> jax.Array:
        return self.head(self.decoder.hidden(weights, x), weights["embedding"], y, mask)

    def call(self, x: Mapping[str, jax.Array]) -> jax.Array:
        weights = self.values()
        return self.decoder.logits(weights, self.decoder.hidden(weights, x))

    def compute_output_spec(self, x: Mapping[str, keras.KerasTensor]) -> keras.KerasTensor:
        return keras.KerasTensor((*x["token_ids"].shape, self.vocab_size), "float32")
