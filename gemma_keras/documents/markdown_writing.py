"""A translated sentence as Markdown, escaped so that every generator shows the model's words as they are."""

import itertools
from collections.abc import Collection, Iterator
from html import unescape

import regex

from gemma_keras.documents.filling import unwrapped
from gemma_keras.documents.markdown_events import events
from gemma_keras.documents.marked import Marked, Markup

# The name of the halves of a MyST role, between which nothing can be escaped.
ROLE = "role"
PLACEHOLDER = regex.compile(r"\$?(?<!\{)\{[^\W_](?:[\w.]*[^\W_])?\}(?!\})")
EMPHASES = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "del"}
# After a backslash, MkDocs shows only these as themselves. Any other sign is written as an entity.
_TAKE_A_BACKSLASH = "\\*_{}[]()>#+-.!|"
_SPECIAL = regex.compile(
    f"(?<placeholder>{PLACEHOLDER.pattern}) | "
    r"""[\\`*\[\]<|{}] | (?<![\pL\pN])_ | _(?![\pL\pN]) | &(?=\#?\w+;|\w*\Z) | (?<!\S)\#(?=\#*\s*\Z)
    | \+(?=\+[\w"]) | (?<![\w=])=(?==[^\s=]) | \^(?=\^)          # keys, marked text and inserted text
    | (?<![\w:]):(?=[a-z])                                       # icons and directives
    | [~$]""",
    regex.VERBOSE,
)
_BLOCK_START = regex.compile(r"\A\s*(?:\d{1,9}\K[.)](?!\S)|\K(?:[#>+=:-]|%(?= )|([/!?^])(?=\1\1)|\((?=.*\)=\s*\Z)))")
_SCRIPT_START = regex.compile(r"\A\s*\K[ie](?=[mx]port\s)")
_LINE_START = regex.compile(r"(?r)\n[ \t>]*\Z")
_ENDS_ESCAPED = regex.compile(r"(?r)(?<!\\)(?:\\\\)*\\.\Z")
_IN_A_ROLE = str.maketrans("`<>|", "'‹›｜")


def written(text: Marked, placeholders: Collection[str] = (), *, mdx: bool = False) -> str:
    """The page's own `placeholders`, such as `{version}`, are not escaped, since a script may look for them.

    Where `*` would not be read as emphasis, as between a letter and a mark, tags are used.
    """
    text = list(_with_plain_roles(text))
    plain = _markup(text, placeholders, mdx)
    wanted = [piece.name for piece in text if isinstance(piece, Markup) and piece.name in EMPHASES]
    if not wanted or [event.kind for event in events(plain) if event.kind in EMPHASES] == wanted:
        return plain
    return _markup([_as_tag(piece) if isinstance(piece, Markup) else piece for piece in text], placeholders, mdx)


def unescaped(markup: str) -> str:
    """The text of Markdown that holds only words."""
    return unescape(regex.sub(r"\\(\W|_)", r"\1", markup))


def _with_plain_roles(text: Marked) -> Iterator[str | Markup]:
    """Each role as one code. It can hold neither markup nor escapes, so any code in it is moved behind it."""
    pieces = iter(text)
    for piece in pieces:
        if isinstance(piece, str) or piece.name != ROLE:
            yield piece
            continue
        words, codes, depth = "", list[Markup](), 1
        for inner in pieces:
            if isinstance(inner, str):
                words += inner
                continue
            codes.append(inner)
            if inner.name == ROLE:
                depth += 1 if inner.role == "open" else -1
            if not depth:
                break
        closing = codes.pop().raw
        title = unwrapped(words).translate(_IN_A_ROLE).strip() or closing.strip(" \n<>`")
        yield Markup(piece.raw + title + closing)
        yield from _with_plain_roles(codes)


def _as_tag(code: Markup) -> Markup:
    name = EMPHASES.get(str(code.name))
    if name is None:
        return code
    return code._replace(raw=f"</{name}>" + code.raw.lstrip("*_~") if code.role == "close" else f"<{name}>")


def _markup(text: Marked, placeholders: Collection[str], mdx: bool) -> str:
    whole = "".join(piece if isinstance(piece, str) else piece.raw for piece in text)
    # One of these alone opens nothing.
    lone = [sign for sign in "~$" if whole.count(sign) == 1]

    def escaped(found: regex.Match[str]) -> str:
        if found[0] in placeholders or found[0] in lone:
            return found[0]
        return regex.sub("[${}]", _escaped, found[0]) if found["placeholder"] else _escaped(found)

    parts: list[str] = []
    for is_words, group in itertools.groupby(text, key=lambda piece: isinstance(piece, str)):
        before = parts[-1] if parts else "\n"
        if not is_words:
            raw = "".join(code.raw for code in group if isinstance(code, Markup))
            # The two would make an image, or a role.
            if before[-1:] + raw[:1] in ("![", "}`") and not _ENDS_ESCAPED.search(before):
                parts[-1] = f"{before[:-1]}\\{before[-1]}"
            parts.append(raw)
            continue
        words = unwrapped("".join(map(str, group)))
        words = _SPECIAL.sub(escaped, words)
        if _LINE_START.search(before):
            words = _BLOCK_START.sub(_escaped, words)
            words = _SCRIPT_START.sub(_escaped, words) if mdx else words
        if before.endswith("]"):
            words = regex.sub(r"\A[(:]", _escaped, words)
        parts.append(words)
    return "".join(parts)


def _escaped(sign: regex.Match[str]) -> str:
    # No backslash stops Vue, Liquid or Jinja from running `{{ x }}` or `{% x %}`.
    if sign[0] == "{" and sign.string.startswith(("{", "%", "#"), sign.end()):
        return as_entity(sign)
    return "\\" + sign[0] if sign[0] in _TAKE_A_BACKSLASH else as_entity(sign)


def as_entity(character: regex.Match[str]) -> str:
    return {"<": "&lt;", "&": "&amp;", '"': "&quot;"}.get(character[0], f"&#{ord(character[0])};")
