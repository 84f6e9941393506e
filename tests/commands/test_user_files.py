"""No command loses a file of the user's, and a full disk is named."""

import contextlib
import logging
import os
import resource
import shutil
import stat
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import gemma_keras
from gemma_keras import UserError
from gemma_keras.formats import checkpoint_files
from tests import tiny_models
from tests.commands_run import ROOT, snapshot, write_tsv

MODEL = ("--model=run", "--base_model=base")
EXPORT = ("export", *MODEL)
EVALUATE = ("evaluate", *MODEL, "--max_new_tokens=2")
TRANSLATE = ("translate", *MODEL, "--max_new_tokens=2")
PREPROCESS = ("preprocess", "--model=base")
TRAIN = ("train", "--model=base", "--steps=1", "--validation_fraction=0")


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    """A `base`, a `run` on it and a prepared `set`, all as the first release wrote them, and some text."""
    shutil.copytree(ROOT / "tests/samples/version_1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    write_tsv(Path("pairs.tsv"), [*tiny_models.PAIRS[:30], ("No target", "")])
    write_tsv(Path("test.tsv"), [("Good morning.", "Bonjour."), ("Thank you.", "Merci.")])
    Path("source.txt").write_text("The cat.\n")


def mine(*names, text="mine"):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return {Path(name): text for name in names}


def forget_receipts():
    """The first release wrote none."""
    for receipt in Path().rglob(".gemma-keras.*.json"):
        receipt.unlink()


@pytest.fixture
def refused(cli):
    def run(*command, words):
        before = snapshot(".")
        assert words in cli(*command, status=1).err
        assert snapshot(".") == before

    return run


@contextlib.contextmanager
def redirected(descriptor, name, mode):
    saved = os.dup(descriptor)
    try:
        with open(name, mode) as file:
            os.dup2(file.fileno(), descriptor)
            yield
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)


@contextlib.contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_each_export_replaces_all_of_the_last_and_nothing_else(cli):
    cli(*EXPORT, "--format=gguf", "--output=out")
    first, own = set(snapshot("out")), mine("out/notes.txt", "out/.git/HEAD")
    for form in ("keras", "hf", "peft", "gguf"):
        forget_receipts()
        cli(*EXPORT, f"--format={form}", "--output=out")
    assert set(snapshot("out")) == first | own.keys()
    assert {path: path.read_text() for path in own} == own


def test_an_edited_card_or_modelfile_stops_an_export(cli, refused):
    for output, edited in (("out", "out/README.md"), ("m.gguf", "Modelfile")):
        cli(*EXPORT, "--format=gguf", f"--output={output}")
        forget_receipts()
        cli(*EXPORT, "--format=gguf", f"--output={output}")
        mine(edited, text=Path(edited).read_text() + "\n# mine")
        refused(*EXPORT, "--format=gguf", f"--output={output}", words=f"{edited} has changed")


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("m.gguf.md", (*EXPORT, "--format=gguf", "--output=m.gguf")),
        *(
            (f"out/{name}", (*EVALUATE, "--data=test.tsv", "--output_dir=out"))
            for name in ("report.html", "base.txt", "tuned.txt", "scores.json")
        ),
        *(
            (f"out/{name}", (*PREPROCESS, "--data=pairs.tsv", "--output_dir=out"))
            for name in ("dropped.jsonl", "train_ds/manifest.json", "valid_ds/state.json")
        ),
        *(
            (f"out/{name}", (*TRAIN, "--data=pairs.tsv", "--output_dir=out"))
            for name in ("dropped.jsonl", "upload_pending", "run.json")
        ),
        *((f"run/{name}", (*TRAIN, "--data=set", "--output_dir=run")) for name in ("report.html", "parent/notes.txt")),
    ],
)
def test_a_file_of_the_users_that_is_in_the_way_is_refused(refused, name, command):
    mine(name, text='{"source": "mine", "target": "à moi"}\n')
    refused(*command, words=name.split("/")[1 if "/" in name else 0])


@pytest.mark.parametrize("command", [PREPROCESS, TRAIN], ids=lambda command: command[0])
def test_our_own_list_of_dropped_pairs_is_not_replaced_when_it_is_the_data(cli, refused, command):
    cli(*PREPROCESS, "--data=pairs.tsv", "--output_dir=out")
    refused(*command, "--data=pairs.tsv,out/dropped.jsonl", "--output_dir=out", words="is an input of this command")


def test_a_prepared_set_is_replaced_unless_it_is_the_data(cli, refused):
    for data in ("set", "set/train_ds", "./set/:valid_ds"):
        refused(*PREPROCESS, f"--data={data}", "--output_dir=set", words="is an input of this command")
    own = mine("set/valid_ds/notes.txt")
    cli(*PREPROCESS, "--data=pairs.tsv", "--output_dir=set", "--validation_fraction=0")
    assert snapshot("set/valid_ds").keys() == own.keys()


