"""`train`, and `translate` and `evaluate` on what it leaves."""

import json
import math
import shutil

import datasets
import numpy as np
import pytest
import sacrebleu

import gemma_keras
from gemma_keras.corpus.demo import demo_pairs
from gemma_keras.model.kernels.cpu import CpuKernels
from gemma_keras.model.loaded import LOW_CONFIDENCE
from tests import small_sizes, tiny_models
from tests.commands_run import SMALL, finish, losses, metrics, snapshot, start, weights, write_tsv

UNSEEN = demo_pairs(2040, 0)[2000:]


@pytest.fixture
def run(cli, tmp_path_factory, monkeypatch):
    """One run that has learnt the demo's grammar. It is shared, so no test may change it."""
    folder = tmp_path_factory.getbasetemp() / "trained"
    small_sizes.translate_in_full(monkeypatch)
    small_sizes.size_tiny(monkeypatch, num_layers=2, hidden_dim=96, intermediate_dim=96, head_dim=24)
    if not folder.exists():
        # So many steps repay optimising the one program that makes them.
        monkeypatch.setitem(CpuKernels.training_compiler_options, "xla_backend_optimization_level", 1)
        flags = ("--max_pairs=2000", "--epochs=3", "--sample_pairs=24", "--validate_every=300")
        assert "tuned is better than base (5 examples)" in cli("train", *SMALL, *flags, f"--output_dir={folder}").out
    return folder


