"""The keras and hf exports, read back."""

import itertools
import json
import re

import jinja2.sandbox
import keras_hub
import keras_nlp
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file

import gemma_keras
from gemma_keras import UserError
from gemma_keras.data.template import Template
from gemma_keras.formats import chat_templates, keras_preset
from gemma_keras.formats.hf import folder as hf
from tests import tiny_models
from tests.export import exports

NAMES = ("gemma1", "gemma2-27b", "gemma3-27b", "gemma4")


def render(folder, *messages):
    return render_template(json.loads((folder / "tokenizer_config.json").read_bytes())["chat_template"], *messages)


def render_template(template, *messages):
    def raise_exception(message):
        raise jinja2.TemplateError(message)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    environment.globals["raise_exception"] = raise_exception
    messages = [{"role": role, "content": content} for role, content in messages]
    return environment.from_string(template).render(messages=messages, bos_token="<bos>")


@pytest.mark.parametrize(("name", "library"), list(zip(NAMES, itertools.cycle([keras_hub, keras_nlp]))))
def test_stock_keras_gives_our_logits_and_prompts_without_our_package(tuned, name, library):
    model, folder = tuned(name).model, tuned(name).export("keras")
    # Keras finds every class by the name in a config, so these are all that could lead it to our package.
    assert not [path.name for path in folder.glob("[!.]*.json") if "gemma_keras" in path.read_text()]
    [task] = re.findall(r"keras_hub\.models\.(\w+)\.from_preset", (folder / "README.md").read_text())
    stock = getattr(library.models, task).from_preset(str(folder))
    assert type(stock).__name__ == task, "KerasHub was left to choose the class, which it does by chance."

    prompt = exports.SOURCES[0].join(chat_templates.around(model.network.template))
    [ours] = model.network.encoder.prompt_lists(exports.SOURCES[:1])
    assert np.asarray(stock.preprocessor.tokenizer(prompt)).tolist() == ours[1:]
    logits = tiny_models.stock_logits(stock, tiny_models.stock_inputs(stock, exports.token_ids()))
    np.testing.assert_allclose(logits, tuned(name).logits(), rtol=0, atol=1e-4)


@pytest.mark.parametrize(("name", "form"), [*((name, "hf") for name in NAMES), ("gemma3-27b", "keras")])
def test_an_export_loads_back_as_the_run_with_its_template(tuned, name, form):
    run = tuned(name)
    again = gemma_keras.load(run.export(form), lora_rank=0)

    np.testing.assert_allclose(exports.logits(again), run.logits(), rtol=0, atol=1e-4)
    assert again.network.template == run.model.network.template
    assert again.network.stored.vocabulary.proto == tiny_models.vocabulary().proto


@pytest.mark.parametrize("form", ["keras", "hf"])
def test_bfloat16_rounds_once_after_merging(tuned, form):
    run = tuned("gemma4")
    merged, written = exports.open_model(run.run), exports.open_model(run.export(form, "bfloat16"))
    for name in merged.shapes:
        assert written.read(name).tobytes() == merged.read(name).astype(ml_dtypes.bfloat16).tobytes(), name


def test_large_models_are_written_in_shards(tuned, tmp_path, monkeypatch):
    monkeypatch.setattr(hf, "SHARD_BYTES", 30_000)
    run = tuned("gemma1").run
    merged, written = exports.open_model(run), exports.open_model(exports.export(run, "hf", tmp_path))

    assert len(list(tmp_path.glob("model-*.safetensors"))) > 3
    assert all(np.array_equal(written.read(name), merged.read(name)) for name in merged.shapes)


def test_a_weight_larger_than_a_keras_shard_gets_a_shard_of_its_size(tuned, tmp_path, monkeypatch):
    run = tuned("gemma4").run
    merged = exports.open_model(run)
    monkeypatch.setattr(keras_preset, "SHARD_GIB", merged.read("per_layer_embedding").nbytes / 2 / 2**30)
    written = exports.open_model(exports.export(run, "keras", tmp_path))

    assert len(list(tmp_path.glob("model_*.weights.h5"))) > 1
    assert all(np.array_equal(written.read(name), merged.read(name)) for name in merged.shapes)


def test_vllm_finds_a_temperature_of_zero_and_a_key_norm_in_every_layer(tuned):
    folder = tuned("gemma4").export("hf")
    config, tensors = json.loads((folder / "config.json").read_bytes()), load_file(folder / "model.safetensors")

    assert json.loads((folder / "generation_config.json").read_bytes())["temperature"] == 0
    assert config["num_kv_shared_layers"]
    for layer in range(config["num_hidden_layers"]):
        key_norm, query_norm = (tensors[f"model.layers.{layer}.self_attn.{each}_norm.weight"] for each in "kq")
        assert key_norm.shape == query_norm.shape


