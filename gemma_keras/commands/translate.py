"""`translate`: a line out for each line in, or a document for each document. The same command resumes an --output."""

import contextlib
import dataclasses
import logging
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tqdm import tqdm

from gemma_keras import documents, runs, storage
from gemma_keras.config import DecodeConfig, DeviceConfig, ModelConfig, PromptConfig, TextConfig, WandbConfig
from gemma_keras.corpus import folders, lines
from gemma_keras.corpus.context import printable
from gemma_keras.corpus.folders import Found
from gemma_keras.errors import UserError
from gemma_keras.formats import loading
from gemma_keras.inference.generator import one_line
from gemma_keras.inference.translation import Pipeline, Problem
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.services import artifacts, models
from gemma_keras.storage import disk, journal, outputs

logger = logging.getLogger(__name__)
# Lines are sorted by length within a window of this many batches, and saved when the window is done.
_BATCHES_A_WINDOW = 4
_SECONDS_BETWEEN_LOGS = 30
_FROM_MEMORY = "FROM_MEMORY"


def translate(
    model: ModelConfig,
    prompt: PromptConfig,
    decoding: DecodeConfig,
    text: TextConfig,
    devices: DeviceConfig,
    wandb: WandbConfig,
) -> None:
    found = folders.find(text)
    mirror = folders.mirror(text, found) if found and found[0].place else None
    with contextlib.ExitStack() as journals, contextlib.ExitStack() as stack:
        stream = None if found else stack.enter_context(lines.open_input(text.input))
        tracker = stack.enter_context(artifacts.start_if_needed(wandb, "translate", model, decoding))
        model = artifacts.fetch(model, tracker)
        staged: Path | None
        if mirror:
            _check_mirror(mirror, found, prompt)
            staged = stack.enter_context(mirror.publish())
        else:
            _check_output(text, model, prompt)
            staged = stack.enter_context(storage.publish_file(text.output)) if text.output not in ("", "-") else None
        loaded = loading.load(model, dataclasses.replace(prompt, directions=None), devices, one_direction=True)
        saved = journal.Journal()
        if staged and not disk.is_stream(Path(text.output)):
            # It ends last, once the output is in its place.
            settings = _describe(loaded, model, decoding)
            saved = journals.enter_context(journal.beside(storage.absolute(text.output), settings))
        work = _Work(Pipeline(loaded, decoding), saved, _BATCHES_A_WINDOW * decoding.decode_batch_size)
        if stream:
            _translate_lines(stream, text, staged, work)
        else:
            _translate_documents(found, text, staged, work)


@dataclasses.dataclass
class _Work:
    """Translates a window of sources at a time. `marked` has the numbers, from 1, of the sources with each mark."""

    pipeline: Pipeline
    saved: journal.Journal
    window: int
    done: int = 0
    marked: dict[str, list[int]] = dataclasses.field(default_factory=dict)

    def translate(self, sources: list[str], progress: "_Progress") -> list[str]:
        """The next translations, from the journal as far as that goes."""
        results = [result for source in sources if (result := self.saved.recall(source))]
        if results and not self.done:
            logger.info("Going on from the %s that an earlier attempt translated.", progress.unit)
        progress.add(len(results))
        rest = sources[len(results) :]
        translations = self.pipeline.translate(rest, first_line=self.done + 1 + len(results), on_done=progress.add)
        for source, checked in zip(rest, translations, strict=True):
            marks = [problem.name for problem in checked.problems] + [_FROM_MEMORY] * checked.from_memory
            results.append((checked.text, marks))
            self.saved.add(source, results[-1])
        for _, marks in results:
            self.done += 1
            for mark in marks:
                self.marked.setdefault(mark, []).append(self.done)
        return [translation for translation, _ in results]

    def problems(self) -> dict[Problem, list[int]]:
        return {problem: self.marked[problem.name] for problem in Problem if problem.name in self.marked}


def _translate_lines(stream: BinaryIO, text: TextConfig, staged: Path | None, work: _Work) -> None:
    # A stream such as /dev/stdout is written in place, and may lead to a file that has lines already.
    with (
        staged.open("a", encoding="utf-8", newline="\n") if staged else contextlib.nullcontext(sys.stdout) as output,
        _Progress(_count_and_check(stream, text, work.pipeline), "lines", quiet=output.isatty()) as progress,
    ):
        for window in lines.in_windows(_sources(stream, text), work.window):
            output.writelines(one_line(translation) + "\n" for translation in work.translate(window, progress))
            output.flush()
    if count := len(work.marked.get(_FROM_MEMORY, ())):
        logger.info("%s of %s lines are exact matches from the memory.", f"{count:,}", f"{work.done:,}")
    for problem, numbers in work.problems().items():
        shown = ", ".join(map(str, numbers[:10])) + ", ..." * (len(numbers) > 10)
        logger.warning("%s of %s lines %s (line %s).", f"{len(numbers):,}", f"{work.done:,}", problem.value, shown)


