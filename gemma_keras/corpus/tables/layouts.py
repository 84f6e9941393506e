"""From the names of a table's columns, or a record's keys, to a way of making pairs from their values."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from gemma_keras.corpus.context import MismatchError, Reading, Use, listing
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.tables import columns, prompts, values
from gemma_keras.corpus.tables.prompts import as_text
from gemma_keras.text import languages

_CHATS = ("messages", "conversations", "conversation", "contents")
_PROMPTS = ("instruction", "prompt", "question", "query")
_CONTEXTS = ("input", "context")
_RESPONSES = ("response", "completion", "output", "answer", "chosen", "target")
_ENOUGH_ROWS = 10
_PREPARED = ("source", "target", "source_lang", "target_lang", "whole_prompt")


@dataclasses.dataclass
class Layout:
    """Which columns hold the source and the target."""

    reading: Reading
    source: int
    target: int

    def __post_init__(self) -> None:
        self._uses = [Use(self.reading.directions[0], False)]

    def pairs(self, row: Sequence[Any], origin: str) -> list[Pair]:
        """The pairs in a row. A row in other languages has none, and is counted as left out."""
        source, target = row[self.source], row[self.target]
        if type(source) is str and type(target) is str:
            return self.reading.pairs(source, target, origin, self._uses)
        in_step = isinstance(source, list) and isinstance(target, list) and len(source) == len(target)
        return [
            pair
            for first, second in (zip(source, target, strict=True) if in_step else [(source, target)])
            for pair in self.reading.pairs(as_text(first, origin), as_text(second, origin), origin, self._uses)
        ]

    def _labelled(
        self, source: str, target: str, labels: Iterable[object], origin: str, context: str = ""
    ) -> list[Pair]:
        """The pairs of a row that names its own languages."""
        first, second = (languages.parse(str(label or "")) for label in labels)
        if not (uses := self.reading.uses(first, second, origin)):
            self.reading.leave_out("records in other languages", origin, (first, second))
        return self.reading.pairs(source, target, origin, uses, context)

    def describe(self, names: Sequence[str]) -> str:
        return f"source from {_label(names, self.source)}, target from {_label(names, self.target)}"


@dataclasses.dataclass
class LabelledLayout(Layout):
    """A layout in which each row names its own languages."""

    source_lang: int | None
    target_lang: int | None

    def pairs(self, row: Sequence[Any], origin: str) -> list[Pair]:
        labels = (None if at is None or at >= len(row) else row[at] for at in (self.source_lang, self.target_lang))
        source, target = as_text(row[self.source], origin), as_text(row[self.target], origin)
        return self._labelled(source, target, labels, origin)


@dataclasses.dataclass
class PreparedLayout(Layout):
    """Our own sets, whose pairs are taken as they were saved, unless several directions are asked for."""

    source_lang: int
    target_lang: int
    whole_prompt: int
    context: int | None

    def pairs(self, row: Sequence[Any], origin: str) -> list[Pair]:
        source, target = as_text(row[self.source], origin), as_text(row[self.target], origin)
        source_lang = languages.normalise(as_text(row[self.source_lang], origin) or self.reading.source_lang)
        target_lang = languages.normalise(as_text(row[self.target_lang], origin) or self.reading.target_lang)
        whole = str(row[self.whole_prompt]).lower() in ("true", "1")
        context = "" if self.context is None else as_text(row[self.context], origin)
        if len(self.reading.directions) > 1 and not whole:
            return self._labelled(source, target, (source_lang, target_lang), origin, context)
        return [Pair(source, target, source_lang, target_lang, whole, origin, context)]


@dataclasses.dataclass
class PromptLayout(Layout):
    """A whole prompt and its response, kept to the last space. In a chat, both are in one column."""

    context: int | None = None
    system: int | None = None
    history: int | None = None

    def pairs(self, row: Sequence[Any], origin: str) -> list[Pair]:
        prompt, response, context, system, history = (
            row[index] if index is not None and index < len(row) else None
            for index in (self.source, self.target, self.context, self.system, self.history)
        )
        chat = [("System", as_text(system, origin)), *prompts.history_turns(history, origin)]
        if self.source == self.target or prompts.is_chat(prompt):
            chat += prompts.turns(prompt, origin)
        else:
            chat.append(("User", "\n".join(filter(None, (as_text(prompt, origin), as_text(context, origin))))))
        if self.source != self.target:
            answers = prompts.turns(response, origin) if prompts.is_chat(response) else []
            chat.append(("Assistant", prompts.exchange(answers)[1] if answers else as_text(response, origin)))
        source, target = prompts.exchange(chat)
        if labels := prompts.language_codes(prompt):
            return self._labelled(source, target, labels, origin)
        return [Pair(source, target, self.reading.source_lang, self.reading.target_lang, True, origin)]

    def describe(self, names: Sequence[str]) -> str:
        if self.source == self.target:
            return f"chats from {_label(names, self.source)}, with the last assistant turn as the target"
        indices = [index for index in (self.system, self.history, self.source, self.context) if index is not None]
        parts = " + ".join(_label(names, index) for index in indices)
        return f"whole prompts from {parts}, responses from {_label(names, self.target)}"


def choose(names: Sequence[str], reading: Reading, origin: str, sample: Sequence[Sequence[str]] = ()) -> list[Layout]:
    """The layouts that the flags and these names give, for all directions. Empty if they do not settle it.

    `sample` has the first values of each column. A `source` that holds `web` and `manual`, or `en`, is not the text.
    """
    parsed = dict(enumerate(map(columns.parse_name, names[: len(sample)])))
    sides = {at: name.side for at, name in parsed.items() if name.side and not (name.language or name.holds_language)}
    if not sides or reading.column_flags or names_prompts(names) or set(_PREPARED) <= set(names):
        return _by_names(names, reading, origin)
    labels, renamed = values.hardly_varying(sample), list(names)
    for index, side in sides.items():
        if values.are_languages(sample[index]):
            renamed[index] = f"{side} language"
        elif index in labels or (any(sample[index]) and not values.is_prose(sample[index])):
            renamed[index] = ""
    if chosen := _by_names(renamed, reading, origin):
        return chosen
    chosen = _by_names(names, reading, origin)
    sources = sample[chosen[0].source] if chosen and chosen[0].source in labels else []
    texts = [index for index, cells in enumerate(sample) if index not in labels and values.is_prose(cells)]
    # A dictionary repeats its words too, though less, and has no other text to choose.
    if len(sources) >= _ENOUGH_ROWS * (1 if len(texts) > 1 else len(set(sources)) or 1):
        raise MismatchError(
            f"{origin}: {_label(names, chosen[0].source)} hardly varies ({listing(sources, 3)}), so "
            f"it is not the source. Choose with --source_column and --target_column among: {listing(names)}."
        )
    return chosen


def _by_names(names: Sequence[str], reading: Reading, origin: str) -> list[Layout]:
    candidates = (_for_one(names, reading.toward(direction), origin) for direction in reading.directions)
    found = [layout for layout in candidates if layout]
    named = [each for each in found if _languages(each, names).count(None) == 0 and type(each) is Layout]
    if named and not reading.column_flags:
        return named
    return spread(found[0], names, reading, origin) if found else []


def spread(layout: Layout, names: Sequence[str], reading: Reading, origin: str) -> list[Layout]:
    """The layout of one direction, for each direction that its two columns feed."""
    if type(layout) is not Layout or len(reading.directions) == 1:
        return [dataclasses.replace(layout, reading=reading)]
    first, second = _languages(layout, names)
    spread_out = []
    for direction, reverse in reading.uses(first, second, origin):
        source, target = (layout.target, layout.source) if reverse else (layout.source, layout.target)
        spread_out.append(Layout(reading.toward(direction), source, target))
    return spread_out


def _languages(layout: Layout, names: Sequence[str]) -> list[str | None]:
    return [
        columns.parse_name(names[at]).language if at < len(names) else None for at in (layout.source, layout.target)
    ]


def _for_one(names: Sequence[str], reading: Reading, origin: str) -> Layout | None:
    if reading.column_flags:
        return _from_flags(names, reading, origin)
    if set(_PREPARED) <= set(names):
        source, target, source_lang, target_lang, whole_prompt = map(names.index, _PREPARED)
        context = names.index("context") if "context" in names else None
        return PreparedLayout(reading, source, target, source_lang, target_lang, whole_prompt, context)
    first, second = columns.by_language(names, reading, origin)
    if first is not None and second is not None:
        return Layout(reading, first, second)
    return _prompt_layout(names, reading) or _from_sides(names, first, second, reading, origin)


def missing_columns(names: Sequence[str], reading: Reading, origin: str) -> MismatchError:
    """The error that says why `choose` found no layout."""
    for flag in ("source_column", "target_column"):
        value = getattr(reading.config, flag)
        if value and columns.by_flag(names, value) is None:
            return MismatchError(f"{origin}: --{flag}={value} is none of its {len(names)} columns: {listing(names)}.")
    present = columns.named_languages(names)
    if len(present) >= 2 and not reading.column_flags:
        return reading.missing_language(origin, present)
    return MismatchError(
        f"{origin}: cannot find both a source ({reading.source_lang}) and a target ({reading.target_lang}) "
        f"among: {listing(names)}. Add what is missing, or choose with --source_column and --target_column."
    )


def names_prompts(names: Sequence[str]) -> bool:
    simple = set(map(columns.simplified, names))
    return bool(simple & set(_PROMPTS) and simple & set(_RESPONSES)) or {"id", "messages"} <= simple


def _from_flags(names: Sequence[str], reading: Reading, origin: str) -> Layout | None:
    source_flag, target_flag = reading.config.source_column, reading.config.target_column
    source = columns.by_flag(names, source_flag) if source_flag else None
    target = columns.by_flag(names, target_flag) if target_flag else None
    if (source_flag and source is None) or (target_flag and target is None):
        return None
    if source is None or target is None:
        free = [index for index in range(len(names)) if index not in (source, target)]
        others = [name if index in free else "" for index, name in enumerate(names)]
        found_source, found_target = columns.by_language(others, reading, origin)
        found = found_target if target is None else found_source
        if found is None:
            found = columns.by_side(others, "source" if source is None else "target", origin)
        if found is None and len(free) == 1:
            found = free[0]
        source, target = (found, target) if source is None else (source, found)
    if source is None or target is None:
        return None
    if source == target:
        raise MismatchError(f"--source_column and --target_column both mean column {source + 1} of {origin}.")
    kind = PromptLayout if columns.simplified(names[source]) in _PROMPTS else Layout
    return kind(reading, source, target)


def _prompt_layout(names: Sequence[str], reading: Reading) -> Layout | None:
    simple = [columns.simplified(name) for name in names]

    def find(*candidates: str) -> int | None:
        return next((simple.index(candidate) for candidate in candidates if candidate in simple), None)

    system = find("system", "systemprompt")
    if (chat := find(*_CHATS)) is not None:
        return PromptLayout(reading, chat, chat, system=system)
    prompt, response = find(*_PROMPTS), find(*_RESPONSES)
    if prompt is None or response is None:
        return None
    context = find(*_CONTEXTS, "source") if simple[response] == "target" else find(*_CONTEXTS)
    return PromptLayout(reading, prompt, response, context, system, find("history"))


def _from_sides(
    names: Sequence[str], source: int | None, target: int | None, reading: Reading, origin: str
) -> Layout | None:
    """The layout of columns named `source` and `target`, or a side and a language, as in `English, Translation`."""
    first, second = columns.by_side(names, "source", origin), columns.by_side(names, "target", origin)
    simple = [columns.simplified(name) for name in names]
    # Beside `text` or `English`, and a `translation` of it, a bare `source` says where the text came from.
    if first is not None and simple[first] == "source" and "translation" in simple:
        first = next(at for at in (source, simple.index("text") if "text" in simple else first) if at is not None)
    if first is None or second is None:
        known = source if source is not None else target
        if known is None or len(columns.named_languages(names)) > 1:
            first = next((index for index, name in enumerate(names) if columns.parse_name(name).generic), None)
        else:
            first, second = (known, second) if first is None else (first, known)
    if first is None or second is None or first == second:
        return None
    uses = reading.uses(columns.parse_name(names[first]).language, columns.parse_name(names[second]).language, origin)
    if not uses:
        return None
    labels = columns.language_column(names, "source"), columns.language_column(names, "target")
    if labels != (None, None):
        return LabelledLayout(reading, first, second, *labels)
    return Layout(reading, second, first) if uses[0].reverse else Layout(reading, first, second)


def _label(names: Sequence[str], index: int) -> str:
    name = names[index].strip() if index < len(names) else ""
    return f'"{name}"' if name else f"column {index + 1}"
