"""An export to `hf://` or `kaggle://`. As in a folder, it replaces only an earlier export's unedited files."""

import contextlib
import logging
import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from gemma_keras.config import ExportConfig
from gemma_keras.errors import UserError
from gemma_keras.formats import destination
from gemma_keras.formats.files import MARKER
from gemma_keras.services import model_files, models
from gemma_keras.services.hub_uploads import HubRepository
from gemma_keras.services.kaggle_uploads import KaggleRepository
from gemma_keras.services.repositories import Contents, Repository
from gemma_keras.storage import disk, outputs, receipts
from gemma_keras.storage.cache import cache_folder

logger = logging.getLogger(__name__)
_RECEIPT = receipts.name_of(destination.KIND)
# A larger file is not fetched to see whether it was edited. Its size decides.
_LARGEST_COMPARED = 2**20


class RepositoryOutput:
    """A repository as the place of an export. The constructor checks the name, the credentials and its files."""

    def __init__(self, handle: str, config: ExportConfig) -> None:
        scheme, _, name = handle.partition("://")
        self._handle, self._config = handle, config
        self._repository: Repository = HubRepository(name) if scheme == "hf" else KaggleRepository(name)
        self._found = self._repository.contents()
        if self._found:
            self._replaced(self._found, destination.own_names(str(config.format), self._found.sizes))
            if config.public and not self._found.public:
                logger.warning("%s is private, and stays so: --public does not change an existing repository.", handle)

    def check(self, inputs: outputs.Inputs) -> None:
        for model in filter(None, inputs):
            if _without_version(model) == _without_version(self._handle):
                raise UserError(f"{self._handle} is an input of this command ({model}). Upload to another name.")

    @contextlib.contextmanager
    def publish(self) -> Iterator[Path]:
        """Yields an empty local folder, which is uploaded if the block succeeds. If the upload fails, it is kept."""
        if not self._found:  # Only the hub can say whether this name may be taken, so ask before the slow work.
            self._repository.create(public=self._config.public)
        folder = Path(tempfile.mkdtemp(dir=cache_folder("exports")))
        with contextlib.ExitStack() as if_writing_fails:
            if_writing_fails.callback(shutil.rmtree, folder, ignore_errors=True)
            with disk.explained_if_full("write", folder, "set GEMMA_KERAS_CACHE"):
                yield folder
            if_writing_fails.pop_all()
        logger.info("Uploading %s to %s", folder, self._handle)
        try:
            self._send(folder)
        except UserError as error:
            raise UserError(
                f"{error}\nThe export is kept in {folder}. Upload that folder yourself, or delete it and run again."
            ) from error
        models.forget(self._handle)
        shutil.rmtree(folder, ignore_errors=True)

    def _send(self, folder: Path) -> None:
        written = {
            file.relative_to(folder).as_posix(): receipts.Written(receipts.fingerprint(str(file)))
            for file in disk.files_under(folder)
        }
        receipts.write(str(folder / _RECEIPT), written)
        contents = self._repository.contents()  # Writing may have taken hours.
        if contents is None:
            raise UserError(f"{self._handle} is no longer there.")
        self._repository.upload(folder, contents, self._replaced(contents, written) - written.keys())

    def _replaced(self, contents: Contents, names: Collection[str]) -> set[str]:
        """The earlier export's unedited files. Refuses a repository that files with these `names` must not go to."""
        if contents.public and not self._config.public:
            raise UserError(
                f"{self._handle} is public, and a model can give away the text that it was trained on. "
                "To publish it all the same, pass --public. Or upload to a new name, which will be private."
            )
        ours = self._earlier_export(contents)
        taken = sorted(name for name in names if name in contents.sizes and name not in ours)
        if taken and not self._config.overwrite:
            raise UserError(
                f"{self._handle} holds {', '.join(taken)}, which gemma-keras did not write or which was edited since, "
                "so it will not be replaced. Upload to another name, or pass --overwrite."
            )
        staying = [name for name in contents.sizes if "/" not in name and name not in ours and name not in names]
        if (others := model_files.needed(staying)) and (self._config.overwrite or not ours):
            raise UserError(
                f"{self._handle} holds another model's {', '.join(others)}, which this export does not replace. "
                "A runtime would take that for a part of the export. Delete it there, or upload to another name."
            )
        return ours

    def _earlier_export(self, contents: Contents) -> set[str]:
        """Its unedited files. One that was uploaded without its receipt is known by its marker."""

        def fetch(name: str) -> str:
            return str(self._repository.fetch(contents, name))

        def is_unedited(name: str, written: receipts.Written) -> bool:
            size = contents.sizes.get(name)
            return size == written.size and (written.size > _LARGEST_COMPARED or written.is_unedited(fetch(name)))

        if _RECEIPT in contents.sizes:
            return {name for name, written in receipts.read(fetch(_RECEIPT)).items() if is_unedited(name, written)}
        if MARKER in contents.sizes:
            return set(destination.marked_names(fetch(MARKER), contents.sizes)) & contents.sizes.keys()
        return set()


def _without_version(handle: str) -> list[str]:
    scheme, _, name = handle.lower().rstrip("/").partition("://")
    return [scheme, *name.partition("@")[0].split("/")[:4]]
