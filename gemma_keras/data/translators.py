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

# TranslateGemma's prompt as format version 2 had it, with CLDR's names. A run that was tuned with it keeps it.
FORMER_TRANSLATEGEMMA = "translategemma, version 2"
_XIAOMI_NAMES = {"bn": "Bengali", "fil": "Tagalog"}
_NAMES = {
    "milmmt": _XIAOMI_NAMES,
    "gemmax2": _XIAOMI_NAMES,
    FORMER_TRANSLATEGEMMA: {"bn": "Bengali"},
    "translategemma": {
        "bn": "Bengali",
        "ff": "Fulah",
        "ht": "Haitian",
        "km": "Central Khmer",
        "mi": "Maori",
        "nb": "Norwegian Bokmål",
        "ny": "Chichewa",
        "or": "Oriya",
        "os": "Ossetian",
        "to": "Tonga",
    },
}


def recognise(name: str) -> str | None:
    """The translator that a model's name stands for. Xiaomi's `Pretrain` checkpoints are plain language models."""
    name = re.sub(r"[-_ ]", "", name.lower())
    return None if "pretrain" in name else next((each for each in PROMPTS if each in name), None)


def language(translator: str, tag: str) -> tuple[str, str]:
    """A language's name and tag as the translator knows them. The name has no region, and is not always CLDR's."""
    primary = languages.primary(tag)
    if (translator, primary) == ("milmmt", "zh"):
        traditional = langcodes.Language.get(tag).maximize().script == "Hant"
        return "Chinese (Traditional)" if traditional else "Chinese (Simplified)", tag
    if (translator, tag) == ("translategemma", "fil"):  # Its table has `fil-PH` and `tl`, which we spell `fil`.
        return "Tagalog", "tl"
    return _NAMES[translator].get(tag.partition("-")[0]) or languages.english_name(primary), tag
