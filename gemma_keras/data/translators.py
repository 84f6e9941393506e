"""Ready-made translators: the prompts that their makers trained them with, and how their models are known."""

import re
from typing import NamedTuple

import langcodes

from gemma_keras.text import languages


class Prompt(NamedTuple):
    """`prefix` and `suffix` name the languages as `--prefix` can. `chat` puts them inside Gemma's turns."""

    prefix: str
    suffix: str
    chat: bool = False
    bos: bool = True


_XIAOMI = "Translate this from {source_lang} to {target_lang}:\n{source_lang}: ", "\n{target_lang}:"
PROMPTS = {
    "translategemma": Prompt(
        "You are a professional {source_lang} ({source_lang_code}) to {target_lang} ({target_lang_code}) translator. "
        "Your goal is to accurately convey the meaning and nuances of the original {source_lang} text while adhering "
        "to {target_lang} grammar, vocabulary, and cultural sensitivities.\nProduce only the {target_lang} "
        "translation, without any additional explanations or commentary. Please translate the following "
        "{source_lang} text into {target_lang}:\n\n\n",
        "",
        chat=True,
    ),
    "milmmt": Prompt(*_XIAOMI, bos=False),
    "gemmax2": Prompt(*_XIAOMI),
}


def recognise(name: str) -> str | None:
    """The translator that a model's name stands for. Xiaomi's `Pretrain` checkpoints are plain language models."""
    name = re.sub(r"[-_ ]", "", name.lower())
    return None if "pretrain" in name else next((each for each in PROMPTS if each in name), None)


def language_name(translator: str, tag: str) -> str:
    """A language's name as the translator knows it: without its region, and not always CLDR's."""
    language = languages.primary(tag)
    if (translator, language) == ("milmmt", "zh"):
        traditional = langcodes.Language.get(tag).maximize().script == "Hant"
        return "Chinese (Traditional)" if traditional else "Chinese (Simplified)"
    if language == "fil" and translator != "translategemma":
        return "Tagalog"
    return "Bengali" if language == "bn" else languages.english_name(language)
