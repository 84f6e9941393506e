"""A project in a folder, and `sync` with a stand-in for the model."""

import contextlib
import json
import shutil
from pathlib import Path

from gemma_keras.config import DataConfig, PromptConfig, SyncConfig, TextConfig
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.sync.job import SyncJob
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Checked


def by_machine(text):
    return f"Mt {text}"


class Folder:
    """`orders` are what the last run asked of the model, and `answer` gives the model's answer to a segment."""

    def __init__(self, path):
        self.path, self.orders = path, []
        self.answer = lambda segment: Checked(by_machine(segment.text), segment=segment)

    def write(self, name, content):
        content = json.dumps(content, indent=2, ensure_ascii=False) + "\n" if isinstance(content, dict) else content
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def json(self, name):
        return json.loads(self.read(name))

    def edit(self, name, old, new):
        assert old in self.read(name)
        self.write(name, self.read(name).replace(old, new))

    def job(self, source, output, languages="fr", lock="gemma-keras.lock", **flags):
        text = TextConfig(input=source, output=output, **flags)
        return SyncJob(text, PromptConfig(target_lang=languages), SyncConfig(lock=lock))

    def sync(self, source="en.json", output=None, languages="fr", **flags):
        self.orders = []

        def translate(order):
            self.orders.append(order)
            return contextlib.nullcontext(list(map(self.answer, order.segments)))

        self.job(source, output or "{lang}" + Path(source).suffix, languages, **flags).run(translate)

    def sync_twice(self, *arguments, **flags):
        """The second run must need no model and change no byte."""
        self.sync(*arguments, **flags)
        orders, files = self.orders, self.files()
        self.sync(*arguments, **flags)
        assert not self.orders
        assert self.files() == files
        self.orders = orders

    @property
    def asked(self):
        return [segment.text for order in self.orders for segment in order.segments]

    @property
    def matches(self):
        return {segment.text: segment.match for order in self.orders for segment in order.segments}

    def kept(self, by=None):
        """The source and the target of each line of the memory file."""
        path = self.path / "gemma-keras.memory.jsonl"
        records = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
        return [(each["source"], each["target"]) for each in records if by in (None, each["by"])]

    def files(self):
        return {path.relative_to(self.path): path.read_bytes() for path in self.path.rglob("*") if path.is_file()}

    def restore(self, files):
        for path in self.path.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        for name, content in files.items():
            self.write(name, content)


def learnt(data, target_lang="fr"):
    """The pairs that `--data` gives."""
    return [(pair.source, pair.target) for pair in read_pairs(DataConfig(data=str(data)), Direction("en", target_lang))]
