"""Filled messages, as gettext, FormatJS, vue-i18n and Java read them."""

import json
import shutil
import subprocess

import polib
import pytest

from tests.documents.stand_ins import careless, catalogue, counting, eliding, filled
from tests.peers import consumers

FORMAT_ICU = """
import {IntlMessageFormat} from 'intl-messageformat';
answer(given.values.map((values) => new IntlMessageFormat(given.message, given.language).format(values)));
"""
FORMAT_VUE = """
import {createCoreContext, translate, compile} from '@intlify/core-base';
const context = createCoreContext({locale: 'fr', messages: {fr: given}, messageCompiler: compile});
answer([0, 1, 5].map((count) => translate(context, 'lids', count)));
"""
FORMAT_JAVA = """
public class Format {
    public static void main(String[] patterns) {
        for (String pattern : patterns) {
            System.out.println(java.text.MessageFormat.format(pattern, "eau", 2));
        }
    }
}
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def formatted(message, language, values):
    return consumers.node(FORMAT_ICU, {"message": message, "language": language, "values": values})


@needs("msgfmt")
@pytest.mark.parametrize("language", ["fr", "ru", "ar", "ja", "sl"])
@pytest.mark.parametrize("model", [careless, lambda _: "100 % sans rien"], ids=["careless", "forgetful"])
def test_msgfmt_accepts_plurals_and_accelerators(language, model):
    entries = [("c-format", "One lid", "%d lids"), ("python-format", "A lid", "%(count)d lids"), "_Open", "Save _As"]

    def keeping_codes(text):
        return careless(text) if "%" in text else model(text)

    result = filled("a.pot", catalogue(*entries, ("c-format", "Poured %'d cups")), keeping_codes, language)
    command = ["msgfmt", "--check", "--check-accelerators=_", "--use-fuzzy", "-o", "-", "-"]
    done = subprocess.run(command, input=result.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("language", ["ru", "pl", "ar", "cs", "lt", "cy"])
def test_formatjs_picks_the_form_that_was_translated_for_each_number(language):
    source = "{who, select, me {{n, plural, one {# lid} other {# lids}}} other {None}}"
    message = json.loads(filled("a.json", json.dumps({"a": source}), counting(language), language))["a"]
    numbers = [0, 1, 2, 3, 6, 11, 21, 22, 100, 101, 1.5]
    categories = consumers.node(f"answer(given.map((n) => new Intl.PluralRules('{language}').select(n)))", numbers)
    shown = formatted(message, language, [{"who": "me", "n": number} for number in numbers])
    assert [text.split()[1].lower() for text in shown] == categories


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("Drop {a}", "Drop l'eau"),
        ("Don''t drop {a} or '{a}' {n, plural, one {#} other {of #}}", "Don't drop l'eau or l'{a} of l'2"),
        ("{n, selectordinal, one {the #st of {a}} other {the #th of {a}}}", "the 2th of l'eau"),
    ],
)
def test_formatjs_fills_a_placeholder_after_an_apostrophe(source, shown):
    message = json.loads(filled("a.json", json.dumps({"a": source}), eliding, "de"))["a"]
    assert [text.replace("’", "'") for text in formatted(message, "de", [{"a": "eau", "n": 2}])] == [shown]


def test_vue_i18n_picks_each_part_and_shows_a_models_signs():
    result = filled("a.json", '{"lids": "no lid | a lid | {count} lids"}', lambda text: f"{text} | a@b")
    assert consumers.node(FORMAT_VUE, json.loads(result)) == ["no lid | a@b", "a lid | a@b", "5 lids | a@b"]


@needs("java")
def test_java_fills_a_placeholder_after_an_apostrophe(tmp_path):
    sources = ["Drop {0}", "Don''t drop {0} or '{0}'", "Drop {1,choice,1#a lid|1<{1} lids of {0}}"]
    result = polib.pofile(filled("a.pot", catalogue(*(("java-format", each) for each in sources)), eliding))
    # Java reads its arguments in the locale's encoding.
    patterns = [entry.msgstr.replace("’", "^") for entry in result]
    (tmp_path / "Format.java").write_text(FORMAT_JAVA)
    done = subprocess.run(["java", tmp_path / "Format.java", *patterns], capture_output=True, text=True, check=True)
    assert done.stdout.replace("^", "'").splitlines() == [
        "Drop l'eau",
        "Don't drop l'eau or l'{0}",
        "Drop 2 lids of l'eau",
    ]
