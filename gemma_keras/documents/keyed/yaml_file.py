"""Locale files in YAML: Rails's, whose one root key is their language, and those with no such key, as Symfony's."""

import functools
import re
from pathlib import PurePath

from gemma_keras.documents.files import MismatchError
from gemma_keras.documents.filling import other_source
from gemma_keras.documents.keyed import yaml_scalars, yaml_tree
from gemma_keras.documents.keyed.base import KeyedFile
from gemma_keras.documents.keyed.fields import Field
from gemma_keras.documents.syntax import PROSE, Syntax
from gemma_keras.text import languages
from gemma_keras.text.languages import Direction

_TAG = re.compile(r"(?P<language>[a-z]{2,3})(?:[-_][A-Za-z0-9]{2,8})*")
_TRUE_OR_FALSE_IN_RUBY = re.compile(r"(?i)yes|no|on|off")
_KEYS_OF_RAILS = [
    "date",
    "time",
    "datetime",
    "number",
    "support",
    "i18n",
    "errors",
    "helpers",
    "attributes",
    "activerecord",
    "activemodel",
]


class YamlFile(KeyedFile):
    comment = r"#[^\r\n]*"
    has_plural_keys = True
    # Unless it is given a language's rules, Rails asks for `one` in every language.
    lasting_forms = ("zero", "one")

    def parse(self) -> Field:
        top = yaml_tree.parse(self.text, self.name)
        roots = [field for field in top.children or () if self._is_language(field)]
        if not roots or roots != top.children:
            return top
        if len(roots) > 1:
            listed = ", ".join(str(root.name) for root in roots)
            raise MismatchError(f"{self.name} holds several languages: {listed}. Give each a file of its own.")
        [root] = roots
        self.language = str(root.name).removeprefix(":")
        for field in root.walk():
            if _TRUE_OR_FALSE_IN_RUBY.fullmatch(self.value_of(field)):
                field.text, field.is_code, field.left = None, True, "unquoted words that Ruby reads as true or false"
        return root

    def spelt(self, field: Field, text: str) -> str:
        old = self.value_of(field)
        scalar = yaml_scalars.scalar(text, old, in_brackets=field in self._in_brackets)
        return scalar if old else f" {scalar}"

    def syntax_of(self, texts: list[str]) -> Syntax:
        is_rails = self.language and any("%{" in text for text in texts)
        return PROSE if is_rails else PROSE.completed(texts)

    def may_be_the_frameworks(self, field: Field) -> bool:
        return self.language is not None and any(top in _KEYS_OF_RAILS for top in field.path[:1])

    def relabelled(self, direction: Direction) -> list[tuple[int, int, str]]:
        if self.language is None:
            return []
        if languages.primary(languages.normalise(self.language)) != languages.primary(direction.source_lang):
            raise other_source(
                f"{self.name} has {self.language} as its root key, and not {direction.source_lang}.", self.language
            )
        start = self.text.index(self.language, self.root.start)
        is_bare = start == self.root.start
        tag = yaml_scalars.scalar(direction.target_lang, "") if is_bare else direction.target_lang
        return [(start, start + len(self.language), tag)]

    @functools.cached_property
    def _in_brackets(self) -> set[Field]:
        return {child for group in self.root.walk() if group.separator for child in group.children or ()}

    def _is_language(self, field: Field) -> bool:
        """Many a word of three letters, such as `nav`, is some language's code, so the file's name must confirm it."""
        name = str(field.name).removeprefix(":")
        tag = _TAG.fullmatch(name)
        if not tag or not (field.children is not None or field.is_null) or not languages.parse(name):
            return False
        if len(tag["language"]) == 2:
            return True
        path = PurePath(self.name)
        is_in_a_languages_folder = languages.recognise(path.parent.name) is not None
        return path.stem.rpartition(".")[2] == name and not is_in_a_languages_folder
