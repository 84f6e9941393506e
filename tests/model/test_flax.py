"""Flax releases against Google DeepMind's `gemma`, which made the samples: see samples/flax/make_samples.py."""

import dataclasses
import math
import shutil
from pathlib import Path

import keras_hub
import numpy as np
import orbax.checkpoint as ocp
import pytest
from orbax.checkpoint import msgpack_utils

import gemma_keras
from gemma_keras.config import ModelConfig
from gemma_keras.errors import UserError
from gemma_keras.formats import loading
from gemma_keras.formats.flax import settings as flax_settings
from tests import tiny_models
from tests.servers import bucket, kaggle_server

SAMPLES = Path(__file__).parents[1] / "samples" / "flax"
THEIRS = dict(np.load(SAMPLES / "logits.npz"))
SMALL_2B = flax_settings.Sizes(
    generation=1, layers=2, hidden=16, feed_forward=24, heads=2, key_value_heads=1, head_dim=4
)


def logits(model, ids):
    return model.predict_on_batch({"token_ids": ids, "padding_mask": np.ones_like(ids)})


def assert_their_logits(model, name):
    words = model.network.stored.vocabulary.size
    assert words < THEIRS[name].shape[-1]
    np.testing.assert_allclose(logits(model, THEIRS["short"]), THEIRS[name][..., :words], atol=1e-4)


def opened(model):
    return loading.open_model(ModelConfig(model=str(model)))


def weights(model):
    stored = opened(model)
    return {name: stored.read(name) for name in stored.shapes}


def flat_tree():
    return msgpack_utils.msgpack_restore((SAMPLES / "7b-it" / "7b-it" / "checkpoint").read_bytes())


def release(folder, tree):
    (folder / "model").mkdir(parents=True)
    (folder / "model" / "checkpoint").write_bytes(msgpack_utils.msgpack_serialize(tree))
    shutil.copy(SAMPLES / "2b" / "tokenizer.model", folder)
    return folder


@pytest.mark.parametrize("name", ["2b", "7b-it", "gemma2-2b", "gemma2-9b-it", "gemma2-27b"])
def test_logits_equal_deepminds(name):
    model = gemma_keras.load(SAMPLES / name)

    assert_their_logits(model, name)
    assert model.network.template.style == ("chat" if name.endswith("-it") else "plain")


def test_logits_past_the_sliding_window_equal_deepminds():
    got = logits(gemma_keras.load(SAMPLES / "gemma2-2b"), THEIRS["long"])[:, 4096:]

    np.testing.assert_allclose(got, THEIRS["long_end"][..., : got.shape[-1]], atol=1e-4)


def test_the_orbax_folder_is_the_same_model(monkeypatch):
    monkeypatch.chdir(SAMPLES / "gemma2-9b-it" / "gemma2-9b-it")
    inner, outer = opened("."), opened(SAMPLES / "gemma2-9b-it")

    assert (inner.config, inner.fingerprint, inner.chat) == (outer.config, outer.fingerprint, True)


def test_a_renamed_release_is_known_by_its_orbax_folder(tmp_path):
    assert opened(shutil.copytree(SAMPLES / "7b-it", tmp_path / "a" / "b")).chat


def test_weights_stay_on_the_host_in_their_stored_precision():
    assert {(type(weight), weight.dtype.name) for weight in weights(SAMPLES / "gemma2-27b").values()} == {
        (np.ndarray, "bfloat16")
    }


def test_a_folder_for_each_array_under_params(tmp_path):
    nested = {key.removeprefix("transformer/"): node for key, node in flat_tree().items()}
    ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_ocdbt=False)).save(tmp_path / "model", {"params": nested})
    shutil.copy(SAMPLES / "2b" / "tokenizer.model", tmp_path)

    np.testing.assert_equal(weights(tmp_path), weights(SAMPLES / "7b-it"))

    # Zarr's default is to read a missing chunk as zeros.
    next(tmp_path.glob("model/*final_norm*/0")).unlink()
    with pytest.raises(UserError, match="damaged or incomplete"):
        weights(tmp_path)


@pytest.mark.parametrize(
    ("handle", "preset"),
    [
        ("gemma/flax/2b", "gemma_2b_en"),
        ("gemma/Flax/2b-it/2", "gemma_instruct_2b_en"),
        ("gemma/flax/1.1-7b-it", "gemma_1.1_instruct_7b_en"),
        ("codegemma/flax/7b-pt", "code_gemma_7b_en"),
        ("gemma-2/flax/gemma2-2b-it", "gemma2_instruct_2b_en"),
        ("gemma-2/flax/gemma2-9b/1", "gemma2_9b_en"),
        ("gemma-2/flax/gemma2-27b", "gemma2_27b_en"),
    ],
)
def test_a_handles_settings_have_as_many_weights_as_kerashub_lists(handle, preset):
    config = flax_settings.backbone_config(flax_settings.sizes_by_handle(f"kaggle://google/{handle}"), 256_000)
    # Blocks are alike, so one stands for all.
    one_block = config | {"config": config["config"] | {"num_layers": 1}}
    shapes = dataclasses.replace(opened(SAMPLES / "2b"), config=one_block).shapes
    layers = config["config"]["num_layers"]
    count = sum(math.prod(shape) * (layers if name.startswith("blocks") else 1) for name, shape in shapes.items())

    assert count == keras_hub.models.GemmaBackbone.presets[preset]["metadata"]["params"]
    assert config["config"]["query_head_dim_normalize"] == ("27b" not in handle)


