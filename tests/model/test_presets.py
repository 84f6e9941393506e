"""KerasHub presets in every form, against the stock loader and the stock model."""

import dataclasses
import json
import shutil

import h5py
import keras
import keras_hub
import numpy as np
import pytest
from sentencepiece import sentencepiece_model_pb2

import gemma_keras
from gemma_keras import keras_internals
from gemma_keras.config import ModelConfig, PromptConfig
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.formats import keras_preset, loading
from gemma_keras.formats.files import named_as_instruction_tuned
from gemma_keras.model import families
from tests import tiny_models
from tests.servers import kaggle_server

IDS = np.random.default_rng(0).integers(4, 200, (2, 12)).astype(np.int32)
PRESETS = {name: preset for backbone in families.BACKBONES.values() for name, preset in backbone.presets.items()}
VISION = {"image_size": 8, "patch_size": 4, "num_heads": 2, "hidden_dim": 8, "num_layers": 1, "intermediate_dim": 8}


def opened(model):
    return loading.open_model(ModelConfig(model=str(model)))


def weights(model):
    stored = opened(model)
    return {name: stored.read(name).astype(np.float32) for name in stored.shapes}


def stock_weights(folder):
    backbone = keras_hub.models.Backbone.from_preset(str(folder))
    return {name: np.asarray(weight, np.float32) for name, weight in families.named_weights(backbone).items()}


def edit_config(folder, edit):
    config = json.loads((folder / "config.json").read_text())
    edit(config)
    (folder / "config.json").write_text(json.dumps(config))


@pytest.fixture
def copy(preset, tmp_path):
    return lambda family: shutil.copytree(preset(family), tmp_path / "model")


def towers(family):
    if family == "gemma3":
        return {"vision_encoder": keras_hub.models.Gemma3VisionEncoder(**VISION, output_dim=32, pool_size=2)}
    vision = keras_hub.models.Gemma4VisionEncoder(
        **VISION, head_dim=4, output_dim=32, pool_size=2, position_embedding_size=4
    )
    audio = keras_hub.models.Gemma4AudioEncoder(
        input_feat_size=8,
        hidden_size=8,
        num_heads=2,
        num_layers=1,
        chunk_size=4,
        context_left=5,
        sscp_conv_channels=(4, 2),
        output_proj_dims=8,
        output_dim=32,
    )
    return {"vision_encoder": vision, "audio_encoder": audio, "num_audio_tokens_per_clip": 2}


def text_only_inputs(stock):
    """What the stock preprocessors give for a prompt with no image and no sound."""
    rows, nowhere = len(IDS), np.zeros((len(IDS), 0), np.int32)
    empty = {
        "images": np.zeros((rows, 0, 8, 8, 3), np.float32),
        "pixel_values": np.zeros((rows, 0, 4, 48), np.float32),
        "pixel_position_ids": np.zeros((rows, 0, 4, 2), np.int32),
        "audio_mel": np.zeros((rows, 0, 8, 8), np.float32),
        "audio_mel_mask": np.zeros((rows, 0, 8), np.int32),
        **dict.fromkeys(("vision_indices", "audio_indices"), nowhere),
        **dict.fromkeys(("vision_mask", "audio_mask"), np.zeros_like(IDS)),
    }
    return tiny_models.stock_inputs(stock, IDS) | {name: value for name, value in empty.items() if name in stock.input}


@pytest.mark.parametrize("family", ["gemma3", "gemma4"])
def test_a_multimodal_preset_gives_the_stock_text_logits(preset, tmp_path, family):
    # Keras's initialisers would be compiled once for every shape, which is slow.
    with keras_internals.no_values():
        settings = opened(preset(family)).config
        backbone = families.BACKBONES[settings["class_name"]](**settings["config"] | towers(family) | {"image_size": 8})
    text = weights(preset(family))
    for weight in backbone.weights:
        weight.assign(np.full(weight.shape, 0.1, weight.dtype))
    for name, weight in families.named_weights(backbone).items():
        weight.assign(text[name])
    stock = tiny_models.stock_model(family, backbone)
    model = gemma_keras.load(tiny_models.save_preset(family, tmp_path, backbone), lora_rank=0)

    got = model.predict_on_batch({"token_ids": IDS, "padding_mask": np.ones_like(IDS)})

    np.testing.assert_allclose(got, tiny_models.stock_logits(stock, text_only_inputs(stock)), atol=1e-4)
    assert model.network.backbone.count_params() < backbone.count_params()


