"""The text around a source, and the token that ends a target."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from gemma_keras.config import PromptConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.plausibility import look_translated
from gemma_keras.data import translators
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.text import languages
from gemma_keras.text.glossary import Term
from gemma_keras.text.languages import Direction, spell_directions
from gemma_keras.text.memory import Match

_VARIABLE = re.compile(r"\{((?:source|target)_lang)(_code)?\}")
_FIELDS_OF_VERSION_1 = 7
# The tokens that open and close a turn: Gemma 4's, then those of Gemma 1 to 3.
TURN_MARKERS = (("<|turn>", "<turn|>"), ("<start_of_turn>", "<end_of_turn>"))


def translation_prefix(target_lang: str) -> str:
    return f"Translate this into {languages.english_name(target_lang)}:\n"


def are_whole_prompts(pairs: Sequence[Pair]) -> bool:
    return bool(pairs) and all(pair.whole_prompt for pair in pairs)


def turn_markers(vocabulary: Vocabulary) -> tuple[str, str] | None:
    return next((pair for pair in TURN_MARKERS if set(pair) <= vocabulary.special.keys()), None)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Template:
    """A prompt is `<bos>` and `opening + prefix + source + suffix + closing`; a target ends with `stop_token`.

    The text is that of the first direction, and `toward` gives another's.

    Attributes:
        opening, closing: the turn markers of the chat format. They are empty in the plain one.
        matches: how many similar pairs a prompt shows before its source.
        terms: whether it shows the source's glossary terms.
        bos: False for a model that was trained with no `<bos>`.
        translator: the ready-made translator whose prompt this is.
        other_directions: those after the first, as `--directions` spells them.
        prefix_pattern, suffix_pattern: the text as it was given, where it names the languages by variables.
        translates: whether the task is translation. Codes, cutting, beam search and the checks on languages follow it.
        former_names: whether TranslateGemma's prompt names the languages as it did in format version 2.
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
    bos: bool = True
    translator: str = ""
    other_directions: str = ""
    prefix_pattern: str = ""
    suffix_pattern: str = ""
    translates: bool = True
    former_names: bool = False

    @classmethod
    def choose(cls, config: PromptConfig, vocabulary: Vocabulary, *, chat: bool) -> Self:
        """The template that the settings ask for. `chat` decides where they are silent."""
        translation = config.task != "other"
        first, *others = languages.choose_directions(config)
        chat = chat if config.template is None else config.template == "chat"
        usual = translators.Prompt(translation_prefix(first.target_lang), "" if chat else "\n", chat)
        if named := translators.PROMPTS.get(config.template or ""):
            usual = named if translation else named._replace(suffix="")
        default_prefix = usual.prefix if translation else ""
        prefix = default_prefix if config.prefix is None else config.prefix
        suffix = usual.suffix if config.suffix is None else config.suffix
        if "<bos>" in prefix + suffix:
            raise UserError("Every prompt already starts with <bos>. Take it out of --prefix and --suffix.")
        template = cls(
            prefix=prefix,
            suffix=suffix,
            **first._asdict(),
            matches=config.matches or 0,
            terms=bool(config.matches or config.glossary),
            bos=usual.bos,
            translator=str(config.template) if named else "",
            other_directions=spell_directions(others),
            prefix_pattern=prefix if _VARIABLE.search(prefix) else "",
            suffix_pattern=suffix if _VARIABLE.search(suffix) else "",
        ).toward(first)
        template._check_task(translation)
        template = dataclasses.replace(template, translates=template._asks_for_translation()).with_task(config.task)
        markers = turn_markers(vocabulary)
        # A template that spells out its own turns gets no second set of markers, and stops at the turn's end.
        if markers and markers[0] in prefix + suffix:
            ending = "\n" if config.suffix is None and not named else template.suffix
            return dataclasses.replace(template, suffix=ending, stop_token=markers[1])
        if not usual.chat:
            return template
        if not markers:
            raise UserError("This tokenizer has no turn markers, so it has no chat format. Pass --template=plain.")
        begin, end = markers
        return dataclasses.replace(template, opening=f"{begin}user\n", closing=f"{end}\n{begin}model\n", stop_token=end)

    def _check_task(self, translation: bool) -> None:
        if not translation and (self.terms or self.other_directions):
            flags = "--matches and --glossary" if self.terms else "Several directions"
            raise UserError(f"{flags} are for translating, and this task is another: whole prompts, or --task=other.")
        prompts = {(own.prefix, own.suffix): own.target_lang for own in map(self.toward, self.directions)}
        if set(prompts.values()) != {direction.target_lang for direction in self.directions}:
            raise UserError(
                "With several target languages, each prompt has to name its own. Put {target_lang} in --prefix."
            )

    @classmethod
    def from_record(cls, record: Mapping[str, Any], sample: Sequence[Pair] = ()) -> Self:
        """Format versions 1 and 2 do not record the task. It is then told by the prompt and a `sample` of the data."""
        template = cls(**record)
        if "translates" in record:
            return template
        template = template.in_version_2()
        return dataclasses.replace(template, translates=template._asks_for_translation()).for_data(sample)

    def in_version_2(self) -> Self:
        """The template as format version 2 worded it."""
        if self.translator != "translategemma":
            return self
        return dataclasses.replace(self, former_names=True).toward(self.direction)

    def as_record(self) -> dict[str, Any]:
        """For JSON."""
        former = {"former_names": True} if self.former_names else {}
        return self.prompt_record() | {"translates": self.translates} | former

    def prompt_record(self) -> dict[str, Any]:
        """The fields that shape the tokens. Those that format version 1 lacks are left out while they are unused."""
        later = dataclasses.fields(self)[_FIELDS_OF_VERSION_1:]
        unused = (field.name for field in later if getattr(self, field.name) == field.default)
        left_out = {"translates", "former_names", *unused}
        return {name: value for name, value in dataclasses.asdict(self).items() if name not in left_out}

    def with_task(self, task: str | None) -> Self:
        """The template for the task that `--task` names, if it names one."""
        return dataclasses.replace(self, translates=task == "translation") if task else self

    def for_data(self, sample: Sequence[Pair]) -> Self:
        """The template for the task that a sample of the training pairs shows."""
        if are_whole_prompts(sample):
            return self.with_task("other")
        if not self.translates and look_translated(list(map(self.with_languages, sample))):
            return self.with_task("translation")
        return self

    def render(self, source: str, matches: Sequence[Match] = (), terms: Sequence[Term] = ()) -> str:
        """The text between the prefix and the suffix. Matches and terms are laid out as translations already made.

        The best match and then the terms stand nearest to the source, where they count most.
        """
        shown = [(match.source, match.target) for match in reversed(matches)]
        shown += [(term.source, term.targets[0]) for term in terms]
        between = self.suffix if self.suffix and "<" not in self.suffix else "\n"  # A turn's markers are not text.
        return "".join(f"{left}{between}{right}\n\n" for left, right in shown) + source

    def _asks_for_translation(self) -> bool:
        """Whether the prompt alone shows that the task is translation."""
        text = f"{self.prefix} {self.suffix}".casefold()
        names = " ".join([*languages.names(self.source_lang), *languages.names(self.target_lang)]).casefold()
        words = set(re.findall(r"\w+", re.sub("<[^<>]*>(user|model)?", " ", text))) - {"in", "into", "to", "from"}
        return self.terms or "translat" in text or (bool(words) and words <= set(re.findall(r"\w+", names)))

    @property
    def direction(self) -> Direction:
        return Direction(self.source_lang, self.target_lang)

    @functools.cached_property
    def directions(self) -> tuple[Direction, ...]:
        return self.direction, *(languages.parse_directions(self.other_directions) if self.other_directions else ())

    @property
    def style(self) -> str:
        return self.translator or ("chat" if self.opening else "plain")

    @property
    def names_language(self) -> bool:
        """Whether the prompt follows each pair's languages, as the default one does."""
        return bool(self.prefix_pattern or self.suffix_pattern) or self.prefix == translation_prefix(self.target_lang)

    def direction_of(self, pair: Pair) -> Direction:
        """A pair's languages. Where it names none, they are those of the first direction."""
        return Direction(pair.source_lang or self.source_lang, pair.target_lang or self.target_lang).normalised()

    def with_languages(self, pair: Pair) -> Pair:
        return pair._replace(**self.direction_of(pair)._asdict())

    def serving(self, direction: Direction) -> Direction | None:
        """Its direction in these languages. One for `de` also serves `de-DE`, but not another script or region's."""

        def serves(own: str, asked: str) -> bool:
            return languages.fit(own, asked) > 0 and languages.script(own) == languages.script(asked)

        if direction in self.directions:
            return direction
        return next((own for own in self.directions if all(map(serves, own, direction))), None)

    def toward(self, direction: Direction) -> Self:
        """The template with its text in this direction's words."""

        def value(variable: re.Match[str]) -> str:
            tag = getattr(direction, variable[1])
            if not self.translator:
                return tag if variable[2] else languages.english_name(tag)
            names_of = translators.FORMER_TRANSLATEGEMMA if self.former_names else self.translator
            name, code = translators.language(names_of, tag)
            return code if variable[2] else name

        default = self.prefix == translation_prefix(self.target_lang)
        prefix = translation_prefix(direction.target_lang) if default else self.prefix
        return dataclasses.replace(
            self,
            **direction._asdict(),
            prefix=_VARIABLE.sub(value, self.prefix_pattern) or prefix,
            suffix=_VARIABLE.sub(value, self.suffix_pattern) or self.suffix,
        )

    def for_pair(self, pair: Pair) -> "Template":
        """The template that a pair is prompted with. A whole prompt gets none of the text that names languages."""
        return _for_pair(self, self.direction_of(pair), pair.whole_prompt)

    def contradiction(self, config: PromptConfig) -> str | None:
        """The first setting that asks for something else than this template, in words."""
        asked = languages.choose_directions(config, self.directions)
        if len(asked) == len(self.directions) == 1:
            compared = list(zip(Direction._fields, asked[0], self.direction, strict=True))
        else:
            compared = [("directions", spell_directions(sorted(asked)), spell_directions(sorted(self.directions)))]
        for name, given, own in compared:
            if given != own:
                return f"--{name}={own!r}, not {given!r}. Leave --{name} out"
        return self._other_prompt(config)

    def _other_prompt(self, config: PromptConfig) -> str | None:
        accepted = {
            "prefix": (self.prefix_pattern or self.prefix, self.prefix),
            "suffix": (self.suffix_pattern or self.suffix, self.suffix),
            "template": (self.style,),
            "matches": (self.matches,),
        }
        for name, own in accepted.items():
            if (given := getattr(config, name)) not in (None, *own):
                return f"--{name}={own[0]!r}, not {given!r}. Leave --{name} out"
        return None

    def fill_in(self, config: PromptConfig, owner: str) -> PromptConfig:
        """The settings, with this template's choices where they are silent. A default prefix stays the default."""
        directions, style = languages.choose_directions(config, self.directions), config.template or self.style
        default = self.translator or self.prefix == translation_prefix(self.target_lang)
        own_prefix = None if default else self.prefix_pattern or self.prefix
        others = {direction.target_lang for direction in directions} - {self.target_lang}
        if config.prefix is None and own_prefix and others and not self.names_language:
            raise UserError(
                f"{owner} was made with --prefix={own_prefix!r} for {self.target_lang}. "
                f"Pass a --prefix for {min(others)}."
            )
        own_suffix = self.suffix_pattern or self.suffix if style == self.style and not self.translator else None
        return dataclasses.replace(
            config,
            directions=spell_directions(directions),
            prefix=own_prefix if config.prefix is None else config.prefix,
            suffix=own_suffix if config.suffix is None else config.suffix,
            template=style,
            matches=self.matches if config.matches is None else config.matches,
        )

    def check(self, config: PromptConfig, owner: str) -> None:
        """Refuses settings that contradict this template, which `owner` was made with."""
        if contradiction := self.contradiction(config):
            raise UserError(f"{owner} was made with {contradiction}.")

    def directions_for(self, config: PromptConfig, owner: str) -> tuple[Direction, ...]:
        """The directions to translate in with `owner`, which was tuned with this template."""
        asked = languages.choose_directions(config, self.directions)
        untrained = [direction for direction in asked if direction not in self.directions]
        if self._other_prompt(config) or (untrained and not self.names_language):
            self.check(config, owner)
        unserved = [direction for direction in untrained if not self.serving(direction)]
        if unserved and not config.force:
            raise UserError(
                f"{owner} was trained on {spell_directions(self.directions)}, and not on {spell_directions(unserved)}. "
                "Choose one of its own directions or another model, or pass --force to try it anyway."
            )
        return asked


@functools.lru_cache(maxsize=1024)
def _for_pair(template: Template, direction: Direction, whole_prompt: bool) -> Template:
    if whole_prompt and template.names_language:
        suffix = "" if template.suffix_pattern else template.suffix
        return dataclasses.replace(template, prefix="", suffix=suffix, prefix_pattern="", suffix_pattern="")
    return template.toward(direction)
