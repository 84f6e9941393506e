"""Hugging Face folders, written here by hand. tests/peers reads the ones that transformers writes."""

import json

import ml_dtypes
import numpy as np
import pytest
import sentencepiece
from safetensors.numpy import save_file

from gemma_keras import UserError
from gemma_keras.formats.hf import config as hf_config
from gemma_keras.formats.hf import folder as hf
from gemma_keras.formats.hf.tokenizer import tokenizer_json
from tests import tiny_models

SMALL = {
    "model_type": "gemma3_text",
    "vocab_size": tiny_models.vocabulary().size,
    "hidden_size": 8,
    "intermediate_size": 12,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 6,
    "query_pre_attn_scalar": 6,
}
EMBEDDING = np.random.default_rng(0).standard_normal((SMALL["vocab_size"], 8)).astype(ml_dtypes.bfloat16)
QUERY = np.arange(12 * 8).reshape(12, 8).astype(ml_dtypes.bfloat16)
QUERY_KEY = "layers.0.self_attn.q_proj.weight"
SLIDING, FULL = "sliding_attention", "full_attention"


def opened(folder, config=SMALL, location="model"):
    (folder / "config.json").write_text(json.dumps(config))
    if not (folder / "tokenizer.json").exists():
        (folder / "tokenizer.model").write_bytes(tiny_models.vocabulary().proto)
    assert hf.matches(folder)
    return hf.open_folder(folder, location)


def settings(config):
    return hf_config.to_keras(config, "model")["config"]


@pytest.mark.parametrize("prefix", ["model.language_model.", "language_model.model."])
def test_the_text_part_is_read_from_shards_in_either_layout(tmp_path, monkeypatch, prefix):
    monkeypatch.setattr(hf, "_VALUES_AT_ONCE", 56)  # 7 rows, which divides neither tensor.
    stored = opened(tmp_path, {"model_type": "gemma3", "text_config": SMALL, "vision_config": {}})
    shards = {
        "a.safetensors": {prefix + "embed_tokens.weight": EMBEDDING, f"vision_tower.{QUERY_KEY}": -QUERY},
        "b.safetensors": {prefix + QUERY_KEY: QUERY, "lm_head.weight": EMBEDDING},
    }
    for name, tensors in shards.items():
        save_file(tensors, tmp_path / name)
    weight_map = {key: name for name, tensors in shards.items() for key in tensors}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))

    assert stored.read("embedding").tobytes() == EMBEDDING.tobytes()
    query = stored.read("blocks.0.query")
    assert query.dtype == ml_dtypes.bfloat16
    np.testing.assert_array_equal(query[1, 3], QUERY[6:, 3])  # The second head's weights on the fourth input.


