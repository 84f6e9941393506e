"""Loading a model for translating, on all devices."""

import keras
import numpy as np

from gemma_keras.config import DeviceConfig, ModelConfig, PromptConfig
from gemma_keras.data.preprocessor import DEFAULT_LENGTH
from gemma_keras.formats import loading
from gemma_keras.inference.systems import Subject
from gemma_keras.model.network import default_dtype
from gemma_keras.training import devices


def load_subject(model: ModelConfig, prompt: PromptConfig, device_config: DeviceConfig) -> Subject:
    stored = loading.open_model(model)
    size = np.dtype(model.dtype or default_dtype()).itemsize
    keras.distribution.set_distribution(
        devices.distribution(device_config, stored, batch_size=None, bytes_a_weight=size)
    )
    network, run = loading.load_network(model, prompt, stored=stored), loading.find_run(model.model)
    longest = run.record().max_seq_len if run else DEFAULT_LENGTH
    return Subject(network=network, weights=network.values(), tuned=stored.template is not None, longest_output=longest)
