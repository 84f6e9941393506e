"""A memory and a glossary, from `preprocess` to `export`, and a `translate` that goes on after it was stopped."""

import json
import shutil

import pytest

import gemma_keras
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.inference.engine import Engine
from tests.commands_run import ROOT, SMALL, losses, write_tsv
from tests.servers import wandb_server

DATA = (*SMALL, "--max_seq_len=96", "--matches=1")
QUICK = ("--max_new_tokens=6", "--decoding=greedy", "--beam_size=2", "--decode_batch_size=8")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("localisation")
    write_tsv(folder / "terms.tsv", [("en", "fr"), ("cat", "matou"), ("dog", "chien")])
    return folder


@pytest.fixture
def run(cli, home):
    if not (home / "run").exists():
        cli("train", *DATA, "--steps=2", f"--glossary={home}/terms.tsv", f"--output_dir={home}/run")
    return home / "run"


@pytest.fixture
def prompts(monkeypatch, run):
    """The text of each prompt that reaches the engine."""
    seen, real, vocabulary = [], Engine.submit, Vocabulary((run / "tokenizer.model").read_bytes())

    def spy(self, requests, **rest):
        seen.extend(vocabulary.decode(request.prompt) for request in requests)
        return real(self, requests, **rest)

    monkeypatch.setattr(Engine, "submit", spy)
    return seen


def memory_of(run):
    return {pair.source: pair.target for pair in gemma_keras.read_pairs(run / "training_pairs.jsonl")}


def test_a_prepared_set_trains_as_its_text_does_and_keeps_validation_out_of_the_memory(cli, home, run, tmp_path):
    glossary = f"--glossary={home}/terms.tsv"
    cli("preprocess", *DATA, glossary, f"--output_dir={tmp_path}/set")
    training = ("train", *SMALL, "--max_seq_len=96", "--steps=2", f"--data={tmp_path}/set", glossary)
    cli(*training, f"--output_dir={tmp_path}/run")
    assert losses(tmp_path / "run") == losses(run)
    train, valid = (gemma_keras.read_pairs(tmp_path / "set" / name) for name in ("train_ds", "valid_ds"))
    assert memory_of(run).keys() == {pair.source for pair in train}
    assert not memory_of(run).keys() & {pair.source for pair in valid}
    assert "--matches=1, not 2" in cli(*training, "--matches=2", f"--output_dir={tmp_path}/other", status=1).err
    leaky = write_tsv(tmp_path / "leaky.tsv", train[:3])
    assert "as matches" in cli(*training, f"--validation_data={leaky}", f"--output_dir={tmp_path}/other", status=1).err


def test_the_command_and_python_reuse_the_memory_and_show_matches_and_terms(cli, home, run, prompts, tmp_path):
    known = next(source for source in memory_of(run) if "cat" not in source and "dog" not in source)
    sources = [known, "My old cat is asleep."]
    (tmp_path / "in.txt").write_text("\n".join(sources))
    newer = write_tsv(tmp_path / "newer.tsv", [("My old cow is asleep.", "Ma vieille vache dort.")])
    resources = {"glossary": home / "terms.tsv", "memory": newer}
    flags = [f"--{name}={value}" for name, value in resources.items()]
    done = cli("translate", f"--model={run}", f"--input={tmp_path}/in.txt", *flags, *QUICK)
    first, second = done.out.splitlines()
    assert (first, "matou" in second.lower()) == (memory_of(run)[known], True)
    assert "2 lines: 1 from the memory" in done.err
    assert prompts[0] == (
        "Translate this into French:\nMy old cow is asleep.\nMa vieille vache dort.\n\n"
        "cat\nmatou\n\nMy old cat is asleep.\n"
    )
    options = {"max_new_tokens": 6, "decoding": "greedy", "beam_size": 2, "decode_batch_size": 8}
    assert gemma_keras.load(run).translate(sources, **resources, **options) == [first, second]


