import dataclasses
import math
import re
import shutil

import jax
import keras
import numpy as np
import pytest

import gemma_keras
from gemma_keras.config import LORA_TARGETS
from gemma_keras.inference.weights import prepared
from gemma_keras.model import fusing
from gemma_keras.model.head import Tiles
from gemma_keras.model.sharding import Distribution
from gemma_keras.training.memory import compile_step
from tests import small_sizes, tiny_models
from tests.commands_run import SMALL, metrics
from tests.model.passes import memory_of_a_step, weightless

RUN = ("train", *SMALL, "--batch_size=8", "--steps=6", "--checkpoint_every=3")


def assert_same_losses(run, other):
    for key in ("loss", "val_loss", "target_tokens"):
        np.testing.assert_allclose(
            *([line.get(key, 0) for line in metrics(folder)] for folder in (run, other)), rtol=1e-4
        )


def test_a_mesh_gives_one_devices_losses_and_resumes_its_checkpoint(cli, tmp_path, monkeypatch):
    small_sizes.shrink(monkeypatch)
    one_device = tmp_path / "one"
    with monkeypatch.context() as patch:
        patch.setattr(jax, "device_count", lambda: 1)
        assert "on one cpu device" in cli(*RUN, f"--output_dir={one_device}").err

    flags = ("--mesh=2,4", "--shard_weights", "--batch_size=4", "--accumulation_steps=2")
    assert "(--mesh=2,4 --shard_weights)" in cli(*RUN, *flags, f"--output_dir={tmp_path}/mixed").err
    assert_same_losses(tmp_path / "mixed", one_device)

    resumed = shutil.copytree(one_device, tmp_path / "resumed")
    shutil.rmtree(resumed / "checkpoints/6")
    record = resumed / "run.json"
    record.write_text(record.read_text().replace('"finished": true', '"finished": false'))
    said = cli(*RUN, f"--output_dir={resumed}").err
    assert "checkpoint of step 3" in said
    assert "on 8 cpu devices (--mesh=8,1)" in said
    assert_same_losses(resumed, one_device)


def test_a_mesh_that_does_not_fit_is_refused(cli, tmp_path):
    assert "must be 8" in cli(*RUN, "--mesh=2,2", f"--output_dir={tmp_path}", status=1).err
    assert "--batch_size=8" in cli(*RUN, "--mesh=8,1", "--batch_size=6", f"--output_dir={tmp_path}", status=1).err


@pytest.mark.parametrize(
    ("family", "options", "sources"),
    [
        ("gemma1", {"lora_rank": 2, "quantize": "int8", "remat": True}, ["A cat.", "The dog sees a cat."]),
        ("gemma4", {"lora_rank": 0}, []),
    ],
)
def test_a_model_trains_translates_and_saves_sharded(preset, tmp_path, family, options, sources):
    def train(distribution):
        keras.distribution.set_distribution(distribution)
        model = gemma_keras.load(preset(family), **options)
        model.compile(keras.optimizers.SGD(0.1, momentum=0.9))
        history = model.fit(model.dataset(tiny_models.PAIRS[:40], steps=2, max_seq_len=40), verbose=0).history
        texts = model.translate(sources, max_new_tokens=3) if sources else []
        return model, history["update_loss"], texts

    plain, plain_losses, plain_texts = train(None)
    sharded, losses, texts = train(Distribution(2, 4, shard_weights=True))
    np.testing.assert_allclose(losses, plain_losses, rtol=1e-5)
    assert texts == plain_texts

    def share(variable):
        return math.prod(variable.value.sharding.shard_shape(variable.shape)) / math.prod(variable.shape)

    named = sharded.network.named()
    assert share(named["embedding"]) == share(named["blocks.0.query"]) == 1 / 8
    assert share(named["blocks.0.key"]) == 1 / 2  # MODEL does not divide one or two heads.
    assert [share(v) for v in sharded.optimizer.momentums] == [share(v) for v in sharded.trainable_variables]
    assert min(map(share, sharded.trainable_variables)) <= 1 / 4
    if sources:  # Decoding merged the adapters, into a copy that is split as the weights are.
        values = sharded.network.values()
        merged = prepared(sharded.network.decoder, values, screens=False)[1].values()
        held = sum(each.matrix.addressable_shards[0].data.nbytes for each in merged if isinstance(each, fusing.Fused))
        assert 0 < held <= fusing.copied_bytes(values, "float32")
    sharded.save(tmp_path / "run")
    keras.distribution.set_distribution(None)
    want = plain.network.trained_on_host()
    for name, value in gemma_keras.load(tmp_path / "run").network.trained_on_host().items():
        np.testing.assert_allclose(value, want[name], atol=1e-5)


# Shapes that eight devices divide, with a vocabulary whose size no other axis has.
WIDE = {
    "vocabulary_size": 8 * 521,
    "num_layers": 1,
    "hidden_dim": 256,
    "intermediate_dim": 2048,
    "num_query_heads": 8,
    "num_key_value_heads": 8,
}


@pytest.mark.parametrize(("adapted", "meshes"), [((), [(2, 4)]), (LORA_TARGETS, [(8, 1), (1, 8)])])
def test_each_devices_work_falls_with_the_device_count_and_the_embedding_is_never_gathered(adapted, meshes):
    def compiled(distribution):
        keras.distribution.set_distribution(distribution)
        model = weightless("gemma1", adapted=adapted, **WIDE)
        # XLA counts a loop's body once. With one tile for everything, that is all of the head's work.
        one_tile = Tiles(columns=10**6, tokens=10**6, step=10**6)
        model.network.head = dataclasses.replace(model.network.head, tiles=one_tile)
        return compile_step(model, 8, 64)

    whole = compiled(None)
    assert "[4168,256]" in whole.as_text()
    for data, model in meshes:
        step = compiled(Distribution(data, model, shard_weights=data == 2))
        assert step.cost_analysis()["flops"] < 1.15 * whole.cost_analysis()["flops"] / jax.device_count()
        assert model == 1 or not re.search(r"\[[\d,]*\b4168\b", step.as_text())


def test_with_remat_sharded_weights_are_gathered_a_block_at_a_time():
    keras.distribution.set_distribution(Distribution(8, 1, shard_weights=True))
    model = weightless("gemma1", remat=True, num_layers=10, hidden_dim=512, intermediate_dim=16384)
    memory = memory_of_a_step(model, 8, 8)
    assert memory.activations < 0.4 * 8 * memory.weights
