"""The cloud files against the official client's types and the program's own settings. Nothing is built or sent."""

import dataclasses
import re
import shlex
import string
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from google.cloud.aiplatform_v1 import types
from google.protobuf import json_format

from gemma_keras import config
from gemma_keras.cli.commands import COMMANDS
from gemma_keras.cli.flags import Flags
from gemma_keras.errors import UserError

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "cloud.md").read_text()
GROUPS = [group for group in vars(config).values() if dataclasses.is_dataclass(group)]
FIELDS = {field.name: field for group in GROUPS for field in dataclasses.fields(group)}
EXPORTED = dict(re.findall(r"([A-Z_]+)=(\S+)", "\n".join(re.findall(r"^ *export .*", PAGE, re.MULTILINE))))


def parse(kind, text, own_flags="--flagfile=job.flags"):
    """Fails on a variable that the page does not export, which envsubst would leave empty."""
    document = yaml.safe_load(string.Template(text).substitute(EXPORTED, OWN_FLAGS=own_flags))
    return kind.wrap(json_format.ParseDict(document, kind.pb()(), ignore_unknown_fields=False))


def job():
    return parse(types.CustomJobSpec, (ROOT / "deploy" / "vertex-job.yaml").read_text())


def tuning():
    return parse(types.HyperparameterTuningJob, (ROOT / "deploy" / "vertex-tuning.yaml").read_text())


def settings(*arguments):
    """What `train` makes of these flags."""
    return Flags(arguments).config(config.TrainSettings)


@pytest.fixture(autouse=True)
def job_flags(tmp_path, monkeypatch):
    """A working folder with the recipes, and the `job.flags` that the page writes."""
    (tmp_path / "flags").symlink_to(ROOT / "flags")
    (tmp_path / "job.flags").write_text(re.search(r"cat > job.flags <<END\n(.*?)END\n", PAGE, re.DOTALL)[1])
    monkeypatch.chdir(tmp_path)


def arguments_of(spec):
    command, *arguments = spec.worker_pool_specs[0].container_spec.args
    assert command == "train"
    return arguments


@pytest.fixture(params=["job", "trial"])
def spec(request):
    return job() if request.param == "job" else tuning().trial_job_spec


def test_a_misspelt_field_or_flag_is_caught():
    text = (ROOT / "deploy" / "vertex-job.yaml").read_text()
    with pytest.raises(json_format.ParseError, match="tpuTopologie"):
        parse(types.CustomJobSpec, text.replace("tpuTopology", "tpuTopologie"))
    with pytest.raises(UserError, match="lora_rnak"):
        settings("--lora_rnak=4")


@pytest.mark.parametrize(("kind", "name"), [(types.CustomJobSpec, "job"), (types.HyperparameterTuningJob, "tuning")])
def test_a_spec_needs_no_flags_of_ones_own(kind, name):
    parsed = parse(kind, (ROOT / "deploy" / f"vertex-{name}.yaml").read_text(), own_flags="")
    assert "opus_books" in settings(*arguments_of(getattr(parsed, "trial_job_spec", parsed))).data.data


def test_a_later_job_leaves_the_flags_of_an_earlier_one_alone(tmp_path):
    """Vertex reads them again whenever it restarts a job."""
    stand_in = 'gcloud() { cat > "${4#gs://runs/}"; }; BUCKET=runs\n'
    function = re.search(r"^store_flags\(\) .*?^}\n", PAGE, re.DOTALL | re.MULTILINE)[0]
    calls = "store_flags first; echo $OWN_FLAGS; store_flags first --finish; echo $OWN_FLAGS"
    printed = subprocess.run(["bash", "-c", stand_in + function + calls], capture_output=True, text=True, check=True)

    first, second = printed.stdout.replace("/gcs/runs", str(tmp_path)).split()
    assert (settings(first).monitor.finish, settings(second).monitor.finish) == (False, True)
    assert settings(first).data == settings(second).data == settings("--flagfile=job.flags").data


