import errno
import fcntl
import json
import os

import pytest

from gemma_keras import storage
from gemma_keras.errors import UserError

HOLD = """
    import sys
    from gemma_keras import storage
    with storage.lock(sys.argv[1]):
        print("held", flush=True)
        sys.stdin.read()
"""


def take(folder, then=lambda: None):
    with storage.lock(folder):
        then()


def test_a_live_holder_is_named_and_a_killed_one_is_succeeded(root, python):
    holder = python(HOLD, root)
    assert holder.stdout.readline() == "held\n"
    with pytest.raises(UserError, match=f"in use by another run .process {holder.pid} on "):
        take(root, then=pytest.fail)
    holder.kill()
    holder.wait()
    with storage.lock(root):
        assert storage.list_names(root) == []


def test_a_lock_is_given_back_after_an_error_so_the_next_run_does_not_wait(root, caplog):
    with pytest.raises(ZeroDivisionError):
        take(root, then=lambda: 1 / 0)
    take(root)
    assert not caplog.text


def test_locking_a_disk_touches_nothing(tmp_path):
    run = tmp_path / "run"
    storage.write_bytes(str(run / "weights"), b"kept")
    for path in (run, run / "weights"):
        os.utime(path, (1, 1))
    with storage.lock(str(run)):
        assert {path.name: path.stat().st_mtime for path in (run, *run.iterdir())} == {"run": 1, "weights": 1}


def test_a_disk_with_no_locks_gets_a_lease(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setenv("GEMMA_KERAS_LEASE_SECONDS", "1.2")
    with storage.lock(str(tmp_path / "run")), pytest.raises(UserError, match="in use by another run"):
        take(str(tmp_path / "run"))
    assert os.listdir(tmp_path / "run") == []


def test_a_run_that_lost_its_lease_says_so_and_leaves_the_new_one(bucket, monkeypatch):
    monkeypatch.setenv("GEMMA_KERAS_LEASE_SECONDS", "600")
    rival = json.dumps({"id": "other", "holder": "process 7 on elsewhere", "beats": 1}).encode()
    with pytest.raises(UserError, match="process 7 on elsewhere took over"):
        take(bucket.url + "/run", then=lambda: storage.write_bytes(bucket.url + "/run/.lease", rival))
    assert bucket.objects() == {"run/.lease": rival}