def test_sharded_weights(preset, tmp_path):
    backbone = keras_hub.models.Backbone.from_preset(str(preset("gemma2")))
    backbone.save_to_preset(
        str(tmp_path), max_shard_size=1.1 * backbone.token_embedding.embeddings.value.nbytes / 2**30
    )
    tiny_models.stock_tokenizer("gemma2").save_to_preset(str(tmp_path))
    shards = sorted(tmp_path.glob("*.h5"))
    assert len(shards) > 1

    np.testing.assert_equal(weights(tmp_path), stock_weights(preset("gemma2")))

    shards[-1].unlink()
    with pytest.raises(UserError, match=f"has no {shards[-1].name}"):
        weights(tmp_path)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_half_precision_preset(tmp_path, dtype):
    backbone = tiny_models.stock_backbone("gemma1", dtype=dtype)
    folder = tiny_models.save_preset("gemma1", tmp_path, backbone)

    assert opened(folder).read("embedding").dtype.name == dtype
    want = {name: np.asarray(weight).astype(np.float32) for name, weight in families.named_weights(backbone).items()}
    np.testing.assert_equal(weights(folder), want)


def test_a_preset_saved_from_a_task_keeps_what_keras_lora_learnt(preset, tmp_path):
    task = keras_hub.models.GemmaCausalLM.from_preset(str(preset("gemma1")))
    task.backbone.enable_lora(rank=2)
    for weight in task.trainable_weights:
        weight.assign(keras.ops.full(weight.shape, 0.1))
    task.save_to_preset(str(tmp_path))
    got = weights(tmp_path)

    np.testing.assert_equal(got, stock_weights(tmp_path))
    assert not np.allclose(got["blocks.0.query"], weights(preset("gemma1"))["blocks.0.query"])


def test_the_config_that_keras_nlp_wrote_in_2024(preset, copy):
    """As keras-nlp 0.8 writes it: under its own name, and with no dtype and none of Gemma 2's settings."""
    kept = ("name", "trainable", "vocabulary_size", "layer_norm_epsilon", "dropout")

    def as_then(config):
        config.update(
            module="keras_nlp.src.models.gemma.gemma_backbone",
            registered_name="keras_nlp>GemmaBackbone",
            assets=[],
            weights="model.weights.h5",
        )
        sizes = {
            key: value for key, value in config["config"].items() if key.startswith("num_") or key.endswith("_dim")
        }
        config["config"] = sizes | {key: config["config"][key] for key in kept}

    folder = copy("gemma1")
    edit_config(folder, as_then)
    stock = tiny_models.stock_model("gemma1", keras_hub.models.Backbone.from_preset(str(folder)))
    x = tiny_models.stock_inputs(stock, IDS)

    np.testing.assert_allclose(gemma_keras.load(folder).predict_on_batch(x), stock.predict_on_batch(x), atol=1e-4)


@pytest.mark.parametrize(
    "moves",
    [
        {"layers": "_layer_checkpoint_dependencies"},
        {"layers/reversible_embedding": "_token_embedding"},
        {"layers/reversible_embedding": "token_embedding", "layers/rms_normalization": "layer_norm"},
    ],
    ids=["keras-2.13", "private-attribute", "attributes"],
)
@pytest.mark.filterwarnings("ignore:Skipping nested container")
def test_other_layouts_that_the_stock_loader_accepts(copy, moves):
    folder = copy("gemma1")
    with h5py.File(folder / "model.weights.h5", "a") as file:
        for old, new in moves.items():
            file.move(old, new)

    np.testing.assert_equal(weights(folder), stock_weights(folder))


def test_a_stray_weights_file_is_not_read(preset, copy):
    folder = copy("gemma1")
    shutil.copy(preset("gemma2") / "model.weights.h5", folder / "model-old.weights.h5")

    np.testing.assert_equal(weights(folder), weights(preset("gemma1")))


def point_elsewhere(folder):
    (folder / "private").write_bytes(bytes(128))
    key = "layers/rms_normalization/vars/0"
    with h5py.File(folder / "model.weights.h5", "a") as file:
        del file[key]
        file.create_dataset(key, (32,), np.float32, external=[(folder / "private", 0, 128)])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "model.weights.h5").unlink(), "has no model.weights.h5"),
        (lambda folder: (folder / "model.weights.h5").write_bytes(b"version https://git-lfs"), "damaged"),
        (lambda folder: edit_config(folder, lambda config: config["config"].pop("head_dim")), "head_dim"),
        (lambda folder: edit_config(folder, lambda config: config["config"].update(num_layers=3)), "block_2"),
        (lambda folder: edit_config(folder, lambda config: config["config"].update(num_layers=1)), "more blocks"),
        (point_elsewhere, "points to another file"),
    ],
)
def test_a_spoilt_preset_is_explained(copy, spoil, message):
    folder = copy("gemma1")
    spoil(folder)

    with pytest.raises(UserError, match=message):
        weights(folder)


def assert_refused_with_no_weights_fetched(folder, home, message):
    with kaggle_server.serve(folder, home, name="someone/mine/keras/tuned") as server, server.in_process():
        with pytest.raises(UserError, match=message):
            gemma_keras.load(server.handle)
        assert "config.json" in server.downloads
        assert not [name for name in server.downloads if "weights" in name]


