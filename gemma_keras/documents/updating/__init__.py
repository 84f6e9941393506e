"""Bringing an existing translation up to date with its source. Each format gives its units, and writes the file."""

from collections.abc import Mapping

from gemma_keras.documents import formats
from gemma_keras.documents.files import InMemory
from gemma_keras.documents.updating.units import Update
from gemma_keras.storage.sync_lock import Record
from gemma_keras.text.languages import Direction


def begin(
    source: InMemory, target: InMemory | None, form: str | None, direction: Direction, records: Mapping[str, Record]
) -> Update:
    """Reads a source and its translation, if it has one, in the format `form` or else in that of the source's name."""
    chosen = formats.choose(source, form)
    return formats.function(f"updating.{chosen.update}")(source, target, chosen, direction, records)
