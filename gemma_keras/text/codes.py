"""Codes: the spans that must reach a translation unchanged, such as tags, placeholders, URLs and inline code."""

import re
from collections import Counter
from typing import NamedTuple

from gemma_keras.text import icu

# Edges are judged in ASCII, since Chinese, Japanese and Thai put words right against a code.
_WORD = "A-Za-z0-9_"
_UNSPACED = "\u0e00-\u0eff\u3000-\u9fff\uac00-\ud7af\uff00-\uffef"
_GROUPING = r"(?:'(?=[\d.]*+[hlzjt]*+[diuf]\b))?"
_SPACE = "[ \u00a0\u202f]"
_PRINTF = (
    rf"% (?:\d+\$|\(\w+\)|<[{_WORD}]+>)? [-+\#0]*+ {_GROUPING} (?:\d++|\*)? (?:\.(?:\d++|\*))? (?:hh?|ll?|[zjtL])?"
)
# An opening half is BBCode only if its closing half follows, since "[sic]" and "[Enter]" look the same.
_BBCODE = r"""
    (?: \[(?P<label>[A-Za-z]\w{0,20}) (?:[=\ ][^\[\]\n]{1,500})? \] (?=(?s:.{0,2000}?)\[/(?P=label)\])
      | \[/[A-Za-z]\w{0,20}\] | \[(?:br|hr|lb|rb|\*)\] | \[(?i:color|size|font|url|quote|list|img)=[^\[\]\n]{1,500}\] )
"""
_CODE = re.compile(
    rf"""
      (?P<text> \\[`$] )
    | (?P<percent> %% )                                                                   # so that %%d is not %d
    | (?P<verbatim> (?::[\w.+-]{{1,40}}){{1,3}}:`[^`\n]+` | ``[^\n]+?`` | `[^`\n]+(?<!\s)` | <!--[^<>]*-->
        | \[(?P<whole>code|img|url)\][^\n]{{1,500}}?\[/(?P=whole)\]
        | \[(?:method|member|param|constant|enum|signal)\ [\w.@/]{{1,99}}\] )             # Godot's references
    | (?P<link> !?\[ (?= (?:[^\[\]\n]|\[[^\[\]\n]*\]){{0,300}} \]\([^()\s] ) )
    | (?P<link_end> \]\( (?:[^()\s]|\([^()\s]*\)){{1,4000}} (?:\ "[^"\n]*")? \) )
    | (?P<tag> {_BBCODE} | <(?P<name>/?[A-Za-z0-9][{_WORD}:.-]*)
               (?: (?:\s+[\w:.@-]+){{1,9}} \s*= (?:"[^"<]*"|[^<>"])*+ )? \s*/?> )
    | (?P<url> (?<![{_WORD}]) (?:(?:https?|ftp)://|www\.) (?:(?!\[/)[^\s<>"`()«»“”{_UNSPACED}]|\([^\s()]*\))+
               (?<![.,;:!?'’\]*]) )
    | (?P<entity> &(?:[A-Za-z][A-Za-z0-9]{{1,30}}|\#\d{{1,7}}|\#[xX][0-9A-Fa-f]{{1,6}}); )
    | (?P<placeholder>
          \{{\{{\{{?[^{{}}\n]{{1,80}}\}}\}}\}}? | \$\{{[^{{}}\n]{{1,80}}\}}                 # {{{{ x }}}}  ${{x}}
        | \{{%[^{{}}\n]{{1,80}}%\}} | <%[^<>\n]{{1,80}}%>                                 # {{% if x %}}  <%= x %>
        | <%(?:=|[-_\#]?\s)[^\n]{{1,1000}}?%> | \[X\d{{1,6}}X\]                             # <% if a > b %>  [X6X]
        | [%\#]?\{{ (?:{_SPACE}?[$-]?\w[\w.\[\]-]*{_SPACE}?)? (?:![rsa])? (?::[^{{}}\s]*)?  # {{name}}  {{0:.1f}}
          (?:,\ *(?:number|date|time|-?\d+)\b[^{{}}\n]*)? \}}                             # {{day, date, short}}
        | %[A-Za-z_][{_WORD}]+%(?![{_WORD}%]) | %(?:\d+\$)?\#@\w+@ | %<PRI\w+>            # %name%  %#@count@
        | \$t\([^()\n]{{1,80}}\) | @(?:\.[a-z]+)?:[{_WORD}.-]*[{_WORD}]                   # $t(key)  @:key
        | (?<![{_WORD}])\$[A-Za-z_][{_WORD}]*\$? | \$\(\w+\)                              # $NAME  $name$  $(NAME)
        | (?:(?<!\d)|(?<=%\d)) {_PRINTF} (?:[@diuoxXfFeEgGcspmr]|[A-Za-z](?![A-Za-z]))    # %s  %1$@  %Y
        | %[@sd](?![A-Za-z])                                                              # but not 50%off or 10%-a
      )
    | (?P<number> (?:(?<!\d)|(?<=%\d))%L?[1-9](?!\d) )                     # Qt's %1, which is also 1% in Turkish
    """,
    re.VERBOSE,
)
_MAY_HOLD_CODES = re.compile(r"[<&%{$`@\[]|://|\]\(|www\.")
# Each of these takes the next argument, so they cannot change places.
_TAKES_NEXT_ARGUMENT = re.compile(r"%#@\w+@|%[-+#'\d*.]*(hh?|ll?|[zjtL])?[@diuoxXfFeEgGcspr]|\{(![rsa])?(:[^{}]*)?\}")
_STATEMENT = re.compile(r"\{%|<%[^=]")
_POSITION = re.compile(r"(?<=^%)\d+\$")
_HALF_TAG = re.compile(rf"<(?:/|[A-Za-z])[{_WORD}:-]*")
_SCHEME = re.compile(r"^(\w+://)?(www\.)?")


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
        return bool(_TAKES_NEXT_ARGUMENT.fullmatch(self.text) or _STATEMENT.match(self.text))


