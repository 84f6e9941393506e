"""From the flags to a project: its sources, its languages, and each language's output files."""

import dataclasses
import logging
import os
import re
from pathlib import Path
from typing import NamedTuple

from gemma_keras import file_formats, runs, storage
from gemma_keras.config import PromptConfig, TextConfig
from gemma_keras.corpus import folders
from gemma_keras.corpus.folders import Found
from gemma_keras.errors import UserError
from gemma_keras.storage import disk, kept_texts, outputs
from gemma_keras.storage.sync_lock import LANGUAGE_MARK, LockFile
from gemma_keras.text import languages
from gemma_keras.text.languages import Direction

logger = logging.getLogger(__name__)
LANG = "{lang}"


class Language(NamedTuple):
    """A target language. `tag` is as it was typed, and `output` is `--output` with that in it."""

    tag: str
    direction: Direction
    output: str

    def file_for(self, source: Found) -> str:
        if not source.place:
            return self.output
        return os.path.join(self.output, re.sub(r"\.pot\Z", ".po", source.place))


@dataclasses.dataclass(frozen=True)
class Project:
    text: TextConfig
    sources: list[Found]
    languages: list[Language]

    @property
    def files(self) -> list[str]:
        """Every output."""
        return [language.file_for(source) for language in self.languages for source in self.sources]

    def holds_every_language(self, file: str | Path) -> bool:
        """Whether this is a file such as Xcode's catalogue, which may be its own output, and that of every language."""
        form = file_formats.BY_FLAG.get(self.text.input_format or "") or file_formats.by_suffix(str(file))
        return form is not None and form.languages == "many"

    def name_in(self, lock: LockFile, output: Path, language: Language) -> str:
        name = lock.name_of(output)
        return f"{name}{LANGUAGE_MARK}{language.tag}" if self.holds_every_language(output) else name


def find(text: TextConfig, prompt: PromptConfig, model: str, lock: LockFile) -> Project:
    """Refuses flags that would make two files of one, or replace an input."""
    for flag, value in (("input", text.input), ("output", text.output)):
        if value in ("", "-") or storage.is_remote(value) or disk.is_stream(disk.path_of(value)):
            raise UserError(f"sync works on a project's own files. Pass --{flag} with a path on this machine.")
    chosen = _languages(text, prompt, model, lock)
    ours = [lock.path, kept_texts.beside(lock.path), *([real(text.review)] if text.review else [])]
    is_output = _OutputTest(text, chosen, lock)
    project = Project(text, folders.for_sync(text, lambda path: real(path) in ours or is_output(path)), chosen)
    inputs = [source.location for source in project.sources if not project.holds_every_language(source.location)]
    if len(chosen) > 1 and LANG not in text.output and inputs:
        raise UserError(f"With several languages, --output needs {LANG} in it, as in --output='locales/{LANG}.json'.")
    taken = dict.fromkeys(ours, "the lock, its memory file or the review list")
    taken |= dict.fromkeys(map(real, inputs), "an input")
    for language in chosen:
        _check_fits(language, project.sources, lock)
    for file in project.files:
        if real(file) in taken:
            raise UserError(f"The output {file} is also {taken[real(file)]}. Check --output and --target_lang.")
        if not project.holds_every_language(file):
            taken[real(file)] = "the output of another input or language"
        runs.check_not_in_a_run(file)
    outputs.check_not_inputs(project.files, inputs)
    return project


def _check_fits(language: Language, sources: list[Found], lock: LockFile) -> None:
    """Refuses a slip in the flags that would rewrite a file as something that it is not."""
    if sources[0].place and real(language.output).is_file():
        raise UserError(f"{language.output} is a file, and --input names a set of files. Name one file as --input.")
    for source in sources:
        file = language.file_for(source)
        name = lock.name_of(real(file))
        own, of_input = lock.outputs.get(name), lock.outputs.get(lock.name_of(real(source.location)))
        if of_input and of_input.input == name:
            raise UserError(f"{source.name} is the translation of {file}, by the lock. Swap --input and --output.")
        was = languages.primary(_normalised(own.language)) if own and real(file).exists() else None
        if was not in (None, languages.primary(language.direction.target_lang)):
            raise UserError(f"{file} is a translation into {was}, by the lock. Check --output and --target_lang.")


