"""Manifests and settings files, which have a locale file's suffix and hold no messages."""

import collections
import re
from pathlib import PurePath

from gemma_keras.documents.files import File, MismatchError
from gemma_keras.documents.keyed import base
from gemma_keras.documents.keyed.base import KeyedFile
from gemma_keras.documents.keyed.fields import Field
from gemma_keras.errors import UserError
from gemma_keras.file_formats import Format
from gemma_keras.text import languages

_ALWAYS = re.compile(r"(?:_category_|composer|manifest|package|package-lock|tsconfig)\.json")
# In a folder of locales, these may be named after a part of the app.
_USUALLY = re.compile(
    r"""(?: .*/ )? (?:
      (?: angular | biome | bower | deno | devcontainer | firebase | lerna | nx | renovate | turbo | vercel
        | (?:appsettings|[jt]sconfig)(?:\.\w+)? ) \.jsonc?
    | (?: _config | action | appveyor | azure-pipelines | codecov | crowdin | dependabot | i18n-tasks | l10n | mkdocs
        | openapi | swagger | pnpm-[\w-]+ | pubspec | Chart | docker-compose(?:\.\w+)? | compose ) \.ya?ml
    | (?: (?:application|bootstrap)(?:-[\w-]+)? | log4j2? | gradle(?:-wrapper)? | maven-wrapper | local | logging
        | sonar-project | hibernate | pom ) \.properties
    | (?: \.github | \.circleci | \.vscode | [^/]+\.xcassets )/.*
    )""",
    re.VERBOSE,
)
# The keys that give away an extension's or a package's manifest, a workflow, a deployment and the like.
_TELLING_KEYS = (
    {"manifest_version"},
    {"compilerOptions"},
    {"devDependencies"},
    {"start_url", "icons"},
    {"jobs", "runs-on"},
    {"apiVersion", "kind", "metadata"},
    {"openapi", "paths"},
    {"swagger", "paths"},
    {"site_name", "markdown_extensions"},
)
_FOR_LOCALES = re.compile(r"(?i)_?locales?|i18n|l10n|lang|languages?|translations?|messages|strings|labels")
_BARE_WORD = re.compile(r"[a-z][a-z\d-]*|[A-Z]+")
_SETTING = re.compile(r"true|false|\$\{.*\}|[\d.]+|[a-z\d]\S*[\d.:/=@]\S*\w")


def refuse(file: File, form: Format) -> None:
    """Refuses a file in a keyed format that holds settings, to judge by its path and its values."""
    if form.flag == "php":
        base.kind_of(form).read(file)  # This refuses a program, which may lie among language files.
    if is_named_as_settings(file.name) or (not _is_among_locales(file.name) and _holds_settings(file, form)):
        cause = (
            f"{file.name} holds settings, and not messages, so a translation would break what reads it. "
            "If its values are all for people to read,"
        )
        raise MismatchError(
            f"{cause} pass --input_format={form.flag}.",
            without_flags=f"{cause} name it after its language, such as en{PurePath(file.name).suffix}.",
        )


def is_named_as_settings(name: str) -> bool:
    path = PurePath(name)
    is_usually = _USUALLY.fullmatch(path.as_posix()) and not any(map(_FOR_LOCALES.fullmatch, path.parts[-3:-1]))
    # In a language's folder, `composer.json` has the texts of the screen on which a post is written.
    is_a_screen = path.stem == "composer" and languages.recognise(path.parent.name)
    return bool(is_usually or (_ALWAYS.fullmatch(path.name) and not is_a_screen))


def _is_among_locales(name: str) -> bool:
    """Whether the file's name ends with a language, or its folder is one of locales."""
    path = PurePath(name)
    endings = (path.stem[found.end() :] for found in re.finditer(r"\A|[._-]", path.stem))
    return any(map(languages.recognise, endings)) or any(map(_FOR_LOCALES.fullmatch, path.parts[-3:-1]))


def _holds_settings(file: File, form: Format) -> bool:
    path = PurePath(file.name)
    is_likely_messages = (
        form.flag not in ("json", "yaml", "properties", "php")
        or languages.recognise(path.parent.name)
        or any(map(_FOR_LOCALES.fullmatch, re.split(r"[._-]", path.stem)))
    )
    try:
        parsed = base.kind_of(form).read(file)
    except UserError as error:
        if is_likely_messages or form.flag == "json":
            raise
        # Templates and programs have these suffixes too, and in a folder they are passed over.
        raise MismatchError(str(error), without_flags=error.without_flags) from None
    names = {field.name for field in parsed.root.walk()}
    if parsed.language:
        return False
    return any(keys <= names for keys in _TELLING_KEYS) or (not is_likely_messages and _is_mostly_settings(parsed))


def _is_mostly_settings(file: KeyedFile) -> bool:
    values = [field for field in file.root.walk() if field.children is None and not (field.is_fixed or field.is_null)]
    kinds = collections.Counter(map(_kind_of, values))
    # A list of words has only bare words too, but no number, truth value or path beside them.
    is_mixed = kinds["setting"] + kinds["not prose"] > 0
    return is_mixed and kinds["setting"] + kinds["bare word"] > max(2 * kinds["prose"], 1)


def _kind_of(field: Field) -> str:
    if field.text is not None and not base.is_prose(field):
        return "not prose"
    if field.text is None or _SETTING.fullmatch(field.text):
        return "setting"
    return "bare word" if _BARE_WORD.fullmatch(field.text) else "prose"
