"""A memory and a glossary, from `preprocess` to `export`, and a `translate` that goes on after it was stopped."""

import json
import shutil

import datasets
import pytest

import gemma_keras
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.inference.engine import Engine
from tests.commands_run import ROOT, SMALL, losses, texts, write_tsv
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


def test_a_prepared_set_trains_as_its_text_does_and_brings_the_memory_and_the_glossary(cli, home, run, tmp_path):
    cli("preprocess", *DATA, f"--glossary={home}/terms.tsv", f"--output_dir={tmp_path}/set")
    training = ("train", *SMALL, "--max_seq_len=96", "--steps=2", f"--data={tmp_path}/set")
    cli(*training, f"--output_dir={tmp_path}/run")
    assert losses(tmp_path / "run") == losses(run)
    for name in ("training_pairs.jsonl", "glossary.jsonl"):
        assert (tmp_path / "run" / name).read_bytes() == (run / name).read_bytes()
    train, valid = (gemma_keras.read_pairs(tmp_path / "set" / name) for name in ("train_ds", "valid_ds"))
    assert memory_of(run).keys() == {pair.source for pair in train + valid}
    vocabulary = Vocabulary((run / "tokenizer.model").read_bytes())
    for name in ("train_ds", "valid_ds"):
        shown = "".join(map(vocabulary.decode, datasets.load_from_disk(tmp_path / "set" / name)["input_tokens"]))
        assert not any(f"\n{pair.source}\n{pair.target}\n\n" in shown for pair in valid)
    assert "--matches=1, not 2" in cli(*training, "--matches=2", f"--output_dir={tmp_path}/other", status=1).err
    leaky = write_tsv(tmp_path / "leaky.tsv", train[:3])
    assert "as matches" in cli(*training, f"--validation_data={leaky}", f"--output_dir={tmp_path}/other", status=1).err


def test_a_later_run_keeps_the_earlier_ones_resources_and_adds_long_pairs_but_no_test_file(cli, run, tmp_path):
    long = ("A zebra naps. " * 30).strip(), ("Un zèbre dort. " * 30).strip()
    new = [("A zebra.", "Un zèbre."), ("Save", "Garder"), ("Save", "Garder"), ("Save", "Sauver"), long]
    (tmp_path / "corpus").mkdir()
    for name, pairs in {"train": new, "dev": [("An owl.", "Un hibou.")], "test": [("A yak.", "Un yak.")]}.items():
        write_tsv(tmp_path / f"corpus/{name}.tsv", pairs)
    flags = ("--max_seq_len=96", "--steps=1", "--sample_pairs=0", "--lora_rank=0", f"--output_dir={tmp_path}/run")
    cli("train", f"--model={run}", f"--data={tmp_path}/corpus", *flags)
    assert memory_of(tmp_path / "run").keys() - memory_of(run).keys() == {"A zebra.", "Save", long[0]}
    assert memory_of(run).keys() < memory_of(tmp_path / "run").keys()
    assert (tmp_path / "run/glossary.jsonl").read_bytes() == (run / "glossary.jsonl").read_bytes()
    assert gemma_keras.load(tmp_path / "run").translate(["Save", long[0]]) == ["Garder", long[1]]


def test_a_run_obeys_its_own_glossary_unless_given_another(cli, run, prompts, tmp_path):
    (tmp_path / "in.txt").write_text("My old cat is asleep.")
    command = ("translate", f"--model={run}", f"--input={tmp_path}/in.txt", *QUICK)
    assert "matou" in cli(*command).out.lower()
    assert "matou" in cli(*command, "--target_lang=fr-CA").out.lower()
    options = {"max_new_tokens": 6, "decoding": "greedy", "beam_size": 2, "decode_batch_size": 8}
    assert "matou" in gemma_keras.load(run).translate("My old cat is asleep.", target_lang="fr-CA", **options).lower()
    swapped = write_tsv(tmp_path / "swapped.tsv", [(target, source) for source, target in memory_of(run).items()])
    assert "The memory looks wrong" in cli(*command, f"--memory={swapped}", status=1).err
    prompts.clear()
    other = write_tsv(tmp_path / "other.tsv", [("en", "fr"), ("cat", "minet")])
    assert "minet" in cli(*command, f"--glossary={other}").out.lower()
    assert "matou" not in "".join(prompts)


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
    flags = (f"--memory={test}", f"--output_dir={tmp_path}/e", "--shots=0")
    cli("evaluate", f"--model={run}", f"--data={test}", *flags, *QUICK)
    assert not any("Un matou et" in prompt for prompt in prompts)
    scores = json.loads((tmp_path / "e/scores.json").read_text())
    assert scores["tuned"]["terms"]["asked"] == scores["base"]["terms"]["asked"] == 2
    assert scores["tuned"]["chrf"] < 90
    assert scores["tuned"]["faults"]["lost_placeholders"] == 0
    assert prompts.count(prompts[0]) == 2
    assert "cat\nmatou\n\ndog\nchien\n\n" in prompts[0]


def test_evaluate_shows_no_held_out_pair_and_gives_each_test_set_its_own_folder(
    cli, run, prompts, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    _, held_out = gemma_keras.split_pairs("demo", max_pairs=200)
    for name in "ab":
        (tmp_path / name).mkdir()
        write_tsv(tmp_path / name / "test.tsv", held_out[:3])
        cli("evaluate", f"--model={run}", f"--data={name}/test.tsv", "--baseline=none", *QUICK)
    assert held_out[0].source in memory_of(run)
    assert not any(pair.target in prompt for pair in held_out[:3] for prompt in prompts)
    assert len(list(tmp_path.glob("evaluations/run-test-*/scores.json"))) == 2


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
            files = server.artifact("demo_en_fr_model:latest").files
            uploaded.append(sorted(files.keys() & {"training_pairs.jsonl", "glossary.jsonl"}))
    assert uploaded == [[], ["glossary.jsonl", "training_pairs.jsonl"]]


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
    model.fit(texts(pairs[:30]), validation_data=texts(pairs[30:]), epochs=0)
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
