"""Two real processes on 127.0.0.1, started from a CLUSTER_SPEC, a machine that shows a TPU, and NCCL's errors."""

import importlib.util
import json
import os
import signal
import socket
from unittest import mock

import jax
import numpy as np
import pytest

from gemma_keras.training import hosts
from tests.commands_run import TWO_EPOCHS, UPDATE, finish, losses, metrics, start, wait_until

TPU_V5E, NETWORK_CARD = "0x0063", "0x0042"
INTO_THE_SECOND_EPOCH = "--steps=14"


def test_two_hosts_survive_a_kill_and_a_signal_with_one_devices_losses(unbroken, tmp_path):
    run, cache = tmp_path / "hosts", tmp_path / "compiled"

    def start_hosts(*flags, pause=None):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        cluster = {"workerpool0": [address], "workerpool1": ["127.0.0.1:1"]}
        specs = [json.dumps({"cluster": cluster, "task": {"type": pool, "index": 0}}) for pool in cluster]
        command = ("train", *TWO_EPOCHS, INTO_THE_SECOND_EPOCH, "--sample_pairs=2", *flags, f"--output_dir={run}")
        environments = [{"CLUSTER_SPEC": spec, "JAX_COMPILATION_CACHE_DIR": str(cache)} for spec in specs]
        return [start(*command, env=env, pause=pause) for env in environments]

    leader, other = start_hosts(pause=(UPDATE, 7))
    leader.wait_for_pause()
    wait_until((run / "checkpoints/5").exists, leader)
    other.kill()
    finish(other, -signal.SIGKILL)
    leader.resume()
    assert "Lost contact with another host" in finish(leader, 1).err

    # On another mesh, and with the signal sent only to the host that does not write.
    leader, other = start_hosts("--mesh=1,2", pause=(UPDATE, 1))
    leader.wait_for_pause()
    other.terminate()
    leader.resume()
    finish(other, 143)
    assert "Resuming from the checkpoint of step 5" in finish(leader, 143).err
    assert (run / f"checkpoints/{len(metrics(run))}").exists()

    leader, other = start_hosts("--shard_weights")
    assert "chrF" in finish(leader).out
    assert "chrF" not in finish(other).out

    alone, together = metrics(unbroken(INTO_THE_SECOND_EPOCH)), metrics(run)
    assert [line["target_tokens"] for line in together] == [line["target_tokens"] for line in alone]
    for key in ("loss", "val_loss"):
        np.testing.assert_allclose(*([line.get(key, 0) for line in lines] for lines in (together, alone)), rtol=1e-3)
    # Only the leader would write a local cache, and after a restart skip a compilation that the other waits in.
    assert not list(cache.glob("*"))


@pytest.fixture
def google_device(tmp_path, monkeypatch):
    """Puts one of Google's PCI devices into a stand-in for /sys, and returns a stand-in for meeting other hosts."""

    def plug_in(device):
        slot = tmp_path / "pci/0000:00:04.0"
        slot.mkdir(parents=True)
        (slot / "vendor").write_text("0x1ae0\n")
        (slot / "device").write_text(f"{device}\n")
        return initialize

    # The real one would ask the cloud's metadata server for the pod.
    initialize = mock.Mock(side_effect=ValueError("coordinator_address should be defined."))
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(hosts, "_PCI", tmp_path / "pci")
    for name in list(os.environ):
        if name.startswith(("JAX_PLATFORMS", "CLUSTER_SPEC", "TPU_", "MEGASCALE_", "KAGGLE_URL_BASE", "COLAB_")):
            monkeypatch.delenv(name)
    return plug_in


@pytest.mark.skipif(importlib.util.find_spec("libtpu") is not None, reason="libtpu is installed")
def test_a_tpu_without_libtpu_trains_on_the_cpu_and_says_what_to_install(cli, unbroken, google_device, tmp_path):
    want, initialize = losses(unbroken()), google_device(TPU_V5E)
    messages = cli("train", *TWO_EPOCHS, f"--output_dir={tmp_path}/run").err
    assert "runs on the CPU. To use the TPU, install the tpu extra: pip install '.[tpu]'" in messages
    assert losses(tmp_path / "run") == want
    initialize.assert_not_called()


@pytest.mark.parametrize(
    ("device", "variables", "searches"),
    [
        (TPU_V5E, {}, 1),
        (NETWORK_CARD, {}, 0),
        (TPU_V5E, {"COLAB_RELEASE_TAG": "release-colab"}, 0),
        (TPU_V5E, {"KAGGLE_URL_BASE": "https://kaggle.invalid"}, 0),
        (TPU_V5E, {"TPU_WORKER_HOSTNAMES": "localhost", "TPU_WORKER_ID": "0", "TPU_SKIP_MDS_QUERY": "1"}, 0),
        (TPU_V5E, {"TPU_WORKER_HOSTNAMES": "first,second"}, 1),
        (TPU_V5E, {"TPU_WORKER_HOSTNAMES": "localhost", "MEGASCALE_NUM_SLICES": "2"}, 1),
        (TPU_V5E, {"TPU_WORKER_HOSTNAMES": "localhost", "TPU_PROCESS_ADDRESSES": "localhost:1,localhost:2"}, 1),
    ],
)
def test_with_libtpu_only_a_tpu_that_may_have_peers_looks_for_them(
    google_device, tmp_path, monkeypatch, device, variables, searches
):
    (tmp_path / "libtpu").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    initialize = google_device(device)
    hosts.join()
    assert initialize.call_count == searches


@pytest.mark.parametrize("count", [1, 2])
def test_an_error_of_nccl_is_shown_whole_and_blames_a_host_only_among_several(cli, monkeypatch, count):
    cause = f"INTERNAL: NCCL operation failed: {'unhandled system error. ' * 20}No space left on /dev/shm."
    monkeypatch.setattr("gemma_keras.commands.train.train", mock.Mock(side_effect=jax.errors.JaxRuntimeError(cause)))
    monkeypatch.setattr(jax.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(jax, "process_count", lambda: count)
    monkeypatch.setattr(hosts, "leave_at_once", lambda status: None)
    message = cli("train", *TWO_EPOCHS, status=1).err
    assert cause in message
    assert "--shm-size" in message
    assert "NCCL_DEBUG=INFO" in message
    assert ("another host" in message) == (count > 1)