def find(text: str) -> list[Code]:
    """The text's codes in order. A tag that has no partner, or crosses another pair, stands alone."""
    if not _MAY_HOLD_CODES.search(text):
        return []
    codes = [Code(text[start:end], start, "icu", "".join(text[start:end].split())) for start, end in icu.skeleton(text)]
    for match in _CODE.finditer(blank(text, codes)):
        kind = next(group for group, value in match.groupdict().items() if value is not None)
        if kind != "text":
            name = f"<{match['name']}>" if match["name"] else "".join(match[0].split())
            name = f"[{match['label']}]" if match["label"] else name
            codes.append(Code(match[0], match.start(), kind, name))
    codes.sort(key=lambda code: code.start)
    still_open: list[tuple[str, int]] = []
    open_names = Counter[str]()
    for index, code in enumerate(codes):
        name = "link" if code.kind.startswith("link") else code.name.replace("/", "")
        if code.kind == "link_end" or code.text.startswith(("</", "[/")):
            while open_names[name]:
                opened, opening = still_open.pop()
                open_names[opened] -= 1
                if opened == name:
                    codes[opening] = codes[opening]._replace(closed_at=index)
                    break
        elif code.kind == "link" or (code.kind == "tag" and not code.text.endswith("/>")):
            still_open.append((name, index))
            open_names[name] += 1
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


def parents(codes: list[Code]) -> list[int | None]:
    """For each code, the index of the opening half of the innermost pair around it."""
    around: list[int] = []
    found = []
    for index, code in enumerate(codes):
        if around and codes[around[-1]].closed_at == index:
            around.pop()
        found.append(around[-1] if around else None)
        if code.closed_at is not None:
            around.append(index)
    return found


def surplus(source: str, output: str) -> list[Code]:
    """The output's codes that the source lacks or has less often, and its unfinished copies of tags."""
    own = find(source)
    left, extra = Counter(code.text for code in own), []
    harmless = {"entity"} | ({"number"} - {code.kind for code in own})
    for code in _find_renumbered(output, own):
        left[code.text] -= 1
        # The source may give an address bare, as in "example.org".
        same_address = code.kind == "url" and code.text not in source and _SCHEME.sub("", code.text) in source
        if left[code.text] < 0 and code.kind not in harmless and not same_address:
            extra.append(code)
    if any(code.kind == "tag" and code.text[0] == "<" for code in own) and not _HALF_TAG.search(blank(source, own)):
        halves = _HALF_TAG.finditer(blank(output, find(output)))
        extra += [Code(half[0], half.start(), "tag", half[0]) for half in halves]
    return extra


def are_kept(source: str, output: str) -> bool:
    """Whether the output holds the source's codes and no others: as often, as well nested, and in a valid order."""
    wanted = find(source)
    found = _find_renumbered(output, wanted)
    return (
        not surplus(source, output)
        and Counter(code.text for code in wanted) <= Counter(code.text for code in found)
        and _nesting(wanted) <= _nesting(found)
        and [code.text for code in wanted if code.keeps_order] == [code.text for code in found if code.keeps_order]
    )


