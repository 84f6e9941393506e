"""A machine that shows an NVIDIA card, with a stand-in for JAX's plugin that fails as the real one does."""

import logging
import os
import subprocess
import sys
from unittest import mock

import jax
import jaxlib
import pytest

import gemma_keras
from gemma_keras import cuda
from tests.commands_run import SMALL
from tests.forked import ROOT

REASON = "Unable to load cuDNN. Is it installed?"
PLUGIN = {"cuda12": jaxlib.__version__}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up a card and plugins where the user has chosen no platform, and returns a stand-in for starting JAX."""

    def set_up(plugins, *, card=True, backend="cpu"):
        def log_once_and_go_on():
            if plugins and start.call_count == 1:
                logging.getLogger("jax._src.xla_bridge").error("Plugin error", exc_info=RuntimeError(REASON))
            return backend

        if card:
            (tmp_path / "nvidia3").touch()
        start = mock.Mock(side_effect=log_once_and_go_on)
        monkeypatch.setattr(jax, "default_backend", start)
        monkeypatch.setattr(cuda, "plugins", lambda: plugins)
        jax.config.update("jax_platforms", None)
        cuda._start.cache_clear()
        return start

    jax.devices()  # So that JAX itself stays on the CPU, whatever this machine has.
    monkeypatch.setattr(cuda, "_SIGNS_OF_A_CARD", [str(tmp_path / "nvidia[0-9]*")])
    monkeypatch.setattr("gemma_keras.training.hosts.join", lambda: None)  # On a TPU, it would look for a pod.
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    yield set_up
    jax.config.update("jax_platforms", "cpu")


def test_every_command_that_runs_a_model_stops_with_the_cause_and_the_fix(cli, unbroken, machine, tmp_path):
    model, source = f"--model={unbroken()}", tmp_path / "en.json"
    source.write_text('{"greeting": "Good morning."}')
    machine(PLUGIN)
    files = (f"--input={source}", f"--output={tmp_path}/fr.json")
    for command in (
        ("train", *SMALL, f"--output_dir={tmp_path}/run"),
        ("plan", model),
        ("translate", model, *files),
        ("sync", model, *files, "--target_lang=fr", f"--lock={tmp_path}/lock"),
        ("serve", model, "--port=0"),
        ("evaluate", model, "--data=demo", "--max_pairs=20", f"--output_dir={tmp_path}/scores"),
    ):
        message = cli(*command, status=1).err
        assert REASON in message
        assert f"pip install 'jax[cuda12]=={jax.__version__}'" in message
        assert "JAX_PLATFORMS=cpu" in message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("settings", [{}, {"lora_rank": 2}])
def test_load_stops_too(unbroken, machine, settings):
    run = unbroken()
    machine(PLUGIN)
    with pytest.raises(gemma_keras.UserError, match="cuDNN"):
        gemma_keras.load(run, **settings)


def test_a_plugin_for_another_jaxlib_is_refused_before_it_can_crash_jax(machine):
    start = machine(PLUGIN | {"cuda13": "0.1.0"})
    with pytest.raises(gemma_keras.UserError, match=r"(?s)jax-cuda13-plugin is at version 0\.1\.0.*has two.*\[cuda13]"):
        cuda.check()
    start.assert_not_called()


@pytest.mark.parametrize(
    ("error", "cause"), [(RuntimeError("No visible GPU devices."), "No visible GPU"), (AssertionError(), "no card")]
)
def test_an_error_that_jax_raises_as_it_starts_is_explained(machine, error, cause):
    machine(PLUGIN).side_effect = error
    with pytest.raises(gemma_keras.UserError, match=cause):
        cuda.check()


@pytest.mark.parametrize(("plugins", "card", "fix"), [({}, True, "'.[cuda]'"), (PLUGIN, False, "--gpus=all")])
def test_a_card_or_a_plugin_alone_gets_one_warning_in_place_of_jaxs(machine, caplog, plugins, card, fix):
    machine(plugins, card=card)
    cuda.check()
    cuda.check()
    [warning] = caplog.messages
    assert fix in warning


def test_a_card_that_works_passes_with_what_jax_had_to_say(machine, caplog):
    machine(PLUGIN, backend="gpu")
    cuda.check()
    assert caplog.messages == ["Plugin error"]


def test_jax_is_not_started_without_a_card_or_where_the_cpu_was_chosen(machine):
    start = machine({}, card=False)
    cuda.check()
    start.assert_not_called()

    start = machine(PLUGIN)
    jax.config.update("jax_platforms", "cpu")
    cuda.check()
    start.assert_not_called()


def test_cards_that_were_hidden_are_not_missed(machine, monkeypatch, caplog):
    machine(PLUGIN)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cuda.check()
    assert not caplog.messages


def test_only_an_installed_plugin_counts_and_it_lets_native_errors_through(tmp_path, monkeypatch):
    for folder in ("jax_cuda12_plugin", "jax_cuda13_plugin", "jax_cuda13_plugin-1.2.3.dist-info"):
        (tmp_path / folder).mkdir()
    (tmp_path / "jax_cuda13_plugin-1.2.3.dist-info/METADATA").write_text("Version: 1.2.3\n")
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    assert cuda.plugins() == {"cuda13": "1.2.3"}

    program = "import os, gemma_keras; print(os.environ['TF_CPP_MIN_LOG_LEVEL'])"
    environment = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "2\n"
