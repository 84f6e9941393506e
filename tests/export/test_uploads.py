"""Exports to hf://, through the real client and against a server on this machine.

tests/peers/test_kaggle_uploads.py runs the tests that take `hub` on kaggle://, whose client is slower.
"""

import json
import shutil

import pytest

from gemma_keras import UserError
from gemma_keras.formats import exporting
from gemma_keras.formats.hf import folder as hf
from gemma_keras.storage.cache import cache_folder
from tests.export import exports
from tests.servers import uploads

RECEIPT = ".gemma-keras.export.json"
TOKENS = {"hf": "HF_TOKEN", "kaggle": "KAGGLE_API_TOKEN"}


@pytest.fixture
def hub(tmp_path):
    with uploads.serve("hf", tmp_path / "home") as server:
        yield server


@pytest.fixture
def run(tuned):
    return tuned("gemma1").run


@pytest.fixture
def no_weights_written(monkeypatch):
    monkeypatch.setitem(exporting.WRITERS, "hf", lambda *_: pytest.fail("The slow work began."))


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def shards(files):
    return {name for name in files if "-of-" in name}


def test_a_new_repository_is_private_and_a_later_export_replaces_only_the_earlier_one(hub, tuned, monkeypatch):
    first, second = tuned("gemma2-27b"), tuned("gemma1")
    with monkeypatch.context() as patch:
        patch.setattr(hf, "SHARD_BYTES", 30_000)
        exports.export(first.run, "hf", hub.handle)
    assert hub.public is False
    assert len(shards(hub.files())) > 1
    assert exports.open_model(hub.handle).fingerprint == exports.open_model(first.run).fingerprint
    mine = {"LICENSE": b"mine", "pictures/logo.png": b"mine too", ".gitattributes": b""}
    hub.commit(hub.files() | mine)

    exports.export(second.run, "hf", hub.handle)

    assert hub.files() | {RECEIPT: b""} == files_of(second.export("hf")) | mine | {RECEIPT: b""}
    loaded, trained = exports.open_model(hub.handle), exports.open_model(second.run)
    assert (loaded.fingerprint, loaded.template) == (trained.fingerprint, trained.template)
    assert not list(cache_folder("exports").iterdir())


def test_nothing_becomes_public_unless_that_is_asked_for(hub, run, caplog):
    exports.export(run, "gguf", hub.handle, public=True)
    assert hub.public
    before = hub.files()
    with pytest.raises(UserError, match=r"is public.*pass --public"):
        exports.export(run, "hf", hub.handle, overwrite=True)
    assert hub.files() == before

    hub.public = False
    exports.export(run, "keras", hub.handle, public=True)
    assert "is private, and stays so" in caplog.text
    assert hub.public is False
    assert "model.gguf" not in hub.files()
    assert exports.open_model(hub.handle).fingerprint == exports.open_model(run).fingerprint


def test_a_repository_that_turns_public_during_the_export_gets_nothing(hub, run, monkeypatch):
    monkeypatch.setitem(exporting.WRITERS, "hf", lambda *_: setattr(hub, "public", True) or "")
    with pytest.raises(UserError, match="is public"):
        exports.export(run, "hf", hub.handle)
    assert "README.md" not in hub.files()


def test_an_edited_card_needs_overwrite_and_another_model_is_never_mixed_in(hub, run, tuned):
    hub.public, earlier = False, files_of(tuned("gemma1").export("hf"))
    hub.commit(earlier | {"README.md": earlier["README.md"].swapcase()})
    with pytest.raises(UserError, match=r"holds README\.md, which.*--overwrite"):
        exports.export(run, "hf", hub.handle)
    exports.export(run, "hf", hub.handle, overwrite=True)
    assert hub.files()["README.md"] == earlier["README.md"]

    hub.commit({"adapter_config.json": b"{}"})
    with pytest.raises(UserError, match=r"another model's adapter_config\.json"):
        exports.export(run, "hf", hub.handle, overwrite=True)

    # As when a person has uploaded an export's folder without its hidden receipt.
    hub.commit({name: content for name, content in earlier.items() if name != RECEIPT})
    exports.export(run, "gguf", hub.handle)
    assert "model.safetensors" not in hub.files()


def test_a_failed_upload_keeps_the_export_and_the_repository(hub, run, tuned):
    hub.public, hub.fails_to_commit = False, True
    hub.commit({"LICENSE": b"mine"})
    with pytest.raises(UserError, match=r"(has happened since|quota is used up)\.\nThe export is kept in") as failure:
        exports.export(run, "hf", hub.handle)
    [kept] = cache_folder("exports").iterdir()
    assert str(kept) in str(failure.value)
    assert files_of(kept)["model.safetensors"] == (tuned("gemma1").export("hf") / "model.safetensors").read_bytes()
    assert hub.files() == {"LICENSE": b"mine"}


@pytest.mark.usefixtures("no_weights_written")
def test_mistakes_are_reported_before_the_slow_work(hub, run, monkeypatch):
    def refused(output, words, model=run):
        with pytest.raises(UserError, match=words):
            exports.export(model, "hf", output)

    refused(f"{hub.scheme}://tuned", "Write (hf://USER/NAME|kaggle://OWNER/MODEL)")
    refused(hub.handle + {"hf": "@v1", "kaggle": "/2"}[hub.scheme], "no revision|Leave the version out")
    refused(hub.handle.replace(uploads.USER, "somebody"), "may not write|Invalid owner")
    refused(hub.handle, "is an input of this command", model=hub.handle + {"hf": "@v1", "kaggle": "/2"}[hub.scheme])
    with monkeypatch.context() as patch:
        patch.setenv(TOKENS[hub.scheme], "an-expired-token")
        refused(hub.handle, "rejected your")
        patch.delenv(TOKENS[hub.scheme])
        refused(hub.handle, "needs (a token|Kaggle credentials)")
    assert hub.public is None
    if hub.scheme == "hf":
        hub.public, hub.may_write = False, False
        refused(hub.handle, "may not write.*read-only")
    hub.down = True
    refused(hub.handle, "Cannot reach")


def test_an_uploaded_adapter_does_not_name_a_local_folder(tuned, tmp_path):
    base = shutil.copytree(tuned("gemma1").export("hf"), tmp_path / "private-base")
    exports.nudged_run(base, tmp_path / "run", lora_rank=2)
    with uploads.serve("hf", tmp_path / "home") as hub:
        exports.export(tmp_path / "run", "peft", hub.handle)
    assert json.loads(hub.files()["adapter_config.json"])["base_model_name_or_path"] is None
    assert not [name for name, content in hub.files().items() if str(tmp_path).encode() in content]
