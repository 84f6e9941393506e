"""Messages that hold a plural's forms between bars, as in `no cups | one cup | {count} cups`."""

import re

from gemma_keras.documents import plurals
from gemma_keras.documents.syntax import BAR, INTERVAL, Syntax, is_plural
from gemma_keras.text import codes, counts, icu
from gemma_keras.text.counts import Form
from gemma_keras.text.languages import Direction

# Symfony lets a part begin with a name for it, which it does not show.
_NAME = re.compile(r"(?:zero|one|two|few|many|more|some|other):\s*")

# A form with the source's own text for it, or what stands between two forms.
Part = tuple[Form | str, str]


def of_source(text: str, syntax: Syntax, direction: Direction) -> list[Part] | None:
    """The parts of the target's message, or None if the text has no bars that count."""
    if not syntax.bars or "|" not in text or icu.find(text):
        return None
    cut = _cut(text, syntax)
    if len(cut) < 2 or (syntax.bars == "symfony" and " | " in text and not is_plural(text)):
        return None
    parts = [(before, Form(own, "other"), own) for before, own in cut]
    by_rule = [index for index, (before, _) in enumerate(cut) if not INTERVAL.search(before)]
    source_rule = plurals.of(direction.source_lang)
    has_forms = by_rule == list(range(len(cut) - source_rule.size, len(cut))) and by_rule[1:] and is_plural(text)
    if syntax.bars == "symfony" and has_forms:
        bar = _NAME.sub("", cut[-1][0])
        sources = {name: own for name, (_, own) in zip(source_rule.numbers(), cut[by_rule[0] :], strict=True)}
        wanted = plurals.of(direction.target_lang).numbers()
        forms = counts.forms(sources, direction.source_lang, wanted, find=syntax.find).values()
        befores = [before for before, _ in cut[by_rule[0] :]][: len(forms)]
        befores += [bar] * (len(forms) - len(befores))
        parts[by_rule[0] :] = [(each, form, sources[form.origin]) for each, form in zip(befores, forms, strict=True)]
    return [part for before, form, given in parts for part in ((before, ""), (form, given))]


def of_translation(text: str, syntax: Syntax) -> list[str]:
    return [own for _, own in _cut(text, syntax)]


def _cut(text: str, syntax: Syntax) -> list[tuple[str, str]]:
    """Each form's text, after what stands before it: a bar, an interval or a name, and white space."""
    visible = "".join(piece if isinstance(piece, str) else "\0" * len(piece.raw) for piece in syntax.marked(text))
    visible = codes.blank(visible, [code for code in codes.find(visible) if "|" in code.text])
    bars = list(BAR.finditer(visible))
    found, done = [], 0
    for start, end in zip([0, *(bar.end() for bar in bars)], [*(bar.start() for bar in bars), len(text)], strict=True):
        own = text[start:end].lstrip()
        if syntax.bars == "symfony" and (lead := INTERVAL.match(own) or _NAME.match(own)):
            own = own[lead.end() :].lstrip()
        found.append((text[done : end - len(own)], own.rstrip()))
        done = end - len(own) + len(own.rstrip())
    return found
