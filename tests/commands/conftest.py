import functools
import shutil

import pytest

from tests.commands_run import TWO_EPOCHS
from tests.shared_steps import _shared_steps  # noqa: F401


@pytest.fixture(scope="session")
def _folders(tmp_path_factory):
    return functools.cache(lambda flags: tmp_path_factory.mktemp("unbroken") / "run")


@pytest.fixture
def unbroken(cli, _folders):
    """From more flags to the finished run of `TWO_EPOCHS` with them. It is shared, so no test may change it."""

    def run(*flags):
        if not _folders(flags).exists():
            cli("train", *TWO_EPOCHS, *flags, f"--output_dir={_folders(flags)}")
        return _folders(flags)

    return run


@pytest.fixture
def copy_of_unbroken(unbroken, tmp_path):
    def copy(*flags, finished=True):
        run = shutil.copytree(unbroken(*flags), tmp_path / "run")
        if not finished:
            record = run / "run.json"
            record.write_text(record.read_text().replace('"finished": true', '"finished": false'))
        return run

    return copy
