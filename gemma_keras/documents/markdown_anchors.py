"""Keeps links to a heading alive. A generator makes an anchor from a heading's words, so a translated heading is
given its source's anchor explicitly. No one way to write that is read by every generator, so the site's own is used.
"""

import collections
import itertools
import os
import re
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from html import unescape
from pathlib import Path
from typing import NamedTuple

import regex

from gemma_keras.documents.filling import spliced
from gemma_keras.documents.markdown_events import Parsed
from gemma_keras.documents.markdown_syntax import MASK, Construct

_OWN_ANCHOR = re.compile(r"(?<!\]\(\))\{[^{}]*#[^{}]*\}|\[\[[\w-]+\]\]\s*\Z|\[#[\w-]+\]|<!--\s*#")
# The anchors that a page sets by itself. What only looks like one in code is passed over.
_ID = re.compile(
    r"""(?ms)(?<!`)(`++).*?\1|<(?:\w++[^<>]*\sid|a\s+name)=["'](?P<id>[^"'\s]+)|^\((?P<target>[^()\s]+)\)="""
)
# In a heading's words, an icon, a note or a template stands between two masks. Only GitHub's rule takes its letters.
_UNSPOKEN = re.compile(f"{MASK}[^{MASK}]*{MASK}")
_LAST_ANCHOR = regex.compile(r"""(?r)<a id="[^"\s]+"><\/a>|[ ]\\?\{#[^{}\s]+\}|\([^()\s]+\)=\n|[ ]#[^{}\s]+""")
_NUMBER = re.compile(r"\A\(\d{10}-")
_HUGO_SETTINGS = ("hugo.toml", "hugo.yaml", "hugo.yml", "hugo.json", "config.toml", "config.yaml", "config/_default")
_VITEPRESS = re.compile(r"(?m)^(?:\[\[toc\]\]$|<<< |::: code-group)")
_DOCUSAURUS = re.compile(r"""(?m)^(?:import .* from ['"]@(?:theme|site)/|sidebar_(?:position|label):)""")


class Heading(NamedTuple):
    """`start` is where its markup begins. Any attributes stand between `words_end` and `end`."""

    start: int
    words_end: int
    end: int
    words: str
    level: str
    has_anchor: bool

    @property
    def has_attributes(self) -> bool:
        return self.words_end < self.end


def headings(parsed: Parsed, offset: int = 0) -> list[Heading]:
    """The headings of a body that begins `offset` characters into its file."""
    found, text = [], parsed.text
    first = None
    for index, event in enumerate(parsed.events):
        if event.kind == "Heading" and event.edge == "Start":
            first = index
        elif event.kind == "Heading" and first is not None and index > first + 1:
            opening, inside = parsed.events[first], parsed.events[first + 1 : index]
            end = max(each.end for each in inside)
            end += len("[]") if text.startswith("[]", end) else 0
            last = [each for each in parsed.hidden(opening.start, end) if each.end == end and text[each.start] == " "]
            words = "".join(_words(parsed, first + 1, index))
            has_anchor = bool(_OWN_ANCHOR.search(re.sub("`[^`]*`", "", text[opening.start : end])))
            start, words_end, level = opening.start, last[0].start if last else end, opening.value["level"]
            found.append(Heading(offset + start, offset + words_end, offset + end, words.strip(), level, has_anchor))
    return found


def _words(parsed: Parsed, first: int, last: int) -> Iterator[str]:
    """The words that a heading shows."""
    images = 0
    for event in parsed.events[first:last]:
        if event.kind == "Image":
            images += 1 if event.edge == "Start" else -1
        elif event.kind == "SoftBreak":
            yield " "
        elif event.kind == "FootnoteReference":
            yield MASK + event.value + MASK
        elif event.kind in ("Text", "Code", "InlineMath") and not images:
            masked = (each for each in parsed.hidden(event.start, event.end) if each.shown == MASK)
            shown = (_shown(each.construct, parsed.text[each.start : each.end]) for each in masked)
            for words in event.value.split(MASK):
                yield words + next(shown, "")


def _shown(construct: Construct, raw: str) -> str:
    """The words that a piece of a site's syntax adds to a heading."""
    match construct:
        case Construct.ELEMENT:
            return unescape(re.sub("<[^<>]*>", "", raw))
        case Construct.ROLE:
            return re.sub(r"\s*<[^<>]*>\Z", "", raw.partition("}")[2].strip("`"))
        case Construct.WORD if raw.startswith((":", "[^", "{{")):
            return MASK + raw + MASK
        case Construct.WORD if not raw.startswith("{"):
            return raw
    return ""


def _github(words: str) -> str:
    """Also the anchor of Hugo, Docusaurus, Astro and MyST."""
    return regex.sub(r"[^\pL\pM\p{Nd}\p{Nl}_ -]", "", words.lower()).replace(" ", "-")


def _ascii(words: str) -> str:
    return unicodedata.normalize("NFKD", words).encode("ascii", "ignore").decode().lower()


def _mkdocs(words: str) -> str:
    return re.sub(r"[-\s]+", "-", re.sub(r"[^\w\s-]", "", _ascii(_UNSPOKEN.sub("", words))).strip())


def _vitepress(words: str) -> str:
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", _UNSPOKEN.sub("", words))).lower()
    return re.sub(r"^\d", r"_\g<0>", re.sub(r"[\s!-/:-@\[-`{-~“”‘’]+", "-", bare).strip("-"))


