"""One run in two directions, from `preprocess` to `export`, and a ready-made translator as a base."""

import json
import shutil

import pytest

import gemma_keras
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.inference.engine import Engine
from tests import tiny_models
from tests.commands_run import SMALL, losses, metrics, write_tsv
from tests.export.test_merged import render

BOTH = (*SMALL, "--max_pairs=60", "--directions=en:fr,fr:en")
QUICK = ("--max_new_tokens=3", "--decoding=greedy", "--beam_size=2", "--decode_batch_size=8")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("directions")
    write_tsv(folder / "test.tsv", [("A zebra.", "Un zèbre."), ("Two owls.", "Deux hiboux.")])
    (folder / "in.txt").write_text("Un chat.\n")
    return folder


@pytest.fixture
def run(cli, home):
    if not (home / "run").exists():
        result = cli("train", *BOTH, "--steps=3", f"--output_dir={home}/run")
        assert "fr:en: 54 for training, 6 for validation, 0 dropped" in result.err
        assert result.out.endswith(f"translate --model={home}/run --source_lang=en --target_lang=fr\n")
    return home / "run"


@pytest.fixture
def prompts(monkeypatch):
    """Gives the text of each prompt that has reached the engine, in a vocabulary."""
    seen, real = [], Engine.submit
    monkeypatch.setattr(Engine, "submit", lambda self, new, **rest: seen.extend(new) or real(self, new, **rest))
    return lambda vocabulary: [vocabulary.spell(request.prompt) for request in seen]


def test_a_prepared_set_and_the_runs_own_flags_repeat_it(cli, run, tmp_path):
    cli("preprocess", f"--flagfile={run}/train.flags", f"--output_dir={tmp_path}/set")
    cli("train", f"--flagfile={run}/train.flags", f"--data={tmp_path}/set", f"--output_dir={tmp_path}/again")
    assert losses(tmp_path / "again") == losses(run)
    last = metrics(run)[-1]
    assert min(last["val_loss/en:fr"], last["val_loss/fr:en"]) < last["val_loss"]
    assert last["val_loss"] < max(last["val_loss/en:fr"], last["val_loss/fr:en"])
    other = cli("train", *BOTH, "--steps=4", "--direction_temperature=3", f"--output_dir={run}", status=1)
    assert "--direction_temperature was 2.0 and is now 3.0" in other.err


def test_weights_reach_training_through_a_prepared_set(cli, home, tmp_path):
    data = ("--model=tiny", f"--data={home}/test.tsv,demo", "--max_pairs=6", "--validation_fraction=0")
    cli("preprocess", *data, "--data_weights=5,1", f"--output_dir={tmp_path}")
    planned = cli("plan", "--model=tiny", f"--data={tmp_path}", "--nopacking", "--max_seq_len=48")
    assert "for 6 pairs in 14 rows an epoch" in planned.out
    assert "Preprocess with them" in cli("plan", "--model=tiny", f"--data={tmp_path}", "--data_weights=2", status=1).err


def test_translate_asks_for_a_direction_and_refuses_a_new_one(cli, run, home, prompts):
    command = ("translate", f"--model={run}", f"--input={home}/in.txt", *QUICK)
    vocabulary = Vocabulary((run / "tokenizer.model").read_bytes())
    assert "Which direction: en:fr, fr:en?" in cli(*command, status=1).err

    trained = cli(*command, "--target_lang=en")
    assert "not on" not in trained.err
    assert prompts(vocabulary)[0] == "<bos>Translate this into English:\nUn chat.\n"
    untrained = (*command, "--source_lang=fr", "--target_lang=de")
    assert "trained on en:fr,fr:en, and not on fr:de" in cli(*untrained, status=1).err
    cli(*untrained, "--force")
    assert "into German" in prompts(vocabulary)[-1]

    model, options = gemma_keras.load(run), {"max_new_tokens": 3, "decoding": "greedy", "beam_size": 2}
    assert model.translate("Un chat.", source_lang="fr", decode_batch_size=8, **options) == trained.out.strip("\n")
    both = [gemma_keras.Pair("Table", "Tableau", "en", "fr"), gemma_keras.Pair("Table", "Desk", "fr", "en")]
    assert [model.translate("Table", target_lang=tag, memory=both) for tag in ("fr", "en")] == ["Tableau", "Desk"]
    uneven = model.dataset(both + 8 * both[:1], validation=True, packing=False, batch_size=1)
    assert len(uneven) == 10
    with pytest.raises(gemma_keras.UserError, match="Which direction"):
        model.translate("Un chat.")
    with pytest.raises(gemma_keras.UserError, match="These pairs are de:fr"):
        model.compare([gemma_keras.Pair("Katze", "Chat", "de", "fr")])
    with pytest.raises(gemma_keras.UserError, match="names its two languages"):
        model.dataset([("A cat.", "Un chat.")])


