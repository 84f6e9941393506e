"""Small runs to export, and what an export of one must reproduce."""

import keras
import numpy as np

import gemma_keras
from gemma_keras.commands import export as workflow
from gemma_keras.config import ExportConfig, ModelConfig, WandbConfig
from gemma_keras.formats import loading
from tests import tiny_models

# Each mark here means something to Jinja, to Go templates, to a Modelfile or to Markdown.
AWKWARD_PREFIX = ' {{ 7*7 }} {% raw %} {# x #} it\'s """é""" \\n ``` 訳 |\r\n\t'
SOURCES = ["The cat sees a dog.", "  two  spaces, a\ttab and\n\nbreaks ", "{{ l'été }} 猫 🐈 1234 <0x41>"]
# As the 27B models do, these scale their queries by hidden / heads. One also has more rows than its tokenizer.
VARIANTS = {
    "gemma2-27b": ("gemma2", {"query_head_dim_normalize": False}),
    "gemma3-27b": (
        "gemma3",
        {"query_head_dim_normalize": False, "vocabulary_size": tiny_models.vocabulary().size + 64},
    ),
}


def save_base(name, folder):
    family, changes = VARIANTS.get(name, (name, {}))
    return tiny_models.save_preset(family, folder, tiny_models.stock_backbone(family, **changes))


def nudged_run(base, folder, **options):
    """A run whose trained weights were moved at random, which spares compiling a training step."""
    model = gemma_keras.load(base, **options)
    random = np.random.default_rng(0)
    for variable in model.network.trained().values():
        variable.assign(np.array(variable) + 0.05 * random.standard_normal(variable.shape, np.float32))
    model.save(folder)
    return model


def trained_run(base, folder, *, steps=4, learning_rate=1e-2, **options):
    model = gemma_keras.load(base, **options)
    model.compile(keras.optimizers.Adam(learning_rate))
    model.fit(model.dataset(tiny_models.PAIRS, steps=steps, batch_size=2, max_seq_len=128), shuffle=False, verbose=0)
    model.save(folder)
    return model


def export(model, form, output, precision=None, base_model=None, **options):
    settings = ExportConfig(format=form, output=str(output), precision=precision, **options)
    workflow.export(ModelConfig(model=str(model), base_model=base_model), settings, WandbConfig())
    return output


def open_model(folder):
    return loading.open_model(ModelConfig(model=str(folder)))


def token_ids():
    """Longer than the small models' sliding windows."""
    return np.random.default_rng(0).integers(4, tiny_models.vocabulary().size, (2, 20), np.int32)


def logits(model, ids=None):
    return np.asarray(model.predict_on_batch({"token_ids": token_ids() if ids is None else ids}))