def test_a_quantised_preset_is_refused_by_its_config(preset, tmp_path):
    backbone = keras_hub.models.Backbone.from_preset(str(preset("gemma1")))
    backbone.transformer_layers[0].ffw_linear.quantize("int8")
    folder = tiny_models.save_preset("gemma1", tmp_path / "model", backbone)

    assert_refused_with_no_weights_fetched(folder, tmp_path, "quantised.*--quantize=int8")


@pytest.mark.parametrize(
    ("family", "setting", "message"),
    [("gemma4", "enable_moe_block", "mixture of experts"), ("gemma3", "is_embedding_model", "embedding model")],
)
def test_an_unsupported_model_is_refused_by_its_config(copy, tmp_path, family, setting, message):
    def switch_on(config):
        assert config["config"][setting] is False
        config["config"][setting] = True

    folder = copy(family)
    edit_config(folder, switch_on)

    assert_refused_with_no_weights_fetched(folder, tmp_path, message)


def test_names_that_are_refused_without_a_request(preset, tmp_path):
    refused = {
        "gemma4_26b_a4b": "mixture of experts",
        "gemma4_instruct_26b_a4b": "mixture of experts",
        "embedding_gemma3_300m": "embedding model",
        "harrier_embedding_oss_270m": "embedding model",
        "gemma4_instruct_2b_assistant": "draft model",
        "gemma3_270": "Did you mean gemma3_270m",
        "llama3_8b_en": "neither a folder nor a KerasHub Gemma preset",
    }
    with kaggle_server.serve(preset("gemma1"), tmp_path) as server, server.in_process():
        for name, message in refused.items():
            with pytest.raises(UserError, match=message):
                gemma_keras.load(name)
        assert not server.calls


def test_a_preset_name_is_fetched_from_its_handle(preset, tmp_path):
    name = "keras/gemma2/keras/gemma2_instruct_2b_en"
    with kaggle_server.serve(preset("gemma2"), tmp_path, name=name) as server, server.in_process():
        assert opened("gemma2_instruct_2b_en").chat
        assert not [name for name in server.downloads if "weights" in name]
        np.testing.assert_equal(weights("gemma2_instruct_2b_en"), weights(preset("gemma2")))


def test_every_presets_template_agrees_with_kerashubs_description(preset):
    wrong = []
    for name, listed in PRESETS.items():
        if name.endswith("_assistant"):  # Draft models are refused.
            continue
        description = listed["metadata"]["description"].lower().replace("-", " ")
        tuned = "instruct" in description or name.startswith(("translategemma", "function_gemma"))
        style = "translategemma" if name.startswith("translategemma") else "chat"
        for location in (name, listed["kaggle_handle"]):
            template = keras_preset.open_folder(preset("gemma1"), location).template_for(PromptConfig())
            if (template.style, template.stop_token) != ((style, "<end_of_turn>") if tuned else ("plain", "<eos>")):
                wrong.append((location, description))

    assert len(PRESETS) > 50
    assert not wrong


def test_gemma_4_gets_its_own_turn_markers(preset):
    model = sentencepiece_model_pb2.ModelProto.FromString(tiny_models.vocabulary().proto)
    for piece in model.pieces:
        piece.piece = {"<start_of_turn>": "<|turn>", "<end_of_turn>": "<turn|>"}.get(piece.piece, piece.piece)
    stored = keras_preset.open_folder(preset("gemma4"), "gemma4_instruct_2b")

    template = dataclasses.replace(stored, vocabulary=Vocabulary(model.SerializeToString())).template_for(
        PromptConfig()
    )

    assert (template.opening, template.closing) == ("<|turn>user\n", "<turn|>\n<|turn>model\n")
    assert template.stop_token == "<turn|>"


@pytest.mark.parametrize(
    ("name", "asked", "style"),
    [
        ("gemma_instruct_2b_en", None, "chat"),
        ("gemma_instruct_2b_en", "plain", "plain"),
        ("gemma_2b_en", "chat", "chat"),
    ],
)
def test_the_template_setting_wins_over_the_name(preset, tmp_path, name, asked, style):
    model = gemma_keras.load(shutil.copytree(preset("gemma1"), tmp_path / name), template=asked)

    assert model.network.template.style == style


@pytest.mark.parametrize(
    ("location", "chat"),
    [
        ("hf://google/gemma-3-1b-it@main", True),
        ("/cache/models--google--gemma-2-2b-it/snapshots/0af3", True),
        ("/cache/keras/gemma2_instruct_2b_en/2/", True),
        ("/models/en-it/gemma", False),
        ("/models/gemma-en-it", False),
    ],
)
def test_instruction_tuning_is_told_by_the_models_own_name(location, chat):
    assert named_as_instruction_tuned(location) == chat
