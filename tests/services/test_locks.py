import errno
import fcntl
import json
import os
import time

import pytest

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.storage.line_log import LineLog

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


def test_a_live_holder_keeps_others_out_and_a_killed_one_is_succeeded(root, python):
    holder = python(HOLD, root)
    assert holder.stdout.readline() == "held\n"
    named = f"process {holder.pid} on " if storage.is_remote(root) else "another process"
    with pytest.raises(UserError, match=f"in use by another run .{named}"):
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


RIVAL = json.dumps({"id": "other", "holder": "process 7 on elsewhere", "beats": 1}).encode()


def publish_one(run):
    with storage.publish_file(f"{run}/weights") as file:
        file.write_text("late")


def publish_several(run):
    with storage.publish_files(f"{run}/checkpoints/1", marker="record") as folder:
        (folder / "record").write_text("late")


WRITES = (
    publish_one,
    publish_several,
    lambda run: storage.write_bytes(f"{run}/weights", b"late"),
    lambda run: storage.remove(f"{run}/.lease"),
    lambda run: LineLog(f"{run}/metrics").append("late"),
)


def test_a_run_that_lost_its_lease_stops_before_its_next_write(bucket, monkeypatch):
    monkeypatch.setenv("GEMMA_KERAS_LEASE_SECONDS", "600")  # No heartbeat comes in time to notice.
    monkeypatch.setattr("gemma_keras.storage.line_log._UPLOAD_SECONDS", 0)
    run = f"{bucket.url}/run"

    def lose_and_write():
        storage.write_bytes(f"{run}/.lease", RIVAL)
        for write in WRITES:
            with pytest.raises(UserError, match="process 7 on elsewhere took over"):
                write(run)
        storage.write_bytes(f"{run}-2/other", b"free")

    with pytest.raises(UserError, match="process 7 on elsewhere took over"):
        take(run, then=lose_and_write)
    assert bucket.objects() == {"run/.lease": RIVAL, "run-2/other": b"free"}


def test_a_run_that_slept_through_a_whole_other_run_stops(bucket, monkeypatch):
    monkeypatch.setenv("GEMMA_KERAS_LEASE_SECONDS", "600")
    run, later = f"{bucket.url}/run", time.time() + 601

    def wake_and_write():
        storage.remove(f"{run}/.lease")
        monkeypatch.setattr(time, "time", lambda: later)
        publish_one(run)

    with pytest.raises(UserError, match="another process took over"):
        take(run, then=wake_and_write)
    assert bucket.objects() == {}
