"""The commands with W&B, a bucket and Vertex's environment, through real clients and loopback stand-ins."""

import json

import pytest

import gemma_keras
from gemma_keras import runs, storage
from tests import tiny_models
from tests.commands_run import SMALL, TWO_EPOCHS, UPDATE, finish, metrics, snapshot, start, write_tsv
from tests.event_files import scalars
from tests.servers import bucket, kaggle_server, wandb_server


@pytest.fixture
def wandb(tmp_path):
    with wandb_server.serve(tmp_path / "home") as server:
        yield server
    assert not server.strays


def job(server, job_type):
    [run] = [run for run in server.runs.values() if run.job_type == job_type]
    return run


def test_lineage_runs_from_data_to_model_to_scores(cli, wandb, tmp_path):
    run, online = tmp_path / "run", "--wandb_mode=online"
    data = ("--data=wandb://opus_en_fr_train:latest", "--validation_data=wandb://opus_en_fr_valid")
    training = ("train", *SMALL, *data, "--sample_pairs=2", online, f"--output_dir={run}")
    (tmp_path / "in.txt").write_text("A cat.\n")
    test = write_tsv(tmp_path / "test.tsv", [("A zebra.", "Un zèbre."), ("An owl.", "Un hibou.")])
    with wandb.in_process():
        cli("preprocess", *SMALL, "--artifact_name=opus", online, f"--output_dir={tmp_path}/set")
        cli(*training, "--steps=3")
        cli(*training, "--steps=5")
        model = ("--model=wandb://opus_en_fr_model:best", "--max_new_tokens=4", online)
        cli("evaluate", *model, f"--data={test}", f"--output_dir={tmp_path}/e")
        translated = cli("translate", *model, f"--input={tmp_path}/in.txt").out
        cli("export", *model, "--format=keras", f"--output={tmp_path}/exported")

    upload, train = job(wandb, "upload"), job(wandb, "train")
    train_set, valid_set, trained = (
        wandb.artifact(f"opus_en_fr_{name}:latest") for name in ("train", "valid", "model")
    )
    assert (upload.project, train_set.type, trained.type) == ("gemma", "dataset", "model")
    assert (train_set.metadata["counts"]["pairs"], valid_set.metadata["counts"]["pairs"]) == (180, 20)
    assert train_set.metadata["template"]["prefix"] == "Translate this into French:\n"
    assert "samples.table.json" in train_set.files
    assert {artifact.id for artifact in train.used} == {train_set.id, valid_set.id}
    assert {"latest", "best"} <= set(trained.aliases)
    assert trained.files["weights.safetensors"] == (run / "weights.safetensors").read_bytes()
    assert not any(name.startswith(("checkpoints", "wandb")) for name in trained.files)
    assert [(row["step"], row["loss"]) for row in train.history if "loss" in row] == [
        (line["step"], line["loss"]) for line in metrics(run)
    ]
    assert train.config["learning_rate"] == 0.002
    assert "output" in train.table("samples")["columns"]
    assert all(trained in job(wandb, name).used for name in ("evaluate", "translate", "export"))
    assert (
        job(wandb, "evaluate").summary["tuned_chrf"]
        == json.loads((tmp_path / "e/scores.json").read_text())["tuned"]["chrf"]
    )
    assert translated == gemma_keras.load(run).translate("A cat.", max_new_tokens=4) + "\n"
    key = wandb.env["WANDB_API_KEY"].encode()
    assert not any(key in content for content, _ in snapshot(run).values())
    assert not any(key in body for body in wandb.bodies)


def test_a_saved_key_alone_sends_metrics_and_no_text(cli, wandb, tmp_path, monkeypatch):
    data = f"--data={write_tsv(tmp_path / 'private.tsv', tiny_models.PAIRS[:30])}"
    with wandb.in_process(), monkeypatch.context() as patch:
        patch.delenv("WANDB_MODE")
        cli("preprocess", *SMALL, data, f"--output_dir={tmp_path}/set")
        said = cli("train", *SMALL, data, "--steps=2", "--sample_pairs=2", f"--output_dir={tmp_path}/run").err
    assert "Logging settings and metrics, and no text" in said
    assert [row["step"] for row in job(wandb, "train").history if "loss" in row] == [1, 2]
    sent = b"".join(wandb.bodies)
    assert not any(pair.source.encode() in sent for pair in tiny_models.PAIRS[:30])
    assert not wandb._artifacts
    assert not (tmp_path / "run/upload_pending").exists()


