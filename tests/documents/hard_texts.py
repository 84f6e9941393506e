"""Locale files with every spelling that their format has for a value, and seeded texts that are hard to spell."""

import plistlib
import random

from tests.documents.samples import catalogue, parse

PIECES = [
    *[
        "no",
        "Yes",
        "null",
        "~",
        "1.0",
        "0x1F",
        "1_000",
        "12:30",
        "2001-01-01",
        "a: b",
        "a:",
        " #x",
        "#x",
        "*x",
        "&x",
        "!",
    ],
    *["- ", "? ", "---", "|", ">", "=", "<<", ":a", "[", "]", "{", "}", ",", "@", "`", "'", "''", '"', "\\", "\\u00e9"],
    *[
        "$a",
        "{$",
        "?>",
        "]]>",
        "<",
        "&amp;",
        "/*",
        "//",
        ";",
        "%",
        "\n",
        "\n\n",
        "\n ",
        "\r",
        "\t",
        "  ",
        "\x85",
        "\u2028",
    ],
    *["\x7f", "\ufeff", "\u00a0", "é", "Ж", "😀", "cat"],
]
# Each file has eight texts.
FILES = {
    "en.yml": (
        "a: One # note\nb: 'Two'\nc: &c \"Three\"\nd: | # note\n  Four\n  four\n\ne: >-\n    Five\n    five\n"
        "f: [Six, {g: Seven}]\nh:\n- !!str Eight\n  eight\n"
    ),
    "en.properties": "a=One\nb : Two\nc Three\n\\ d=Fo\\\n  ur\n#x\\\ne=\\u0046ive\nf\\:=Six\\\\\n  g\t=Seven\nh=Eight",
    "en.php": (
        "<?php\ndeclare(strict_types=1);\nreturn array('a' => 'One', 'b' => \"Tw\\x6f\", # x\n"
        "'c' => ['Three', \"Four\", 'It\\'s five'], 7 => \"Six\\n\\u{e9}\", 'Seven', /* ] */ 'd' => 'Eight',);\n?>\n"
    ),
    "en.stringsdict": plistlib.dumps(
        {key: {"NSStringLocalizedFormatKey": f"Word {key}"} for key in "abcdefgh"}
    ).decode(),
    "en.strings": (
        '"a"="One"; b = Two;\n/* "x" */ "c" = "Th\\U0072ee";\n"Four";\n"e" = "Fi\nve";f="Six";g="Seven";h="Eight";'
    ),
    "en.resx": "<root>"
    + "".join(f'<data name="{key}"><value>Word &#38; {key}</value></data>' for key in "abcdefg")
    + '<data name="h"><value><![CDATA[Eight]]></value></data></root>',
    "en.jsonc": '// x\n{"a": ["One", "Two", "Few", "F\\u006fur",], /* "y" */ "b": ["Five", "Six", "Ten", "Eight"],}',
    "en.xcstrings": catalogue([f"Word {key}" for key in "abcdefgh"]),
}


def filled(name, seeds):
    """For each seed, eight texts and the file that has them."""
    document = parse(name, FILES[name])
    for seed in range(seeds):
        rng = random.Random(seed)
        texts = ["".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 3, 6]))).strip() or "a" for _ in range(8)]
        yield texts, document.filled(texts)


def strings_in(value):
    """The strings of a parsed file in order, without the line end that a block of YAML adds."""
    if isinstance(value, dict | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in strings_in(each)]
    return [value.removesuffix("\n") if isinstance(value, str) else value]
