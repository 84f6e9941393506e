"""Stand-ins for a model, for the tests of messages."""

import codecs
import re

from gemma_keras.text import codes, plural_categories
from tests.documents.samples import parse


def outside_codes(text, change):
    result, done = "", 0
    for code in codes.find(text):
        result, done = result + change(text[done : code.start]) + code.text, code.end
    return result + change(text[done:])


def careless(text):
    """Keeps the codes, and changes or drops all that it may."""
    return outside_codes(text, lambda words: codecs.encode(re.sub(r"[&_|$]", "", words), "rot13"))


def counting(language, *, ordinal=False):
    """A model that knows grammar: after each number it writes the number's category, as in "21 ONE"."""

    def with_category(number):
        return f"{number[0]} {plural_categories.category(number[0], language, ordinal=ordinal).upper()}"

    return lambda text: outside_codes(text, lambda words: re.sub(r"\d+(?:\.\d+)?", with_category, words))


def eliding(text):
    """Writes an apostrophe before each placeholder, as French does."""
    return re.sub(r"(?<= )(?=\{\w+\}|#|<x\d+/>)", "l'", text)


def filled(name, content, model, target_lang="fr", source_lang="en"):
    document = parse(name, content, (source_lang, target_lang))
    return document.filled([model(source) for source in document.sources]).decode()


def catalogue(*entries):
    """A template. An entry is a msgid, or its flags and then its msgid and its plural."""
    text = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n'
    for entry in entries:
        flags, msgid, *plural = ("", entry) if isinstance(entry, str) else entry
        text += f'\n{flags and f"#, {flags}"}\nmsgid "{msgid}"\n'
        text += f'msgid_plural "{plural[0]}"\nmsgstr[0] ""\nmsgstr[1] ""\n' if plural else 'msgstr ""\n'
    return text