@pytest.mark.parametrize(("release", "folder"), [("gemma2-27b", "renamed"), ("gemma2-9b", "gemma2-27b")])
def test_a_real_models_query_scale_goes_by_its_shapes_and_not_its_folder(release, folder):
    config = flax_settings.backbone_config(flax_settings.RELEASES[release], 256_000, folder)

    assert config["config"]["query_head_dim_normalize"] == (release == "gemma2-9b")


@pytest.fixture
def kaggle(tmp_path):
    with kaggle_server.serve(SAMPLES / "2b", tmp_path, name="google/gemma/flax/2b") as server, server.in_process():
        yield server


def test_a_handle_fetches_weights_only_when_they_are_read_and_survives_a_cut(kaggle, monkeypatch):
    monkeypatch.setitem(flax_settings.RELEASES, "2b", SMALL_2B)
    stored = opened(kaggle.handle)
    assert stored.shapes["blocks.1.gate"] == (16, 24)
    assert kaggle.downloads == ["tokenizer.model"]

    kaggle.cut = "2b/manifest.ocdbt"
    with pytest.raises(UserError, match="not fully downloaded"):
        stored.read("embedding")
    kaggle.cut = None
    assert_their_logits(gemma_keras.load(kaggle.handle), "2b")

    kaggle.down = True
    assert opened(kaggle.handle).fingerprint == opened(SAMPLES / "2b").fingerprint


def test_weights_that_contradict_the_handle_are_refused(kaggle, monkeypatch):
    # Every weight that is asked for would have the right shape.
    monkeypatch.setitem(flax_settings.RELEASES, "2b", dataclasses.replace(SMALL_2B, layers=1))

    with pytest.raises(UserError, match=r"layers=2.*its name calls for.*layers=1"):
        gemma_keras.load(kaggle.handle)


@pytest.mark.parametrize("name", ["google/gemma-3/flax/gemma3-1b", "google/recurrentgemma/flax/2b"])
def test_another_flax_release_is_refused_before_its_weights_are_fetched(tmp_path, name):
    with kaggle_server.serve(SAMPLES / "2b", tmp_path, name=name) as server, server.in_process():
        with pytest.raises(UserError, match=f"{name}.*Only Gemma 1 and 2"):
            gemma_keras.load(server.handle)
        assert server.downloads == ["tokenizer.model"]


def test_a_release_in_a_bucket(tmp_path, monkeypatch):
    from gemma_keras import storage

    monkeypatch.setenv("GEMMA_KERAS_CACHE", str(tmp_path / "cache"))
    with bucket.serve(tmp_path / "bucket") as served:
        for path in filter(Path.is_file, (SAMPLES / "gemma2-27b").rglob("*")):
            storage.write_bytes(f"{served.url}/x/{path.relative_to(SAMPLES / 'gemma2-27b')}", path.read_bytes())
        there, here = opened(f"{served.url}/x"), opened(SAMPLES / "gemma2-27b")

        assert (there.config, there.fingerprint) == (here.config, here.fingerprint)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layer_0/attn/_query_norm": {"scale": np.ones(4)}}, "Gemma 3 or later"),
        ({"layer_0/attn/attn_vec_einsum": None}, "does not hold the weights of a Gemma"),
        ({"layer_1/pre_ffw_norm": None}, "has no layer_1/pre_ffw_norm"),
        ({"layer_1/mlp/linear": {"w": np.ones((24, 16)), "lora_a": np.ones((24, 2))}}, "holds layer_1/mlp/linear/lora"),
        ({"layer_1/mlp/linear": {"w": np.ones((20, 16))}}, r"blocks.1.down has the shape \(20, 16\)"),
        ({"layer_1/mlp/linear": {"w": np.ones((24, 16), np.int8)}}, "quantised"),
        ({"layer_0/mlp/linear": {"w": np.ones((16, 16))}, "layer_0/post_ffw_norm": {"scale": np.ones(16)}}, "square"),
    ],
)
def test_other_checkpoints_are_refused(tmp_path, changes, message):
    tree = flat_tree() | {f"transformer/{key}": node for key, node in changes.items()}

    with pytest.raises(UserError, match=message):
        weights(release(tmp_path, {key: node for key, node in tree.items() if node}))


def cut_short(folder, pattern):
    for path in filter(Path.is_file, folder.glob(pattern)):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: cut_short(folder, "2b/checkpoint"), "damaged"),
        (lambda folder: cut_short(folder, "2b/manifest.ocdbt"), "damaged"),
        (lambda folder: cut_short(folder, "2b/**/d/*"), "damaged"),
        (lambda folder: shutil.rmtree(folder / "2b" / "ocdbt.process_0"), "incomplete"),
        (lambda folder: (folder / "2b" / "manifest.ocdbt").unlink(), "incomplete"),
        (lambda folder: shutil.rmtree(folder / "2b"), "no Orbax checkpoint"),
        (lambda folder: shutil.copytree(folder / "2b", folder / "2b-it"), r"several Orbax checkpoints \(2b, 2b-it\)"),
        (lambda folder: (folder / "tokenizer.model").unlink(), "no tokenizer.model"),
        (lambda folder: (folder / "tokenizer.model").write_bytes(tiny_models.vocabulary().proto), "not belong"),
    ],
)
def test_a_spoilt_release_is_explained(tmp_path, spoil, message):
    folder = shutil.copytree(SAMPLES / "2b", tmp_path / "release")
    spoil(folder)

    with pytest.raises(UserError, match=message):
        weights(folder if (folder / "tokenizer.model").exists() else folder / "2b")