def test_the_chat_template_keeps_its_text_literal_and_shows_only_the_last_exchange(tuned):
    folder = tuned("gemma3-27b").export("hf")
    prompt = f"<bos><start_of_turn>user\n{exports.AWKWARD_PREFIX} b <end_of_turn>\n<start_of_turn>model\n"

    assert render(folder, ("system", "s"), ("user", "a"), ("assistant", "A"), ("user", " b ")) == prompt
    assert render(folder, ("user", [{"type": "text", "text": " b "}]), ("assistant", "B")) == f"{prompt}B<end_of_turn>"
    special = tiny_models.vocabulary().special
    stops = json.loads((folder / "generation_config.json").read_bytes())["eos_token_id"]
    assert stops == [special["<eos>"], special["<end_of_turn>"]]


def test_a_plain_run_is_not_taken_for_a_chat_model(tuned):
    folder = tuned("gemma1").export("hf")
    assert render(folder, ("user", "Hi")) == "<bos>Translate this into French:\nHi\n"
    assert not exports.open_model(folder).chat


def test_an_untuned_model_is_converted_without_a_template(tuned, tmp_path):
    base = tuned("gemma1").base
    converted = exports.open_model(exports.export(base, "hf", tmp_path / "plain"))
    assert (converted.fingerprint, converted.template, converted.chat) == (
        exports.open_model(base).fingerprint,
        None,
        False,
    )

    (tmp_path / "small-it").symlink_to(base)
    folder = exports.export(tmp_path / "small-it", "hf", tmp_path / "chat")
    assert render(folder, ("system", "s"), ("user", "a"), ("assistant", "A"), ("user", "b")) == (
        "<bos><start_of_turn>user\ns\n\na<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n"
        "<start_of_turn>user\nb<end_of_turn>\n<start_of_turn>model\n"
    )
    assert exports.open_model(folder).chat


@pytest.mark.parametrize(
    ("name", "form", "output", "chat", "translator"),
    [
        ("small-it", "keras", "out", True, None),
        ("MiLMMT-46-1B-v0.1", "hf", "out", False, "milmmt"),
        ("small", "keras", "out-it", False, None),
    ],
)
def test_a_converted_model_keeps_its_kind_whatever_its_new_name(tuned, tmp_path, name, form, output, chat, translator):
    (tmp_path / name).symlink_to(tuned("gemma1").base)
    converted = exports.open_model(exports.export(tmp_path / name, form, tmp_path / output))
    assert (converted.chat, converted.translator) == (chat, translator)


def test_the_chat_template_refuses_a_direction_that_the_model_lacks():
    both = Template(prefix="Translate this into French:\n", suffix="\n", other_directions="fr:en")
    template = chat_templates.jinja(both, tuned=True)

    def prompt(system):
        return render_template(template, ("system", system), ("user", "x"))

    assert prompt("fr:en") == "<bos>Translate this into English:\nx\n"
    assert prompt("en:fr") == prompt("Note: you are helpful.") == "<bos>Translate this into French:\nx\n"
    with pytest.raises(jinja2.TemplateError, match=r"not trained on en:de\. Its directions are en:fr, fr:en"):
        prompt("en:de")


@pytest.mark.parametrize(
    ("name", "change", "form", "words"),
    [
        ("gemma2-27b", {"use_post_ffw_norm": False}, "hf", "post_ffw_norm"),
        ("gemma1", {"final_logit_soft_cap": 9.0}, "hf", "logit_cap"),
        ("gemma1", {"layer_norm_epsilon": 1e-3}, "keras", "epsilon"),
        ("gemma2-27b", {"attention_logit_soft_cap": None}, "gguf", "soft caps"),
    ],
)
def test_a_model_that_the_runtime_would_run_differently_is_refused(tuned, tmp_path, name, change, form, words):
    base = tuned(name).base
    odd = tmp_path / "odd"
    odd.mkdir()
    (odd / "assets").symlink_to(base / "assets")
    config = json.loads((base / "config.json").read_bytes())
    (odd / "config.json").write_text(json.dumps(config | {"config": config["config"] | change}))

    with pytest.raises(UserError, match=words):
        exports.export(odd, form, tmp_path / "out")
