"""Spelling a text as a YAML scalar that readers of YAML 1.1 and 1.2 alike take for that text."""

import json
import re

# YAML 1.1 also ends a line at U+0085, U+2028 and U+2029.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_NOT_PLAIN = re.compile(r"""\A[-?:,\[\]{}#&*!|>'"%@`\s]|\A\.\.\.|:\s|\s#|[:\s]\Z|[\n\t]""")
_NO_STRING = re.compile(r"(?i)|y|n|yes|no|on|off|true|false|null|~|=|<<|[-+]?\.(?:inf|nan)|[-+.\d][-+\d_.,:a-fotxz ]*")
_SPECIAL_IN_BRACKETS = re.compile(r"[,\[\]{}?:]")
_BLOCK = re.compile(
    r"(?P<style>[|>])(?P<flags>[-+\d]*)(?P<comment>[^\r\n]*)(?:(?P<end>\r?\n)\s*?^(?P<indent> *)\S)?", re.M
)
_FOLDED_BREAK = re.compile(r"(?m)^[^ \t\n].*\n(?=\n*[^ \t\n])")


def scalar(text: str, old: str, *, in_brackets: bool = True) -> str:
    """`text` in the style of the scalar `old` if that style can hold it, and otherwise between double quotes.

    Pass `in_brackets=False` where the scalar is known to stand outside `[...]` and `{...}`.
    """
    is_printable = not _UNPRINTABLE.search(text)
    if block := _BLOCK.match(old):
        # An indentation that is stated, or that a space would deepen, cannot be read off the first line.
        is_plain_block = block["indent"] and not re.search(r"\d", block["flags"]) and not re.search(r"\A\s|\s\Z", text)
        if is_printable and is_plain_block and text:
            return _block(text, block)
        return _double_quoted(text if "-" in block["flags"] else f"{text}\n") + block["comment"]
    if old.startswith("'") and is_printable and "\n" not in text:
        return "'" + text.replace("'", "''") + "'"
    if not old.startswith(("'", '"')) and is_printable and _can_be_plain(text, in_brackets):
        return text
    return _double_quoted(text)


def _can_be_plain(text: str, in_brackets: bool) -> bool:
    return not (
        _NOT_PLAIN.search(text) or _NO_STRING.fullmatch(text) or (in_brackets and _SPECIAL_IN_BRACKETS.search(text))
    )


def _double_quoted(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04X}", json.dumps(text, ensure_ascii=False))


def _block(text: str, old: re.Match[str]) -> str:
    if old["style"] == ">":
        text = _FOLDED_BREAK.sub("\\g<0>\n", text)
    lines = [old["indent"] + line if line else "" for line in text.split("\n")]
    return old["end"].join([old["style"] + old["flags"] + old["comment"], *lines])
