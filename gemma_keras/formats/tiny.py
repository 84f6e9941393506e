"""`--model=tiny`: a small Gemma 3 with random weights, and a vocabulary trained on the spot."""

import functools
import zlib

import numpy as np

from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.model import matrices
from gemma_keras.model.stored import Defaults, StoredModel

NAME = "tiny"
_SETTINGS = {
    "image_size": None,
    "vision_encoder": None,
    "num_layers": 3,
    "num_query_heads": 4,
    "num_key_value_heads": 1,
    "hidden_dim": 128,
    "intermediate_dim": 256,
    "head_dim": 32,
    "use_post_ffw_norm": True,
    "use_post_attention_norm": True,
    "use_sliding_window_attention": True,
    "sliding_window_size": 512,
}
RATES = Defaults(lora_learning_rate=2e-3, full_learning_rate=2e-3)
DEFAULTS = RATES._replace(adapters=False, epochs=5)


def create(vocabulary: Vocabulary, seed: int) -> StoredModel:
    return StoredModel(
        location=NAME,
        config={"class_name": "Gemma3Backbone", "config": {"vocabulary_size": vocabulary.size, **_SETTINGS}},
        vocabulary=vocabulary,
        reader=functools.partial(random_weight, seed),
        generated=True,
        defaults=DEFAULTS,
    )


def random_weight(seed: int, name: str, shape: tuple[int, ...]) -> np.ndarray:
    if len(shape) < 2:
        return np.zeros(shape, np.float32)
    inputs = shape[1] if name.endswith("embedding") else matrices.matrix_shape(name, shape)[0]
    weight = np.random.default_rng([seed, zlib.crc32(name.encode())]).standard_normal(shape, np.float32)
    weight *= inputs**-0.5
    return weight
