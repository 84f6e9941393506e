"""Codes: the spans that must reach a translation unchanged, such as tags, placeholders, URLs and inline code."""

import re
from collections import Counter
from typing import NamedTuple

from gemma_keras.text import icu

_PRINTF = r"% (?:\d+\$|\(\w+\)|<\w+>)? [-+\#0]* (?:\d+|\*)? (?:\.(?:\d+|\*))? (?:hh?|ll?|[zjtL])?"
_CODE = re.compile(
    rf"""
      (?P<text> %% | \\[`$] )                                       # escapes, so that %%d is not %d
    | (?P<verbatim> (?::[\w.+-]+)+:`[^`\n]+` | ``[^\n]+?`` | `[^`\n]+` | <!--[^<>]*--> )
    | (?P<link> !?\[ (?= (?:[^\[\]\n]|\[[^\[\]\n]*\]){{0,300}} \]\([^()\s] ) )
    | (?P<link_end> \]\( (?:[^()\s]|\([^()\s]*\))+ (?:\ "[^"\n]*")? \) )
    | (?P<tag> <(?P<name>/?[A-Za-z0-9][\w:.-]*) (?:\s+[\w:.@-]+\s*=(?:"[^"<]*"|[^<>"])*+)? \s*/?> )
    | (?P<url> \b(?:(?:https?|ftp)://|www\.) (?:[^\s<>"`()«»“”\u3000-\u9fff\uff00-\uffef]|\([^\s()]*\))+
               (?<![.,;:!?'’\]*]) )
    | (?P<entity> &(?:[A-Za-z][A-Za-z0-9]{{1,30}}|\#\d{{1,7}}|\#[xX][0-9A-Fa-f]{{1,6}}); )
    | (?P<placeholder>
          \{{\{{\{{?[^{{}}\n]{{1,80}}\}}\}}\}}? | \{{%[^{{}}\n]{{1,80}}%\}}                # {{{{ x }}}}  {{% x %}}
        | [$%\#]?\{{ (?:\ ?[$-]?\w[\w.\[\]-]*\ ?)? (?:![rsa])? (?::[^{{}}\s]*)?           # {{name}}  {{0:.1f}}  ${{x}}
          (?:,\ *(?:number|date|time|\d+)\b[^{{}}\n]*)? \}}                               # {{day, date, short}}
        | %[A-Za-z_]\w+%(?![\w%]) | %\#@\w+@                                              # %name%  %#@count@
        | (?<!\w)\$[A-Za-z_][A-Za-z0-9_]*\$? | \$\(\w+\)                                  # $NAME  $name$  $(NAME)
        | (?<![\d]){_PRINTF}[@diuoxXfFeEgGcspmr] | {_PRINTF}[@A-Za-z](?![A-Za-z])         # but not the % of 50%off
      )
    | (?P<number> (?<!\d)%L?[1-9](?!\d) )                           # Qt's %1, which is also 1% in Turkish
    """,
    re.VERBOSE,
)
_MAY_HOLD_CODES = re.compile(r"[<&%{$`]|://|\]\(|www\.")
# Each of these takes the next argument, so they cannot change places.
_TAKES_NEXT_ARGUMENT = re.compile(r"%[-+#\d*.]*(hh?|ll?|[zjtL])?[@diuoxXfFeEgGcspr]|\{(![rsa])?(:[^{}]*)?\}")
_POSITION = re.compile(r"(?<=^%)\d+\$")
# Ordinary text may come to hold one of these in translation.
_ALSO_TEXT = ("entity", "number")


class Code(NamedTuple):
    """`text` stands at `start`. `name` is what two codes share if they differ only in spacing or attributes.

    Attributes:
        kind: the name of its group in the pattern above, or `icu` for a part of a plural's or a select's skeleton.
        closed_at: for the opening half of a pair, the closing half's index among the text's codes.
    """

    text: str
    start: int
    kind: str
    name: str
    closed_at: int | None = None

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def keeps_order(self) -> bool:
        return _TAKES_NEXT_ARGUMENT.fullmatch(self.text) is not None