def test_evaluate_counts_terms_never_reuses_and_gives_the_baseline_the_same(cli, home, run, prompts, tmp_path):
    test = write_tsv(tmp_path / "test.tsv", [("A cat and <b>a dog</b>.", "Un matou et <b>un chien</b>.")])
    flags = (f"--glossary={home}/terms.tsv", f"--memory={test}", f"--output_dir={tmp_path}/e", "--shots=0")
    done = cli("evaluate", f"--model={run}", f"--data={test}", *flags, *QUICK)
    assert "1 of 1 test sources are in the memory" in done.err
    scores = json.loads((tmp_path / "e/scores.json").read_text())
    assert scores["tuned"]["terms"]["asked"] == scores["base"]["terms"]["asked"] == 2
    assert scores["tuned"]["chrf"] < 90
    assert scores["tuned"]["faults"]["lost_placeholders"] == 0
    assert prompts.count(prompts[0]) == 2
    assert "cat\nmatou\n\ndog\nchien\n\n" in prompts[0]


def test_an_export_holds_no_training_text(cli, run, tmp_path):
    cli("export", f"--model={run}", "--format=keras", f"--output={tmp_path}/out")
    content = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert not any(source.encode() in content for source in memory_of(run))


def test_wandb_gets_the_memory_only_when_asked(cli, home, run, tmp_path):
    copy, uploaded = shutil.copytree(run, tmp_path / "run"), []
    command = (
        "train",
        *DATA,
        "--steps=2",
        f"--glossary={home}/terms.tsv",
        f"--output_dir={copy}",
        "--wandb_mode=online",
    )
    with wandb_server.serve(tmp_path / "home") as server, server.in_process():
        for flags in ((), ("--upload_memory",)):
            (copy / "upload_pending").touch()
            cli(*command, *flags)
            uploaded.append("training_pairs.jsonl" in server.artifact("demo_en_fr_model:latest").files)
    assert uploaded == [False, True]


def test_python_trains_with_matches_and_saves_its_memory(preset, tmp_path):
    pairs = gemma_keras.read_pairs("demo", max_pairs=40)
    plain, model = (gemma_keras.load(preset("gemma1"), lora_rank=2, matches=count) for count in (0, 1))
    tokens, targets = [], []
    for each in (plain, model):
        batches = list(each.dataset(pairs[:30]).as_numpy_iterator())
        tokens.append(sum(x["padding_mask"].sum() for x, _, _ in batches))
        targets.append(sum(weights.sum() for _, _, weights in batches))
    assert (tokens[1] > 1.4 * tokens[0], targets[1]) == (True, targets[0])
    model.dataset(pairs[30:], validation=True)
    model.save(tmp_path / "run")
    assert memory_of(tmp_path / "run").keys() == {pair.source for pair in pairs[:30]}


def test_a_version_1_run_is_told_that_its_memory_now_reads_differently(cli, tmp_path):
    stored = shutil.copytree(ROOT / "tests/samples/version_1", tmp_path / "stored")
    sides = "".join(f'<tuv xml:lang="{language}"><seg>{{0}} <ph>%s</ph></seg></tuv>' for language in ("en", "fr"))
    unit = f"<tu>{sides}</tu>"
    (tmp_path / "a.tmx").write_text(f"<tmx><body>{''.join(map(unit.format, range(20)))}</body></tmx>")
    record = json.loads((stored / "run/run.json").read_text())
    record["settings"]["data"] = str(tmp_path / "a.tmx")
    (stored / "run/run.json").write_text(json.dumps(record | {"finished": False}))
    moved = (f"--model={stored}/base", f"--data={tmp_path}/a.tmx", f"--output_dir={stored}/run")
    error = cli("train", f"--flagfile={stored}/run/train.flags", *moved, "--steps=5", status=1).err
    assert "now reads differently" in error
    assert "data differs" not in error
    (stored / "run/run.json").write_text(json.dumps(record))
    assert "already finished" in cli("train", f"--flagfile={stored}/run/train.flags", *moved).err


@pytest.mark.parametrize("memory", ["tm", "tm/*.tsv"])
def test_translate_never_replaces_a_file_of_its_memory(cli, run, tmp_path, memory):
    (tmp_path / "tm").mkdir()
    own = write_tsv(tmp_path / "tm/a.tsv", [("A cat.", "Un chat.")])
    flags = (f"--input={ROOT}/flags/demo.txt", f"--memory={tmp_path / memory}", f"--output={own}")
    assert "is an input of this command" in cli("translate", f"--model={run}", *flags, status=1).err