def test_a_text_config_may_leave_out_the_defaults():
    text = {"hidden_size": 2560, "num_hidden_layers": 34, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
    old = settings({"model_type": "gemma3", "text_config": text})
    ropes = {FULL: {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6}, SLIDING: {"rope_theta": 1e4}}
    new = settings({"model_type": "gemma3", "text_config": text | {"rope_scaling": None, "rope_parameters": ropes}})

    assert old == new
    assert (old["vocabulary_size"], old["num_query_heads"], old["head_dim"]) == (262_208, 8, 256)
    assert (old["local_rope_scaling_factor"], old["global_rope_scaling_factor"]) == (1, 8)


def test_keras_hub_counts_gemma_2s_feed_forward_twice(tmp_path):
    for kind in ("gemma2", "gemma3_text"):
        assert opened(tmp_path, SMALL | {"model_type": kind}).shapes["blocks.0.gate"] == (8, 12)


def test_gemma_4s_global_layers_are_read_in_either_spelling():
    text = {"model_type": "gemma4_text", "num_hidden_layers": 12, "attention_k_eq_v": True}
    changes = {"head_dim": 384, "num_key_value_heads": 2}
    old = settings(text | {"global_head_dim": 384, "num_global_key_value_heads": 2})

    assert old == settings(text | {"per_layer_config": {"05": changes, "11": changes}})
    assert (old["global_head_dim"], old["num_global_key_value_heads"]) == (384, 2)


def test_gemma_4_12b_is_a_gemma_4_with_defaults_of_its_own():
    text = {"hidden_size": 3840, "num_hidden_layers": 48, "attention_k_eq_v": True, "num_global_key_value_heads": 1}
    unified = settings({"model_type": "gemma4_unified", "text_config": text | {"model_type": "gemma4_unified_text"}})
    spelt_out = {"model_type": "gemma4_text", "sliding_window": 1024, "hidden_size_per_layer_input": 0}
    assert unified == settings(text | spelt_out)


def test_a_query_scale_that_keras_hub_cannot_be_told_is_folded_into_the_weights(tmp_path):
    save_file({f"model.{QUERY_KEY}": QUERY}, tmp_path / "model.safetensors")
    plain = opened(tmp_path, SMALL | {"model_type": "gemma2"})
    scaled = opened(tmp_path, SMALL | {"model_type": "gemma2", "query_pre_attn_scalar": 24})

    assert scaled.config == plain.config
    np.testing.assert_array_equal(scaled.read("blocks.0.query"), plain.read("blocks.0.query") / 2)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "llama"}, "type llama"),
        ({"model_type": "gemma3n"}, "type gemma3n"),
        ({"query_pre_attn_scalar": 0}, "query_pre_attn_scalar=0"),
        ({"rope_theta": 5e5}, "rope_theta of 500,000"),
        ({"rope_local_base_freq": 5e5}, "rope_theta of 500,000"),
        ({"model_type": "gemma", "rope_parameters": {"rope_theta": 5e5}}, "rope_theta of 500,000"),
        ({"model_type": "gemma2", "rope_scaling": {"type": "linear", "factor": 2}}, "rope_scaling"),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 2}}, "yarn"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"num_hidden_layers": 2, "layer_types": [FULL, SLIDING]}, "layer_types"),
        ({"num_hidden_layers": 6, "sliding_window_pattern": 3}, "sliding_window_pattern"),
        ({"tie_word_embeddings": False}, "not tied"),
        ({"attention_bias": True}, "biases"),
        ({"hidden_activation": "gelu"}, "hidden_activation='gelu'"),
        ({"model_type": "gemma", "hidden_act": "silu"}, "hidden_act='silu'"),
        ({"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
        ({"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ({"architectures": ["Gemma3TextForSequenceClassification"]}, "Classification"),
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, "quantised"),
        ({"model_type": "gemma4", "text_config": {"enable_moe_block": True}}, "mixture of experts"),
        ({"model_type": "gemma4_text", "num_kv_shared_layers": 1}, "draft model"),
        ({"model_type": "gemma4_text", "per_layer_config": {"0": {"intermediate_size": 4}}}, "per_layer_config"),
        ({"hidden_size": "8"}, "hidden_size='8'"),
        ({"rope_scaling": 8}, "damaged"),
    ],
)
def test_settings_that_we_cannot_reproduce_are_refused_by_name(change, words):
    with pytest.raises(UserError, match=words):
        settings(SMALL | change)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"lm_head.weight": -EMBEDDING}, "not tied"),
        ({f"model.{QUERY_KEY}": QUERY.astype(np.int8)}, "quantised"),
        ({f"model.{QUERY_KEY}": QUERY.T.copy()}, r"has the shape \(8, 12\)"),
        ({"model.layers.0.self_attn.q_proj.bias": QUERY[0]}, "biases"),
        ({}, "no model.norm.weight"),
    ],
)
def test_weights_that_contradict_the_config_are_refused(tmp_path, change, words):
    tensors = {"model.embed_tokens.weight": EMBEDDING, f"model.{QUERY_KEY}": QUERY}
    save_file(tensors | change, tmp_path / "model.safetensors")
    stored = opened(tmp_path)
    with pytest.raises(UserError, match=words):
        list(map(stored.read, ["embedding", "blocks.0.query", "final_norm"]))


def test_absent_or_damaged_weights_are_reported_when_first_read(tmp_path):
    stored = opened(tmp_path)
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        stored.read("embedding")
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UserError, match="damaged"):
        stored.read("embedding")


def test_chat_goes_by_the_chat_template_or_the_name(tmp_path):
    assert not opened(tmp_path).chat
    assert opened(tmp_path, location="hf://google/gemma-3-1b-it").chat
    (tmp_path / "tokenizer_config.json").write_text('{"chat_template": "{{ messages }}"}')
    assert not opened(tmp_path).chat
    (tmp_path / "tokenizer_config.json").write_text('{"chat_template": "<start_of_turn>{{ messages }}"}')
    assert opened(tmp_path).chat
    (tmp_path / "tokenizer_config.json").rename(tmp_path / "chat_template.jinja")
    assert opened(tmp_path).chat


def test_a_ready_made_translator_is_known_by_its_name_or_its_chat_template(tmp_path):
    names = {
        "google/translategemma-4b-it": "translategemma",
        "xiaomi-research/MiLMMT-46-1B-v0.1@main": "milmmt",
        "ModelSpace/GemmaX2-28-2B-v0.1": "gemmax2",
        "xiaomi-research/MiLMMT-46-1B-Pretrain": None,
        "milmmt/gemma-3-1b-pt": None,
    }
    assert {name: opened(tmp_path, location=f"hf://{name}").translator for name in names} == names
    (tmp_path / "chat_template.jinja").write_text("<start_of_turn>{{ content['source_lang_code'] }}")
    assert opened(tmp_path).translator == "translategemma"


def test_a_tokenizer_json_alone_tokenises_as_the_sentencepiece_file_did(tmp_path):
    original, tokenizer = tiny_models.vocabulary(), tokenizer_json(tiny_models.vocabulary())
    tokenizer["added_tokens"].append({"id": original.size, "content": "<image_soft_token>", "special": True})
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    derived = opened(tmp_path).vocabulary

    texts = [*(pair.target for pair in tiny_models.PAIRS), "  猫\n\n<bos><end_of_turn> <0x41>\t"]
    ids = [sentencepiece.SentencePieceProcessor(model_proto=each.proto).encode(texts) for each in (derived, original)]
    assert ids[0] == ids[1]
    assert (derived.special, derived.size) == (original.special, original.size)

    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer | {"normalizer": {"type": "NFKC"}}))
    with pytest.raises(UserError, match="in its normalizer"):
        opened(tmp_path)
