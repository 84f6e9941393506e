import json
import re
import shutil

import datasets
import numpy as np
import pytest

from gemma_keras.config import DataConfig, ModelConfig, PromptConfig
from gemma_keras.data import loading as data_loading
from gemma_keras.errors import UserError
from gemma_keras.formats import loading
from tests import tiny_models
from tests.commands_run import finish, losses, snapshot, start_cold, texts, write_tsv
from tests.servers import kaggle_server
from tests.servers.hub_datasets import serve_dataset

PAIRS = tiny_models.PAIRS[:60]


@pytest.fixture
def prepare(cli, preset, tmp_path):
    def run(pairs=PAIRS, *flags, status=0):
        data = write_tsv(tmp_path / "pairs.tsv", pairs)
        return cli(
            "preprocess",
            f"--model={preset('gemma1')}",
            f"--data={data}",
            f"--output_dir={tmp_path}/set",
            *flags,
            status=status,
        )

    return run


def load(preset, data, prompt=None, **options):
    stored = loading.open_model(ModelConfig(model=str(preset("gemma1"))))
    return data_loading.load(DataConfig(data=str(data), **options), prompt or PromptConfig(), stored)


def test_the_sets_open_with_datasets_and_what_was_dropped_is_written_down(prepare, tmp_path):
    long = ("A cat sees " * 20, "Un chat voit " * 20)
    result = prepare([*PAIRS, PAIRS[0], long], "--max_seq_len=40")
    train, valid = (datasets.load_from_disk(tmp_path / "set" / name) for name in ("train_ds", "valid_ds"))

    assert sorted([*train["source"], *valid["source"]]) == sorted(pair.source for pair in PAIRS)
    assert len(valid) == 6
    row, vocabulary = train[0], tiny_models.vocabulary()
    ids, mask = np.array(row["input_tokens"]), np.array(row["target_mask"])
    assert vocabulary.spell(ids[mask == 0]) == f"<bos>Translate this into French:\n{row['source']}\n"
    assert vocabulary.spell(ids[mask == 1]) == f"{row['target']}<eos>"
    assert (row["source_lang"], row["target_lang"]) == ("en", "fr")
    manifest = json.loads((tmp_path / "set/train_ds/manifest.json").read_text())
    assert (manifest["format_version"], manifest["counts"]["pairs"], manifest["counts"]["too_long"]) == (3, 54, 1)
    dropped = [json.loads(line) for line in (tmp_path / "set/dropped.jsonl").read_text().splitlines()]
    assert [(line["reason"], line["origin"][-3:]) for line in dropped] == [("duplicate", ":61"), ("too_long", ":62")]

    enough = manifest["counts"]["length_for_99_percent"]
    assert f"Left out 1 of 55 training pairs that are longer than 40 tokens. --max_seq_len={enough} would" in result.err
    assert "Left out" not in prepare([*PAIRS, long], f"--max_seq_len={enough}").err
    assert "Left out 1" in prepare([*PAIRS, long], f"--max_seq_len={enough - 1}", "--seed=1").err


def test_when_few_pairs_are_too_long_the_advice_is_the_length_that_keeps_them(prepare):
    pairs, flags = [*tiny_models.PAIRS[:150], ("so " * 200, "si " * 200)], ("--validation_fraction=0",)
    [enough] = re.findall(r"Left out 1 of .* --max_seq_len=(\d+) would keep all", prepare(pairs, *flags).err)
    assert "Left out" not in prepare(pairs, *flags, f"--max_seq_len={enough}").err


def test_a_failure_leaves_the_earlier_set_and_other_files_as_they_were(prepare, tmp_path):
    prepare()
    (tmp_path / "set/notes.txt").write_text("mine")
    before = snapshot(tmp_path / "set")
    assert "would keep 99%" in prepare(PAIRS, "--max_seq_len=5", status=1).err
    assert snapshot(tmp_path / "set") == before
    prepare(PAIRS, "--validation_fraction=0")
    assert sorted(path.name for path in (tmp_path / "set").iterdir()) == ["dropped.jsonl", "notes.txt", "train_ds"]


def test_a_prepared_set_gives_the_same_tokens_as_its_text_wherever_it_is_moved(prepare, preset, tmp_path):
    prepare()
    shutil.move(tmp_path / "set", tmp_path / "moved")
    moved, raw = load(preset, tmp_path / "moved"), load(preset, tmp_path / "pairs.tsv")
    assert (moved.train.fingerprint(), moved.validation.fingerprint()) == (
        raw.train.fingerprint(),
        raw.validation.fingerprint(),
    )
    assert len(load(preset, tmp_path / "moved", max_pairs=5).train) == 5
    leaky = load(preset, tmp_path / "moved", validation_data=str(write_tsv(tmp_path / "valid.tsv", PAIRS[:30])))
    assert len(leaky.validation) == 30
    assert not {pair.source for pair in leaky.sample.pairs} & {pair.source for pair in PAIRS[:30]}


def test_a_set_that_does_not_match_is_refused(cli, prepare, preset, tmp_path):
    prepare()
    with pytest.raises(UserError, match=r"made with --prefix=.*, not 'Go:'"):
        load(preset, tmp_path / "set", PromptConfig(prefix="Go:"))
    manifest = tmp_path / "set/train_ds/manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 3', '"format_version": 4'))
    with pytest.raises(UserError, match=r"format version 4.*Upgrade"):
        load(preset, tmp_path / "set")
    cli("preprocess", "--model=tiny", "--data=demo", "--max_pairs=30", f"--output_dir={tmp_path}/other")
    with pytest.raises(UserError, match="prepared with another tokenizer"):
        load(preset, tmp_path / "other")


