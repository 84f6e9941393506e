import dataclasses
import math
import re

import jax
import keras
import numpy as np
import pytest

import gemma_keras
from benchmarks import shapes
from gemma_keras.config import PromptConfig
from gemma_keras.model.head import Tiles
from gemma_keras.model.lora import Lora
from gemma_keras.model.network import Network
from gemma_keras.model.sharding import Distribution
from gemma_keras.training.memory import Memory, compile_step
from gemma_keras.training.trainer import Trainer
from tests import tiny_models
from tests.commands_run import SMALL, finish, metrics, start

RUN = ("train", *SMALL, "--batch_size=8", "--steps=6", "--checkpoint_every=3")


@pytest.fixture(scope="module")
def one_device(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one")
    finish(start(*RUN, f"--output_dir={folder}", env={"JAX_NUM_CPU_DEVICES": "1"}))
    return folder


def assert_same_losses(run, other):
    for key in ("loss", "val_loss", "target_tokens"):
        np.testing.assert_allclose(
            *([line.get(key, 0) for line in metrics(folder)] for folder in (run, other)), rtol=1e-4
        )


@pytest.mark.parametrize(
    "flags",
    [[], ["--mesh=2,4", "--batch_size=4", "--accumulation_steps=2"], ["--mesh=1,8"], ["--mesh=8,1", "--shard_weights"]],
    ids=" ".join,
)
def test_every_mesh_gives_one_devices_losses(cli, one_device, tmp_path, flags):
    assert "on 8 cpu devices" in cli(*RUN, *flags, f"--output_dir={tmp_path}").err
    assert_same_losses(tmp_path, one_device)


def test_a_checkpoint_resumes_on_another_mesh(cli, one_device, tmp_path):
    import shutil

    run = shutil.copytree(one_device, tmp_path / "run")
    shutil.rmtree(run / "checkpoints/6")
    (run / "run.json").write_text((run / "run.json").read_text().replace('"finished": true', '"finished": false'))
    assert "checkpoint of step 3" in cli(*RUN, "--mesh=1,8", f"--output_dir={run}").err
    assert_same_losses(run, one_device)


def test_a_mesh_that_does_not_fit_is_refused(cli, tmp_path):
    assert "must be 8" in cli(*RUN, "--mesh=2,2", f"--output_dir={tmp_path}", status=1).err
    assert "--batch_size=8" in cli(*RUN, "--mesh=8,1", "--batch_size=6", f"--output_dir={tmp_path}", status=1).err


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gemma1", {"lora_rank": 2, "quantize": "int8", "remat": True}),
        ("gemma2", {"lora_rank": 0, "remat": True}),
        ("gemma3", {"lora_rank": 2}),
        ("gemma4", {"lora_rank": 0}),
    ],
)
def test_each_family_trains_translates_and_saves_sharded(preset, tmp_path, family, options):
    def train(distribution):
        keras.distribution.set_distribution(distribution)
        model = gemma_keras.load(preset(family), **options)
        model.compile(keras.optimizers.SGD(0.1, momentum=0.9))
        history = model.fit(model.dataset(tiny_models.PAIRS[:40], steps=2, max_seq_len=40), verbose=0).history
        return model, history["update_loss"], model.translate(["A cat.", "The dog sees a cat."], max_new_tokens=3)

    plain, *want = train(None)
    sharded, *got = train(Distribution(2, 4, shard_weights=True))
    np.testing.assert_allclose(got[0], want[0], rtol=1e-5)
    assert got[1] == want[1]

    def share(variable):
        return math.prod(variable.value.sharding.shard_shape(variable.shape)) / math.prod(variable.shape)

    named = sharded.network.named()
    assert share(named["embedding"]) == share(named["blocks.0.query"]) == 1 / 8
    assert share(named["blocks.0.key"]) == 1 / 2  # MODEL does not divide one or two heads.
    assert [share(v) for v in sharded.optimizer.momentums] == [share(v) for v in sharded.trainable_variables]
    assert min(map(share, sharded.trainable_variables)) <= 1 / 4
    sharded.save(tmp_path / "run")
    keras.distribution.set_distribution(None)
    for name, value in gemma_keras.load(tmp_path / "run").network.trained_on_host().items():
        np.testing.assert_allclose(value, plain.network.trained_on_host()[name], atol=1e-5)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Shapes that eight devices divide, with a vocabulary whose size no other axis has."""
    sizes = {
        "vocabulary_size": 8 * 521,
        "hidden_dim": 256,
        "intermediate_dim": 2048,
        "num_query_heads": 8,
        "num_key_value_heads": 8,
    }
    return tiny_models.save_preset(
        "gemma1", tmp_path_factory.mktemp("wide"), tiny_models.stock_backbone("gemma1", **sizes)
    )


@pytest.mark.parametrize("rank", [0, 2])
def test_each_devices_work_falls_with_the_device_count_and_the_embedding_is_never_gathered(wide, rank):
    def compiled(distribution):
        keras.distribution.set_distribution(distribution)
        model = gemma_keras.load(wide, lora_rank=rank)
        # XLA counts a loop's body once. With one tile for everything, that is all of the head's work.
        model.network.head = dataclasses.replace(
            model.network.head, tiles=Tiles(columns=10**6, tokens=10**6, step=10**6)
        )
        model.compile(keras.optimizers.SGD())
        return compile_step(model, 8, 64)

    whole = compiled(None)
    assert "[4168,256]" in whole.as_text()
    for data, model in ((8, 1), (2, 4), (1, 8)):
        step = compiled(Distribution(data, model, shard_weights=data == 2))
        assert step.cost_analysis()["flops"] < 1.15 * whole.cost_analysis()["flops"] / jax.device_count()
        assert model == 1 or not re.search(r"\[[\d,]*\b4168\b", step.as_text())


def test_with_remat_sharded_weights_are_gathered_a_block_at_a_time():
    keras.distribution.set_distribution(Distribution(8, 1, shard_weights=True))
    stored = shapes.random_model("toy")
    sizes = {"num_layers": 10, "hidden_dim": 512, "intermediate_dim": 8192}
    stored = dataclasses.replace(stored, config=stored.config | {"config": stored.config["config"] | sizes})
    lora = Lora(rank=2, alpha=2, targets=("query",))
    model = Trainer(Network(stored, stored.template_for(PromptConfig()), lora=lora, remat=True))
    model.compile(keras.optimizers.SGD())
    memory = Memory.of(model, compile_step(model, 8, 8))
    assert memory.activations < 0.4 * 8 * memory.weights