def test_training_goes_on_when_wandb_goes_down_and_a_rerun_uploads_the_model(cli, wandb, tmp_path):
    env = wandb.env | {"WANDB_FINISH_TIMEOUT": "1"}
    command = ("train", *TWO_EPOCHS, "--wandb_mode=online", f"--output_dir={tmp_path}/run")
    process = start(*command, env=env, pause=(UPDATE, 2))
    process.wait_for_pause()
    wandb.down = True
    process.resume()
    assert "was not uploaded" in finish(process).err
    assert len(metrics(tmp_path / "run")) == 24
    assert json.loads((tmp_path / "run/run.json").read_text())["finished"]

    wandb.down = False
    with wandb.in_process():
        cli(*command)
    assert "weights.safetensors" in wandb.artifact("demo_en_fr_model:best").files
    assert not (tmp_path / "run/upload_pending").exists()


def test_the_wandb_callbacks_serve_a_users_own_fit(wandb, preset, tmp_path):
    import keras
    import wandb as client

    model = gemma_keras.load(preset("gemma1"), lora_rank=2)
    model.compile(keras.optimizers.SGD(keras.optimizers.schedules.PolynomialDecay(0.5, 4, 0.1)))
    dataset = model.dataset(tiny_models.PAIRS[:30], steps=2, max_seq_len=40)
    with wandb.in_process(), client.init(project="own", mode="online", dir=tmp_path):
        callbacks = [gemma_keras.WandbLogger(), gemma_keras.WandbModelUpload("mine")]
        history = model.fit(dataset, epochs=2, validation_data=dataset, callbacks=callbacks, verbose=0).history
    [run] = wandb.runs.values()
    updates = [row for row in run.history if "loss" in row]
    assert [row["step"] for row in updates] == [1, 2, 3, 4]
    assert [row["learning_rate"] for row in updates] == pytest.approx([0.5, 0.4, 0.3, 0.2])
    assert updates[-1]["loss"] == history["update_loss"][-1] != history["loss"][-1]
    assert [row["val_loss"] for row in run.history if "val_loss" in row] == history["val_loss"]
    files = wandb.artifact("mine:latest", project="own").files
    assert ("weights.safetensors" in files, json.loads(files["run.json"])["examples"]) == (True, [])


def test_a_run_in_a_bucket_is_fetched_once_and_not_for_each_weight(unbroken, tmp_path, monkeypatch):
    fetched, real = [], storage.local_copy
    with bucket.serve(tmp_path / "bucket") as remote:
        runs.Run(f"{remote.url}/run").copy_model(runs.Run(str(unbroken())))
        monkeypatch.setattr(storage, "local_copy", lambda location: fetched.append(location) or real(location))
        gemma_keras.load(f"{remote.url}/run")
    assert fetched == [f"{remote.url}/run/weights.safetensors"]


def test_a_licence_that_is_not_accepted_is_explained_before_the_data_is_read(cli, preset, tmp_path):
    with kaggle_server.serve(preset("gemma1"), tmp_path / "home") as kaggle, kaggle.in_process():
        kaggle.licence_accepted = False
        result = cli(
            "train", f"--model={kaggle.handle}", "--data=missing.tsv", f"--output_dir={tmp_path}/run", status=1
        )
    assert "https://www.kaggle.com/" in result.err
    assert "missing.tsv" not in result.err


def test_a_vertex_job_keeps_everything_in_a_bucket_and_resumes_from_it(cli, tmp_path, monkeypatch):
    with bucket.serve(tmp_path / "bucket") as remote:
        for name in ("MODEL", "CHECKPOINT", "TENSORBOARD_LOG"):
            monkeypatch.setenv(f"AIP_{name}_DIR", f"{remote.url}/{name.lower()}/")
        monkeypatch.setenv("CLOUD_ML_HP_METRIC_FILE", str(tmp_path / "tuning"))
        cli("preprocess", *SMALL, f"--output_dir={remote.url}/set")
        command = ("train", *SMALL, f"--data={remote.url}/set", "--batch_size=4.0")
        cli(*command, "--steps=3")
        assert "Resuming from the checkpoint of step 3" in cli(*command, "--steps=5").err

        lines = [json.loads(line) for line in storage.read_bytes(f"{remote.url}/model/metrics.jsonl").splitlines()]
        assert [line["step"] for line in lines] == [1, 2, 3, 4, 5]
        assert storage.list_names(f"{remote.url}/checkpoint") == ["3", "5"]
        assert gemma_keras.load(f"{remote.url}/model").network.stored.vocabulary.size > 256
        shown = scalars(storage.local_copy(f"{remote.url}/tensorboard_log"))
    assert shown["loss"] == [(line["step"], line["loss"]) for line in lines]
    assert float(json.loads((tmp_path / "tuning").read_text().splitlines()[-1])["val_loss"]) == lines[-1]["val_loss"]
