"""The text around a source, and the token that ends a target."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, Self

from gemma_keras.config import PromptConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.text import languages
from gemma_keras.text.glossary import Term
from gemma_keras.text.memory import Match

# The tokens that open and close a turn: Gemma 4's, then those of Gemma 1 to 3.
_TURN_MARKERS = (("<|turn>", "<turn|>"), ("<start_of_turn>", "<end_of_turn>"))


def translation_prefix(target_lang: str) -> str:
    return f"Translate this into {languages.english_name(target_lang)}:\n"


def turn_markers(vocabulary: Vocabulary) -> tuple[str, str] | None:
    return next((pair for pair in _TURN_MARKERS if set(pair) <= vocabulary.special.keys()), None)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Template:
    """A prompt is `<bos>` and `opening + prefix + source + suffix + closing`; a target ends with `stop_token`.

    `opening` and `closing` hold the turn markers of the chat format, and are empty in the plain one. A prompt shows up
    to `matches` similar pairs before its source and, with `terms`, the source's glossary terms.
    """

    prefix: str
    suffix: str
    opening: str = ""
    closing: str = ""
    stop_token: str = "<eos>"
    source_lang: str = "en"
    target_lang: str = "fr"
    matches: int = 0
    terms: bool = False

    @classmethod
    def choose(cls, config: PromptConfig, vocabulary: Vocabulary, *, chat: bool, translation: bool = True) -> Self:
        """The template that the settings ask for. `chat` and `translation` decide where they are silent."""
        source_lang = languages.normalise(config.source_lang or "en")
        target_lang = languages.normalise(config.target_lang or "fr")
        prefix = config.prefix
        if prefix is None:
            prefix = translation_prefix(target_lang) if translation else ""
        plain = cls(
            prefix=prefix,
            suffix="\n" if config.suffix is None else config.suffix,
            source_lang=source_lang,
            target_lang=target_lang,
            matches=config.matches or 0,
            terms=bool(config.matches or config.glossary),
        )
        if plain.terms and not translation:
            raise UserError("--matches and --glossary are for translating, and this data holds whole prompts.")
        if "<bos>" in plain.prefix + plain.suffix:
            raise UserError("Every prompt already starts with <bos>. Take it out of --prefix and --suffix.")
        markers = turn_markers(vocabulary)
        # A template that spells out its own turns gets no second set of markers, and stops at the turn's end.
        if markers and markers[0] in plain.prefix + plain.suffix:
            return dataclasses.replace(plain, stop_token=markers[1])
        if config.template == "plain" or (config.template is None and not chat):
            return plain
        if not markers:
            raise UserError("This tokenizer has no turn markers, so it has no chat format. Pass --template=plain.")
        begin, end = markers
        return dataclasses.replace(
            plain,
            suffix=config.suffix or "",
            opening=f"{begin}user\n",
            closing=f"{end}\n{begin}model\n",
            stop_token=end,
        )

    def as_record(self) -> dict[str, Any]:
        """For JSON. A template with no matches or terms has just the fields of format version 1."""
        fields = dataclasses.asdict(self)
        return {name: value for name, value in fields.items() if value or name not in ("matches", "terms")}

    def render(self, source: str, matches: Sequence[Match] = (), terms: Sequence[Term] = ()) -> str:
        """The text between the prefix and the suffix. Matches and terms are laid out as translations already made.

        The best match and then the terms stand nearest to the source, where they count most.
        """
        shown = [*(match[:2] for match in reversed(matches)), *((term.source, term.targets[0]) for term in terms)]
        between = self.suffix if self.suffix and "<" not in self.suffix else "\n"  # A turn's markers are not text.
        return "".join(f"{left}{between}{right}\n\n" for left, right in shown) + source

    @property
    def translates(self) -> bool:
        """Whether the task is translating. With a prompt of the user's own, it may be summarising or anything else."""
        text = f"{self.prefix} {self.suffix}".casefold()
        names = " ".join([*languages.names(self.source_lang), *languages.names(self.target_lang)]).casefold()
        words = set(re.findall(r"\w+", re.sub("<[^<>]*>(user|model)?", " ", text))) - {"in", "into", "to", "from"}
        return self.terms or "translat" in text or (bool(words) and words <= set(re.findall(r"\w+", names)))

    @property
    def direction(self) -> languages.Direction:
        return languages.Direction(self.source_lang, self.target_lang)

    @property
    def style(self) -> str:
        return "chat" if self.opening else "plain"

    @property
    def names_language(self) -> bool:
        """Whether the prefix is the default one, which follows each pair's target language."""
        return self.prefix == translation_prefix(self.target_lang)

    def prefix_for(self, pair: Pair) -> str:
        if not self.names_language:
            return self.prefix
        if pair.whole_prompt:
            return ""
        return self.prefix if pair.target_lang in ("", self.target_lang) else translation_prefix(pair.target_lang)

    def contradiction(self, config: PromptConfig) -> str | None:
        """The first setting that asks for something else than this template, in words."""
        asked = {
            "source_lang": (config.source_lang and languages.normalise(config.source_lang), self.source_lang),
            "target_lang": (config.target_lang and languages.normalise(config.target_lang), self.target_lang),
            "prefix": (config.prefix, self.prefix),
            "suffix": (config.suffix, self.suffix),
            "template": (config.template, self.style),
            "matches": (config.matches, self.matches),
        }
        for name, (given, own) in asked.items():
            if given is not None and given != own:
                return f"--{name}={own!r}, not {given!r}. Leave --{name} out"
        return None

    def fill_in(self, config: PromptConfig, owner: str) -> PromptConfig:
        """The settings, with this template's choices where they are silent. A default prefix stays the default."""
        target_lang, style = languages.normalise(config.target_lang or self.target_lang), config.template or self.style
        own_prefix = None if self.names_language else self.prefix
        if config.prefix is None and own_prefix and target_lang != self.target_lang:
            raise UserError(
                f"{owner} was made with --prefix={own_prefix!r} for {self.target_lang}. "
                f"Pass a --prefix for {target_lang}."
            )
        return dataclasses.replace(
            config,
            source_lang=config.source_lang or self.source_lang,
            target_lang=target_lang,
            prefix=own_prefix if config.prefix is None else config.prefix,
            suffix=self.suffix if config.suffix is None and style == self.style else config.suffix,
            template=style,
            matches=self.matches if config.matches is None else config.matches,
        )

    def check(self, config: PromptConfig, owner: str) -> None:
        """Refuses settings that contradict this template, which `owner` was made with."""
        if contradiction := self.contradiction(config):
            raise UserError(f"{owner} was made with {contradiction}.")