def find(text: str) -> list[Code]:
    """The text's codes in order. A tag that has no partner, or crosses another pair, stands alone."""
    if not _MAY_HOLD_CODES.search(text):
        return []
    codes = [Code(text[start:end], start, "icu", "".join(text[start:end].split())) for start, end in icu.skeleton(text)]
    for match in _CODE.finditer(blank(text, codes)):
        kind = next(group for group, value in match.groupdict().items() if value is not None)
        if kind != "text":
            name = f"<{match['name']}>" if kind == "tag" else "".join(match[0].split())
            codes.append(Code(match[0], match.start(), kind, name))
    codes.sort(key=lambda code: code.start)
    still_open: list[tuple[str, int]] = []
    for index, code in enumerate(codes):
        name = "link" if code.kind.startswith("link") else code.name.replace("/", "")
        if code.kind == "link_end" or code.text.startswith("</"):
            depths = [depth for depth, (opened, _) in enumerate(still_open) if opened == name]
            if depths:
                opening = still_open[depths[-1]][1]
                codes[opening] = codes[opening]._replace(closed_at=index)
                del still_open[depths[-1] :]
        elif code.kind == "link" or (code.kind == "tag" and not code.text.endswith("/>")):
            still_open.append((name, index))
    return codes


def blank(text: str, codes: list[Code]) -> str:
    """The text with each of these codes blanked out, and everything else in its place."""
    characters = list(text)
    for code in codes:
        characters[code.start : code.end] = "\0" * len(code.text)
    return "".join(characters)


def remove(text: str, codes: list[Code]) -> str:
    """The text without these codes. One between two spaces leaves one."""
    return re.sub(r"(?<![^ ])\0+ |\0+", "", blank(text, codes)).strip() if codes else text


def surplus(source: str, output: str) -> list[Code]:
    """The output's codes that the source lacks, or has less often."""
    own = find(source)
    left, extra = Counter(code.text for code in own), []
    harmless = {kind for kind in _ALSO_TEXT if kind == "entity" or all(code.kind != kind for code in own)}
    for code in find(output):
        left[code.text] -= 1
        if left[code.text] < 0 and code.kind not in harmless:
            extra.append(code)
    return extra


def are_kept(source: str, output: str) -> bool:
    """Whether the output holds the source's codes and no others: as often, as well nested, and in a valid order."""
    wanted, found = find(source), find(output)
    return (
        not surplus(source, output)
        and Counter(code.text for code in wanted) <= Counter(code.text for code in found)
        and _pairs(wanted) == _pairs(found)
        and [code.text for code in wanted if code.keeps_order] == [code.text for code in found if code.keeps_order]
    )


def lost(source: str, reference: str, output: str) -> list[str]:
    """The names of the codes that the source and the reference both hold more often than the output does."""
    wanted = Counter(code.name for code in find(source))
    if not wanted:
        return []
    positions = any(map(_POSITION.search, wanted))
    return list((wanted & _names(reference, positions)) - _names(output, positions))


def disagree(source: str, target: str) -> bool:
    """Whether a translation that a person made has other codes than its source, beyond what translating calls for."""
    if not (_MAY_HOLD_CODES.search(source) or _MAY_HOLD_CODES.search(target)):
        return False
    # A link may lead to the other language's page, and a language has its own plural forms.
    ours, theirs = (_names(text, False, but=(*_ALSO_TEXT, "url", "link_end", "icu")) for text in (source, target))
    return set(ours) != set(theirs) if icu.find(source) else ours != theirs


def _names(text: str, positions: bool, but: tuple[str, ...] = ()) -> Counter[str]:
    """Without `positions`, "%2$s %1$s" counts as the "%s %s" that a translator reordered."""
    return Counter(
        code.name if positions else _POSITION.sub("", code.name) for code in find(text) if code.kind not in but
    )


def _pairs(codes: list[Code]) -> Counter[tuple[str, str]]:
    return Counter((code.text, codes[code.closed_at].text) for code in codes if code.closed_at is not None)


def place(source: str, output: str) -> str:
    """The output's words with the source's codes among them, each about as far along as it is in the source.

    This is a last resort: the result is always well formed, but the codes may be on the wrong words.
    """
    wanted = find(source)
    words = re.sub(r"[<>{}\[\]%$&`\\#]|://|www\.", " ", remove(output, find(output))).split()
    before = [len(blank(source, wanted)[: code.start].replace("\0", "")) for code in wanted]
    total = max(len(source) - sum(len(code.text) for code in wanted), 1)
    parts, used = [], 0  # A \0 stands where no space belongs: on the inner side of a pair's halves.
    closing = {code.closed_at for code in wanted}
    for index, (code, passed) in enumerate(zip(wanted, before, strict=True)):
        upto = round(len(words) * passed / total)
        glued = index in closing and (upto > used or wanted[index - 1].kind in ("tag", "link"))
        parts += [*words[used:upto], "\0" * glued + code.text + "\0" * (code.closed_at is not None)]
        used = upto
    return re.sub(" ?\0+ ?", "", " ".join([*parts, *words[used:]]))
