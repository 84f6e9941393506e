"""Language tags and names, as people and tools write them."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import langcodes

from gemma_keras.config import PromptConfig
from gemma_keras.errors import UserError

_TAG = re.compile(r"[a-z]{2,3}(-[a-z0-9]{1,8})*", re.IGNORECASE)
_QUALIFIED_NAME = re.compile(r"(.+?)\s*(?:\((.+)\)|(?:,| [-–] )(.+))")
_POSIX_MODIFIERS = {"latin": "Latn", "cyrillic": "Cyrl"}
# Valid codes that, as a column's or a file's name, nearly always mean something else.
_EVERYDAY_WORDS = frozenset({"id", "in", "no", "nr", "to"})


class Direction(NamedTuple):
    """The languages to translate from and into, as tags or names."""

    source_lang: str = "en"
    target_lang: str = "fr"

    def __str__(self) -> str:
        return f"{self.source_lang}:{self.target_lang}"

    def normalised(self) -> "Direction":
        return Direction(normalise(self.source_lang), normalise(self.target_lang))


def parse_directions(text: str) -> tuple[Direction, ...]:
    """The directions in `en:fr,fr:en`."""
    entries = [entry.split(":") for entry in text.split(",")]
    if any(len(sides) != 2 for sides in entries):
        raise UserError(f"--directions takes SOURCE:TARGET with commas between, such as en:fr,fr:en; not {text!r}.")
    return tuple(dict.fromkeys(Direction(*sides).normalised() for sides in entries))


def only_direction(directions: Sequence[Direction]) -> Direction:
    if len(directions) > 1:
        raise UserError(
            f"Which direction: {', '.join(map(str, directions))}? Name it with --source_lang and --target_lang."
        )
    return directions[0]


def spell_directions(directions: Iterable[Direction]) -> str:
    return ",".join(map(str, directions))


def choose_directions(prompt: PromptConfig, own: Sequence[Direction] = (Direction(),)) -> tuple[Direction, ...]:
    """The directions that the settings ask for. A model's `own` fill in whatever they leave open."""
    if prompt.directions:
        return parse_directions(prompt.directions)
    sources, targets = _listed(prompt.source_lang), _listed(prompt.target_lang)
    named = [each for each in own if not sources or each.source_lang in sources]
    named = [each for each in named if not targets or each.target_lang in targets]
    has_sources = set(sources) <= {each.source_lang for each in named}
    has_targets = set(targets) <= {each.target_lang for each in named}
    if named and has_sources and has_targets:
        return tuple(named)
    sources = sources or [each.source_lang for each in own]
    targets = targets or [each.target_lang for each in own]
    found = tuple(dict.fromkeys(Direction(source, target) for source in sources for target in targets))
    return tuple(each for each in found if each.source_lang != each.target_lang) or found


def _listed(flag: str | None) -> list[str]:
    """The languages in `fr,de`. A name with a qualifier, such as `Portuguese, Brazil`, is one."""
    parts = flag.split(",") if flag else []
    qualified = len(parts) == 2 and not _TAG.fullmatch(parts[0].strip()) and parse(parts[0]) and not parse(parts[1])
    return [normalise(part) for part in ([",".join(parts)] if qualified else parts)]


@functools.lru_cache(maxsize=4096)
def normalise(tag_or_name: str) -> str:
    """The BCP 47 tag for `EN-US`, `eng_Latn`, `pt_BR`, `English` or `français`."""
    tag = parse(tag_or_name)
    if tag is None:
        raise UserError(f"Unknown language {tag_or_name!r}. Give a tag such as fr or pt-BR, or a name such as French.")
    return tag


@functools.cache
def english_name(tag_or_name: str) -> str:
    """`French` for `fr`, and `Portuguese (Brazil)` for `pt-BR`."""
    return langcodes.Language.get(normalise(tag_or_name)).display_name("en")


@functools.cache
def names(tag: str) -> tuple[str, str]:
    """`German` and `Deutsch` for `de-CH`."""
    language = langcodes.Language.get(primary(tag))
    return language.display_name("en"), language.autonym()


@functools.lru_cache(maxsize=4096)
def parse(label: str) -> str | None:
    """Like `normalise`, with None for what is no language."""
    label = unicodedata.normalize("NFKC", label).strip()
    if not 0 < len(label) <= 60:
        return None
    return _from_tag(label) or _from_name(label)


