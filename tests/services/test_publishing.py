import dataclasses
import itertools
import os
import signal
import stat
from pathlib import Path

import pytest

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.storage import outputs
from tests.servers.bucket import KILL_AT
from tests.servers.loopback import files_of

MARKER, RECEIPT = "meta/manifest", "meta/.gemma-keras.test.json"
OLD = {MARKER: b"old", "shared": b"old", "stale/file": b"old"}
NEW = {MARKER: b"new", "shared": b"new", "weights": b"new"}
MINE = {"notes.txt": b"mine", ".git/HEAD": b"mine", "meta/notes.txt": b"mine"}


def output(location, files=NEW, recognised=()):
    return outputs.OwnedFiles(folder=str(location), kind="test", names=list(files), recognise=lambda: recognised)


def put(location, files):
    for name, content in files.items():
        storage.write_bytes(storage.join(str(location), name), content)


def publish(location, files, then=lambda: None, recognised=()):
    with output(location, {MARKER: b""} | files, recognised).publish() as folder:
        assert not any(folder.iterdir())
        put(folder, files)
        then()


def contents(location):
    if not storage.exists(location):
        return {}
    files = files_of(storage.local_copy(location))
    return {name: file.read_bytes() for name, file in files.items() if RECEIPT not in name and ".incoming" not in name}


def test_an_output_is_replaced_whole_and_only_at_the_end(root):
    publish(root, OLD)
    during = []
    publish(root, NEW, then=lambda: during.append(contents(root)))
    assert (during, contents(root)) == ([OLD], NEW)
    assert storage.list_names(root) == ["meta", "shared", "weights"]


@pytest.mark.parametrize("before", [OLD, {}], ids=["replacing", "first"])
def test_a_failure_changes_nothing(root, before):
    if before:
        publish(root, before)
    with pytest.raises(ZeroDivisionError):
        publish(root, NEW, then=lambda: 1 / 0)
    with pytest.raises(RuntimeError, match="without their marker"):
        publish(root, {"weights": b"new"})
    assert contents(root) == before


def test_files_that_the_user_adds_outlast_replacing_and_removing(root):
    publish(root, OLD)
    put(root, MINE)
    publish(root, NEW)
    assert contents(root) == NEW | MINE
    output(root).remove()
    assert contents(root) == MINE


@pytest.mark.parametrize(
    ("name", "words"), [("weights", "was not written by"), ("shared", "has changed"), ("stale/file", "has changed")]
)
@pytest.mark.parametrize("during", [False, True], ids=["before the work", "during it"])
def test_a_file_in_the_way_or_edited_is_refused(root, name, words, during):
    publish(root, OLD)
    if not during:
        put(root, {name: b"own"})
    with pytest.raises(UserError, match=f"{name} {words}"):
        publish(root, NEW, then=(lambda: put(root, {name: b"own"})) if during else pytest.fail)
    assert contents(root) == OLD | {name: b"own"}


def test_a_file_and_a_folder_never_take_each_others_place(root):
    put(root, {"shared/thesis.tex": b"mine"})
    with pytest.raises(UserError, match="shared was not written by"):
        publish(root, NEW, then=pytest.fail)
    with pytest.raises(UserError, match="a file has that name"):
        publish(storage.join(root, "shared/thesis.tex"), NEW, then=pytest.fail)
    assert contents(root) == {"shared/thesis.tex": b"mine"}


def test_an_output_with_no_receipt_is_replaced_if_it_is_recognised(root):
    put(root, OLD | MINE)
    with pytest.raises(UserError, match="was not written by"):
        publish(root, NEW, then=pytest.fail)
    publish(root, NEW, recognised=OLD)
    assert contents(root) == NEW | MINE


def test_a_receipt_from_elsewhere_deletes_nothing_outside_its_folder(tmp_path):
    publish(tmp_path / "out", OLD | {"thesis.tex": b"mine"})
    (tmp_path / "out/thesis.tex").rename(tmp_path / "thesis.tex")
    receipt = tmp_path / "out" / RECEIPT
    receipt.write_text(receipt.read_text().replace("thesis.tex", "../thesis.tex"))
    publish(tmp_path / "out", NEW)
    output(tmp_path / "out").remove()
    assert (tmp_path / "thesis.tex").read_bytes() == b"mine"


