"""Random histories of a project, against a plain model of the table in docs/sync.md that shares no code with `sync`."""

import dataclasses
import json
import random
import re
import string
from pathlib import Path

import polib
import pytest

from gemma_keras.errors import UserError
from gemma_keras.storage import disk
from tests.sync.projects import by_machine, learnt


@dataclasses.dataclass
class Line:
    """A translation of `source`, which is the text that the last sync saw."""

    source: str
    text: str
    is_persons: bool
    is_edited: bool = False


class Json:
    source, target, data = "en.json", "fr.json", "en.json,fr.json"
    has_marks, has_keys, is_keyed_by_source = False, True, False

    def spelt(self, sources):
        return json.dumps(sources, indent=2)

    def texts(self, content):
        return list(json.loads(content).values())


class Android(Json):
    source, target, data = "en.xml", "fr.xml", "en.xml,fr.xml"

    def spelt(self, sources):
        strings = "".join(f'  <string name="{key}">{text}</string>\n' for key, text in sources.items())
        return f"<resources>\n{strings}</resources>\n"

    def texts(self, content):
        return re.findall(r">([^<>]+)</string>", content)


class Catalogue:
    source, target, data = "en.pot", "fr.po", "fr.po"
    has_marks, has_keys, is_keyed_by_source = True, True, True

    def spelt(self, sources):
        return "".join(f'\nmsgctxt "{key}"\nmsgid "{text}"\nmsgstr ""\n' for key, text in sources.items())

    def texts(self, content):
        return [entry.msgstr for entry in polib.pofile(content) if not entry.obsolete]

    def marks(self, content):
        return [entry.fuzzy for entry in polib.pofile(content) if not entry.obsolete]

    def approved(self, content, text):
        blocks = content.split("\n\n")
        return "\n\n".join(re.sub(r"(?m)^#[,|].*\n", "", each) if f'"{text}"' in each else each for each in blocks)


class Xliff:
    source, target, data = "en.xlf", "fr.xlf", "fr.xlf"
    has_marks, has_keys, is_keyed_by_source = True, True, False

    def spelt(self, sources):
        units = "".join(
            f'<trans-unit id="{key}"><source>{text}</source></trans-unit>\n' for key, text in sources.items()
        )
        return f'<xliff version="1.2"><file source-language="en"><body>\n{units}</body></file></xliff>\n'

    def texts(self, content):
        return re.findall(r">([^<>]+)</target>", content)

    def marks(self, content):
        return ["mt-suggestion" in tag for tag in re.findall("<target[^>]*>", content)]

    def approved(self, content, text):
        return re.sub(f"<target[^>]*>{text}<", f'<target state="translated">{text}<', content)


class Markdown:
    """A key is only the test's own name for a paragraph, and renaming one moves it."""

    source, target, data = "en.md", "fr.md", None
    has_marks, has_keys, is_keyed_by_source = False, False, False

    def spelt(self, sources):
        return "# Title\n" + "".join(f"\n{text}\n" for text in sources.values())

    def texts(self, content):
        return content.strip().split("\n\n")[1:]


