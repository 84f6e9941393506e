"""`translate` and `generate` on what Keras and pandas users pass, and what calls in a loop keep."""

import re
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gemma_keras
from gemma_keras import UserError
from gemma_keras.api import kept
from gemma_keras.api.text_trainer import TextTrainer
from gemma_keras.data import resources
from gemma_keras.data.template import Template
from gemma_keras.inference.generator import Generator
from gemma_keras.text.languages import Direction
from tests.commands_run import write_tsv
from tests.inference.scripted import answer_with


@pytest.fixture(scope="module")
def model(preset):
    return gemma_keras.load(preset("gemma1"), lora_rank=2)


@pytest.fixture(autouse=True)
def _shouting(monkeypatch):
    answer_with(monkeypatch, str.upper)
    monkeypatch.setattr(Generator, "continuations", lambda _, prompts, length: ["!"] * len(prompts))


@pytest.mark.parametrize(
    ("given", "want"),
    [
        ("a cat", "A CAT"),
        (np.array("a cat"), "A CAT"),
        ({"title": "a cat", "body": "a dog"}, {"title": "A CAT", "body": "A DOG"}),
        (pd.Series(["a cat", "a dog"], index=[7, 3]), ["A CAT", "A DOG"]),
        (pd.DataFrame({"en": ["a cat"]}), ["A CAT"]),
        (pd.DataFrame({"id": [1], "source": ["a cat"]}), ["A CAT"]),
        ({"source": ["a cat"], "target": ["un chat"]}, ["A CAT"]),
        (pa.table({"en": ["a cat"]}), ["A CAT"]),
        (np.array(["a cat", ""]), ["A CAT", ""]),
        ({"a cat": 1}.keys(), ["A CAT"]),
        ([gemma_keras.Pair("a cat", "un chat")], ["A CAT"]),
        ([], []),
    ],
)
def test_the_texts_of_any_container_are_translated(model, given, want):
    assert model.translate(given) == want


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (None, "sources must be a string, not None"),
        (b"Hi", "sources must be a string, not b'Hi'. Decode"),
        ([None], "sources[0] must be a string, not None"),
        (pd.Series(["a", np.nan]), "sources[1] must be a string, not nan. Drop missing"),
        ({"menu": {"open": "Open"}}, "sources['menu'] must be a string"),
        ([("a cat", "un chat")], "sources[0] must be a string"),
        (["\ud800"], "sources[0] holds half of a character"),
        ({"a", "b"}, "a set, which has no order"),
        (pd.DataFrame({"en": ["a"], "fr": ["b"]}), "columns ['en', 'fr']"),
        (Path("a.txt"), "translate_files"),
    ],
)
def test_anything_else_is_refused_by_its_name(model, given, message):
    with pytest.raises(UserError, match=re.escape(message)):
        model.translate(given)


def test_generate_takes_the_same_containers_and_both_name_a_wrong_option(model):
    assert model.generate({"a": "Hi"}) == {"a": "Hi!"}
    assert model.generate(pd.DataFrame({"id": [1], "prompts": ["Hi"]}), strip_prompt=True, stop_token_ids=5) == ["!"]
    for call, given, options, message in (
        (model.generate, ["Hi", None], {}, "inputs[1] must be a string"),
        (model.generate, "Hi", {"stop_token_ids": "\n"}, "stop_token_ids must be"),
        (model.generate, "Hi", {"temprature": 1}, "Did you mean temperature?"),
        (model.translate, "Hi", {"batch_size": 4}, "Did you mean decode_batch_size?"),
        (model.translate, "Hi", {"verbose": 0}, "no option 'verbose'"),
        (model.translate, "Hi", {"glossary": {"cat": None}}, "not ('cat', None)"),
        (model.translate, "Hi", {"memory": pd.DataFrame({"a": [1]})}, "Of the columns ['a']"),
    ):
        with pytest.raises(UserError, match=re.escape(message)):
            call(given, **options)


def test_details_say_who_made_each_text_and_how_sure_it_is(model, caplog):
    memory = pd.DataFrame({"en": ["Save"] * 3, "fr": ["Enregistrer", "Enregistrer", "Sauver"]})
    remembered, made = model.translate(["Save", "a cat"], details=True, memory=memory)
    assert (remembered.text, remembered.made_by, remembered.confidence) == ("Enregistrer", "memory", 1)
    assert (made.text, made.made_by, made.confidence) == ("A CAT", "model", pytest.approx(np.exp(-1)))
    assert (remembered.problems, made.problems) == (["disputed"], [])
    model.translate(["a cat", "Save"], memory=memory)
    assert re.search(r"1 of 2 outputs have several translations in the memory.*\(index 1\)", caplog.text)


def test_calls_in_a_loop_keep_the_memory_and_the_pipeline_until_the_file_or_a_weight_changes(
    model, tmp_path, monkeypatch
):
    made = []
    for module, name in ((resources, "read_pairs"), (kept, "Pipeline")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, real=real, name=name: made.append(name) or real(*given))

    def translate(**options):
        made.clear()
        return model.translate("The cat sleeps.", memory=tmp_path / "m.tsv", **options), list(made)

    write_tsv(tmp_path / "m.tsv", [("The cat sleeps.", "Le chat dort.")])
    assert translate() == ("Le chat dort.", ["read_pairs", "Pipeline"])
    assert translate() == ("Le chat dort.", [])
    write_tsv(tmp_path / "m.tsv", [("The cat sleeps.", "Le matou dort.")])
    assert translate() == ("Le matou dort.", ["read_pairs", "Pipeline"])
    weight = model.trainable_variables[0]
    weight.assign(weight.numpy())
    assert translate() == translate(seed=1) == ("Le matou dort.", ["Pipeline"])
    terms = {"cat": "matou"}
    assert translate(glossary=terms) == ("Le matou dort.", ["Pipeline"])
    terms["cat"] = "minou"
    assert "MINOU" in translate(glossary=terms)[0]


def test_no_pipeline_holds_the_device_s_memory_during_fit(model, monkeypatch):
    pipelines, real = weakref.WeakSet(), kept.Pipeline

    def noted(*given):
        pipeline = real(*given)
        pipelines.add(pipeline)
        return pipeline

    def fit_with_a_callback_that_translates(self):
        before = len(pipelines)
        self.translate("a cat")
        return before, len(pipelines)

    monkeypatch.setattr(kept, "Pipeline", noted)
    monkeypatch.setattr(TextTrainer, "fit", fit_with_a_callback_that_translates)
    model.translate("a cat", seed=2)
    assert (len(pipelines), model.fit()) == (1, (0, 0))


def test_an_untrained_direction_is_put_to_the_template_with_force_also_for_a_pair(model, monkeypatch):
    def refuse_unless_forced(_, prompt, owner):
        if not prompt.force:
            raise UserError("untrained")
        return (Direction("en", prompt.target_lang),)

    monkeypatch.setattr(model._state, "untuned_sums", None)
    monkeypatch.setattr(Template, "directions_for", refuse_unless_forced)
    for given, options in (("a cat", {"target_lang": "de"}), (gemma_keras.Pair("a cat", "", "en", "de"), {})):
        with pytest.raises(UserError, match="untrained"):
            model.translate(given, **options)
        assert model.translate(given, force=True, **options) == "A CAT"