def real(location: str | Path) -> Path:
    return Path(os.path.realpath(disk.path_of(str(location))))


def _normalised(tag: str) -> str:
    """Android names a folder `pt-rBR`."""
    return languages.normalise(re.sub(r"-r([A-Z]{2})\Z", r"-\1", tag))


def _languages(text: TextConfig, prompt: PromptConfig, model: str, lock: LockFile) -> list[Language]:
    """The flags decide. What they leave out comes from the run, or from the lock where there is no run to read."""
    known = {
        synced.language: synced.source_lang
        for name, synced in lock.outputs.items()
        if lock.path_of(name).is_relative_to(real(text.output.replace(LANG, synced.language)))
    }
    tags = [tag.strip() for tag in (prompt.target_lang or "").split(",") if tag.strip()]
    if not tags:
        own = [each for each in _directions_of(model) if each.source_lang == _source(prompt, each.source_lang)]
        tags = [each.target_lang for each in own] or list(known)
    if not tags:
        raise UserError("Pass --target_lang with the languages to keep up to date, such as fr,de-DE.")
    found = []
    for tag in dict.fromkeys(tags):
        target_lang = _normalised(tag)
        source_lang = _source(prompt, known.get(tag, "")) or _source_for(target_lang, model.replace(LANG, tag))
        found.append(Language(tag, Direction(source_lang, target_lang), text.output.replace(LANG, tag)))
    return found


def _source(prompt: PromptConfig, otherwise: str) -> str:
    return languages.normalise(prompt.source_lang) if prompt.source_lang else otherwise


def _source_for(target_lang: str, model: str) -> str:
    own = _directions_of(model)
    serving = [each for each in own if languages.primary(each.target_lang) == languages.primary(target_lang)]
    sources = list(dict.fromkeys(each.source_lang for each in serving or own))
    if len(sources) > 1:
        raise UserError(
            f"{model} translates from {' and '.join(sources)}. Name the input's language with --source_lang."
        )
    return sources[0] if sources else Direction().source_lang


def _directions_of(model: str) -> tuple[Direction, ...]:
    """Those of a run folder. Any other model has none that can be known without loading it."""
    is_folder = model and (model.startswith("gs://") or not storage.is_remote(model))
    if not is_folder or not runs.Run(model).exists():
        return ()
    template = runs.Run(model).record().template
    others = template.get("other_directions")
    first = Direction(template["source_lang"], template["target_lang"])
    return (first, *(languages.parse_directions(others) if others else ()))


class _OutputTest:
    """Whether a file in the input's folder is a translation, as `docs/de/a.md` is with `--output=docs/{lang}`."""

    def __init__(self, text: TextConfig, chosen: list[Language], lock: LockFile) -> None:
        first, *rest = map(re.escape, str(real(text.output)).split(LANG))
        pattern = f"{first}(?P<tag>[^/]+){'(?P=tag)'.join(rest)}" if rest else first
        self._pattern, self._input = re.compile(f"{pattern}(?=/)"), real(text.input)
        self._tags = {each.tag for each in chosen} | {synced.language for synced in lock.outputs.values()}

    def __call__(self, path: Path) -> bool:
        found = self._pattern.match(str(real(path)))
        if not found or self._input.is_relative_to(found[0]):
            return False
        tag = found.groupdict().get("tag")
        if tag is not None and tag not in self._tags and languages.recognise(tag):
            logger.warning("Passed over %s, which --output makes the folder of another language.", found[0])
            self._tags.add(tag)
        return tag is None or tag in self._tags
