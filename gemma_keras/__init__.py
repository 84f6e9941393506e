"""Fine-tune Gemma into a translator with Keras on JAX. The names here are the whole public interface."""

import importlib
import os
from typing import TYPE_CHECKING, Any

import wrapt

from gemma_keras import cuda

# Keras reads this once, when it is first imported. Nothing heavy is imported until a name is used.
os.environ.setdefault("KERAS_BACKEND", "jax")
# JAX would set this to 1, at which tf.data prints tracebacks of its own whenever a run stops early.
# At 2, errors are shown: for many faults of CUDA and cuDNN, only that log has the cause.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2" if cuda.plugins() else "3")
# TensorFlow only handles text and ids here. On some processors its oneDNN kernels log errors about that at any level.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

if TYPE_CHECKING:
    from gemma_keras.api.loading import load, read_pairs, split_pairs
    from gemma_keras.api.scores import TranslationScores
    from gemma_keras.api.translator import Translator
    from gemma_keras.corpus.pairs import Pair
    from gemma_keras.data.preprocessor import TranslationPreprocessor
    from gemma_keras.errors import UserError
    from gemma_keras.model.loss import MaskedLoss
    from gemma_keras.training.checkpoints import Checkpoints
    from gemma_keras.training.logs import WandbLogger, WandbModelUpload

_MODULES = {
    "Checkpoints": "training.checkpoints",
    "MaskedLoss": "model.loss",
    "Pair": "corpus.pairs",
    "TranslationPreprocessor": "data.preprocessor",
    "TranslationScores": "api.scores",
    "Translator": "api.translator",
    "UserError": "errors",
    "WandbLogger": "training.logs",
    "WandbModelUpload": "training.logs",
    "load": "api.loading",
    "read_pairs": "api.loading",
    "split_pairs": "api.loading",
}
__all__ = [
    "Checkpoints",
    "MaskedLoss",
    "Pair",
    "TranslationPreprocessor",
    "TranslationScores",
    "Translator",
    "UserError",
    "WandbLogger",
    "WandbModelUpload",
    "load",
    "read_pairs",
    "split_pairs",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


class _SavedTranslator:
    """What `keras.saving.load_model` finds until `Translator` itself has been imported."""

    @staticmethod
    def from_config(config: dict[str, Any]) -> Any:
        return __getattr__("Translator").from_config(config)


@wrapt.when_imported("keras")
def _register(keras: Any) -> None:
    keras.saving.get_custom_objects().setdefault("gemma_keras>Translator", _SavedTranslator)
