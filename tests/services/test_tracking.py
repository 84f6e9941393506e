import json
import logging
import os
import shutil

import pytest

from gemma_keras import flagfile, storage
from gemma_keras.cli.flags import GROUPS, Flags
from gemma_keras.config import WandbConfig
from gemma_keras.errors import UserError
from gemma_keras.services import tracking
from tests.servers import wandb_server
from tests.servers.loopback import files_of

SAMPLES = (["source", "target"], [["Summer", "L'été"], ["One", 1]])
FILES = {"manifest.json": b"{}", "data/part one.arrow": bytes(range(256)) * 40}


@pytest.fixture
def server(tmp_path):
    with wandb_server.serve(tmp_path) as served, served.in_process():
        yield served
    assert served.strays == []


@pytest.fixture
def folder(tmp_path):
    for name, content in FILES.items():
        storage.write_bytes(str(tmp_path / "folder" / name), content)
    return tmp_path / "folder"


def start(job_type="train", settings=None, *, directory=None, run_id=None, **flags):
    return tracking.start(
        WandbConfig(**flags), job_type=job_type, settings=settings or {}, directory=directory, run_id=run_id
    )


def start_uploading(*arguments, **options):
    """Tables and artifacts are sent only if a W&B flag is given."""
    return start(*arguments, wandb_project="gemma", **options)


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def curve(run, metric):
    return [(row["step"], row[metric]) for row in run.history if metric in row]


def test_with_no_set_up_nothing_happens_and_no_client_is_imported(tmp_path, python):
    script = """
        import pathlib, sys
        from gemma_keras.config import WandbConfig
        from gemma_keras.services import models, tracking, vertex
        with tracking.start(WandbConfig(), job_type="train", settings={}) as tracker:
            tracker.log({"loss": 1.0}, 1)
            tracker.log_table("samples", ["a"], [[1]])
            tracker.summarise({"best": 1.0})
            tracker.log_folder(pathlib.Path(), name="model", kind="model", metadata={})
        heavy = {"wandb", "kagglehub", "huggingface_hub", "fsspec", "requests", "keras", "jax", "tensorflow"}
        print(tracker.enabled, tracker.run_id, heavy & set(sys.modules))
    """
    assert python(script, cwd=tmp_path).communicate() == ("False None set()\n", "")
    assert os.listdir(tmp_path) == []


def test_a_run_is_logged_fails_and_resumes_with_its_repeated_steps(server, tmp_path, capfd, caplog):
    def crash():
        with start(settings={"steps": 3}, directory=tmp_path / "run") as tracker:
            for step in (1, 2, 3):
                tracker.log({"loss": 6 / step}, step)
            raise MemoryError

    with pytest.raises(MemoryError):
        crash()
    [run] = server.runs.values()
    assert (run.project, run.job_type, run.config, run.exit_code) == ("gemma", "train", {"steps": 3}, 1)
    with start_uploading(settings={"steps": 4}, directory=tmp_path / "run", run_id=run.id) as tracker:
        for step in (2, 3, 4):
            tracker.log({"loss": 12 / step}, step)
        tracker.log_table("samples", *SAMPLES, step=4)
        tracker.summarise({"best": 0.5})
    assert (list(server.runs), run.config, run.exit_code) == ([tracker.run_id], {"steps": 4}, 0)
    assert curve(run, "loss") == [(1, 6), (2, 3), (3, 2), (2, 6), (3, 4), (4, 3)]
    # The client's record of a metric: field 1 is its name, and 5 the place of its x axis in this list, from 1.
    metrics = run.client_config["m"]
    assert [metrics[metric["5"] - 1]["1"] for metric in metrics if metric.get("1") == "loss"] == ["step"]
    assert (run.summary["best"], run.table("samples")["data"]) == (0.5, SAMPLES[1])
    assert (tmp_path / "run" / "wandb").is_dir()
    assert (*capfd.readouterr(), warnings(caplog)) == ("", "", [])


def test_a_deleted_run_is_continued_in_a_new_one(server, tmp_path, caplog):
    with start(directory=tmp_path / "run") as first:
        pass
    server.delete(first.run_id)
    with start(directory=tmp_path / "run", run_id=first.run_id) as second:
        second.log({"loss": 1.0}, 2)
    assert list(server.runs) == [second.run_id] != [first.run_id]
    assert curve(server.runs[second.run_id], "loss") == [(2, 1.0)]
    assert f"W&B no longer has the run {first.run_id}, so this goes on in a new W&B run." in warnings(caplog)


def test_a_run_that_began_offline_keeps_its_id_online(server, tmp_path):
    with start(directory=tmp_path / "run", wandb_mode="offline") as first:
        pass
    with start(directory=tmp_path / "run", run_id=first.run_id):
        pass
    assert list(server.runs) == [first.run_id]


