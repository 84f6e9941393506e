"""The conventions that hold in an app's messages, beyond the codes that any text may have."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from gemma_keras.documents import accelerators
from gemma_keras.documents.marked import Marked, Markup
from gemma_keras.text import codes, icu
from gemma_keras.text.codes import Code

# A file's syntax is worked out from this many of its messages.
_SAMPLE = 5000
_COLON_NAME = re.compile(r"(?<![A-Za-z0-9:@]):[A-Za-z]\w*+(?!:[\w`])", re.ASCII)
_DOLLAR = re.compile(r"\$[A-Za-z0-9_@]+\$|\$\$+|\$[1-9]")
_PRICE = re.compile(r"\$(?:\d\d|0|\d[.,]\d|\d ?(?:/|[kKM]\b|(?:per|a|an|off|each|million|billion)\b))")
_COUNT = re.compile(r"\{ ?(?:n|count) ?\}|:count\b|%count%|%\{smart_count\}")
_IRREGULAR = {"child": "children", "person": "people", "is": "are", "has": "have", "was": "were", "this": "these"}
_ONE_NAME = re.compile(r"(?<![{%$#])\{ ?\w+ ?(?:\}|, *(?:number|date|time)\b)")
_JAVA_ARGUMENT = re.compile(r"\{\d+[,}]")
# Two apostrophes that stand alone may be just that, in a file that only looks like ICU's or Java's.
_QUOTED = re.compile(r"(?P<quoted>(?<![\w}'])''(?![\w{'])|'[{}](?:[^']|'')*+')|''")
_NAME_IN_QUOTES = re.compile(r"'\{\w+\}'")
_JAVA_CHOICE = re.compile(r"(\{\d+ *, *choice *, *[^#<≤{}|]+[#<≤])((?:[^{}]|\{[^{}]*\})*)\}")
_JAVA_LIMIT = re.compile(r"(\|[^#<≤{}|]+[#<≤])")
# vue-i18n's literals and linked messages, as in {'@'} and @:(a.b).
_VUE = re.compile(r"\{ ?'(?:[^'\\]|\\.)*' ?\}|@(?:\.[a-z]+)?:(?:\([^()\n]+\)|\{[^{}\n]+\})")
_REST = re.compile(
    r"""
      ``.+?``
    | (?P<opening> (?::[\w.+-]+){1,3}:` | (?<![\w`])` ) (?P<text> [^`<>]*[^`<>\s] ) (?P<closing> \s+<[^`<>]+>`_{0,2} )
    | (?P<role> :(?:guilabel|menuselection|dfn|emphasis|strong):` ) (?P<label> [^`&]+ ) `
    | (?P<code> (?::[\w.+-]+){1,3}:`[^`]+` | (?<![\w`])`[^`]+`_{0,2} | \[[\w\#*.-]+\]_(?!\w)
              | (?<![\w|])\|[^\s|](?:[^|\n]*[^\s|])?\|_{0,2}(?!\w) | (?<![\w.-])[^\W_]+(?:[.-][^\W_]+)*__?(?![\w*]) )
    """,
    re.VERBOSE,
)
# Markdown's and reStructuredText's bold, which SwiftUI and many web apps show.
_BOLD = re.compile(r"(?<![A-Za-z0-9*])\*\*[^\s*](?:[^*\n]*[^\s*])?\*\*(?![A-Za-z0-9*])")
_SIGN_OF_REST = re.compile(r":[a-z]+:`[^`]+`|>`_")

BAR = re.compile(r"\|{4}|(?<!\|)\|(?!\|)")
# Symfony's and Laravel's {0}, {1,2}, [2,*] and ]1,Inf[.
INTERVAL = re.compile(r"\s*(?:\{\s*-?\d[\d.,\s*-]*\}|[\[\]]\s*(?:-?Inf|\*|-?[\d.]+)\s*(?:,\s*[-+\w.*]+\s*)?[\[\]])")


class Syntax(NamedTuple):
    """The default is plain prose.

    Attributes:
        colon_names: `:name` is a placeholder, as in Laravel.
        dollars: `$1` and `$NAME$` are, as in a browser extension.
        bars: a bar parts a plural's forms. vue-i18n has the same parts in every language. Symfony and Laravel have a
            part for each of the language's forms, or for each interval.
        quoting: an apostrophe quotes. In ICU only one before a brace does, and in Java's MessageFormat every one.
        accelerator: the sign before the letter that is a label's key, `&` or `_`.
        rest: the text is reStructuredText, as in Sphinx's catalogues.
    """

    colon_names: bool = False
    dollars: bool = False
    bars: Literal["", "vue", "symfony"] = ""
    quoting: Literal["", "icu", "java"] = ""
    accelerator: str = ""
    rest: bool = False

    def completed(self, messages: Iterable[str]) -> "Syntax":
        """With the conventions that a file's messages show. What is set already comes from the format, and stays."""
        texts = list(itertools.islice(messages, _SAMPLE))
        colon_names = self.colon_names or _is_usual(_COLON_NAME, texts, beside="[{%]")
        bars = self.bars
        plurals = [text for text in texts if "|" in text and is_plural(text)]
        if plurals and not bars and self.quoting != "java":
            is_php = any(INTERVAL.match(text) or "%count%" in text or "||||" in text for text in plurals)
            # An emoji's name, such as `:tada:`, looks like Laravel's placeholder.
            is_laravel = colon_names and not any(map(_ONE_NAME.search, plurals))
            bars = "symfony" if is_php or is_laravel else "vue"
        has_names = not bars and _is_usual(_ONE_NAME, texts, beside=r"\{\{|%")
        return Syntax(
            colon_names,
            self.dollars or _has_dollar_arguments(texts),
            bars,
            self.quoting or ("icu" if has_names or any(map(icu.find, texts)) else ""),
            self.accelerator or accelerators.sign_in(texts),
            self.rest or any(map(_SIGN_OF_REST.search, texts)),
        )

    def of_message(self, text: str) -> "Syntax":
        """Java passes only a message with arguments through MessageFormat. An ICU choice is ICU's in any file."""
        if icu.find(text):
            return self._replace(quoting="icu", bars="")
        if self.quoting == "java" and not (_JAVA_ARGUMENT.search(text) or re.search(r"\w''\w", text)):
            return self._replace(quoting="")
        return self

    def marked(self, text: str) -> Marked:
        """The text with a code for each piece of this syntax that `codes.find` does not know."""
        pieces: list[str | Markup] = []
        done = 0
        for start, end, found in sorted(self._pieces(text), key=lambda each: each[:2]):
            if start >= done:
                pieces += [text[done:start], *found]
                done = end
        return [piece for piece in (*pieces, text[done:]) if piece]

    def find(self, text: str) -> list[Code]:
        """What `codes.find` finds, and this syntax's placeholders."""
        own = [Code(name[0], name.start(), "placeholder", name[0]) for name in self._names(text)]
        return sorted([*own, *codes.find(codes.blank(text, own) if own else text)], key=lambda code: code.start)

    def _names(self, text: str) -> Iterator[re.Match[str]]:
        if self.colon_names and ":" in text:
            yield from _COLON_NAME.finditer(codes.blank(text, codes.find(text)))
        if self.dollars:
            yield from _DOLLAR.finditer(_without(text, r"\{\{"))

    def _pieces(self, text: str) -> Iterator[tuple[int, int, Marked]]:
        for name in self._names(text):
            yield *name.span(), [_placeholder(name[0])]
        for found in _JAVA_CHOICE.finditer(text) if self.quoting == "java" else ():
            yield *found.span(), list(_as_select(found))
        for found in _VUE.finditer(text) if self.bars == "vue" or self.quoting == "icu" else ():
            yield *found.span(), [_code(found[0])]
        for found in _QUOTED.finditer(text) if self.quoting else ():
            # Most files with '{name}' are not ICU's, and show the name's value in quotes.
            is_a_name = self.quoting == "icu" and _NAME_IN_QUOTES.fullmatch(found[0]) and not icu.find(text)
            if found["quoted"] and not is_a_name:
                yield *found.span(), [_code(found[0])]
        for number, found in enumerate(_BOLD.finditer(codes.blank(text, codes.find(text))) if "**" in text else ()):
            half = Markup("**", "open", ("**", number), ("**", "**"))
            yield found.start(), found.start() + 2, [half]
            yield found.end() - 2, found.end(), [half._replace(role="close")]
        for found in _REST.finditer(text) if self.rest else ():
            if found["text"] or found["label"]:
                opening, closing = found["opening"] or found["role"], found["closing"] or "`"
                half = Markup(opening, "open", found.start(), (opening, closing))
                yield *found.span(), [half, found["text"] or found["label"], half._replace(raw=closing, role="close")]
            elif found["code"] and [code.text for code in codes.find(found[0])] != [found[0]]:
                yield *found.span(), [_code(found[0])]


PROSE = Syntax()


def is_plural(text: str) -> bool:
    """Whether bars part the text into a plural's forms, and not into the parts of a title, as in "Home | Shop"."""
    parts = [part.strip() for part in BAR.split(codes.blank(text, [c for c in codes.find(text) if "|" in c.text]))]
    if len(parts) < 2 or not all(parts) or icu.find(text) or _JAVA_CHOICE.search(text):
        return False
    if any(map(INTERVAL.match, parts)) and INTERVAL.match(parts[0]) and not re.fullmatch(r"(\{\d\}\W*)+", text):
        return all(map(INTERVAL.match, parts)) or bool(_COUNT.search(text))
    singular, plural = (re.findall(r"\w+", part.lower()) for part in parts[-2:])
    is_inflected = any(
        form in plural
        for word in singular
        for form in (f"{word}s", f"{word}es", f"{word[:-1]}ies", _IRREGULAR.get(word))
    )
    return is_inflected or bool(_COUNT.search(parts[-1]))


def _is_usual(placeholder: re.Pattern[str], texts: list[str], *, beside: str) -> bool:
    """Whether a hundredth of the texts have this placeholder, and half as many as have a rival one.

    A rival is a code whose beginning matches `beside`.
    """
    ours = [text for text in texts if placeholder.search(text) and placeholder.search(_without(text, beside))]
    if len(ours) < max(len(texts) / 100, 1):
        return False
    return 2 * len(ours) >= sum(_without(text, beside) != text for text in texts)


def _without(text: str, beginning: str) -> str:
    """The text with its codes that begin so, and its addresses, blanked out."""
    return codes.blank(
        text, [code for code in codes.find(text) if re.match(beginning, code.text) or code.kind == "url"]
    )


def _has_dollar_arguments(texts: list[str]) -> bool:
    """Prices are told from arguments in that they do not count up from $1 in each text."""
    with_dollars = [text for text in texts if "$" in text]
    numbered = list(filter(None, (set(re.findall(r"\$(\d)", text)) for text in with_dollars)))
    if any(map(_PRICE.search, with_dollars)) or not all("1" in each for each in numbered):
        return False
    return sum(map(len, numbered)) > 1 or any(re.search(r"\$[A-Z_]+\$", text) for text in with_dollars)


def _as_select(choice: re.Match[str]) -> Iterator[str | Markup]:
    """Java's `{0,choice,0#no files|1#one file}` spelt as an ICU select, whose branches are translated one by one."""
    name = f"c{choice.start()}"
    yield Markup(choice[1], name=name, spelling=f"{{{name}, select, {name}_0 {{")
    for index, part in enumerate(_JAVA_LIMIT.split(choice[2])):
        yield Markup(part, name=(name, index), spelling=f"}} {name}_{index} {{") if index % 2 else part
    yield Markup("}", name=(name, -1), spelling="} }")


def _placeholder(raw: str) -> Markup:
    name = raw.strip(":$")
    return Markup(raw, name=raw, spelling=f"{{{name}}}" if name else "")


def _code(raw: str) -> Markup:
    return Markup(raw, name=raw)
