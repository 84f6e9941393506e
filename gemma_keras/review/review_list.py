"""The file that `--review` names."""

import os
import posixpath
from collections.abc import Iterable

from gemma_keras import runs, storage
from gemma_keras.errors import UserError
from gemma_keras.review import forms
from gemma_keras.secrets import redact
from gemma_keras.storage import outputs
from gemma_keras.storage.receipts import Written


class ReviewList:
    """Replaces only an unedited file of ours, unless told to `overwrite`. The suffix picks the form."""

    def __init__(self, location: str, *, overwrite: bool = False) -> None:
        self._location, self._suffix = location, posixpath.splitext(location)[1].lower()
        self._file = outputs.TranslatedOutput(location, overwrite=overwrite)

    def check(self, inputs: outputs.Inputs = ()) -> None:
        """Refuses a bad location before any work is done. `inputs` are the command's other files, read or written."""
        shown, others = redact(self._location), list(filter(None, inputs))
        if self._suffix not in forms.BY_SUFFIX:
            raise UserError(f"--review={shown} must end in one of {', '.join(forms.BY_SUFFIX)}, which picks its form.")
        if storage.exists(self._location) and not storage.is_file(self._location):
            raise UserError(f"--review={shown} is not a file. Name a file to write.")
        outputs.check_not_inputs([self._location], others, recognised=False)
        if _real(self._location) in map(_real, others):
            raise UserError(f"--review={shown} is also another file of this command. Give the list a name of its own.")
        runs.check_not_in_a_run(self._location)
        self._file.check()

    def write(self, rows: Iterable[forms.Row]) -> None:
        """Lists those of the rows that the model wrote."""
        listed = forms.most_doubtful_first(rows)
        # The receipt keeps the model's text out of the training data, should the list lie among it.
        texts = Written()
        for row in listed:
            texts.add(row.checked.text, by_model=True)
            texts.add(forms.as_cell(row.checked.text), by_model=True)
        with self._file.publish(texts) as staged:
            staged.write_bytes(forms.BY_SUFFIX[self._suffix](listed).encode(errors="backslashreplace"))


def _real(location: str) -> str:
    return location if storage.is_remote(location) else os.path.realpath(storage.absolute(location))
