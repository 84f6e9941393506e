"""Which files a command may replace, on a disk and in a bucket."""

import hashlib
import json
import stat

import fsspec
import pytest

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.storage import receipts
from gemma_keras.storage.outputs import OwnedFiles, TranslatedOutput


def translate_to(location, content, meanwhile=lambda: None, **options):
    texts = receipts.Written()
    with TranslatedOutput(str(location), **options).publish(texts) as staged:
        staged.write_bytes(content)
        texts.add(content.decode(), by_model=True)
        meanwhile()


def edit(location):
    filesystem, path = fsspec.core.url_to_fs(location)
    filesystem.pipe_file(path, b"edited")


def mirror(folder, names, **options):
    return OwnedFiles(folder=folder, kind="translate-0", names=names, recognise=tuple, receipt_on_top=True, **options)


def fill(files, content):
    with files.publish() as staged:
        for name in files.names:
            storage.write_bytes(str(staged / name), content)


def test_only_our_own_unedited_file_is_replaced(root):
    output = f"{root}/out.txt"
    storage.write_bytes(output, b"")
    translate_to(output, b"Secret words")
    translate_to(output, b"second")
    edit(output)
    with pytest.raises(UserError, match=r"out.txt has changed since.*--overwrite"):
        translate_to(output, b"third", meanwhile=pytest.fail)
    translate_to(output, b"third", overwrite=True)
    with pytest.raises(UserError, match="has changed since"):
        translate_to(output, b"fourth", meanwhile=lambda: edit(output))
    assert storage.read_bytes(output) == b"edited"
    storage.write_bytes(f"{root}/corpus.tsv", b"mine")
    with pytest.raises(UserError, match=r"corpus\.tsv was not written by this command"):
        translate_to(f"{root}/corpus.tsv", b"first")
    assert storage.list_names(root) == ["corpus.tsv", "out.txt"]


def test_a_link_stays_and_the_receipt_is_as_private_as_the_file_and_holds_no_text(tmp_path):
    (tmp_path / "real").mkdir()
    real, link = tmp_path / "real/out.txt", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    translate_to(link, b"first")
    translate_to(real, b"Secret words")
    assert (link.is_symlink(), link.read_bytes()) == (True, b"Secret words")
    [receipt] = (tmp_path / "real").glob(".*")
    assert "Secret" not in receipt.read_text()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (real, receipt)] == [0o600, 0o600]
    real.write_text("edited")
    with pytest.raises(UserError, match="link has changed since"):
        translate_to(link, b"third")


def test_a_kill_between_the_receipt_and_the_file_leaves_the_earlier_file_ours(tmp_path):
    output = tmp_path / "out.txt"
    translate_to(output, b"first")
    translate_to(output, b"second")
    output.write_bytes(b"first")
    translate_to(output, b"second")
    assert output.read_bytes() == b"second"


def test_an_edit_is_noticed_however_far_into_a_file(tmp_path):
    files, start = mirror(str(tmp_path), ["big"]), b"x" * 2**24
    fill(files, start + b"ours")
    assert files.check() == ["big"]
    (tmp_path / "big").write_bytes(start + b"mine")
    with pytest.raises(UserError, match="big has changed since"):
        files.check()


def test_a_folder_keeps_an_edited_file_until_told_otherwise_and_never_loses_a_folder(root):
    fill(mirror(root, ["b/two"]), b"first")
    names = ["a/one", "b/two"]
    fill(mirror(root, names), b"second")
    storage.write_bytes(f"{root}/b/two", b"edited")
    with pytest.raises(UserError, match="two has changed since"):
        fill(mirror(root, names), b"third")
    fill(mirror(root, names, overwrite=True), b"third")
    assert storage.read_bytes(f"{root}/b/two") == b"third"
    with pytest.raises(UserError, match="is not a file"):
        fill(mirror(root, ["a"], overwrite=True), b"fourth")


def test_the_receipt_of_an_older_release_is_read_and_replaced(tmp_path):
    """It lay beside the first file, and held a short hash of each file's first 16 MiB."""
    content = b"x" * (2**24 + 1)
    storage.write_bytes(str(tmp_path / "sub/a.txt"), content)
    listed = {"sub/a.txt": f"{len(content)} {hashlib.sha256(content[:-1]).hexdigest()[:16]}"}
    (tmp_path / "sub/.gemma-keras.translate-0.json").write_text(json.dumps(listed))
    fill(mirror(str(tmp_path), ["sub/a.txt"]), b"second")
    assert list(tmp_path.rglob(".*")) == [tmp_path / ".gemma-keras.translate-0.json"]
    translate_to(tmp_path / "sub/a.txt", b"third")
    assert (tmp_path / "sub/a.txt").read_bytes() == b"third"