def _translate_documents(found: list[Found], text: TextConfig, staged: Path | None, work: _Work) -> None:
    """A text that occurs several times, in one file or in many, is translated once."""
    [direction] = work.pipeline.model.directions
    parsed = {
        each: documents.parse(each.content, each.name, direction, form=text.input_format, encoding=text.encoding)
        for each in found
    }
    places: dict[str, str] = {}
    for each, document in parsed.items():
        for source in document.sources:
            _check_length(source, places.setdefault(source, f'{each.name}: "{printable(source, 60)}"'), work.pipeline)
    sources, translations = list(places), dict[str, str]()
    with _Progress(len(sources), "segments") as progress:
        for start in range(0, len(sources), work.window):
            window = sources[start : start + work.window]
            translations.update(zip(window, work.translate(window, progress), strict=True))
    for each, document in parsed.items():
        _write(document.filled([translations[source] for source in document.sources]), staged, each.place)
    _summarise(work, list(places.values()), len(found))


def _check_length(source: str, place: str, pipeline: Pipeline) -> None:
    try:
        pipeline.check([source])
    except UserError as error:
        raise UserError(str(error).replace("Line 1", place, 1)) from None


def _write(content: bytes, staged: Path | None, place: str) -> None:
    if staged is None:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    with disk.explained("write", staged / place):
        (staged / place).parent.mkdir(parents=True, exist_ok=True)
        with (staged / place).open("ab") as file:
            file.write(content)


def _summarise(work: _Work, places: list[str], files: int) -> None:
    remembered, doubtful = len(work.marked.get(_FROM_MEMORY, ())), set[int]().union(*work.problems().values())
    logger.info(
        f"Translated {work.done:,} segments in {files:,} file{'s' * (files > 1)}: {remembered:,} from the memory, "
        f"{work.done - remembered:,} from the model; {len(doubtful):,} need a look."
    )
    for problem, numbers in work.problems().items():
        shown = [places[number - 1] for number in numbers[:10]] + ["..."] * (len(numbers) > 10)
        logger.warning("%s segments %s:\n  %s", f"{len(numbers):,}", problem.value, "\n  ".join(shown))


def _sources(stream: BinaryIO, text: TextConfig) -> Iterator[str]:
    return lines.read_lines(stream, text.encoding, text.input or "the input")


def _count_and_check(stream: BinaryIO, text: TextConfig, pipeline: Pipeline) -> int | None:
    """A file is checked whole first, so that a bad line cannot end hours of work. A pipe cannot be."""
    if not stream.seekable():
        return None
    start, total = stream.tell(), 0
    for total, source in enumerate(_sources(stream, text), 1):
        pipeline.check([source], first_line=total)
    stream.seek(start)
    return total


def _describe(loaded: LoadedModel, model: ModelConfig, decoding: DecodeConfig) -> str:
    """All that decides the translations, beside their sources."""
    network, resources, run = loaded.network, loaded.resources, loading.find_run(model.model)
    weights = (network.stored.fingerprint, network.decoder.dtype, run and (run.record(), run.weights_facts()))
    [direction] = loaded.directions
    known = list(resources.memory(direction).entries()), resources.glossary(direction).targets
    return repr((weights, network.template, direction, decoding, known))


class _Progress:
    """A bar on a terminal, and a line now and then in a log file."""

    def __init__(self, total: int | None, unit: str, *, quiet: bool = False) -> None:
        self.unit, self.bar = unit, tqdm(total=total, unit=f" {unit}", disable=quiet or None, leave=False)
        self._of, self._logs = f" of {total:,}" if total else "", self.bar.disable and not quiet
        self._done, self._logged_at = 0, time.monotonic()

    def __enter__(self) -> "_Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()

    def add(self, count: int) -> None:
        self.bar.update(count)
        self._done += count
        if self._logs and time.monotonic() - self._logged_at > _SECONDS_BETWEEN_LOGS:
            self._logged_at = time.monotonic()
            logger.info("Translated %s%s %s.", f"{self._done:,}", self._of, self.unit)


def _check_output(text: TextConfig, model: ModelConfig, prompt: PromptConfig) -> None:
    """An ordinary file may be replaced, but not an input, a file of the model or a file of any run."""
    source = outputs.STDIN if text.input in ("", "-") else text.input
    output = outputs.STDOUT if text.output in ("", "-") else text.output
    run = loading.find_run(model.model)
    folders = filter(None, [model.base_model, *run.bases()] if run else [model.model])
    outputs.check_not_inputs([output], [source, prompt.memory, prompt.glossary], recognised=False)
    if output != outputs.STDOUT and storage.exists(output):
        outputs.check_not_inputs([output], [file for folder in folders for file in models.files_of(folder)])
    runs.check_not_in_a_run(output)


def _check_mirror(mirror: outputs.OwnedFiles, found: list[Found], prompt: PromptConfig) -> None:
    """Only what an earlier translation of the same input wrote may be replaced."""
    mirror.check([prompt.memory, prompt.glossary, *(each.name for each in found)])
    for name in mirror.names:
        runs.check_not_in_a_run(storage.join(mirror.folder, name))
