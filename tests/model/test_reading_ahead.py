"""Loading holds only a part of a model on the host."""

import dataclasses
import itertools

from gemma_keras.config import ModelConfig, PromptConfig
from gemma_keras.formats import loading
from gemma_keras.model import network, skeleton


def test_the_readers_wait_for_the_device(preset, monkeypatch):
    stored, changes = loading.open_model(ModelConfig(model=str(preset("gemma1")))), []
    counted = dataclasses.replace(stored, reader=lambda *given: changes.append(1) or stored.reader(*given))
    model, fill = network.Network(counted, stored.template_for(PromptConfig())), skeleton.fill
    monkeypatch.setattr(skeleton, "fill", lambda *given: fill(*given) or changes.append(-1))
    monkeypatch.setattr(network, "_READ_AHEAD", 1)
    model.load()
    assert changes.count(-1) == len(stored.shapes)
    assert max(itertools.accumulate(changes)) == 2  # The first read only fetches the files.
