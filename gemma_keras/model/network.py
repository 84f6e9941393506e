"""A KerasHub backbone with its adapters, vocabulary and template: what training and decoding run."""

import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import keras
import numpy as np

from gemma_keras import keras_internals
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.template import Template
from gemma_keras.model import families, kernels, matrices, sharding, skeleton
from gemma_keras.model.decoder import Decoder
from gemma_keras.model.head import Head
from gemma_keras.model.lora import Lora, initial_value
from gemma_keras.model.stored import StoredModel

_NO_LORA = Lora()
_READERS = 2
# The readers may be faster than the devices, and the host holds all that is between them. This many weights may be.
_READ_AHEAD = 2**28


class Network(keras.Layer):
    """Made with shapes and layouts only, for the current `keras.distribution`. `load` then fills the weights.

    Whatever is trained is kept in float32; frozen weights are kept in `dtype`, in which the pass also computes.
    With no `lora`, every weight is trained unless `frozen` is set. `backend` stands in for this machine's kernels.
    """

    def __init__(
        self,
        stored: StoredModel,
        template: Template,
        *,
        dtype: str = "float32",
        lora: Lora = _NO_LORA,
        quantize: str | None = None,
        remat: bool = False,
        frozen: bool = False,
        backend: kernels.Kernels | None = None,
    ) -> None:
        super().__init__(name="network", dtype="float32")
        chosen = backend or kernels.for_backend()
        frozen = frozen or bool(lora)
        policy = dtype if frozen or dtype == "float32" else f"mixed_{dtype}"
        self.stored, self.lora, self.quantization = stored, lora, quantize
        self.prompt_with(template)
        self.backbone = skeleton.backbone(stored.config, policy, int8=quantize == "int8")
        if frozen:
            self.backbone.trainable = False
        with keras_internals.no_values():
            for name, shape in lora.shapes(stored.shapes).items():
                self.add_weight(name=name, shape=shape, initializer="zeros")
        placement = sharding.Placement.current()
        for name, variable in self.named().items():
            keras_internals.set_layout(variable, placement.weight_sharding(name, variable.shape))

        architecture = families.architecture(self.backbone)
        self.decoder = Decoder(
            architecture=architecture,
            dtype=dtype,
            lora_scale=lora.scale,
            remat=remat,
            placement=placement,
            kernels=chosen,
        )
        tiles = chosen.head_tiles.for_vocabulary(self.vocab_size)
        self.head = Head(tiles=tiles, cap=architecture.logit_cap, placement=placement)
        self.built = True

    @property
    def vocab_size(self) -> int:
        return self.backbone.vocabulary_size

    def prompt_with(self, template: Template) -> None:
        self.template, self.encoder = template, Encoder(self.stored.vocabulary, template)

    def named(self) -> dict[str, keras.Variable]:
        adapters = {variable.name: variable for variable in self.weights if ".lora_" in variable.name}
        return families.named_weights(self.backbone) | adapters

    def values(self, *, adapters: bool = True) -> dict[str, jax.Array]:
        """The weights by name, as they are now or in the enclosing stateless scope. Without adapters: the base's."""
        return {name: variable.value for name, variable in self.named().items() if adapters or ".lora_" not in name}

    def trained(self) -> dict[str, keras.Variable]:
        """The weights that a run stores: the adapters, or all of them if there are none."""
        return {name: variable for name, variable in self.named().items() if not self.lora or ".lora_" in name}

    def load(self, seed: int = 0) -> None:
        """Reads the stored model a few weights at a time, and starts the adapters from `seed`."""
        named = self.named()

        def read(name: str) -> dict[str, np.ndarray]:
            if ".lora_" in name:
                return {name: initial_value(name, named[name].shape, seed)}
            if f"{name}.scale" in named:
                return dict(zip((name, f"{name}.scale"), matrices.quantise(name, self.stored.read(name)), strict=True))
            return {name: self.stored.read(name).astype(named[name].dtype, copy=False)}

        self.stored.read("final_norm")  # The first read may download the weights, which only one thread should.
        with ThreadPoolExecutor(_READERS) as pool:
            for names in _in_groups({name: each for name, each in named.items() if not name.endswith(".scale")}):
                for values in pool.map(read, names):
                    for name, value in values.items():
                        skeleton.fill(named[name], value)

    def assign(self, read: Callable[[str], np.ndarray]) -> None:
        """Fills the weights that a run stores, each from `read(name)`."""
        for name, variable in self.trained().items():
            skeleton.fill(variable, read(name))

    def trained_on_host(self) -> dict[str, np.ndarray]:
        return {name: sharding.to_host(variable.value) for name, variable in self.trained().items()}

    def sums(self, weights: Mapping[str, jax.Array], x: Any, y: Any, mask: Any) -> jax.Array:
        """`[2]`: the loss and the right predictions, each summed over the targets. Every reported loss is from here."""
        return self.head.sums(self.decoder.hidden(weights, x), weights["embedding"], y, mask)

    def call(self, x: Mapping[str, jax.Array]) -> jax.Array:
        weights = self.values()
        return self.decoder.logits(weights, self.decoder.hidden(weights, x))

    def compute_output_spec(self, x: Mapping[str, keras.KerasTensor]) -> keras.KerasTensor:
        return keras.KerasTensor((*x["token_ids"].shape, self.vocab_size), "float32")


def _in_groups(variables: Mapping[str, keras.Variable]) -> Iterator[list[str]]:
    """The names, in order. A group ends once it has `_READ_AHEAD` weights."""
    group, weights = [], 0
    for name, variable in variables.items():
        group.append(name)
        weights += math.prod(variable.shape)
        if weights >= _READ_AHEAD:
            yield group
            group, weights = [], 0
    yield group