@pytest.mark.parametrize(("padded", "batched"), [(False, False), (True, False), (True, True)])
def test_a_set_made_by_hand_trains_on_the_same_tokens(prepare, preset, tmp_path, padded, batched):
    prepare(PAIRS, "--validation_fraction=0")
    ours = datasets.load_from_disk(tmp_path / "set/train_ds")
    columns = {
        name: [row + [0] * (40 - len(row)) if padded else row for row in ours[name]]
        for name in ("input_tokens", "target_mask")
    }
    columns["target_mask"] = [list(map(bool, row)) for row in columns["target_mask"]]
    if batched:
        columns = {name: [rows[start : start + 7] for start in range(0, 60, 7)] for name, rows in columns.items()}
    datasets.Dataset.from_dict(columns).save_to_disk(tmp_path / "hand")

    hand = load(preset, tmp_path / "hand")
    assert hand.train.fingerprint() == load(preset, tmp_path / "set").train.fingerprint()
    assert texts(hand.sample.pairs) == texts(PAIRS)
    with pytest.raises(UserError, match="Pass the --prefix"):
        load(preset, tmp_path / "hand", PromptConfig(prefix="Translate into French: "))


@pytest.mark.parametrize("answer", [[2, 300, 1], [300], [2, 300]], ids=["second bos", "no stop", "both"])
def test_a_set_made_by_hand_is_mended_as_it_is_read(preset, tmp_path, answer):
    prompt = [2, *tiny_models.vocabulary().encode("Translate this into French:\nHi\n")]
    columns = {"input_tokens": [prompt + answer], "target_mask": [[0] * len(prompt) + [1] * len(answer)]}
    datasets.Dataset.from_dict(columns).save_to_disk(tmp_path / "hand")
    tokens = load(preset, tmp_path / "hand").train
    assert (tokens.ids.tolist(), tokens.mask.tolist()) == ([*prompt, 300, 1], [0] * len(prompt) + [1, 1])


def test_data_that_is_mostly_wrong_is_refused_before_anything_is_written_unless_forced(prepare, tmp_path):
    swapped = [(pair.target, pair.source) for pair in PAIRS]
    long = [(f"{pair.source} " * 9, f"{pair.target} " * 9) for pair in PAIRS[5:]]
    assert "The sides look swapped" in prepare(swapped, status=1).err
    assert "reads as en:fr, not en:de" in prepare(PAIRS, "--target_lang=de", status=1).err
    assert "would keep 99%. To go on" in prepare([*PAIRS[:5], *long], "--max_seq_len=40", status=1).err
    validation = write_tsv(tmp_path / "v.tsv", swapped[:30])
    assert "The validation data looks wrong" in prepare(PAIRS[30:], f"--validation_data={validation}", status=1).err
    assert not (tmp_path / "set/train_ds").exists()
    assert "54 pairs" in prepare(swapped, "--force").out
    assert "5 pairs" in prepare([*PAIRS[:5], *long], "--max_seq_len=40", "--validation_fraction=0", "--force").out


def test_two_corpora_of_one_name_do_not_share_a_default_folder(cli, preset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        (tmp_path / name).mkdir()
        write_tsv(tmp_path / name / "pairs.tsv", PAIRS[:9])
    command = ("preprocess", f"--model={preset('gemma1')}")
    cli(*command, "--data=a/pairs.tsv")
    cli(*command, "--data=./a/pairs.tsv")
    assert "holds the sets of" in cli(*command, "--data=b/pairs.tsv", status=1).err
    cli(*command, "--data=b/pairs.tsv", "--overwrite")


def test_inspect_shows_pairs_as_read_and_one_token_by_token(cli, preset, tmp_path):
    data = write_tsv(tmp_path / "pairs.tsv", [("A cat.", "Un\u2028chat."), ("A cat.", "Un\u2028chat."), ("Hi", "")])
    lines = cli("inspect", f"--data={data}", "--jsonl").out.splitlines()
    assert [json.loads(line)["target"] for line in lines] == ["Un\u2028chat.", "Un\u2028chat.", ""]
    table = [line.split() for line in cli("inspect", f"--data={data}", f"--model={preset('gemma1')}").out.splitlines()]
    assert ["2", "0", "<bos>"] in table
    assert ["1", "1", "<eos>"] in table


def test_the_opus_books_recipe_runs_through_the_real_hub_and_kaggle_clients(preset, tmp_path):
    records = [{"id": str(n), "translation": {"en": pair.source, "fr": pair.target}} for n, pair in enumerate(PAIRS)]
    with (
        serve_dataset("Helsinki-NLP/opus_books", {"en-fr": {"train": records}, "de-en": {"train": records[:1]}}) as url,
        kaggle_server.serve(preset("gemma1"), tmp_path / "home", name="keras/gemma3/keras/gemma3_1b") as kaggle,
    ):
        kaggle.version = 3
        env = kaggle.env | {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "0"}
        finish(start_cold("preprocess", "--flagfile=flags/opus_books.flags", f"--output_dir={tmp_path}/set", env=env))
        assert len(datasets.load_from_disk(tmp_path / "set/train_ds")) == 54
        assert any("vocabulary.spm" in name for name in kaggle.downloads)
        assert not any("weights" in name for name in kaggle.downloads)

        flags = ("--flagfile=flags/opus_books.flags", f"--output_dir={tmp_path}/run", "--sample_pairs=2")
        result = finish(start_cold("train", *flags, env=env))
    assert losses(tmp_path / "run")[-1][2] > 0
    assert "chrF" in result.out
    assert not kaggle.strays
    ours = ("Fetching ", "Downloading ", "Read 60", "Before training: ", "Training ", "step ", "  ", "Comparing ")
    assert [line for line in result.err.splitlines() if line and not line.startswith(ours) and "%|" not in line] == []
