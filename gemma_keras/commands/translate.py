"""`translate`: a line out for each line in. The same command goes on with an --output that was left unfinished."""

import collections
import contextlib
import dataclasses
import logging
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TextIO

from tqdm import tqdm

from gemma_keras import runs, storage
from gemma_keras.config import DecodeConfig, DeviceConfig, ModelConfig, PromptConfig, TextConfig, WandbConfig
from gemma_keras.corpus import lines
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
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(lines.open_input(text.input))
        tracker = stack.enter_context(artifacts.start_if_needed(wandb, "translate", model, decoding))
        model = artifacts.fetch(model, tracker)
        _check_output(text, model, prompt)
        output: TextIO = sys.stdout
        journals = stack.enter_context(contextlib.ExitStack())  # Ends last, once the output is in its place.
        if text.output not in ("", "-"):
            staged = stack.enter_context(storage.publish_file(text.output))
            # A stream such as /dev/stdout is written in place, and may lead to a file that has lines already.
            output = stack.enter_context(staged.open("a", encoding="utf-8", newline="\n"))
        loaded = loading.load(model, dataclasses.replace(prompt, directions=None), devices, one_direction=True)
        pipeline = Pipeline(loaded, decoding)
        saved = journal.Journal()
        if output is not sys.stdout and not disk.is_stream(Path(text.output)):
            saved = journals.enter_context(journal.beside(text.output, _describe(loaded, model, decoding)))

        progress = _Progress(_count_and_check(stream, text, pipeline), quiet=output.isatty())
        stack.callback(progress.bar.close)
        done, marked = 0, collections.defaultdict[str, list[int]](list)
        for window in lines.in_windows(_sources(stream, text), _BATCHES_A_WINDOW * decoding.decode_batch_size):
            for translation, marks in _translate_window(window, done + 1, pipeline, saved, progress):
                output.write(translation + "\n")
                done += 1
                for mark in marks:
                    marked[mark].append(done)
            output.flush()
    _summarise(marked, done)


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


def _translate_window(
    window: list[str], first_line: int, pipeline: Pipeline, saved: journal.Journal, progress: "_Progress"
) -> list[tuple[str, list[str]]]:
    """Each line's translation, with the names of its problems, from the journal as far as that goes."""
    results = [result for source in window if (result := saved.recall(source))]
    if results and first_line == 1:
        logger.info("Going on from the lines that an earlier attempt translated.")
    progress.add(len(results))
    rest = window[len(results) :]
    translations = pipeline.translate(rest, first_line=first_line + len(results), on_done=progress.add)
    for source, checked in zip(rest, translations, strict=True):
        marks = [problem.name for problem in checked.problems] + [_FROM_MEMORY] * checked.from_memory
        results.append((one_line(checked.text), marks))
        saved.add(source, results[-1])
    return results


def _describe(loaded: LoadedModel, model: ModelConfig, decoding: DecodeConfig) -> str:
    """All that decides the translations, beside their sources."""
    network, resources, run = loaded.network, loaded.resources, loading.find_run(model.model)
    weights = (network.stored.fingerprint, network.decoder.dtype, run and (run.record(), run.weights_facts()))
    [direction] = loaded.directions
    known = resources.memory(direction).targets, resources.glossary(direction).targets
    return repr((weights, network.template, direction, decoding, known))


class _Progress:
    """A bar on a terminal, and a line now and then in a log file."""

    def __init__(self, total: int | None, *, quiet: bool) -> None:
        self.bar = tqdm(total=total, unit=" lines", disable=quiet or None, leave=False)
        self._of, self._logs = f" of {total:,}" if total else "", self.bar.disable and not quiet
        self._done, self._logged_at = 0, time.monotonic()

    def add(self, count: int) -> None:
        self.bar.update(count)
        self._done += count
        if self._logs and time.monotonic() - self._logged_at > _SECONDS_BETWEEN_LOGS:
            self._logged_at = time.monotonic()
            logger.info("Translated %s%s lines.", f"{self._done:,}", self._of)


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


def _summarise(marked: dict[str, list[int]], total: int) -> None:
    if count := len(marked.get(_FROM_MEMORY, ())):
        logger.info("%s of %s lines are exact matches from the memory.", f"{count:,}", f"{total:,}")
    for problem in Problem:
        if numbers := marked.get(problem.name):
            shown = ", ".join(map(str, numbers[:10])) + ", ..." * (len(numbers) > 10)
            logger.warning("%s of %s lines %s (line %s).", f"{len(numbers):,}", f"{total:,}", problem.value, shown)
