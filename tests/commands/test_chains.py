"""Runs that start from other runs, and folders that are used twice."""

import json
import shutil

import datasets
import numpy as np
import pytest

import gemma_keras
from gemma_keras import runs
from gemma_keras.config import DecodeConfig, ModelConfig, PromptConfig
from gemma_keras.formats import loading
from gemma_keras.inference.generator import Generator
from gemma_keras.model.loaded import LoadedModel
from tests.commands_run import metrics, snapshot, write_tsv
from tests.tiny_models import PAIRS

GERMAN = [("A cat.", "Eine Katze."), ("A dog.", "Ein Hund."), ("A bird.", "Ein Vogel.")]
SHORT = ("--max_seq_len=48", "--lora_rank=2", "--steps=2", "--sample_pairs=0", "--validation_fraction=0")


def save_german(base, folder, adapters=0.1, **options):
    model = gemma_keras.load(base, target_lang="de", lora_rank=2, **options)
    model.dataset(GERMAN, max_seq_len=48)
    for variable in model.trainable_variables:
        variable.assign(np.full(variable.shape, adapters, np.float32))
    model.save(folder)
    return folder


@pytest.fixture(scope="module")
def german(preset, tmp_path_factory):
    return save_german(preset("gemma1"), tmp_path_factory.mktemp("german"))


def query(run, **options):
    return loading.open_model(ModelConfig(model=str(run), **options)).read("blocks.0.query")


def test_a_run_keeps_its_parents_language_and_sources_and_outlives_it(cli, preset, tmp_path):
    base = shutil.copytree(preset("gemma1"), tmp_path / "base")
    parent, child = save_german(base, tmp_path / "parent"), tmp_path / "child"
    (tmp_path / "more.csv").write_text("en,fr,de\nA fish.,Un poisson.,Ein Fisch.\n")
    cli("train", f"--model={parent}", f"--data={tmp_path}/more.csv", *SHORT, f"--output_dir={child}")
    record = runs.Run(str(child)).record()
    assert record.template["prefix"] == "Translate this into German:\n"
    assert record.examples == [["A fish.", "Ein Fisch."]]
    assert b"Katze" not in (child / "parent/run.json").read_bytes()
    assert len(runs.Run(str(child)).array(runs.SOURCES)) == 4

    before = query(child)
    save_german(base, parent, adapters=0.2)
    assert np.array_equal(query(child), before)
    shutil.rmtree(parent)
    assert np.array_equal(query(child, base_model=shutil.move(base, str(tmp_path / "moved"))), before)


def test_only_what_the_flags_name_changes_in_a_parents_template(preset, german, tmp_path):
    stored = loading.open_model(ModelConfig(model=str(german)))
    assert stored.template_for(PromptConfig(suffix=" = ")).prefix == "Translate this into German:\n"
    assert stored.template_for(PromptConfig(target_lang="it")).prefix == "Translate this into Italian:\n"
    assert stored.template_for(PromptConfig(task="other")).prefix == ""
    own = loading.open_model(ModelConfig(model=str(save_german(preset("gemma1"), tmp_path, prefix="Deutsch: "))))
    assert own.template_for(PromptConfig(suffix=" = ")).prefix == "Deutsch: "
    with pytest.raises(gemma_keras.UserError, match="Pass a --prefix for it"):
        own.template_for(PromptConfig(target_lang="it"))


def test_pairs_are_decoded_with_the_prompt_that_they_would_be_trained_with(german):
    from gemma_keras.data.tokens import tokenise

    network = gemma_keras.load(german).network
    pairs = [gemma_keras.Pair("Answer: ", "x", whole_prompt=True), gemma_keras.Pair("A cat.", "x", "en", "it")]
    generator = Generator(LoadedModel(network=network), DecodeConfig())
    [(_, tokens)] = tokenise(pairs, network.encoder)
    trained = [one.ids[one.mask == 0].tolist() for one in (tokens.select(np.array([index])) for index in (0, 1))]
    assert [generator.request(pair).prompt for pair in pairs] == trained


