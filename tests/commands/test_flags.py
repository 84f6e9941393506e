import json
import os
import subprocess
import sys

import pytest

from gemma_keras import flagfile
from gemma_keras.cli.commands import COMMANDS
from gemma_keras.cli.flags import Flags
from gemma_keras.config import PromptConfig, TrainConfig, TrainSettings
from gemma_keras.errors import UserError
from tests.commands_run import ROOT


@pytest.mark.parametrize(
    "text", ["", " ", "Go:\n", "a\\nb\\", " tab\tend \t ", "é\u2028\r\n\xa0", "# {x} --flag %s\x00", '"Go"']
)
def test_text_survives_a_flagfile(tmp_path, text, caplog):
    (tmp_path / "a.flags").write_text(flagfile.render({"prefix": text, "packing": False}), encoding="utf-8")
    job = Flags([f"--flagfile={tmp_path}/a.flags"]).config(TrainSettings)
    assert (job.prompt.prefix, job.training.packing) == (text, False)
    assert not caplog.text


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_flagfiles_as_editors_save_them(tmp_path, encoding, end):
    inner, outer = tmp_path / "inner.flags", tmp_path / "outer.flags"
    inner.write_bytes(end.join(["--prefix=Été", "// a note", "--steps=1", "--epochs=4", ""]).encode(encoding))
    outer.write_bytes(end.join(["# A note", "", f"--flagfile={inner}", "--steps=2"]).encode(encoding))
    job = Flags(["--epochs=3", "--flagfile", str(outer)]).config(TrainSettings)
    assert (job.prompt.prefix, job.training.steps, job.training.epochs) == ("Été", 2, 4)


def test_a_flagfile_in_a_code_page_is_refused_by_line(tmp_path):
    (tmp_path / "a.flags").write_bytes("--steps=1\n--prefix=Été\n".encode("cp1252"))
    with pytest.raises(UserError, match=r"a\.flags:2: .* Save the flagfile as UTF-8"):
        Flags([f"--flagfile={tmp_path}/a.flags"])


def test_a_flagfile_that_includes_itself_is_read_once(tmp_path, caplog):
    (tmp_path / "a.flags").write_text(f"--flagfile={tmp_path}/a.flags\n--steps=2\n")
    assert Flags([f"--flagfile={tmp_path}/a.flags"]).config(TrainConfig).steps == 2
    assert "includes itself" in caplog.text


def test_quotes_around_a_whole_value_in_a_flagfile_are_removed(tmp_path, caplog):
    path = tmp_path / "a.flags"
    path.write_text('--prefix="Traduis l\'anglais : "\n--output_dir=\'a/b\'\n--suffix=Say "it"\n--data=“a b.tsv”\n')
    job = Flags([f"--flagfile={path}"]).config(TrainSettings)
    assert (job.prompt.prefix, job.prompt.suffix) == ("Traduis l'anglais : ", 'Say "it"')
    assert (job.output.output_dir, job.data.data) == ("a/b", "a b.tsv")
    assert not caplog.text
    path.write_text('\n--data="a.tsv","b.tsv"\n')
    with pytest.raises(UserError, match=r"a\.flags:2: it is not clear which quotes"):
        Flags([f"--flagfile={path}"])


def test_a_run_that_was_trained_with_quotes_in_its_prefix_keeps_them(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"settings": {"prefix": '"Go:\n"', "suffix": "\n"}}))
    (tmp_path / "train.flags").write_text('--prefix="Go:\\n"\n--suffix="edited"\n')
    prompt = Flags([f"--flagfile={tmp_path}/train.flags"]).config(PromptConfig)
    assert (prompt.prefix, prompt.suffix) == ('"Go:\n"', "edited")


