"""A locale file as a tree of fields, each of which knows where it stands in the text."""

import dataclasses
import re
from collections.abc import Iterator

Path = tuple[str | int, ...]
_BEFORE_A_BLANK_LINE = re.compile(r"\n(?=\r?\n)")


@dataclasses.dataclass(eq=False)
class Field:
    """A key with its value, or an item of a list. The value is a string, a group of fields, or anything else.

    Attributes:
        name: its key, or its index in a list.
        start, end: where it stands, with its key.
        inside: the span of its value as the file spells it, or of a group's children.
        text: what a string says.
        is_fixed: it is a string that no user sees, such as a note for translators.
        is_null: it has no value yet.
        is_code: its value is an expression or an alias, which is never read or changed.
        left: why its text cannot be translated, as a plural phrase.
        separator: what stands between a group's children.
        is_block: each of a group's children begins a line.
        is_open: a translation may give this group children of its own.
        stays_with: the name of the sibling that it is a note on.
        refers_to: the field that an alias stands for.
    """

    name: str | int
    start: int
    end: int
    inside: tuple[int, int]
    text: str | None = None
    children: list["Field"] | None = None
    is_fixed: bool = False
    is_null: bool = False
    is_code: bool = False
    left: str = ""
    separator: str = ""
    is_block: bool = False
    is_open: bool = False
    stays_with: str | None = None
    refers_to: "Field | None" = None
    path: Path = ()
    line: int = 0

    @property
    def is_string(self) -> bool:
        """Whether it is a string of the app's, which may be prose or something like a path."""
        return self.text is not None and not self.is_fixed

    @property
    def context(self) -> str:
        return ".".join(map(str, self.path))

    def walk(self) -> Iterator["Field"]:
        """This field and all that are inside it, in the file's order."""
        yield self
        for child in self.children or ():
            yield from child.walk()

    def child(self, name: str) -> "Field | None":
        return next((each for each in reversed(self.children or ()) if each.name == name), None)

    def fix(self) -> None:
        """Marks every string in it as one that no user sees."""
        for each in self.walk():
            each.is_fixed = True


def lines_of(text: str, children: list[Field]) -> Field:
    """The root of a file whose fields stand one below the other. A heading above a blank line stays outside it."""
    if not children:
        end = len(text.rstrip())
        return Field("", end, end, (end, end), children=[], is_block=True)
    start = max((blank.end() for blank in _BEFORE_A_BLANK_LINE.finditer(text, 0, children[0].start)), default=0)
    return Field("", start, len(text), (start, len(text)), children=children, is_block=True)
