import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from gemma_keras import UserError, runs
from gemma_keras.formats.peft_adapter import Base, find_base
from tests import tiny_models
from tests.export import exports


def assert_adds_up(adapter, base, merged):
    """PEFT's own sum, `W + B @ A * alpha / r`, gives the merged export."""
    settings = json.loads((adapter / "adapter_config.json").read_bytes())
    halves = load_file(adapter / "adapter_model.safetensors")
    weights = load_file(base / "model.safetensors")
    for key, want in load_file(merged / "model.safetensors").items():
        module, weight = "base_model.model." + key.removesuffix(".weight"), weights[key]
        if module.rpartition(".")[2] in settings["target_modules"]:
            a, b = halves.pop(f"{module}.lora_A.weight"), halves.pop(f"{module}.lora_B.weight")
            assert len(a) == settings["r"]
            weight = weight + b @ a * settings["lora_alpha"] / settings["r"]
        np.testing.assert_allclose(weight, want, rtol=0, atol=1e-6, err_msg=key)
    assert not halves


def test_the_adapter_alone_adds_up_to_the_merged_model(tuned, tmp_path):
    run = tuned("gemma2-27b")
    assert_adds_up(run.export("peft"), exports.export(run.base, "hf", tmp_path), run.export("hf"))
    assert [path.name for path in run.export("peft").rglob("*.safetensors")] == ["adapter_model.safetensors"]
    assert "Convert it with" in (run.export("peft") / "README.md").read_text()


def test_a_tiny_run_brings_its_base_as_the_adapters_saw_it(tmp_path):
    exports.nudged_run("tiny", tmp_path / "run", vocabulary_from=tiny_models.PAIRS, lora_rank=2, quantize="int8")
    adapter = exports.export(tmp_path / "run", "peft", tmp_path / "peft")

    assert json.loads((adapter / "adapter_config.json").read_bytes())["base_model_name_or_path"] == f"{adapter}/base"
    assert_adds_up(adapter, adapter / "base", exports.export(tmp_path / "run", "hf", tmp_path / "hf"))
    assert "license" not in (adapter / "README.md").read_text()


@pytest.mark.parametrize(
    ("model", "base"),
    [
        ("gemma_1.1_instruct_2b_en", Base("google/gemma-1.1-2b-it")),
        ("gemma2_9b_en", Base("google/gemma-2-9b")),
        ("gemma3_270m", Base("google/gemma-3-270m")),
        ("gemma3_1b", Base("google/gemma-3-1b-pt")),
        ("gemma3_instruct_4b_text", Base("google/gemma-3-4b-it", multimodal=True)),
        ("code_gemma_2b_en", Base(None)),
        ("kaggle://google/gemma/flax/2b", Base(None)),
    ],
)
def test_a_preset_points_to_its_twin_on_hugging_face(model, base):
    assert find_base(model) == base


def test_adapters_that_are_absent_or_do_not_fit_their_base_are_refused(tuned, tmp_path):
    trimmed = shutil.copytree(tuned("gemma2-27b").run, tmp_path / "trimmed")
    runs.Run(str(trimmed)).write_array(runs.KEPT_IDS, np.arange(tiny_models.vocabulary().size))
    full = tuned("gemma1")
    for model, words in ((full.run, "trained every weight"), (full.base, "is not a run"), (trimmed, "trimmed voc")):
        with pytest.raises(UserError, match=words):
            exports.export(model, "peft", tmp_path / "out")
    with pytest.raises(UserError, match="does not hold the weights"):
        exports.export(tuned("gemma2-27b").run, "peft", tmp_path / "out", base_model=str(full.base))
    assert not (tmp_path / "out").exists()


def test_an_adapter_is_not_taken_for_a_model(tuned):
    with pytest.raises(UserError, match="PEFT adapter"):
        exports.open_model(tuned("gemma2-27b").export("peft"))