@pytest.mark.parametrize(
    "flag", ["out/shared", "other.tsv, ./out/../out/shared", "out/shared:Sheet1", "soft", "hard", "links", "li*/*.tsv"]
)
def test_an_input_is_refused_by_any_name(tmp_path, monkeypatch, flag):
    monkeypatch.chdir(tmp_path)
    publish("out", OLD)
    Path("links").mkdir()
    for link in ("soft", "links/pairs.tsv"):
        Path(link).symlink_to(tmp_path / "out/shared")
    os.link("out/shared", "hard")
    with pytest.raises(UserError, match="out/shared is an input of this command"):
        output("out").check([None, flag])


def test_a_folder_is_an_input_only_if_it_is_read_whole(root):
    publish(storage.join(root, "out"), OLD)
    files = output(storage.join(root, "out"))
    whole = dataclasses.replace(files, read_whole=True)
    assert files.check([files.folder]) == whole.check([root]) == list(OLD)
    for folder in (files.folder + "/", storage.join(files.folder, "meta")):
        with pytest.raises(UserError, match="is an input of this command"):
            whole.check([folder])


def test_a_replaced_file_keeps_its_mode_and_a_new_one_gets_the_usual(tmp_path):
    publish(tmp_path, OLD)
    usual = (tmp_path / MARKER).stat().st_mode
    for name in ("shared", "plain"):
        put(tmp_path, {name: b"old"})
        (tmp_path / name).chmod(0o600)
    publish(tmp_path, NEW)
    put(tmp_path, {"plain": b"new"})
    with storage.publish_file(str(tmp_path / "private")) as file:
        file.touch(0o600)
    assert [stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("shared", "plain")] == [0o600] * 2
    assert [(tmp_path / name).stat().st_mode for name in ("weights", "private")] == [usual] * 2


def test_the_working_directory_and_a_linked_folder_are_filled_in_place(tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(tmp_path / "here")
    publish(tmp_path / "link", OLD)
    monkeypatch.chdir(tmp_path / "here")
    publish(".", NEW)
    assert contents(".") == contents(str(tmp_path / "link")) == NEW


@pytest.mark.parametrize("before", [OLD | MINE, {}], ids=["replacing", "first"])
def test_a_kill_at_any_change_leaves_one_whole_output(root, python, before):
    # One process forks for each kill, since starting Python each time would be most of the test.
    script = f"""
        import itertools, os, signal, sys
        import filelock, tests.servers.bucket
        from tests.services.test_publishing import output
        changes = itertools.count(1)
        def die_at_a_change_to_the_disk(event, _):
            if event in ("os.rename", "os.remove", "os.rmdir") and str(next(changes)) == os.environ[{KILL_AT!r}]:
                os.kill(os.getpid(), signal.SIGKILL)
        for line in sys.stdin:
            if os.fork() == 0:
                location, os.environ[{KILL_AT!r}] = line.split()
                if "://" not in location:
                    sys.addaudithook(die_at_a_change_to_the_disk)
                with output(location).publish() as folder:
                    (folder / "meta").mkdir()
                    for name, content in {NEW!r}.items():
                        (folder / name).write_bytes(content)
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    """
    publisher, location, mine = python(script), root + "/model", MINE if before else {}
    seen = []
    for change in itertools.count(1):
        storage.remove(root)
        if before:
            publish(location, OLD)
            put(location, MINE)
        print(location, change, file=publisher.stdin, flush=True)
        status = int(publisher.stdout.readline())
        if status == 0:
            break
        assert status == -signal.SIGKILL
        # Other programs see the files as they lie, and may trust the marker.
        raw = as_they_lie(location)
        whole = {name: content for name, content in raw.items() if RECEIPT not in name and ".incoming" not in name}
        assert MARKER not in raw or whole in (before, NEW | mine)
        seen.append(contents(location))
        assert seen[-1] in (before, NEW | mine)
        assert contents(root) == {f"model/{name}": content for name, content in seen[-1].items()}
        assert all(storage.read_bytes(f"{location}/{name}") == content for name, content in seen[-1].items())
        publish(location, OLD)
        assert as_they_lie(location).keys() == {*OLD, *mine, RECEIPT}
    assert (seen[0], seen[-1]) == (before, NEW | mine)


def as_they_lie(location):
    import fsspec

    fs, path = fsspec.core.url_to_fs(location)
    return {file.removeprefix(f"{path}/"): fs.cat_file(file) for file in fs.find(path)}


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
