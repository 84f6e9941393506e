"""The tests of uploading, on kaggle:// and through kagglehub."""

from unittest import mock

import pytest

from gemma_keras import UserError
from tests.export import exports
from tests.export.conftest import tuned  # noqa: F401
from tests.export.test_uploads import (  # noqa: F401
    no_weights_written,
    run,
    test_a_failed_upload_keeps_the_export_and_the_repository,
    test_a_new_repository_is_private_and_a_later_export_replaces_only_the_earlier_one,
    test_a_repository_that_turns_public_during_the_export_gets_nothing,
    test_an_edited_card_needs_overwrite_and_another_model_is_never_mixed_in,
    test_mistakes_are_reported_before_the_slow_work,
    test_nothing_becomes_public_unless_that_is_asked_for,
)
from tests.servers import uploads


@pytest.fixture
def hub(tmp_path):
    with uploads.serve("kaggle", tmp_path / "home") as server:
        yield server


def test_a_lost_connection_is_retried_and_never_leaves_a_version_that_lacks_a_file(hub, run, monkeypatch):  # noqa: F811
    monkeypatch.setattr("kagglehub.gcs_upload.time", mock.Mock())
    hub.drops = 4
    exports.export(run, "hf", hub.handle)
    whole = hub.files()
    assert whole["model.safetensors"]

    hub.drops = 5
    with pytest.raises(UserError, match=r"lost the connection.*\nThe export is kept in"):
        exports.export(run, "hf", hub.handle)
    assert (hub.version, hub.files()) == (1, whole)