def test_evaluate_reads_an_exports_language_and_a_sets_test_split_and_spares_a_runs_verdict(cli, german, tmp_path):
    cli("export", f"--model={german}", "--format=hf", f"--output={tmp_path}/hf")
    splits = {name: {"en": ["A cat."], "fr": ["Un chat."], "de": [f"Katze {name}"]} for name in ("train", "test")}
    datasets.DatasetDict({name: datasets.Dataset.from_dict(rows) for name, rows in splits.items()}).save_to_disk(
        tmp_path / "set"
    )
    run = shutil.copytree(german, tmp_path / "run")
    flags = (f"--model={tmp_path}/hf", f"--data={tmp_path}/set", "--max_new_tokens=1", f"--output_dir={run}")
    assert "no base to compare with" in cli("evaluate", *flags).err
    assert "Katze test" in next(run.glob("evaluations/hf-set-*/report.html")).read_text()
    assert not (run / "scores.json").exists()


def test_saving_again_keeps_the_runs_memory_and_leaves_nothing_stale(german, tmp_path):
    gemma_keras.load("tiny", vocabulary_from=PAIRS, lora_rank=1).save(tmp_path / "run")
    gemma_keras.load(german).save(tmp_path / "run")
    first, second = runs.Run(str(german)), runs.Run(str(tmp_path / "run"))
    assert np.array_equal(query(second.location), query(german))
    assert np.array_equal(second.array(runs.SOURCES), first.array(runs.SOURCES))
    assert (sorted(second.record().examples), second.record().max_seq_len) == (sorted(first.record().examples), 48)


def test_files_that_are_not_ours_are_never_overwritten(cli, preset, german, tmp_path):
    base = shutil.copytree(preset("gemma1"), tmp_path / "base")
    (tmp_path / "saves/50").mkdir(parents=True)
    (tmp_path / "saves/50/mine.txt").write_text("A cat.\n")
    before, model = snapshot(tmp_path), gemma_keras.load(german)
    model.compile()
    assert "not a run folder" in cli("train", f"--model={base}", "--data=demo", f"--output_dir={base}", status=1).err
    with pytest.raises(gemma_keras.UserError, match="not a run folder"):
        model.save(base)
    with pytest.raises(gemma_keras.UserError, match="50 is not a checkpoint of gemma-keras"):
        gemma_keras.Checkpoints(tmp_path / "saves").restore(model)
    same = (f"--input={tmp_path}/saves/50/mine.txt", f"--output={tmp_path}/saves/../saves/50/mine.txt")
    assert "mine.txt is an input" in cli("translate", f"--model={german}", *same, status=1).err
    assert snapshot(tmp_path) == before


def test_a_run_that_saved_nothing_starts_anew_and_never_adopts_anothers_checkpoints(cli, preset, tmp_path, monkeypatch):
    monkeypatch.setenv("AIP_CHECKPOINT_DIR", str(tmp_path / "checkpoints"))
    command = ("train", f"--model={preset('gemma1')}", f"--data={write_tsv(tmp_path / 'a.tsv', PAIRS[:9])}", *SHORT)
    first = f"--output_dir={tmp_path}/a"
    assert "not finite" in cli(*command, first, "--learning_rate=1e38", status=1).err
    cli(*command, first)
    earlier = {"verdict": "of the earlier weights", "signatures": {}, "tuned": {}, "base": None}
    (tmp_path / "a/scores.json").write_text(json.dumps(earlier))
    assert "earlier weights" not in cli(*command, first, "--steps=3", "--batch_size=2", "--accumulation_steps=2").out
    assert [line["step"] for line in metrics(tmp_path / "a")] == [1, 2, 3]
    other = cli(*command, "--steps=3", "--seed=1", f"--output_dir={tmp_path}/b", status=1)
    assert "are of another run: --seed was 0 and is now 1" in other.err