def test_an_evaluation_is_replaced_unless_it_was_edited_or_is_the_data(cli, refused):
    command = (*EVALUATE, "--data=test.tsv", "--output_dir=out")
    cli(*command)
    forget_receipts()
    cli(*command, "--baseline=none")
    assert not Path("out/base.txt").exists()
    refused(*command, "--data=source.txt,out/tuned.txt", words="tuned.txt is an input of this command")
    mine("out/tuned.txt", text="Post-edited.\n")
    refused(*command, words="tuned.txt has changed")


@pytest.mark.parametrize(
    "output",
    ["source.txt", "link", "run/weights.safetensors", "halfway/run.json", "base/config.json", "base/model.weights.h5"],
)
def test_a_translation_replaces_neither_its_source_nor_a_model(refused, output):
    Path("link").symlink_to("source.txt")
    refused(*TRANSLATE, "--input=source.txt", f"--output={output}", "--overwrite", words="will not be replaced")


def test_a_translation_does_not_replace_or_grow_its_standard_input(refused, monkeypatch):
    monkeypatch.setattr(sys, "stdin", sys.__stdin__)
    with redirected(0, "source.txt", "rb"):
        refused(*TRANSLATE, "--output=source.txt", words="is an input of this command")
        with redirected(1, "source.txt", "ab"):
            refused(*TRANSLATE, words="is an input of this command")


def test_a_translation_replaces_a_file_only_if_told_to_keeps_its_mode_and_appends_to_a_stream(cli, refused):
    for name in mine("run/out.txt", "log", text="mine\n"):
        name.chmod(0o600)
    refused(*TRANSLATE, "--input=source.txt", "--output=run/out.txt", words="or pass --overwrite")
    cli(*TRANSLATE, "--input=source.txt", "--output=run/out.txt", "--overwrite")
    with redirected(1, "log", "ab"):
        cli(*TRANSLATE, "--input=source.txt", "--output=/dev/stdout")
    translation = Path("run/out.txt").read_text()
    assert (translation.count("\n"), stat.S_IMODE(Path("run/out.txt").stat().st_mode)) == (1, 0o600)
    assert Path("log").read_text() == f"mine\n{translation}" != "mine\nmine\n"


def test_save_replaces_neither_the_users_files_nor_the_model_under_another_name():
    gemma_keras.load("base", lora_rank=0).save("saved")
    Path("link").symlink_to("saved")
    mine("out/tokenizer.model")
    model, before = gemma_keras.load("saved", lora_rank=0), snapshot(".")
    for folder, words in (("link", "is an input"), ("out", "holds tokenizer.model"), ("run", "holds a run")):
        with pytest.raises(UserError, match=words):
            model.save(folder)
    assert snapshot(".") == before


def checkpoint(step, size=1):
    return checkpoint_files.Checkpoint(step, {"weights": np.ones(size)}, {}, {}, {})


def test_an_old_checkpoint_stays_if_the_user_put_a_file_in_it():
    for step in (1, 2, 3):
        checkpoint_files.write("checkpoints", checkpoint(step), keep=1)
        mine("checkpoints/1/notes.txt")
    assert checkpoint_files.steps("checkpoints") == [1, 3]


@pytest.mark.parametrize("name", ["2024", "2024/.git/HEAD", "2024/thesis.tex", "2024/checkpoint.json"])
def test_a_numbered_folder_of_the_users_is_not_taken_for_a_checkpoint(name):
    mine(f"checkpoints/{name}", text='{"epoch": 3}')
    with pytest.raises(UserError, match="2024 is not a checkpoint"):
        checkpoint_files.write("checkpoints", checkpoint(1), keep=1)


def test_a_checkpoint_on_a_full_disk_logs_no_traceback(caplog):
    with full_disk(), pytest.raises(UserError, match="checkpoints/1: the disk is full"):
        checkpoint_files.write("checkpoints", checkpoint(1, 100_000), keep=1)
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


@pytest.mark.parametrize("form", ["keras", "hf", "gguf"])
def test_an_export_names_a_full_disk(refused, tmp_path, form):
    with full_disk():
        refused(*EXPORT, f"--format={form}", "--output=out", words=f"{tmp_path}/out: the disk is full")


@pytest.mark.parametrize("command", [PREPROCESS, TRAIN], ids=lambda command: command[0])
def test_a_full_temporary_folder_is_named(refused, command):
    write_tsv(Path("pairs.tsv"), [(f"Sentence {number}", f"Phrase {number}") for number in range(5000)])
    words = f"temporary files in {tempfile.gettempdir()}: the disk is full. Free some space, or set TMPDIR"
    with full_disk():
        refused(*command, "--data=pairs.tsv", "--output_dir=out", words=words)
