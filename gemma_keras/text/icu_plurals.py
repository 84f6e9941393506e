"""An ICU message whose plurals have the target language's categories, each with a number for the model to see."""

import functools
from typing import NamedTuple

from gemma_keras.text import codes, counts, icu, plural_categories
from gemma_keras.text.codes import Code
from gemma_keras.text.counts import Count, Form
from gemma_keras.text.languages import Direction
from gemma_keras.text.plural_categories import CATEGORIES, WHOLE_NUMBERS, Numbers

# Each plural inside another multiplies the branches. One that would grow beyond this keeps those that it has.
_MOST_CHARACTERS = 100_000


class _Branch(NamedTuple):
    """`opening` is the selector with its brace."""

    opening: str
    inner: "Expanded"
    sample: Count | None = None

    @property
    def source(self) -> str:
        return self.sample.shown(self.inner.source, _codes_in_branch) if self.sample else self.inner.source


class Expanded:
    """`source` is the text to translate, and `restored` puts the placeholders back into its translation."""

    def __init__(self, text: str, direction: Direction) -> None:
        self._choices: list[list[_Branch]] = []
        self.source, done = "", 0
        for choice in icu.find(text):
            branches = _branches(text, choice, direction)
            self._choices.append(branches)
            self.source += text[done : choice.selectors[0].start()]
            self.source += "}".join(branch.opening + branch.source for branch in branches)
            _, done = choice.branches[-1]
        self.source += text[done:]

    @property
    def numbers(self) -> set[str]:
        """Those that stand for a count."""
        branches = [branch for choice in self._choices for branch in choice]
        own = {branch.sample.number for branch in branches if branch.sample}
        return own.union(*(branch.inner.numbers for branch in branches))

    def restored(self, translation: str) -> tuple[str, bool]:
        """The message, and whether each count's place in it is certain."""
        if not self._choices:
            return translation, True
        waiting = list(zip(map(_shape, icu.find(self.source)), self._choices, strict=False))
        result, done, is_certain = "", 0, True
        for choice in icu.find(translation):
            # A translation may have its choices in another order.
            own = next((each for each in waiting if _shape(choice) in each), None)
            if own is None:
                continue
            waiting.remove(own)
            _, branches = own
            for branch, (start, end) in zip(branches, choice.branches, strict=True):
                text, is_placed = translation[start:end], True
                if branch.sample:
                    text, is_placed = branch.sample.restored(text, branch.inner.source, _codes_in_branch)
                text, is_placed_inside = branch.inner.restored(text)
                result, done = result + translation[done:start] + text, end
                is_certain = is_certain and is_placed and is_placed_inside
        return result + translation[done:], is_certain and not waiting


def is_complete(message: str, language: str) -> bool:
    """Whether each plural, at any depth, has a branch for every small whole number."""
    for choice in icu.find(message):
        names = {selector[1] for selector in choice.selectors}
        needed = _needed(choice, language) if choice.kind == "plural" else {}
        if any(name not in names and numbers[0] in WHOLE_NUMBERS for name, numbers in needed.items()):
            return False
        if not all(is_complete(message[start:end], language) for start, end in choice.branches):
            return False
    return True


def _shape(choice: icu.Choice) -> tuple[str, ...]:
    return (choice.variable, choice.kind, *(selector[1] for selector in choice.selectors))


def _branches(text: str, choice: icu.Choice, direction: Direction) -> list[_Branch]:
    expanded = functools.cache(lambda inner: Expanded(inner, direction))
    texts = [text[start:end] for start, end in choice.branches]
    own = [_Branch(selector[0], expanded(each)) for selector, each in zip(choice.selectors, texts, strict=True)]
    by_name = {selector[1]: branch for selector, branch in zip(choice.selectors, own, strict=True)}
    is_too_long = sum(len(branch.inner.source) for branch in own) * len(CATEGORIES) > _MOST_CHARACTERS
    if not choice.counts or "other" not in by_name or len(by_name) < len(own) or is_too_long:
        return own
    forms = _forms(dict(zip(by_name, texts, strict=True)), choice, direction)
    # Flutter takes `zero` for 0 in any language.
    is_zero_exact = "zero" not in plural_categories.of(direction.source_lang)
    names = [name for name in by_name if name in forms or name not in CATEGORIES or (name == "zero" and is_zero_exact)]
    for name in (name for name in forms if name not in names):
        later = CATEGORIES[CATEGORIES.index(name) :]
        names.insert(next(index for index, each in enumerate(names) if each in later), name)
    branches = []
    for name in names:
        opening = by_name[name].opening if name in by_name else by_name["other"].opening.replace("other", name)
        if name in forms:
            inner, count = expanded(forms[name].text), forms[name].sample
            numbers = _needed(choice, direction.target_lang)[name]
            # The plurals inside it have taken numbers of their own.
            if count and inner.source != forms[name].text:
                count = counts.with_number(count, inner.source, (count.number, *numbers), _codes_in_branch)
            branches.append(_Branch(opening, inner, count))
        else:
            branches.append(by_name[name])
    return branches


def _forms(texts: dict[str, str], choice: icu.Choice, direction: Direction) -> dict[str, Form]:
    sources = {name: text for name, text in texts.items() if name in CATEGORIES}
    if "=1" in texts and not choice.offset and choice.kind == "plural":
        sources.setdefault("one", texts["=1"])
    # With an offset, the variable is another number than the one that picks the branch.
    spellings = (
        code.text
        for code in _codes_in_branch(sources["other"])
        if code.text == "#" or (not choice.offset and code.name.strip("{}").split(",")[0] == choice.variable)
        if code.kind == "placeholder"
    )
    # Angular gives every plural this variable, and its count some other placeholder.
    is_unknown = choice.variable.startswith("VAR_PLURAL")
    return counts.forms(
        sources,
        direction.source_lang,
        _needed(choice, direction.target_lang),
        count=None if is_unknown else Count(next(spellings, "#")),
        find=_codes_in_branch,
        ordinal=choice.kind == "selectordinal",
    )


def _needed(choice: icu.Choice, language: str) -> dict[str, Numbers]:
    """The language's categories, with those of their numbers that no branch such as `=0` takes."""
    names = [selector[1] for selector in choice.selectors]
    exact = {str(int(name[1:]) - choice.offset) for name in names if name[0] == "=" and name[1:10].isdecimal()}
    categories = plural_categories.of(language, ordinal=choice.kind == "selectordinal")
    left = {name: tuple(each for each in numbers if each not in exact) for name, numbers in categories.items()}
    return {name: left[name] or categories[name] for name in left if left[name] or name in names}


def _codes_in_branch(text: str) -> list[Code]:
    """With each `#` that is the branch's own count, and not that of a plural inside it."""
    found = codes.find(text)
    signs = (place for place, sign in enumerate(codes.blank(text, found)) if sign == "#")
    return sorted([*found, *(Code("#", place, "placeholder", "#") for place in signs)], key=lambda code: code.start)