def test_metrics_have_a_line_an_update_and_count_every_target_once_an_epoch(cli, run, tmp_path):
    cli("preprocess", f"--flagfile={run}/train.flags", f"--output_dir={tmp_path}")
    targets = sum(map(sum, datasets.load_from_disk(tmp_path / "train_ds")["target_mask"]))
    lines = metrics(run)
    assert [line["step"] for line in lines] == list(range(1, len(lines) + 1))
    assert sum(line["target_tokens"] for line in lines[: len(lines) // 3]) == targets
    assert sum(line["target_tokens"] for line in lines) == 3 * targets
    assert all(line["seconds"] > 0 and line["learning_rate"] > 0 for line in lines)
    assert lines[-1]["val_perplexity"] == pytest.approx(math.exp(lines[-1]["val_loss"]))
    assert lines[-1]["val_chrf"] > 70
    # A running mean could not fall this far, nor go up and down.
    assert lines[-1]["loss"] < np.mean([line["loss"] for line in lines]) / 2


def test_a_moved_run_translates_a_line_for_a_line(cli, run, tmp_path):
    shutil.copytree(run, tmp_path / "moved")
    sources = [UNSEEN[0].source, "", f"{UNSEEN[1].source}\r", "A cat\u2028sees a dog.", "The cat sees " * 30]
    (tmp_path / "in.txt").write_bytes(b"\xef\xbb\xbf" + "\n".join(sources).encode())
    files = (f"--input={tmp_path}/in.txt", f"--output={tmp_path}/out.txt")
    result = cli("translate", f"--model={tmp_path}/moved", *files, "--max_new_tokens=24")
    lines = (tmp_path / "out.txt").read_text().splitlines()
    assert lines == gemma_keras.load(run).translate(sources, max_new_tokens=24)
    assert [bool(line) for line in lines] == [True, False, True, True, True]
    assert "1 of 5 lines hold a sentence that is too long for the model" in result.err
    assert (
        "4 of 5 lines hit the length cap"
        in cli("translate", f"--model={run}", f"--input={tmp_path}/in.txt", "--max_new_tokens=1").err
    )


def test_translate_answers_a_pipe_before_it_closes(run):
    process = start("translate", f"--model={run}", "--max_new_tokens=60")
    process.stdin.write(f"{UNSEEN[0].source}\n")
    process.stdin.flush()
    assert process.stdout.readline().strip() == gemma_keras.load(run).translate(UNSEEN[0].source)
    assert all("need a look" in line for line in finish(process).err.splitlines())


def test_the_verdict_sets_what_counts_as_low_and_a_saved_model_keeps_it(run, tmp_path):
    low = json.loads((run / "run.json").read_text())["low_confidence"]
    review = json.loads((run / "scores.json").read_text())["review"]
    assert review["low_confidence"] == low != LOW_CONFIDENCE
    assert f"are flagged ({review['flagged']} of 24)" in (run / "report.html").read_text()
    gemma_keras.load(run).save(tmp_path / "saved")
    assert json.loads((tmp_path / "saved/run.json").read_text())["low_confidence"] == low


def test_bad_input_to_translate_is_refused_before_any_output(cli, run, tmp_path):
    flags = ("translate", f"--model={run}", f"--input={tmp_path}/in.txt", f"--output={tmp_path}/out.txt")
    (tmp_path / "in.txt").write_bytes("A cat.\nA café.\n".encode("cp1252"))
    assert "in.txt:2" in cli(*flags, status=1).err
    assert not (tmp_path / "out.txt").exists()
    cli(*flags, "--encoding=cp1252")
    assert len((tmp_path / "out.txt").read_text().splitlines()) == 2


def test_evaluate_scores_its_outputs_against_the_base_or_another_run(cli, run, tmp_path):
    seen = gemma_keras.split_pairs("demo", max_pairs=2000)[0]
    pairs = [pair for pair in UNSEEN if pair.source not in {each.source for each in seen}]
    flags = (
        "evaluate",
        f"--model={run}",
        f"--data={write_tsv(tmp_path / 'test.tsv', [*seen[:3], *pairs])}",
        f"--output_dir={tmp_path}/e",
    )
    result = cli(*flags, "--max_new_tokens=16")
    scores = json.loads((tmp_path / "e/scores.json").read_text())
    for side in ("tuned", "base"):
        lines = (tmp_path / f"e/{side}.txt").read_text().split("\n")[:-1]
        outputs = lines[3:]
        assert lines[:3] == ["", "", ""]
        assert scores[side]["chrf"] == pytest.approx(
            sacrebleu.corpus_chrf(outputs, [[pair.target for pair in pairs]]).score
        )
    model = gemma_keras.load(run)
    assert scores["tuned"]["loss"] == pytest.approx(model.evaluate(pairs, verbose=0), rel=1e-4)
    assert scores["base"]["loss"] > 5
    assert result.out.splitlines()[-1].startswith("tuned is better than base")
    assert f"3 of {len(pairs) + 3} test sources are in the training data, and are not scored" in result.err
    assert scores["sentences"] == len(pairs)
    with pytest.raises(gemma_keras.UserError, match="nothing to judge by"):
        model.compare(seen[:30])
    assert pairs[0].source in (tmp_path / "e/report.html").read_text()

    cli(*flags, f"--baseline={run}")
    assert json.loads((tmp_path / "e/scores.json").read_text())["difference"]["chrf"]["value"] == 0


def test_repeating_a_finished_run_changes_nothing_and_other_settings_are_refused(cli, run):
    before, command = snapshot(run), ("train", f"--flagfile={run}/train.flags")
    assert "tuned is better" in cli(*command).out
    assert "--learning_rate was 0.002 and is now 0.01" in cli(*command, "--learning_rate=0.01", status=1).err
    other_data, other_prefix = (cli(*command, flag, status=1).err for flag in ("--max_pairs=1999", "--prefix=Go: "))
    assert "the training data differs" in other_data
    assert "and is now 'Go: '" in other_prefix
    assert "data differs" not in other_prefix
    assert "--model holds" not in other_data + other_prefix
    assert "now give only 5" in cli(*command, "--steps=5", status=1).err
    assert snapshot(run) == before


def test_a_runs_own_flagfile_repeats_it_and_accumulation_equals_the_big_batch(cli, preset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tsv(tmp_path / "pairs.tsv", tiny_models.PAIRS[:40])
    flags = (f"--model={preset('gemma1')}", "--data=pairs.tsv", "--prefix=Say\\tit: ", "--suffix= \n=> ", "--steps=5")
    cli(
        "train",
        *flags,
        "--max_seq_len=48",
        "--batch_size=4",
        "--sample_pairs=0",
        "--optimizer=adafactor",
        "--output_dir=a",
    )
    monkeypatch.chdir("/")
    cli("train", f"--flagfile={tmp_path}/a/train.flags", f"--output_dir={tmp_path}/b")
    assert losses(tmp_path / "a") == losses(tmp_path / "b")
    assert weights(tmp_path / "a") == weights(tmp_path / "b")
    template = gemma_keras.load(tmp_path / "b").network.template
    assert (template.prefix, template.suffix) == ("Say\tit: ", " \n=> ")

    cli(
        "train",
        f"--flagfile={tmp_path}/a/train.flags",
        f"--output_dir={tmp_path}/c",
        "--batch_size=1",
        "--accumulation_steps=4",
    )
    np.testing.assert_allclose(*([line["loss"] for line in metrics(tmp_path / name)] for name in "ac"), rtol=1e-5)


def test_a_lora_run_finds_its_base_again_and_refuses_another(preset, tmp_path):
    shutil.copytree(preset("gemma1"), tmp_path / "base")
    gemma_keras.load(tmp_path / "base", lora_rank=1).save(tmp_path / "run")
    shutil.move(tmp_path / "base", tmp_path / "elsewhere")
    with pytest.raises(gemma_keras.UserError, match="--base_model"):
        gemma_keras.load(tmp_path / "run")
    assert gemma_keras.load(tmp_path / "run", base_model=str(tmp_path / "elsewhere")).network.lora.rank == 1
    tiny_models.save_preset("gemma1", tmp_path / "base", tiny_models.stock_backbone("gemma1", seed=1))
    with pytest.raises(gemma_keras.UserError, match="does not hold the weights"):
        gemma_keras.load(tmp_path / "run")


def test_the_best_weights_are_kept_and_a_run_stops_early(cli, tmp_path):
    # The validation targets are wrong, so their loss rises once the model has learnt something.
    wrong = write_tsv(tmp_path / "wrong.tsv", [(pair.source, pair.target[::-1]) for pair in UNSEEN[:8]])
    cli(
        "train",
        *SMALL,
        f"--validation_data={wrong}",
        "--steps=90",
        "--validate_every=3",
        "--early_stopping=2",
        f"--output_dir={tmp_path}/run",
    )
    validated = [loss for _, _, loss in losses(tmp_path / "run") if loss]
    assert len(losses(tmp_path / "run")) < 90
    assert np.argmin(validated) == len(validated) - 3
    model = gemma_keras.load(tmp_path / "run")
    model.compile()
    kept = model.evaluate(model.dataset(gemma_keras.read_pairs(wrong), max_seq_len=48), verbose=0)
    assert kept == pytest.approx(min(validated), rel=1e-4)


def test_whole_prompts_get_no_translation_prefix(cli, tmp_path):
    records = [
        {"instruction": f"Count to {n}.", "input": "", "output": "\n".join(map(str, range(n)))} for n in range(1, 5)
    ]
    (tmp_path / "tasks.json").write_text(json.dumps(records))
    cli("preprocess", "--model=tiny", f"--data={tmp_path}/tasks.json", f"--output_dir={tmp_path}/set")
    assert json.loads((tmp_path / "set/train_ds/manifest.json").read_text())["template"]["prefix"] == ""


def test_a_misspelt_model_gets_a_suggestion(cli, tmp_path):
    assert (
        "Did you mean gemma3_1b"
        in cli("train", "--model=gemma3_1B", "--data=demo", f"--output_dir={tmp_path}", status=1).err
    )
