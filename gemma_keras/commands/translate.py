"""`translate`: a line out for each line in."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from typing import TextIO

from tqdm import tqdm

from gemma_keras import runs, storage
from gemma_keras.config import DecodeConfig, DeviceConfig, ModelConfig, PromptConfig, TextConfig, WandbConfig
from gemma_keras.corpus import lines
from gemma_keras.formats import loading
from gemma_keras.inference.generator import Generator, one_line
from gemma_keras.services import artifacts, models
from gemma_keras.storage import outputs

logger = logging.getLogger(__name__)
# Lines are sorted by length within a window of this many batches.
_BATCHES_A_WINDOW = 8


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
        _check_output(text, model)
        output: TextIO = sys.stdout
        if text.output not in ("", "-"):
            staged = stack.enter_context(storage.publish_file(text.output))
            # A stream such as /dev/stdout is written in place, and may lead to a file that has lines already.
            output = stack.enter_context(staged.open("a", encoding="utf-8", newline="\n"))
        loaded = loading.load(model, prompt, devices)
        generator = Generator(loaded, decoding)

        def sources() -> Iterator[str]:
            return lines.read_lines(stream, text.encoding, text.input or "the input")

        total = None
        if stream.seekable():  # A file is checked whole first, so that a bad line cannot end hours of work.
            start, total = stream.tell(), 0
            for window in lines.in_windows(sources(), 1 << 14):
                generator.check(window, first_line=total + 1)
                total += len(window)
            stream.seek(start)

        done, cut_off, long, empty = 0, [], [], []
        bar = stack.enter_context(tqdm(total=total, unit=" lines", disable=output.isatty() or None, leave=False))
        for window in lines.in_windows(sources(), _BATCHES_A_WINDOW * decoding.decode_batch_size):
            results = generator.translate(window, first_line=done + 1, on_done=bar.update)
            output.writelines(one_line(result.text) + "\n" for result in results)
            output.flush()
            for number, result in enumerate(results, done + 1):
                cut_off += [number] * result.cut_off
                long += [number] * (loaded.tuned and result.prompt_tokens > loaded.max_seq_len)
                empty += [number] * (result.prompt_tokens > 0 and not result.text)
            done += len(window)
    _warn(cut_off, done, "hit the length cap and are cut off; raise --max_new_tokens")
    _warn(long, done, "are longer than anything the model was trained on; they were translated whole, but check them")
    _warn(empty, done, "got an empty translation")


def _check_output(text: TextConfig, model: ModelConfig) -> None:
    """An ordinary file may be replaced, but not the source, a file of the model or a file of any run."""
    source = outputs.STDIN if text.input in ("", "-") else text.input
    output = outputs.STDOUT if text.output in ("", "-") else text.output
    run = loading.find_run(model.model)
    folders = filter(None, [model.base_model, *run.bases()] if run else [model.model])
    outputs.check_not_inputs([output], [source])
    if output != outputs.STDOUT and storage.exists(output):
        outputs.check_not_inputs([output], [file for folder in folders for file in models.files_of(folder)])
    runs.check_not_in_a_run(output)


def _warn(numbers: list[int], total: int, what: str) -> None:
    if numbers:
        shown = ", ".join(map(str, numbers[:10])) + ", ..." * (len(numbers) > 10)
        logger.warning("%s of %s lines %s (line %s).", f"{len(numbers):,}", f"{total:,}", what, shown)
