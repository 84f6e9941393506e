import os
import signal
from pathlib import Path

import pytest

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.storage.line_log import LineLog

WITH_A_FULL_DISK = """
    import resource, sys
    from gemma_keras.errors import UserError
    from gemma_keras import storage
    from gemma_keras.storage.line_log import LineLog
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    try:
        {}
    except UserError as error:
        print(error)
"""


def test_locations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/home/someone")
    assert [storage.is_remote(one) for one in ("gs://b/x", "a/b", "file:///a", "a/x://b")] == [True] + [False] * 3
    assert storage.join("gs://b/", "x", "y") == "gs://b/x/y"
    assert storage.absolute("gs://b/x/") == "gs://b/x"
    assert storage.absolute("a/../b") == str(tmp_path / "b")
    assert storage.absolute("~/b") == "/home/someone/b"
    assert storage.absolute("file:///a/b") == "/a/b"


def test_write_list_read_and_remove(root):
    assert not storage.exists(root)
    assert storage.list_names(root) == []
    for name in ("b/deep/c", "a [1]*.txt", "b2"):
        storage.write_bytes(storage.join(root, name), name.encode())
    assert storage.list_names(root) == ["a [1]*.txt", "b", "b2"]
    assert storage.read_bytes(storage.join(root, "a [1]*.txt")) == b"a [1]*.txt"
    assert storage.exists(storage.join(root, "b"))
    for name in ("b", "a [1]*.txt", "absent"):
        storage.remove(storage.join(root, name))
    assert storage.list_names(root) == ["b2"]


@pytest.mark.parametrize("read", [storage.read_bytes, storage.local_copy])
def test_what_is_missing_is_named(root, read):
    with pytest.raises(UserError, match="store/absent"):
        read(storage.join(root, "absent"))


def test_an_unknown_scheme_is_explained_without_its_login():
    with pytest.raises(UserError, match=r"Cannot read nowhere://\*\*\*@host/x: Protocol not known"):
        storage.exists("nowhere://me:hunter2@host/x")


def test_a_bucket_that_is_down_is_not_taken_for_empty(bucket):
    with bucket.down(), pytest.raises(UserError, match="the bucket is down"):
        storage.list_names(bucket.url + "/run")


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, python):
    file = tmp_path / "out" / "file"
    storage.write_bytes(str(file), b"old")
    said, _ = python(WITH_A_FULL_DISK.format("storage.write_bytes(sys.argv[1], bytes(1000))"), file).communicate()
    assert "the disk is full" in said
    assert {path.name: path.read_bytes() for path in file.parent.iterdir()} == {"file": b"old"}


def test_a_place_that_cannot_be_written_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"Cannot write .*file/under"):
        storage.write_bytes(str(tmp_path / "file" / "under"), b"")
    with pytest.raises(UserError, match="a folder has that name"):
        storage.write_bytes(str(tmp_path), b"")


def test_links_and_pipes_are_written_through_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    storage.write_bytes(str(tmp_path / "link"), b"new")
    assert (tmp_path / "real").read_bytes() == b"new"
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        storage.write_bytes(str(tmp_path / "pipe"), b"piped")
        assert reader.read() == b"piped"


def test_an_open_descriptor_is_written_in_place(tmp_path):
    with (tmp_path / "log").open("a") as log:
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        for location in (f"/dev/fd/{log.fileno()}", str(tmp_path / "link")):
            with storage.publish_file(location) as file, file.open("a") as stream:
                stream.write("line\n")
    assert (tmp_path / "log").read_text() == "line\nline\n"


def test_writers_of_one_file_take_turns(tmp_path, python):
    script = """
        import sys
        from gemma_keras import storage
        for _ in range(20):
            with storage.publish_file(sys.argv[1]) as file:
                file.write_text(str(int(storage.read_bytes(sys.argv[1])) + 1))
    """
    (tmp_path / "count").write_text("0")
    writers = [python(script, tmp_path / "count") for _ in range(3)]
    assert [writer.communicate()[1] for writer in writers] == [""] * 3
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"count": "60"}


def test_a_local_path_is_its_own_copy(tmp_path):
    assert storage.local_copy(str(tmp_path)) == tmp_path


def test_a_copy_follows_the_bucket_and_fetches_only_what_changed(bucket):
    folder = bucket.url + "/data"
    for name in ("same", "changed", "sub/gone"):
        storage.write_bytes(f"{folder}/{name}", b"one")
    assert (storage.local_copy(folder) / "sub/gone").read_bytes() == b"one"
    storage.write_bytes(f"{folder}/changed", b"two")
    storage.remove(f"{folder}/sub")
    copy = storage.local_copy(folder)
    assert {file.name: file.read_bytes() for file in copy.iterdir()} == {"same": b"one", "changed": b"two"}
    assert sorted(bucket.requests("read")) == ["data/changed", "data/changed", "data/same", "data/sub/gone"]


def test_a_copied_file_keeps_its_name(bucket):
    storage.write_bytes(bucket.url + "/pairs.tsv.gz", b"pairs")
    copy = storage.local_copy(bucket.url + "/pairs.tsv.gz")
    assert (copy.name, copy.read_bytes()) == ("pairs.tsv.gz", b"pairs")


def test_a_log_continues_after_its_last_whole_line(root):
    location = storage.join(root, "metrics.jsonl")
    storage.write_bytes(location, b"one\ntw")
    log = LineLog(location)
    log.append("two")
    log.append("trois é\n")
    log.flush()
    assert storage.read_bytes(location).decode() == "one\ntwo\ntrois é\n"


def test_a_local_line_outlives_a_kill_with_no_flush(tmp_path, python):
    script = """
        import os, signal, sys
        from gemma_keras.storage.line_log import LineLog
        LineLog(sys.argv[1]).append("one")
        os.kill(os.getpid(), signal.SIGKILL)
    """
    assert python(script, tmp_path / "run" / "log").wait() == -signal.SIGKILL
    assert Path(tmp_path / "run" / "log").read_text() == "one\n"


def test_a_full_disk_leaves_no_part_of_a_line(tmp_path, python):
    script = WITH_A_FULL_DISK.format("log = LineLog(sys.argv[1]); log.append('fits'); log.append('x' * 200)")
    assert "the disk is full" in python(script, tmp_path / "log").communicate()[0]
    assert (tmp_path / "log").read_text() == "fits\n"


def test_a_log_on_a_bucket_is_uploaded_in_batches(bucket):
    log = LineLog(bucket.url + "/log")
    log.append("one")
    log.append("two")
    assert bucket.objects() == {}
    log.flush()
    log.flush()
    assert bucket.objects() == {"log": b"one\ntwo\n"}
    assert bucket.requests("write") == ["log"]


def test_a_log_outlasts_a_bucket_that_is_down_for_a_while(bucket, caplog, monkeypatch):
    monkeypatch.setattr("gemma_keras.storage.line_log._UPLOAD_SECONDS", 0)
    log = LineLog(bucket.url + "/log")
    log.append("one")
    with bucket.down():
        log.append("two")
    log.append("three")
    assert bucket.objects() == {"log": b"one\ntwo\nthree\n"}
    assert "kept for the next try" in caplog.text
