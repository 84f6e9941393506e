import itertools
import os
import signal
from pathlib import Path

import pytest

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.storage import disk
from tests.servers.bucket import KILL_AT
from tests.servers.loopback import files_of

MARKER = "meta/manifest"
OLD = {MARKER: b"old", "shared": b"old", "stale/file": b"old"}
NEW = {MARKER: b"new", "shared": b"new", "weights": b"new"}


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def publish(location, files, then=lambda: None):
    with storage.publish_folder(location, marker=MARKER) as folder:
        assert not any(folder.iterdir())
        fill(folder, files)
        then()


def contents(location):
    if not storage.exists(location):
        return {}
    return {name: file.read_bytes() for name, file in files_of(storage.local_copy(location)).items()}


def test_a_folder_is_replaced_whole_and_only_at_the_end(root):
    publish(root, OLD)
    during = []
    publish(root, NEW, then=lambda: during.append(contents(root)))
    assert (during, contents(root)) == ([OLD], NEW)


@pytest.mark.parametrize("before", [OLD, {}], ids=["replacing", "first"])
def test_a_failure_changes_nothing(root, before):
    if before:
        publish(root, before)
    with pytest.raises(ZeroDivisionError):
        publish(root, NEW, then=lambda: 1 / 0)
    with pytest.raises(RuntimeError, match="without its marker"):
        publish(root, {"weights": b"new"})
    assert contents(root) == before


def test_somebody_elses_files_are_refused_before_any_work(root):
    storage.write_bytes(storage.join(root, "thesis.tex"), b"mine")
    with pytest.raises(UserError, match="will not be replaced"):
        publish(root, NEW, then=pytest.fail)
    with pytest.raises(UserError, match="a file has that name"):
        publish(storage.join(root, "thesis.tex"), NEW, then=pytest.fail)
    assert contents(root) == {"thesis.tex": b"mine"}


def test_files_that_appear_during_the_work_are_spared(root):
    with pytest.raises(UserError, match="will not be replaced"):
        publish(root, NEW, then=lambda: storage.write_bytes(storage.join(root, "thesis.tex"), b"mine"))
    assert contents(root) == {"thesis.tex": b"mine"}


def test_the_working_directory_is_filled_in_place(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    publish(".", OLD)
    publish(".", NEW)
    assert {name: file.read_bytes() for name, file in files_of(Path()).items()} == NEW


def test_a_kill_on_a_disk_spares_the_old_folder_and_its_litter_is_cleared(tmp_path, python):
    location = str(tmp_path / "out" / "model")
    publish(location, OLD)
    script = """
        import os, signal, sys
        from gemma_keras import storage
        with storage.publish_folder(sys.argv[1], marker="meta/manifest") as folder:
            (folder / "half").touch()
            os.kill(os.getpid(), signal.SIGKILL)
    """
    assert python(script, location).wait() == -signal.SIGKILL
    assert contents(location) == OLD
    assert storage.list_names(str(tmp_path / "out")) == ["model"]
    publish(location, NEW)
    assert (contents(location), os.listdir(tmp_path / "out")) == (NEW, ["model"])


def test_a_disk_that_cannot_swap_folders_gets_the_old_one_back_after_a_kill(tmp_path, python, monkeypatch):
    location = str(tmp_path / "model")
    monkeypatch.setattr(disk, "_exchange", lambda *folders: False)
    publish(location, NEW)
    publish(location, OLD)
    script = """
        import os, signal, sys
        from gemma_keras.storage import disk
        from gemma_keras import storage
        disk._exchange = lambda *folders: False
        def die_before_the_second_rename(event, arguments):
            if event == "os.rename" and str(arguments[1]) == sys.argv[1]:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(die_before_the_second_rename)
        with storage.publish_folder(sys.argv[1], marker="meta/manifest") as folder:
            (folder / "meta").mkdir()
            (folder / "meta/manifest").touch()
    """
    assert python(script, location).wait() == -signal.SIGKILL
    assert contents(location) == OLD


@pytest.mark.parametrize("before", [OLD, {}], ids=["replacing", "first"])
def test_a_kill_at_any_change_to_a_bucket_leaves_one_whole_folder(bucket, python, before):
    # One process forks for each kill, since starting Python each time would be most of the test.
    script = f"""
        import os, sys
        import tests.servers.bucket
        from gemma_keras import storage
        for line in sys.stdin:
            if os.fork() == 0:
                location, os.environ[{KILL_AT!r}] = line.split()
                with storage.publish_folder(location, marker={MARKER!r}) as folder:
                    (folder / "meta").mkdir()
                    for name, content in {NEW!r}.items():
                        (folder / name).write_bytes(content)
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    """
    publisher = python(script)
    run, location = bucket.url + "/run", bucket.url + "/run/model"
    seen = []
    for change in itertools.count(1):
        storage.remove(run)
        if before:
            publish(location, before)
        print(location, change, file=publisher.stdin, flush=True)
        status = int(publisher.stdout.readline())
        if status == 0:
            break
        assert status == -signal.SIGKILL
        seen.append(contents(location))
        assert seen[-1] in (before, NEW)
        assert contents(run) == {f"model/{name}": content for name, content in seen[-1].items()}
        assert all(storage.read_bytes(f"{location}/{name}") == content for name, content in seen[-1].items())
        # Other programs see the objects as they lie, and may trust the marker.
        raw = {name.removeprefix("run/model/"): data for name, data in bucket.objects().items() if "/." not in name}
        assert MARKER not in raw or raw in (before, NEW)
        publish(location, OLD)
        assert bucket.objects() == {f"run/model/{name}": content for name, content in OLD.items()}
    assert (seen[0], seen[-1]) == (before, NEW)


def test_a_file_is_replaced_only_on_success(root):
    location = storage.join(root, "model.gguf")

    def write(content, then=lambda: None):
        with storage.publish_file(location) as file:
            assert file.name == "model.gguf"
            file.write_bytes(content)
            then()

    write(b"old")
    with pytest.raises(ZeroDivisionError):
        write(b"half", then=lambda: 1 / 0)
    assert contents(root) == {"model.gguf": b"old"}
    write(b"new")
    assert contents(root) == {"model.gguf": b"new"}
    with pytest.raises(UserError, match="a folder has that name"), storage.publish_file(root):
        pytest.fail("the work began")