class History:
    def __init__(self, project, form, seed, monkeypatch):
        self.project, self.form, self.random, self.monkeypatch = project, form, random.Random(seed), monkeypatch
        self.sources = {self.word(): self.sentence() for _ in range(4)}
        self.lines, self.memory = {}, {}
        self.has_shifted = False

    def word(self):
        return "".join(self.random.choices(string.ascii_lowercase, k=7))

    def sentence(self):
        return " ".join(self.word() for _ in range(4)).capitalize()

    def may_shift(self):
        """With no keys, a paragraph that goes while another comes is the same as one that changes."""
        may, self.has_shifted = self.form.has_keys or not self.has_shifted, True
        return may

    def insert(self, key, text):
        items = list(self.sources.items())
        items.insert(self.random.randint(0, len(items)), (key, text))
        self.sources = dict(items)

    def add(self):
        if self.may_shift():
            self.insert(self.word(), self.sentence())

    def change(self):
        self.sources[self.random.choice(list(self.sources))] += f" {self.word()[:2]}"

    def rename(self):
        if self.may_shift():
            key = self.random.choice(list(self.sources))
            self.insert(self.word() if self.form.has_keys else key, self.sources.pop(key))

    def remove(self):
        if len(self.sources) > 2 and self.may_shift():
            del self.sources[self.random.choice(list(self.sources))]

    def correct(self):
        line = self.random.choice(list(self.lines.values()))
        old, line.text, line.is_edited = line.text, self.sentence(), True
        ending = '"' if self.form.is_keyed_by_source else ""
        self.project.edit(self.form.target, old + ending, line.text + ending)
        self.approve(line)
        line.is_persons = True

    def approve(self, line=None):
        if self.form.has_marks:
            line = line or self.random.choice(list(self.lines.values()))
            self.project.write(self.form.target, self.form.approved(self.project.read(self.form.target), line.text))
            line.is_persons = True

    def expected(self):
        """The lines after a sync, the pairs that it puts in the memory file, and the sources that the model gets."""
        staying = {
            key: Line(self.sources[key], line.text, line.is_persons)
            for key, line in self.lines.items()
            if key in self.sources
            if line.source == self.sources[key] or (line.is_edited and not self.form.is_keyed_by_source)
        }
        leaving = {line.source: line.text for key, line in self.lines.items() if key not in staying and line.is_persons}
        known, lines, asked = self.memory | leaving, {}, []
        for key, source in self.sources.items():
            if key in staying:
                lines[key] = staying[key]
            elif source in known:
                lines[key] = Line(source, known[source], is_persons=True)
            else:
                lines[key] = Line(source, by_machine(source), is_persons=False)
                asked.append(source)
        return lines, leaving, asked

    def sync(self):
        project, form = self.project, self.form
        project.write(form.source, form.spelt(self.sources))
        lines, leaving, asked = self.expected()
        project.sync(form.source, form.target)
        assert form.texts(project.read(form.target)) == [line.text for line in lines.values()]
        if form.has_marks:
            assert form.marks(project.read(form.target)) == [not line.is_persons for line in lines.values()]
        assert [text for text in project.asked if text != "Title"] == asked
        for key, source in self.sources.items():
            if source in asked and (old := self.lines.get(key)):
                assert project.matches[source] == ((old.source, old.text) if old.is_persons else None)
        self.lines, self.memory, self.has_shifted = lines, self.memory | leaving, False
        assert set(self.memory.items()) <= set(project.kept("person"))
        assert {target for _, target in project.kept()} & self.machines() == set()
        for order in project.orders:
            assert not {pair.target for pair in order.memory} & self.machines()
        self.check_learnt()

    def machines(self):
        return {line.text for line in self.lines.values() if not line.is_persons}

    def check_learnt(self):
        if self.form.data:
            try:
                pairs = learnt(self.form.data)
            except UserError:
                pairs = []
            assert pairs == [(line.source, line.text) for line in self.lines.values() if line.is_persons]

    def kill(self):
        """Every write is followed by a flush, so the folder at each flush is one that a kill can leave."""
        project, target, lock = self.project, Path(self.form.target), Path("gemma-keras.lock")
        project.write(self.form.source, self.form.spelt(self.sources))
        states, before = [project.files()], (self.lines, self.memory, self.has_shifted)
        with self.monkeypatch.context() as patch:
            patch.setattr(disk, "sync", lambda *_: states.append(project.files()))
            self.sync()
        first, last, state = states[0], project.files(), self.random.choice(states)
        project.restore(state)
        was_replaced = state[target] != first[target]
        if not was_replaced and state[lock] != last[lock]:
            self.lines, self.memory, self.has_shifted = before
            # The memory file is written first, and may be ahead.
            self.memory = self.memory | dict(project.kept("person"))


@pytest.mark.parametrize("form", [Json(), Android(), Catalogue(), Xliff(), Markdown()], ids=lambda form: form.target)
@pytest.mark.parametrize("seed", range(3))
def test_any_history_follows_the_table(project, monkeypatch, form, seed):
    history = History(project, form, seed, monkeypatch)
    history.sync()
    steps = [history.add, history.change, history.rename, history.remove, history.correct, history.correct]
    for _ in range(12):
        for step in history.random.choices([*steps, history.approve], k=history.random.randint(1, 4)):
            step()
        history.random.choice([history.sync, history.kill])()
    history.sync()
    files = project.files()
    history.sync()
    assert project.files() == files
    assert not [name for name in files if name.name.endswith(".synced")]
