"""The memory and the glossary as the files that a run or a prepared set keeps: a JSON object a line."""

import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from gemma_keras import runs, storage
from gemma_keras.corpus.pairs import Pair, json_line
from gemma_keras.data.resources import Resources
from gemma_keras.data.template import Template
from gemma_keras.errors import UserError
from gemma_keras.text.glossary import Glossary
from gemma_keras.text.languages import Direction
from gemma_keras.text.memory import Memory

_KEYS = ("source", "target", "source_lang", "target_lang", "context")


def write_pairs(path: Path, pairs: Iterable[Pair]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for pair in pairs:
            file.write(json_line({key: getattr(pair, key) for key in _KEYS if getattr(pair, key)}))


def read_pairs(location: str) -> list[Pair]:
    """Nothing if there is no such file, as in a model that was shared without its text."""
    if not storage.is_file(location):
        return []
    try:
        records = map(json.loads, filter(bytes.strip, io.BytesIO(storage.read_bytes(location))))
        return [Pair(**{key: record[key] for key in _KEYS if key in record}) for record in records]
    except (ValueError, TypeError) as error:
        raise UserError(f"{location} is damaged ({error!r}). Copy it again.") from None


def read(folder: str, template: Template, directions: Sequence[Direction]) -> Resources:
    """The resources in `folder`, which was made with `template`, for those of the `directions` that it serves."""
    remembered = read_pairs(storage.join(folder, runs.MEMORY)) if template.matches else []
    terms = read_pairs(storage.join(folder, runs.GLOSSARY))
    memories, glossaries = {}, {}
    for direction in directions:
        own = template.serving(direction)
        if pairs := [pair for pair in remembered if template.direction_of(pair) == own]:
            memories[direction] = Memory(pairs)
        if entries := [(pair.source, pair.target) for pair in terms if template.direction_of(pair) == own]:
            glossaries[direction] = Glossary(entries, direction)
    return Resources(memories, glossaries)