def _docutils(words: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", _ascii(words)).lstrip("-0123456789").rstrip("-")


def _slugs(found: Iterable[Heading], slug_of: Callable[[str], str]) -> list[str]:
    """Each heading's automatic anchor, numbered where it has come before. Empty if it has none."""
    separator = "_" if slug_of is _mkdocs else "-"
    slugs, seen = [], collections.Counter[str]()
    for heading in found:
        slug = base = "" if heading.has_anchor else slug_of(heading.words)
        # MkDocs also numbers a heading that has no Latin letter, as in `_1`.
        while (slug in seen) if slug else (slug_of is _mkdocs and not heading.has_anchor):
            seen[base] += 1
            slug = f"{base}{separator}{seen[base]}"
        seen[slug] += 0
        slugs.append(slug)
    return slugs


class Site(NamedTuple):
    """The `generator` that builds a page, or none if it takes anchors in HTML, and the page's `path` in the site."""

    generator: str
    path: str

    @property
    def rules(self) -> tuple[Callable[[str], str], ...]:
        special = {"": (_github, _mkdocs, _vitepress), "myst": (_github, _docutils), "vitepress": (_vitepress,)}
        return special.get(self.generator, (_github,))

    def anchor(self, slug: str, *, in_list: bool = False) -> str:
        """`in_list` says that it joins attributes that the heading has already."""
        match self.generator:
            case "myst":
                # A label must be unique in the whole site. Sphinx leaves the number out of the anchor that it makes.
                number = f"{zlib.crc32(self.path.encode(errors='replace')):010}-" if _docutils(slug) == slug else ""
                return f"({number}{slug})=\n"
            case "hugo" | "vitepress":
                return f" #{slug}" if in_list else f" {{#{slug}}}"
            case "docusaurus":
                return f" \\{{#{slug}}}"
        return f'<a id="{slug}"></a>'

    def place(self, text: str, heading: Heading) -> int | None:
        """Where a heading's anchors go. None if the generator gives it none."""
        match self.generator:
            case "myst":
                # Sphinx makes no section of a heading in a quotation or a list.
                return heading.start if text[heading.start - 1 : heading.start] in "\n" else None
            case "hugo" | "vitepress" if heading.has_attributes:
                return heading.end - len("}")
            case "docusaurus":
                return None if heading.level == "H1" else heading.end
        return heading.words_end


def site_of(name: str, text: str, parsed: Parsed) -> Site:
    """Judges by the settings files in the folders above a page, or else by the page's own syntax."""
    path = Path(name).absolute()
    for folder in path.parents if os.path.isfile(name) else ():
        inside = path.relative_to(folder)
        if (folder / "conf.py").exists() or (folder / "_toc.yml").exists():
            return Site("myst", inside.as_posix())
        if inside.parts[0] == "content" and any((folder / settings).exists() for settings in _HUGO_SETTINGS):
            return Site("hugo", "")
        if folder != path.parent and any(folder.glob("docusaurus.config.*")):
            return Site("docusaurus", "")
        if (folder / ".vitepress").exists() and path.name != "README.md":
            return Site("vitepress", "")
        if (folder / "mkdocs.yml").exists():
            return Site("", "")
        if (folder / ".git").exists():
            break
    if "hugo" in parsed.generators or text.startswith("+++"):
        return Site("hugo", "")
    if _VITEPRESS.search(text):
        return Site("vitepress", "")
    if _DOCUSAURUS.search(text):
        return Site("docusaurus", "")
    return Site("myst" if "myst" in parsed.generators and not parsed.is_mdx else "", name)


class Anchors:
    """The anchors of a source's `headings`. `names` has those of each heading."""

    def __init__(self, site: Site, found: list[Heading]) -> None:
        self._site, self.headings = site, found
        self._slugs = [_slugs(found, rule) for rule in site.rules]
        self.names: list[list[str]] = [[] for _ in found]
        taken = {""}
        for slugs in self._slugs:
            for names, slug in zip(self.names, slugs, strict=True):
                if slug not in taken:
                    names.append(slug)
                    taken.add(slug)

    def added(self, text: str, found: list[Heading], sources: Mapping[int, int], kept: Collection[int] = ()) -> str:
        """A translation with anchors for the headings that need them.

        Args:
            sources: from a heading's index in `found` to that of its source.
            kept: the headings that get their anchors even if they do not need them.
        """
        slugs = [_slugs(found, rule) for rule in self._site.rules]
        taken = {each["id"] or each["target"] for each in _ID.finditer(text)}
        edits = []
        for own, source in sources.items():
            heading = found[own]
            same = [
                theirs[source] for ours, theirs in zip(slugs, self._slugs, strict=True) if ours[own] == theirs[source]
            ]
            if heading.has_anchor or (len(same) == len(slugs) and own not in kept):
                continue
            names = [name for name in self.names[source] if name not in taken]
            anchors = "".join(self._site.anchor(name, in_list=heading.has_attributes) for name in names)
            if (place := self._site.place(text, heading)) is not None:
                edits.append((place, place, anchors))
        return spliced(text, edits)

    def removed(self, text: str, found: list[Heading], names: Iterable[str]) -> tuple[str, set[int]]:
        """A translation without our anchors, today's or those of earlier `names`, and the headings that had some."""
        spellings = itertools.product(itertools.chain(names, *self.names), (False, True))
        anchors = {_NUMBER.sub("(", self._site.anchor(name, in_list=in_list)) for name, in_list in spellings}
        edits, had = [], set()
        for index, heading in enumerate(found):
            for end in {heading.start, heading.words_end, heading.end - len("}"), heading.end}:
                while (last := _LAST_ANCHOR.match(text, 0, end)) and _NUMBER.sub("(", last[0]) in anchors:
                    edits.append((last.start(), end, ""))
                    end = last.start()
                    had.add(index)
        return spliced(text, edits), had