def test_scores_are_by_direction_and_the_baseline_sees_examples_of_each(cli, run, home, tmp_path, prompts):
    cli("evaluate", f"--model={run}", f"--data={home}/test.tsv", f"--output_dir={tmp_path}", "--shots=1", *QUICK)

    scores = json.loads((tmp_path / "scores.json").read_text())
    assert {key: own["sentences"] for key, own in scores["directions"].items()} == {"en:fr": 2, "fr:en": 2}
    assert all(own["tuned"]["loss"] < own["base"]["loss"] for own in scores["directions"].values())
    assert (scores["outcome"], scores["sentences"]) == ("unusable", 4)
    assert "tiny is a toy" in scores["verdict"]
    assert "chrF by direction" in (tmp_path / "report.html").read_text()
    shown = [text for text in prompts(Vocabulary((run / "tokenizer.model").read_bytes())) if "\n\n" in text]
    assert {(text.count("into French"), text.count("into English")) for text in shown} == {(2, 0), (0, 2)}


def test_several_runs_stand_in_one_table_with_the_settings_that_differ(cli, run, home, tmp_path):
    other = shutil.copytree(run, tmp_path / "other")
    record = json.loads((other / "run.json").read_text())
    (other / "run.json").write_text(json.dumps(record | {"settings": record["settings"] | {"learning_rate": 0.5}}))

    flags = (f"--data={home}/test.tsv", "--target_lang=fr", f"--output_dir={tmp_path}/out", *QUICK)
    rows = [line.split() for line in cli("evaluate", f"--model={run},{other}", *flags).out.splitlines()]

    assert rows[0] == [str(run), str(other)]
    assert [row for row in rows if row[0].startswith("--")] == [["--learning_rate", "0.002", "0.5"]]
    assert ["chrF", "against", "the", "first", "+0.0", "(unclear)"] in rows
    assert (tmp_path / "out/2-other/report.html").exists()


def test_an_export_carries_each_directions_prompt(cli, run, tmp_path):
    cli("export", f"--model={run}", "--format=hf", f"--output={tmp_path}")
    assert render(tmp_path, ("user", "x")) == "<bos>Translate this into French:\nx\n"
    assert render(tmp_path, ("system", "fr:en"), ("user", "x")) == "<bos>Translate this into English:\nx\n"
    assert "into English" in (tmp_path / "README.md").read_text()


def test_a_ready_made_translator_gets_its_own_prompt_alone_and_as_a_baseline(cli, preset, home, tmp_path, prompts):
    base = shutil.copytree(preset("gemma1"), tmp_path / "MiLMMT-46-1B-v0.1")
    own = "Translate this from English to French:\nEnglish: {}\nFrench:"
    cli("translate", f"--model={base}", f"--input={home}/in.txt", f"--glossary={home}/test.tsv", *QUICK)
    assert prompts(tiny_models.vocabulary())[0] == own.format("Un chat.")

    model = gemma_keras.load(base, lora_rank=2, template="plain")
    model.dataset(tiny_models.PAIRS[:9])
    model.save(tmp_path / "run")
    cli("evaluate", f"--model={tmp_path}/run", f"--data={home}/test.tsv", f"--output_dir={tmp_path}/out", *QUICK)
    seen = prompts(tiny_models.vocabulary())
    assert {"<bos>Translate this into French:\nA zebra.\n", own.format("A zebra.")} <= set(seen)

    cli("export", f"--model={base}", "--format=hf", f"--output={tmp_path}/hf")
    assert render(tmp_path / "hf", ("user", "x")) == own.format("x")
    assert json.loads((tmp_path / "hf/tokenizer_config.json").read_text())["add_bos_token"] is False
