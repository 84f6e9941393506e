"""GGUF files, read back with the gguf library. tests/peers runs them in llama.cpp."""

import ast
import re

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file

from gemma_keras import UserError
from tests import tiny_models
from tests.export import exports


def read(path):
    file = gguf.GGUFReader(path)
    return {name: field.contents() for name, field in file.fields.items()}, {t.name: t for t in file.tensors}


@pytest.mark.parametrize(("precision", "error"), [("f16", 2**-11), ("q8_0", 2**-7)])
@pytest.mark.parametrize(("name", "ffn_norm"), [("gemma1", "post_attention"), ("gemma3-27b", "pre_feedforward")])
def test_the_tensors_are_the_merged_weights(tuned, name, ffn_norm, precision, error):
    want = load_file(tuned(name).export("hf") / "model.safetensors")
    _, tensors = read(tuned(name).export("gguf", precision) / "model.gguf")

    assert len(tensors) == len(want)
    for ours, theirs in {"token_embd": "embed_tokens", "blk.1.attn_k": "layers.1.self_attn.k_proj"}.items():
        tensor, weight = tensors[f"{ours}.weight"], want[f"model.{theirs}.weight"]
        assert tensor.tensor_type.name == precision.upper()
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        np.testing.assert_allclose(values, weight, rtol=0, atol=error * np.abs(weight).max())
    norm = want[f"model.layers.1.{ffn_norm}_layernorm.weight"]
    np.testing.assert_array_equal(tensors["blk.1.ffn_norm.weight"].data, 1 + norm)


def test_the_settings_and_the_tokenizer_are_the_runs(tuned):
    fields, tensors = read(tuned("gemma3-27b").export("gguf", "f16") / "model.gguf")
    vocabulary = tiny_models.vocabulary()
    end = vocabulary.special["<end_of_turn>"]

    assert (fields["gemma3.attention.sliding_window"], fields["gemma3.rope.scaling.factor"]) == (5, 8)
    assert len(fields["tokenizer.ggml.tokens"]) == len(tensors["token_embd.weight"].data) > vocabulary.size
    assert fields["tokenizer.ggml.token_type"][end] == gguf.TokenType.CONTROL
    assert (fields["tokenizer.ggml.eos_token_id"], fields["tokenizer.ggml.eot_token_id"]) == (vocabulary.eos, end)
    assert "<start_of_turn>user" in fields["tokenizer.chat_template"]


def test_the_modelfile_holds_the_template_as_constants(tuned):
    lines = (tuned("gemma3-27b").export("gguf", "f16") / "Modelfile").read_text().splitlines()
    [template] = [line.removeprefix('TEMPLATE """').removesuffix('"""') for line in lines if line.startswith("TEMP")]

    # Go and Python read these escapes alike.
    constants = [ast.literal_eval(text) for text in re.findall(r'{{ ("[^"]*") }}', template)]
    assert constants == [f"<start_of_turn>user\n{exports.AWKWARD_PREFIX}", "<end_of_turn>\n<start_of_turn>model\n"]
    assert template.count('"') == 4
    assert {"FROM ./model.gguf", 'PARAMETER stop "<end_of_turn>"'} <= set(lines)


def test_a_single_file_gets_its_card_and_modelfile_beside_it_and_replaces_nothing_else(tuned, tmp_path):
    run = tuned("gemma1").run
    (tmp_path / "README.md").write_text("mine")
    (tmp_path / "mine.gguf").write_text("mine")
    for name in ("a.gguf", "b.gguf", "a.gguf"):
        exports.export(run, "gguf", tmp_path / name)
    with pytest.raises(UserError, match="will not be replaced"):
        exports.export(run, "gguf", tmp_path / "mine.gguf")

    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        *("README.md", "mine.gguf"),
        *("a.gguf", "a.gguf.md", "Modelfile"),
        *("b.gguf", "b.gguf.md", "b.gguf.Modelfile"),
    }
    assert "FROM ./a.gguf" in (tmp_path / "Modelfile").read_text()
    assert (tmp_path / "README.md").read_text() == (tmp_path / "mine.gguf").read_text() == "mine"


def test_gemma_4_is_refused(tuned, tmp_path):
    with pytest.raises(UserError, match="is a Gemma 4"):
        exports.export(tuned("gemma4").run, "gguf", tmp_path / "model.gguf")
    assert not list(tmp_path.iterdir())