def are_lost(source: str, output: str) -> bool:
    """Whether the output would fail `are_kept` even with its invented codes taken out."""
    return not are_kept(source, remove(output, surplus(source, output)))


def _find_renumbered(output: str, wanted: list[Code]) -> list[Code]:
    """The output's codes. If it reorders a source's "%s %d" rightly, as "%2$d %1$s", those count as the source's."""
    found = find(output)
    bare = [code.text for code in wanted if _TAKES_NEXT_ARGUMENT.fullmatch(code.text)]
    numbered = [code.text for code in found if _POSITION.search(code.text)]
    renumbered = sorted(numbered) == sorted(f"%{number}${text[1:]}" for number, text in enumerate(bare, 1))
    if not renumbered or any(_POSITION.search(code.text) for code in wanted):
        return found
    texts = iter(bare)
    return [code._replace(text=next(texts)) if _POSITION.search(code.text) else code for code in found]


def lost(source: str, reference: str, output: str) -> list[str]:
    """The names of the codes that the source and the reference both hold more often than the output does."""
    wanted = _names(source, True, but=("percent",))
    if not wanted:
        return []
    positions = any(map(_POSITION.search, wanted))
    return list((wanted & _names(reference, positions)) - _names(output, positions))


def disagree(source: str, target: str) -> bool:
    """Whether a translation that a person made has other codes than its source, beyond what translating calls for."""
    if not (_MAY_HOLD_CODES.search(source) or _MAY_HOLD_CODES.search(target)):
        return False
    # A link may lead to the other language's page, and a language has its own plural forms.
    ours, theirs = (
        _names(text, False, but=("entity", "number", "percent", "url", "link_end", "icu")) for text in (source, target)
    )
    return set(ours) != set(theirs) if icu.find(source) else ours != theirs


def _names(text: str, positions: bool, but: tuple[str, ...] = ()) -> Counter[str]:
    """Without `positions`, "%2$s %1$s" counts as the "%s %s" that a translator reordered."""
    return Counter(
        code.name if positions else _POSITION.sub("", code.name) for code in find(text) if code.kind not in but
    )


def _nesting(codes: list[Code]) -> Counter[tuple[str, str]]:
    """Each opening code with the code that closes it, and with the opening code of the pair around it."""
    pairs = [(code, parent) for code, parent in zip(codes, parents(codes), strict=True) if code.closed_at is not None]
    closers = Counter((code.text, codes[code.closed_at or 0].text) for code, _ in pairs)
    return closers + Counter((code.text, codes[parent].text) for code, parent in pairs if parent is not None)


def with_signs_doubled(source: str, output: str, signs: str) -> str:
    """The output with each of these signs doubled outside its codes, as a format string escapes `%` or `{`.

    A source that has such a sign outside its codes follows rules unknown here, and its output is left alone.
    """
    if not signs or set(signs) & set(blank(source, find(source))):
        return output
    extra = {code.start for code in surplus(source, output)}
    visible = blank(output, [code for code in find(output) if code.start not in extra])
    characters = zip(output, visible, strict=True)
    return "".join(character * 2 if seen in signs else character for character, seen in characters)


def place(source: str, output: str) -> str:
    """The output's words with the source's codes among them, each about as far along as it is in the source.

    This is a last resort: the result is always well formed, but the codes may be on the wrong words.
    """
    words = remove(output, find(output))
    placed = _among(source, words.split())
    if are_kept(source, placed):
        return placed
    # Stray signs have joined into new codes, or swallowed ours.
    return _among(source, re.sub(r"[<>{}\[\]%$&`\\#]|://|www\.", " ", words).split())


def _among(source: str, words: list[str]) -> str:
    wanted = find(source)
    letters = max(len(source) - sum(len(code.text) for code in wanted), 1)
    closing = {code.closed_at for code in wanted}
    parts = []  # A \0 stands where no space belongs: on the inner side of a pair's halves.
    used = in_codes = 0
    for index, code in enumerate(wanted):
        upto = round(len(words) * (code.start - in_codes) / letters)
        glued = index in closing and (upto > used or wanted[index - 1].kind in ("tag", "link"))
        before = "\0" if glued else ""
        after = "" if code.closed_at is None else "\0"
        parts += [*words[used:upto], before + code.text + after]
        used = upto
        in_codes += len(code.text)
    return re.sub(" ?\0+ ?", "", " ".join([*parts, *words[used:]]))
