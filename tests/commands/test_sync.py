"""`sync` with a real run, and as a real process."""

import json
import os
import subprocess
import sys

from gemma_keras.formats import loading
from gemma_keras.inference.translation import Pipeline
from gemma_keras.sync import writing
from tests.commands_run import ROOT

HEAVY = "keras", "jax", "tensorflow"


def test_a_run_serves_the_forms_of_its_language_and_is_loaded_once(cli, unbroken, tmp_path, monkeypatch):
    run, loads, load = unbroken(), [], loading.load
    monkeypatch.setattr(loading, "load", lambda *arguments: loads.append(1) or load(*arguments))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "en.json").write_text('{"a": "The cat sleeps.", "b": "The dog eats.", "c": "The cat sleeps."}')
    (tmp_path / "fr-CA.json").write_text('{"a": "Le minou dort."}')
    flags = f"--model={run}", "--input=en.json", "--output={lang}.json", "--decoding=greedy", "--max_new_tokens=6"
    lines = cli("sync", *flags, "--target_lang=fr,fr-CA", "--review=review.jsonl").out.splitlines()
    assert [line.partition(";")[0] for line in lines] == [
        "fr: 3 added, 0 changed, 0 kept, 0 removed",
        "fr-CA: 2 added, 0 changed, 1 kept, 0 removed",
    ]
    assert len(loads) == 1
    written = json.loads((tmp_path / "fr-CA.json").read_text())
    assert (list(written), written["a"], written["c"]) == (["a", "b", "c"], "Le minou dort.", "Le minou dort.")
    rows = map(json.loads, (tmp_path / "review.jsonl").read_text().splitlines())
    assert sorted((row["file"], row["key"]) for row in rows) == [
        ("fr-CA.json", "b"),
        *(("fr.json", key) for key in "abc"),
    ]
    assert not list(tmp_path.glob("*unfinished"))
    # The language is the run's own if the flag is left out.
    assert cli("sync", *flags).out == "fr: 0 added, 0 changed, 3 kept, 0 removed; 0 need a look.\n"
    assert len(loads) == 1


def test_work_that_was_stopped_goes_on_from_its_journal(cli, unbroken, tmp_path, monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    flags = f"--model={unbroken()}", "--input=en.json", "--output=fr.json", "--decoding=greedy", "--max_new_tokens=6"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "en.json").write_text('{"a": "The cat sleeps.", "b": "The dog eats."}')
    with monkeypatch.context() as patch:
        patch.setattr(writing, "commit", stop)
        cli("sync", *flags, status=130)
    monkeypatch.setattr(Pipeline, "translate", stop)
    assert cli("sync", *flags).out.startswith("fr: 2 added")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["en.json", "fr.json", "gemma-keras.lock"]


def test_a_rename_and_a_check_need_no_model_and_import_no_keras(tmp_path):
    def command(*flags):
        arguments = [sys.executable, "-X", "importtime", "-m", "gemma_keras", "sync", "--flagfile=sync.flags", *flags]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "gemma_keras.sync.job" in imported
        assert not imported.intersection(HEAVY)
        return done.returncode, done.stdout

    (tmp_path / "sync.flags").write_text("--model=nowhere\n--input=en.json\n--output={lang}.json\n--target_lang=fr\n")
    (tmp_path / "en.json").write_text('{"a": "One"}')
    (tmp_path / "fr.json").write_text('{"a": "Un"}')
    assert command() == (0, "fr: 0 added, 0 changed, 1 kept, 0 removed; 0 need a look.\n")
    (tmp_path / "en.json").write_text('{"b": "One"}')
    assert command("--check") == (1, "fr.json: b: missing\n")
    assert command() == (0, "fr: 1 added, 0 changed, 0 kept, 1 removed; 0 need a look.\n")
    assert (tmp_path / "fr.json").read_text() == '{"b": "Un"}'