@pytest.mark.parametrize(
    ("command", "in_file", "typed", "idle"),
    [
        ("translate", "", "--decoding=greedy --beam_size=8", ["--beam_size"]),
        ("translate", "", "--decoding=beam --beam_size=8 --top_k 5", ["--top_k"]),
        ("translate", "", "--decoding=mbr --mbr_samples=4 --temperature=0.5", []),
        ("translate", "--decoding=sample --mbr_samples=4", "", ["--mbr_samples"]),
        ("translate", "--decoding=beam --beam_size=8", "--decoding=greedy", []),
        ("translate", "--learning_rate=1", "--output_dir=out --nopacking", ["--output_dir", "--packing"]),
        ("train", "", "--lora_rank=0 --lora_alpha=8 --lora_targets=query", ["--lora_alpha", "--lora_targets"]),
        ("train", "", "--lora_alpha=8", []),
        ("train", "", "--steps=5 --epochs=2", ["--epochs"]),
        ("train", "--epochs=1 --steps=3 --lora_rank=0 --lora_targets=all", "", []),
        ("train", "", "--validation_data=v.tsv --validation_fraction=0.2", ["--validation_fraction"]),
        ("evaluate", "", "--baseline=none --shots=2 --clean", ["--clean", "--shots"]),
    ],
)
def test_a_flag_that_does_nothing_says_so(command, in_file, typed, idle, tmp_path, caplog):
    (tmp_path / "a.flags").write_text("\n".join(["--model=m", "--data=d", *in_file.split()]))
    Flags([f"--flagfile={tmp_path}/a.flags", *typed.split()]).require(COMMANDS[command])
    assert [message.partition(" does nothing")[0] for message in caplog.messages] == idle


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("train", "--steps=10000000000"),
        ("train", "--epochs=10000000000"),
        ("train", "--batch_size=1000000000"),
        ("train", "--batch_size=100000 --accumulation_steps=100000"),
        ("train", "--lora_rank=1000000000"),
        ("train", "--max_seq_len=10000000000"),
        ("train", f"--max_pairs={10**30}"),
        ("train", f"--validation_pairs={10**30}"),
        ("train", r"--prefix=\ud800"),
        ("train", "--encoding=hex"),
        ("translate", r"--suffix=\ud83d\ude00"),
        ("translate", "--encoding=hex"),
        ("translate", "--length_penalty=1000 --decoding=beam"),
        ("translate", "--beam_size=1000000000 --decoding=beam"),
        ("plan", "--devices=100000"),
        ("plan", "--devices=2049"),
        ("plan", "--mesh=1000,100"),
        ("plan", "--device_memory=1e300"),
    ],
)
def test_a_value_that_cannot_work_is_refused_at_once(cli, command, flags):
    error = cli(command, "--model=tiny", "--data=demo", *flags.split(), status=2).err
    assert flags.partition("=")[0] in error.partition("Error: ")[2]


def test_large_values_that_work_are_taken():
    flags = Flags([f"--seed={10**30}", f"--max_pairs={10**18}", f"--steps={10**9}", r"--prefix=\U0001F600"])
    job = flags.config(TrainSettings)
    assert (job.data.seed, job.data.max_pairs, job.training.steps, job.prompt.prefix) == (10**30, 10**18, 10**9, "😀")


def test_a_recipe_serves_every_command_and_later_flags_win():
    flags = Flags(
        [f"--flagfile={ROOT}/flags/opus_books.flags", "--target_lang=de", "--batch_size=128.0", "--format=hf"]
    )
    assert flags.config(PromptConfig).target_lang == "de"
    assert flags.config(TrainConfig).batch_size == 128


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "no command 'trian'"),
        (["train", "--data=demo"], "--model is missing"),
        (["train", "--learning_rat=1"], "Did you mean: learning_rate"),
        (["train", "--steps=1.5"], "whole number"),
        (["train", "--flagfile=nowhere.flags"], "nowhere.flags"),
        (["train", "--flagfile"], "--flagfile needs a file"),
        (["train", "--packing", "false"], "'false' is not a flag"),
        (["train", "--model=tiny", "--data=demo", "--learning_rate=nan"], "--learning_rate must be"),
        (["train", "--model=tiny", "--data=demo", "--mesh=8"], "DATA,MODEL"),
        (["train", "--model=tiny", "--data=demo", "--quantize=int8", "--lora_rank=0"], "cannot be trained"),
    ],
)
def test_a_mistake_in_the_flags_is_named(cli, arguments, message):
    assert message in cli(*arguments, status=2).err


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_the_commands_flags(cli, name):
    text = cli(name, "--help").out
    assert all(f"  --{flag} " in text for flag in COMMANDS[name].required)


def test_help_ends_quietly_when_nobody_reads_it():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        command = [sys.executable, "train.py", "--help"]
        result = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, cwd=ROOT, check=False)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_shared_flag_is_described_as_the_command_at_hand_uses_it(cli):
    train, translate, evaluate = (cli(name, "--help").out for name in ("train", "translate", "evaluate"))
    assert "Of the files with no byte-order mark" in train
    assert "Of an input with no byte-order mark" in translate
    assert "--validation_fraction" in train
    assert "--validation_fraction" not in evaluate
    assert train.count("  --seed ") == evaluate.count("  --seed ") == 1
    assert "--output is missing. A folder" in cli("export", "--model=m", "--format=hf", status=2).err


@pytest.mark.parametrize("arguments", [["train", "--help"], ["inspect", "--data=demo", "--max_pairs=20"]])
def test_help_and_inspect_import_nothing_heavy_and_define_no_global_flag(arguments):
    code = f"""
import sys
from absl import flags
from gemma_keras.cli import main
try:
    main({arguments})
except SystemExit as stop:
    print(stop.code, {{"tensorflow", "jax", "keras", "wandb", "datasets"}} & set(sys.modules), "model" in flags.FLAGS)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT, check=True)
    assert result.stdout.splitlines()[-1] == "0 set() False"


def test_an_output_never_replaces_a_flagfile(cli, tmp_path):
    (tmp_path / "inner.flags").write_text("--model=tiny\n")
    (tmp_path / "outer.flags").write_text(f"--flagfile={tmp_path}/inner.flags\n")
    command = ("translate", f"--flagfile={tmp_path}/outer.flags", f"--output={tmp_path}/inner.flags")
    assert "is an input of this command" in cli(*command, status=2).err