def recognise(label: str) -> str | None:
    """The language that a column or file is surely named after.

    Most words of three letters are some language's code (`pos`, `key`, `src`) and many words are a language's name
    (`Label`, `Even`), so this takes only languages with a two-letter code, and tags with a script.
    """
    tag = parse(label)
    if tag is None or label.lower() in _EVERYDAY_WORDS or (len(label) <= 3 and label.istitle()):
        return None
    first, *rest = re.split("[-_]", label)
    if len(first) == 3 and _from_tag(first):
        # Without `macro`, since `src` is a kind of Sardinian.
        return tag if len(langcodes.standardize_tag(first)) == 2 or (rest and len(rest[0]) == 4) else None
    return tag if len(primary(tag)) == 2 else None


def primary(tag: str) -> str:
    """The language without its script or region. Norwegian means Bokmål unless it says otherwise."""
    language = tag.partition("-")[0]
    return "no" if language == "nb" else language


@functools.lru_cache(maxsize=4096)
def fit(label: str, wanted: str) -> int:
    """How well a file's language serves for the tag `wanted`.

    3: the same. 2: its usual form (`fr-FR` for `fr`). 1: another form that `wanted` leaves open (`fr-CA` for `fr`).
    0: not at all (`fr-CA` for `fr-FR`).
    """
    tag = parse(label)
    if tag is None or primary(tag) != primary(wanted):
        return 0
    if tag == wanted:
        return 3
    found, asked = langcodes.Language.get(tag), langcodes.Language.get(wanted)
    if found.territory and asked.territory and found.territory != asked.territory:
        return 0
    full_found, full_asked = found.maximize(), asked.maximize()
    if full_found.script != full_asked.script:
        return 0 if "-" in tag and "-" in wanted else 1
    return 2 if full_found.territory == full_asked.territory else 1


@functools.cache
def script(tag: str) -> str | None:
    """The ISO 15924 code of the script that the tag names, or else of the language's usual one."""
    known = parse(tag)
    return langcodes.Language.get(known).maximize().script if known else None


def best_fits(labels: Iterable[str], wanted: str, other: str) -> list[int]:
    """The places of the labels that serve best for `wanted`, without those that serve better for the `other` side."""
    fits = [fit(label, wanted) if fit(label, wanted) >= fit(label, other) else 0 for label in labels]
    best = max(fits, default=0)
    return [place for place, value in enumerate(fits) if value == best and best > 0]


def _from_tag(label: str) -> str | None:
    label, _, modifier = label.partition("@")
    # mBART writes en_XX for "no region".
    label = re.sub(r"(?i)(-XX|\.utf-?8)$", "", label.replace("_", "-"))
    if not _TAG.fullmatch(label) or not langcodes.tag_is_valid(label):
        return None
    language = langcodes.Language.get(label)
    if language.language in (None, "mul", "zxx", "mis"):
        return None
    if modifier in _POSIX_MODIFIERS:
        language = language.update_dict({"script": _POSIX_MODIFIERS[modifier]})
    return langcodes.standardize_tag(language, macro=True)


def _from_name(name: str) -> str | None:
    if qualified := _QUALIFIED_NAME.fullmatch(name):
        base, qualifier = parse(qualified[1]), (qualified[2] or qualified[3]).strip()
        if base is None or fit(qualifier, base):
            return base and parse(qualifier)
        subtag = _code("territory", qualifier) or _code("script", qualifier) or qualifier
        return _from_tag(f"{base}-{subtag}") or _from_name(f"{qualifier} {qualified[1]}")
    code = _code("language", name) if len(name) > 3 or not name.isascii() else None
    return _from_tag(code) if code else None


def _code(kind: str, name: str) -> str | None:
    """Exact names only: the library's own look-up also takes `Germany` and `French fries` for languages."""
    from language_data.names import get_trie_value, normalize_name

    key = normalize_name(name)
    return next((get_trie_value(names, key) for names in _name_tables(kind) if key in names), None)


@functools.cache
def _name_tables(kind: str) -> list[Any]:
    """English names, then those in any language."""
    from language_data.names import load_trie
    from language_data.util import data_filename

    return [load_trie(data_filename(f"trie/{language}/name_to_{kind}.marisa")) for language in ("en", "und")]
