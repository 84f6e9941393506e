"""Template code in HTML: ERB and EJS, PHP, Jinja and Django, Liquid, Twig, Handlebars, Go, Blade, Vue and Angular."""

import re

from gemma_keras.documents.marked import Markup

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_DEEPEST_BRACES = 6


def _braces(depth: int) -> str:
    """A pattern for balanced braces. An end tag shows that a brace is prose, or a script's, and is never closed."""
    inner = f"|{_braces(depth - 1)}" if depth > 1 else ""
    return rf"\{{(?:{_STRING}|[^{{}}<]|<(?!/){inner})*+\}}"


def _between(opening: str, closing: str) -> str:
    return f"{opening}(?:(?!{opening}).)*?{closing}"


_COMMENTS = [
    _between("<%#", "%>"),
    _between(r"\{\{!--", r"--\}\}"),
    _between(r"\{\{--", r"--\}\}"),
    _between(r"\{\{(?:- )?/\*", r"\*/(?: -)?\}\}"),
    _between(r"\{\{!(?=\s)", r"\}\}"),
    # Not the count that opens a branch of an ICU plural.
    _between(r"\{#(?![^{}]*\}\s*(?:=\d+|one|two|few|many|other)\s*\{)", r"#\}"),
    _between(r"\{%-?\s*comment\b", r"endcomment\s*-?%\}"),
]
_CODE = [
    _between("<%", "%>"),
    # A file may end inside PHP.
    r"<\?(?:php\b|=|\s).*?(?:\?>|\Z)",
    _between(r"\{!!", r"!!\}"),
    rf"(?=\{{[{{%]){_braces(_DEEPEST_BRACES)}(?<=[%}}]\}})",
    rf"\${_braces(_DEEPEST_BRACES)}",
]
_PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)"
# The blocks of Angular and Blade.
_DIRECTIVES = [
    rf"(?:\}}\s*)?(?<![\w@])@(?:else if|[a-z]+)[ ]?(?:{_PARENTHESES}\s*\{{|\{{(?!\{{))",
    rf"(?<![\w@])@(?:(?:if|elseif|unless|for|foreach|forelse|while|switch|case) ?|[a-z]+){_PARENTHESES}",
    r"(?<![\w@])@(?:else|end[a-z]+)\b",
    r"(?m:^[ \t]*\}[ \t]*$)",
]
_TEMPLATE = re.compile(f"(?s)(?P<comment>{'|'.join(_COMMENTS)})|{'|'.join(_CODE + _DIRECTIVES)}")
_KEYWORD = r"(?:\}|(?:if|els(?:e|if|eif)|unless|for|foreach|while|switch|case|when|default|end\w*)\b)"
# Code that stands for words of its sentence. Any other may decide whether the text beside it is shown, or how often.
_VALUE = re.compile(
    rf"""(?sx) <%[=-] (?!\s*{_KEYWORD}) (?!.*(?:\bdo(?:\s*\|[^|]*\|)?|\{{)\s*-?%>)
    | <\?= | <\?(?:php)?\s++ (?!{_KEYWORD}|\$|.*[{{:]\s*\?>)
    | \{{%[-+]?\s* (?:(?:trans|translate|t)\s+['"]|(?:url|static|now|cycle|echo|firstof|link|post_url)\b)
    | \{{\{{ (?![-~]?\s*(?:[\#^/]|(?:if|else|end|range|with|define|block)(?:\s+[^\s|]|\s*[-~]?\}})))
    | \{{!! | \$\{{"""
)
_OPENING_BRACE = re.compile(r"\{(?=[{%#!]|\Z)|(?<=\$)\{")
# Angular's templates hold ICU messages, whose braces must stay.
_ICU_BRANCH = re.compile(
    r"(?:\}|(?:plural|select|selectordinal)\s*,(?:\s*offset:\s*\d+)?)\s*"
    r"(?:(?:zero|one|two|few|many|other|=\d+)\s*\{(?![%!{])|[\w-]+\s*\{\Z)"
)


def masked(text: str) -> str:
    """The text with its code blanked out, so that no quote or bracket in that is taken for HTML. Offsets stay."""

    def mask(found: re.Match[str]) -> str:
        is_name_or_value = text.endswith(("<", "</", "="), 0, found.start())
        return ("x" if is_name_or_value else " ") * len(found[0])

    return _TEMPLATE.sub(mask, text)


def holds_code(text: str) -> bool:
    return _TEMPLATE.search(text) is not None


def split(text: str) -> list[tuple[str, str, Markup | None]]:
    """Each text, the code after it, and what that code is in a sentence.

    Code that stands for no words is None: it ends the sentence, so that no word can move into another branch.
    """
    parts, done = [], 0
    for found in _TEMPLATE.finditer(text):
        code = Markup(found[0], spelling=found[0]) if _VALUE.match(found[0]) else None
        if found["comment"]:
            code = Markup(found[0], is_break=True)
        parts.append((text[done : found.start()], found[0], code))
        done = found.end()
    return [*parts, (text[done:], "", None)]


def escape(text: str) -> str:
    """Keeps braces in HTML text from opening code, also together with what follows the text."""
    branches = {found.end() - 1 for found in _ICU_BRANCH.finditer(text)}
    return _OPENING_BRACE.sub(lambda brace: "{" if brace.start() in branches else "&#123;", text)
