"""HTML pages that show users' text: the report and the review list."""

import re

import jinja2

from gemma_keras.text import writing

# Control characters are not valid HTML, and a lone surrogate cannot be written as UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def environment(package: str) -> jinja2.Environment:
    """For the package's `templates` folder. Every value is escaped."""
    made = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters.update(direction=writing.direction, html_lang=writing.html_lang, thousands="{:,}".format)
    return made


def writable(page: str) -> str:
    """The page with U+FFFD for each character that it cannot hold."""
    return _UNPRINTABLE.sub("\ufffd", page)
