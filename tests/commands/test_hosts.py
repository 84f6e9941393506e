"""Two real processes on 127.0.0.1, started from a CLUSTER_SPEC, and a machine that shows a TPU."""

import importlib.util
import json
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
    for name in ("JAX_PLATFORMS", "CLUSTER_SPEC", "TPU_WORKER_HOSTNAMES", "KAGGLE_URL_BASE"):
        monkeypatch.delenv(name, raising=False)
    return plug_in


@pytest.mark.skipif(importlib.util.find_spec("libtpu") is not None, reason="libtpu is installed")
def test_a_tpu_without_libtpu_trains_on_the_cpu_and_says_what_to_install(cli, unbroken, google_device, tmp_path):
    want, initialize = losses(unbroken()), google_device(TPU_V5E)
    messages = cli("train", *TWO_EPOCHS, f"--output_dir={tmp_path}/run").err
    assert "runs on the CPU. To use the TPU, install the tpu extra: pip install '.[tpu]'" in messages
    assert losses(tmp_path / "run") == want
    initialize.assert_not_called()


@pytest.mark.parametrize(("device", "searches"), [(TPU_V5E, 1), (NETWORK_CARD, 0)])
def test_with_libtpu_only_a_tpu_looks_for_a_pod_and_needs_none(google_device, tmp_path, monkeypatch, device, searches):
    (tmp_path / "libtpu").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    initialize = google_device(device)
    hosts.join()
    assert initialize.call_count == searches