def test_a_job_trains_on_a_mesh_that_is_its_machine(spec):
    [pool] = spec.worker_pool_specs
    given = settings(*arguments_of(spec))
    data, model = given.devices.shape
    width, height = map(int, pool.machine_spec.tpu_topology.split("x"))

    assert data * model == width * height
    assert given.training.batch_size % data == 0
    # A fixed folder would win over AIP_MODEL_DIR, and be lost with the machine or shared by all trials.
    assert not given.output.output_dir
    assert spec.base_output_directory.output_uri_prefix.startswith("gs://")


def test_a_spec_holds_only_the_paths_of_keys_that_the_page_uploads(spec):
    paths = [Path(variable.value) for variable in spec.worker_pool_specs[0].container_spec.env]

    assert {path.parents[1] for path in paths} == {Path("/gcs")}
    assert {path.name for path in paths} == set(re.findall(r"cp - gs://\$KEYS/(\w+)", PAGE))


def test_the_kaggle_client_takes_a_path_for_its_token(tmp_path, monkeypatch):
    from kagglehub.config import get_kaggle_credentials

    (tmp_path / "kaggle_token").write_text("from-the-file")
    monkeypatch.setenv("KAGGLE_API_TOKEN", str(tmp_path / "kaggle_token"))

    assert get_kaggle_credentials().api_key == "from-the-file"


def test_tuning_minimises_the_validation_loss_over_real_settings():
    study = tuning().study_spec

    assert [(metric.metric_id, metric.goal.name) for metric in study.metrics] == [("val_loss", "MINIMIZE")]
    assert study.parameters
    assert {parameter.parameter_id for parameter in study.parameters} <= FIELDS.keys()


@pytest.mark.parametrize("path", sorted((ROOT / "flags").glob("*.flags")), ids=lambda path: path.name)
def test_every_flag_of_a_recipe_is_a_setting(path):
    assert settings(f"--flagfile={path}").model.model


def test_the_flags_of_the_pages_commands_parse():
    page = PAGE.replace("\\\n", "").replace(" $* ", " ")
    commands = re.findall(r"gemma-keras (\w+) (--[^>`\n]+)", page)
    assert {name for name, _ in commands} == {"plan", "inspect", "train", "translate", "export"}
    for name, arguments in commands:
        Flags(shlex.split(arguments)).require(COMMANDS[name])

    more = re.findall(r"(?:submit|train_on_vm) [\w-]+ (--[^`\n]+)", page)
    assert "--finish" in more
    for arguments in more:
        settings(*arguments_of(job()), *shlex.split(arguments))


def test_the_pages_shell_code_parses():
    blocks = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    subprocess.run(["bash", "-n"], input="".join(blocks), text=True, check=True)


def test_the_trial_changes_the_model_and_keeps_the_data_and_the_devices():
    real, trial = settings(*arguments_of(job())), settings(*arguments_of(job()), "--flagfile=flags/trial.flags")

    assert (trial.model.model, trial.wandb.wandb_mode) == ("tiny", "disabled")
    assert (trial.data.data, trial.devices) == (real.data.data, real.devices)
    assert real.data.data in re.findall(r"gcloud storage cp \S+ (\S+)", PAGE)


def test_the_page_has_the_reader_accept_the_licence_of_the_jobs_model():
    family = settings(*arguments_of(job())).model.model.partition("_")[0]
    assert f"(https://www.kaggle.com/models/keras/{family})" in PAGE


def test_the_image_has_what_it_installs_and_runs():
    dockerfile = (ROOT / "Dockerfile").read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    copied = {name for line in re.findall(r"^COPY (.+)", dockerfile, re.MULTILINE) for name in line.split()[:-1]}
    allowed = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}

    assert copied == allowed
    assert {project["readme"], *project["license-files"], "flags"} <= copied
    assert all((ROOT / name).exists() for name in copied)
    assert re.search(r'ENTRYPOINT \["(.+)"\]', dockerfile)[1] in project["scripts"]
    assert set(re.search(r" in (\w+) \| (\w+)\)", dockerfile).groups()) <= project["optional-dependencies"].keys()