def test_the_command_line_of_a_sweeps_agent_sets_switches_either_way():
    from wandb.sdk.launch.sweeps import utils

    for switch in (False, True):
        trial = {"packing": switch, "remat": switch, "learning_rate": 3e-05, "batch_size": 8}
        spellings = utils.create_sweep_command_args({"args": {name: {"value": trial[name]} for name in trial}})
        assert utils.create_sweep_command(None)[-1] == "${args}"
        parsed = flagfile.flatten(*map(Flags(spellings["args"]).config, GROUPS))
        assert {name: parsed[name] for name in trial} == trial


def test_lineage_runs_from_data_to_model(server, folder, tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    with start_uploading("upload") as upload:
        upload.log_folder(folder, name="opus en/fr_train", kind="dataset", metadata={"pairs": 2}, samples=SAMPLES)
        shutil.rmtree(folder)
    dataset = server.artifact("opus-en-fr_train:latest")
    assert (dataset.type, dataset.metadata) == ("dataset", {"pairs": 2})
    assert json.loads(dataset.files["samples.table.json"])["data"] == SAMPLES[1]

    with start_uploading(directory=folder) as train:
        forms = ["tester/gemma/opus-en-fr_train:v0", "gemma/opus-en-fr_train:latest", "opus-en-fr_train"]
        [copy] = {train.use(f"wandb://{form}") for form in forms}
        assert {name: (copy / name).read_bytes() for name in FILES} == FILES
        (copy / "manifest.json").write_bytes(b"{")
        assert (train.use("wandb://opus-en-fr_train") / "manifest.json").read_bytes() == b"{}"
        for reference in ("wandb://opus-en-fr_train:best", "wandb://other/gemma/opus-en-fr_train"):
            with pytest.raises(UserError, match="W&B has no artifact"):
                train.use(reference)
        storage.write_bytes(str(folder / "checkpoints" / "1"), b"large")
        for weights, aliases in ((b"good", ["best"]), (b"worse", [])):
            (folder / "weights").write_bytes(weights)
            train.log_folder(folder, name="model", kind="model", metadata={}, aliases=aliases, skip=["checkpoints"])
        assert (train.use("wandb://model:best") / "weights").read_bytes() == b"good"
    best, latest = server.artifact("model:best"), server.artifact("model:latest")
    assert (best.files, latest.files) == ({"weights": b"good"}, {"weights": b"worse"})
    assert server.runs[upload.run_id].logged == [dataset]
    assert server.runs[train.run_id].used[0] == dataset
    assert server.runs[train.run_id].logged == [best, latest]
    assert os.listdir() == []


def test_a_sweep_names_the_run_and_its_project(server, monkeypatch):
    for name, value in {"SWEEP_ID": "sweep1", "RUN_ID": "trial1", "PROJECT": "swept"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    with start(run_id="ours", wandb_project="flagged") as tracker:
        assert tracker.run_id == "trial1"
    assert [(run.project, run.sweep) for run in server.runs.values()] == [("swept", "sweep1")]


def test_a_colab_secret_signs_in_and_is_not_saved(server, colab, monkeypatch, tmp_path):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("WANDB_PROJECT", "mine")
    colab["WANDB_API_KEY"] = os.environ.pop("WANDB_API_KEY")
    with start(settings={"note": wandb_server.KEY}, wandb_entity="team") as tracker:
        pass
    run = server.runs[tracker.run_id]
    assert (run.entity, run.project, run.config) == ("team", "mine", {"note": "***"})
    assert not (tmp_path / "netrc").exists()


@pytest.mark.parametrize("key", ["f" * 40, "too-short-a-key"])
def test_a_rejected_key_is_explained_and_not_shown(server, monkeypatch, key):
    monkeypatch.setenv("WANDB_API_KEY", key)
    with pytest.raises(UserError, match=r"rejected the key.*wandb login") as raised:
        start()
    assert key not in str(raised.value)


@pytest.mark.parametrize("why", ["asked", "unreachable"])
def test_offline_keeps_everything_on_disk(server, folder, tmp_path, caplog, why):
    server.down = why == "unreachable"
    mode = "offline" if why == "asked" else None
    with start_uploading(directory=tmp_path / "run", run_id="again", wandb_mode=mode) as tracker:
        tracker.log({"odd_metric": 1.0}, 1)
        tracker.log_table("odd_table", *SAMPLES)
        tracker.log_folder(folder, name="odd_artifact", kind="model", metadata={})
        with pytest.raises(UserError, match="while W&B is offline"):
            tracker.use("wandb://data")
    [record] = (tmp_path / "run").rglob("run-again.wandb")
    assert all(name in record.read_bytes() for name in (b"odd_metric", b"odd_table", b"odd_artifact"))
    assert server.bodies == []
    assert ("logged offline" in caplog.text) == (why == "unreachable")


def test_a_run_resumed_offline_continues_when_it_is_synced(server, folder, tmp_path, python):
    with start() as first:
        first.log({"loss": 2.0}, 1)
    with start(directory=tmp_path / "run", run_id=first.run_id, wandb_mode="offline") as second:
        second.log({"loss": 1.0}, 2)
        second.log_folder(folder, name="model", kind="model", metadata={})
    [offline] = (tmp_path / "run" / "wandb").glob("offline-run-*")
    assert python("from wandb.cli.cli import cli; cli()", "sync", offline, cwd=tmp_path).wait() == 0
    run = server.runs[first.run_id]
    assert [(row["_step"], row["loss"]) for row in run.history] == [(0, 2.0), (1, 1.0)]
    assert run.logged[0].files == FILES


@pytest.mark.parametrize(
    ("reference", "message"), [("wandb://data", "which is disabled"), ("wandb://a/b/c/d", "not an artifact's address")]
)
def test_an_artifact_that_cannot_be_had_is_explained(reference, message):
    with pytest.raises(UserError, match=message):
        start().use(reference)


def test_an_outage_that_ends_loses_nothing(server, folder, caplog):
    with start_uploading() as tracker:
        server.down = True
        with pytest.raises(UserError, match="Cannot reach W&B"):
            tracker.use("wandb://data")
        tracker.log({"loss": 1.0}, 1)
        tracker.log_table("samples", *SAMPLES)
        tracker.log_folder(folder, name="model", kind="model", metadata={})
        server.down = False
    run = server.runs[tracker.run_id]
    assert (curve(run, "loss"), run.table("samples")["columns"]) == ([(1, 1.0)], SAMPLES[0])
    assert server.artifact("model").files == FILES
    assert warnings(caplog) == []


def test_an_outage_that_lasts_stops_neither_training_nor_the_process(server, folder, python):
    script = """
        import pathlib, sys
        from gemma_keras.config import WandbConfig
        from gemma_keras.services import tracking
        with tracking.start(WandbConfig(wandb_project="gemma"), job_type="train", settings={}) as tracker:
            print("started", flush=True)
            input()
            for step in range(300):
                tracker.log({"loss": 1.0}, step)
            tracker.log_table("samples", ["a"], [[1]])
            tracker.summarise({"best": 1.0})
            tracker.log_folder(pathlib.Path(sys.argv[1]), name="model", kind="model", metadata={})
        print("finished")
    """
    process = python(script, folder, env={"WANDB_FINISH_TIMEOUT": "0.3"})
    assert process.stdout.readline() == "started\n"
    server.down = True
    output, errors = process.communicate("\n")
    assert (process.returncode, output) == (0, "finished\n")
    assert "The artifact model was not uploaded to W&B: the server is not answering" in errors
    assert "wandb sync" in errors
    assert "Traceback" not in errors


def test_a_failed_upload_is_a_plain_warning(server, folder, tmp_path, caplog):
    server.full = True
    with start_uploading() as tracker:
        tracker.log_folder(folder, name="model", kind="model", metadata={})
        tracker.log_folder(tmp_path / "absent", name="nothing", kind="model", metadata={})
        for _ in range(3):
            tracker.log_table("ragged", ["a"], [[1, 2]])
    ragged, refused, empty = sorted(warnings(caplog))
    assert "nothing was not uploaded" in empty
    assert "Logging to W&B failed" in ragged
    assert "model was not uploaded" in refused
    assert "quota" in refused


def test_no_key_is_sent_or_written(server, folder, tmp_path, python):
    script = """
        import os, pathlib, sys
        from gemma_keras.config import WandbConfig
        from gemma_keras.services import tracking
        leaky = {"data": sys.argv[1], "note": os.environ["WANDB_API_KEY"]}
        with tracking.start(WandbConfig(wandb_project="gemma"), job_type="train", settings=leaky) as tracker:
            print(leaky)
            tracker.summarise(leaky)
            tracker.log_table("samples", list(leaky), [list(leaky.values())])
            tracker.log_folder(pathlib.Path(sys.argv[2]), name="model", kind="model", metadata=leaky)
    """
    process = python(script, "https://me:hunter2@host/pairs.tsv", folder)
    assert process.wait() == 0
    assert server.artifact("model").metadata == {"data": "https://***@host/pairs.tsv", "note": "***"}
    written = {name: file.read_bytes() for name, file in files_of(tmp_path).items()}
    assert any(name.endswith("debug-internal.log") for name in written)
    everything = written | dict(enumerate(server.bodies))
    assert [name for name, data in everything.items() if b"hunter2" in data or wandb_server.KEY.encode() in data] == []


def test_a_users_own_run_is_logged_to_and_left_open(server, folder, tmp_path):
    import wandb

    assert not tracking.attach(wandb.run).enabled
    with wandb.init(project="own", dir=tmp_path, settings={"console": "off", "silent": True}) as own:
        with tracking.attach(wandb.run) as tracker:
            tracker.log({"loss": 2.0}, 1)
        with start() as separate:
            assert separate.run_id != own.id
        own.log({"theirs": 3.0, "step": 2})
        tracking.attach(wandb.run).log_folder(folder, name="model", kind="model", metadata={})
    run = server.runs[own.id]
    assert (curve(run, "loss"), curve(run, "theirs")) == ([(1, 2.0)], [(2, 3.0)])
    assert run.logged[0].files == FILES
