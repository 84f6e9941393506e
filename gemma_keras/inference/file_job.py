"""What `translate` and `Translator.translate_files` do: from an input on disk to an output that is safe to write."""

import collections
import contextlib
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from gemma_keras import documents, review, runs, storage
from gemma_keras.config import TextConfig
from gemma_keras.corpus import folders, lines
from gemma_keras.errors import UserError
from gemma_keras.inference.files import translate_files
from gemma_keras.inference.generator import one_line
from gemma_keras.inference.reporting import Tally, TranslateBar
from gemma_keras.inference.resumable import Resumable
from gemma_keras.inference.translation import Pipeline
from gemma_keras.services import models
from gemma_keras.storage import disk, journal, outputs
from gemma_keras.storage.receipts import Written
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Checked, Segment
from gemma_keras.text.wording import counted

logger = logging.getLogger(__name__)


class FileJob:
    """Making one finds and checks the documents. `on_results` is given the translations, in order, as they come."""

    def __init__(self, text: TextConfig, on_results: Callable[[list[Checked]], object] = lambda _: None) -> None:
        self._text, self._on_results = text, on_results
        self._found = folders.find(text)
        self._mirror = folders.mirror(text, self._found) if self._found and self._found[0].place else None
        self._output = outputs.STDOUT if text.output in ("", "-") else text.output
        self._streams = self._output == outputs.STDOUT or disk.is_stream(disk.path_of(self._output))
        # For the receipt, by each file's place in the mirror. A single file's place is empty.
        self._hashes = collections.defaultdict[str, Written](Written)
        self._review = review.ReviewList(text.review, overwrite=text.overwrite) if text.review else None
        self._rows: list[review.Row] = []

    def run(
        self, load: Callable[[], tuple[Pipeline, str]], *, inputs: Sequence[str | None], model_paths: Sequence[str]
    ) -> None:
        """Checks the output, and only then loads the model and translates.

        Args:
            load: gives the pipeline, and a text that stands for its weights.
            inputs: the other files that are read, as flags name them. They are never replaced.
            model_paths: where the model and its bases are. Their files are never replaced.
        """
        self._check_output(inputs, model_paths)
        # The journal ends last, once the output and the review list are in their places.
        with contextlib.ExitStack() as journals:
            with self._staged() as staged:
                pipeline, weights = load()
                saved = journal.Journal()
                if not self._streams:
                    settings = weights + pipeline.identity()
                    saved = journals.enter_context(journal.beside(storage.absolute(self._output), settings))
                work = Resumable(pipeline, saved)
                tally = self._documents(work, staged) if self._found else self._lines(work, staged)
            if self._review:
                self._review.write(self._rows)
        if self._text.strict and tally.with_a_problem:
            raise UserError(
                f"{tally.with_a_problem:,} of {tally.total:,} {tally.unit} have a problem, "
                "which --strict does not allow. The output was written."
            )

    def _check_output(self, inputs: Sequence[str | None], model_paths: Sequence[str]) -> None:
        """Refuses an input, a file of the model and a file of any run, even with --overwrite."""
        if self._mirror:
            written = [storage.join(self._output, name) for name in self._mirror.names]
            sources = [each.name for each in self._found]
            self._mirror.check([*inputs, *sources])
        else:
            written = [self._output]
            sources = [outputs.STDIN if self._text.input in ("", "-") else self._text.input]
            outputs.check_not_inputs(written, sources, recognised=False)
        outputs.check_not_inputs(written, inputs, recognised=False)
        if not self._streams and storage.exists(self._output):
            files = [file for path in model_paths for file in (path, *models.files_of(path))]
            outputs.check_not_inputs(written, files)
        for location in written:
            runs.check_not_in_a_run(location)
        if self._review:
            self._review.check([*inputs, *sources, self._output, *written])

    def _staged(self) -> contextlib.AbstractContextManager[Path | None]:
        """Gives the local file or folder to write, or None for standard output."""
        if self._mirror:
            return self._mirror.publish(self._hashes)
        if self._text.output in ("", "-"):
            return contextlib.nullcontext()
        if self._streams:
            return storage.publish_file(self._output)
        return outputs.TranslatedOutput(self._output, overwrite=self._text.overwrite).publish(self._hashes[""])

    def _lines(self, work: Resumable, staged: Path | None) -> Tally:
        tally, [direction] = Tally("lines"), work.pipeline.model.directions
        # A stream such as /dev/stdout is written in place, and may lead to a file that has lines already.
        with (
            lines.open_input(self._text.input) as stream,
            staged.open("a", encoding="utf-8", newline="\n") if staged else contextlib.nullcontext(sys.stdout) as file,
            TranslateBar(self._count_and_check(stream, work.pipeline), "lines", quiet=file.isatty()) as bar,
        ):
            for window in lines.in_windows(self._read(stream), work.window):
                results = work.translate(window, range(tally.total + 1, tally.total + 1 + len(window)), bar)
                file.writelines(one_line(result.text) + "\n" for result in results)
                file.flush()
                tally.add(results)
                self._note(self._text.input or "-", "", results, direction)
        tally.warn_by_number("line", start=1)
        if tally.remembered or tally.needing_a_look or not self._streams:  # A filter with nothing to say is silent.
            logger.info(f"Translated {counted(tally.total, 'line')}: {tally.summary()}")
        return tally

    def _read(self, stream: BinaryIO) -> Iterator[Segment]:
        texts = lines.read_lines(stream, self._text.encoding, self._text.input or "the input")
        return (Segment(text, place=f"Line {number}") for number, text in enumerate(texts, 1))

    def _count_and_check(self, stream: BinaryIO, pipeline: Pipeline) -> int | None:
        """A file is checked whole first, so that a bad line cannot end hours of work. A pipe cannot be."""
        if not stream.seekable():
            return None
        start, total = stream.tell(), 0
        for segment in self._read(stream):
            pipeline.check(segment)
            total += 1
        stream.seek(start)
        return total

    def _documents(self, work: Resumable, staged: Path | None) -> Tally:
        text, tally = self._text, Tally("segments")
        [direction] = work.pipeline.model.directions

        def translate(segments: Sequence[Segment], numbers: Sequence[int]) -> list[Checked]:
            for segment in segments:
                work.pipeline.check(segment)
            with TranslateBar(len(segments), "segments") as bar:
                return work.translate(segments, numbers, bar)

        parsed = [
            documents.parse(each.content, each.name, direction, form=text.input_format, encoding=text.encoding)
            for each in self._found
        ]
        left = collections.Counter[str]()
        distinct: dict[tuple[Segment, str], Checked] = {}
        for found, file in zip(self._found, translate_files(parsed, translate), strict=True):
            _write(file.content, staged, found.place)
            self._note(found.name, found.place, file.results, direction)
            for result in file.results:
                distinct.setdefault((result.segment._replace(place=""), result.text), result)
            left += file.left
        tally.add(distinct.values())
        for reason, count in left.most_common():
            logger.warning("Left %s %s.", f"{count:,}", reason)
        tally.warn_by_place()
        segments, files = counted(tally.total, "segment"), counted(len(parsed), "file")
        logger.info(f"Translated {segments} in {files}: {tally.summary()}")
        return tally

    def _note(self, name: str, place: str, results: list[Checked], direction: Direction) -> None:
        """Hands on some results of the input `name`, whose output has this `place` in the mirror."""
        self._on_results(results)
        if self._review:
            for number, result in enumerate(results, 1):
                key = review.key_of(result.segment, number)
                self._rows.append(review.Row(name, key, result, direction=direction))
        if not self._streams:
            for result in results:
                # A document keeps its source where the translation is blank.
                self._hashes[place].add(result.text or result.segment.text, by_model=result.made_by == "model")


def _write(content: bytes, staged: Path | None, place: str) -> None:
    if staged is None:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    with disk.explained("write", staged / place):
        (staged / place).parent.mkdir(parents=True, exist_ok=True)
        with (staged / place).open("ab") as file:
            file.write(content)
