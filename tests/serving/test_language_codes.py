"""What `/languages` lists is what clients look for, and what is then served."""

import itertools
import random

import pytest

from gemma_keras.serving import language_codes
from gemma_keras.text import languages
from gemma_keras.text.languages import Direction

VARIANTS = (
    "zh zh-CN zh-SG zh-Hans zh-TW zh-HK zh-MO zh-Hant zh-Hant-HK zh-Hans-HK yue no nb nb-NO nn fil tl fil-PH pt pt-BR "
    "pt-PT sr sr-Latn sr-Cyrl sr-ME sr-Latn-RS sh uz-Cyrl pa-PK pa-Arab az-IR ku ckb es-419 en-GB ca-valencia iw"
)
CODES = [*VARIANTS.split(), *map("".join, itertools.product("abcdefghijklmnopqrstuvwxyz", repeat=2))]
TAGS = sorted(set(filter(None, map(languages.parse, CODES))))


def test_every_language_is_listed_and_all_that_is_listed_is_served_in_its_script():
    draw, variants = random.Random(0), [languages.normalise(code) for code in VARIANTS.split()]
    models = [[Direction("en", tag), Direction(tag, "en")] for tag in TAGS if tag != "en"]
    models += [[Direction(*draw.sample(sorted({"en", *variants}), 2)) for _ in range(4)] for _ in range(100)]
    for directions in models:
        listed = language_codes.listing(directions)
        codes = [each["code"] for each in listed]
        assert len(codes) == len(set(codes))
        served = set()
        for each in listed:
            for target in each["targets"]:
                chosen = language_codes.choose(directions, each["code"], target)
                assert target in codes
                assert languages.script(chosen.target_lang) == ("Hant" if target == "zt" else languages.script(target))
                served.add(chosen)
        assert served <= set(directions)
        assert len(directions) > 2 or served == set(directions)


@pytest.mark.parametrize(
    ("own", "listed"),
    [
        ("zh", "zh-Hans"),
        ("zh-TW", "zh-TW zh-Hant-TW zh-Hant zt"),
        ("zh-HK", "zh-HK zh-Hant-HK zh-Hant zt"),
        ("no", "no nb"),
        ("fil", "fil tl"),
        ("pt-BR", "pt-BR pt"),
        ("sr-Latn", "sr-Latn"),
    ],
)
def test_a_language_is_listed_under_the_codes_that_clients_look_for(own, listed):
    assert language_codes.listing([Direction("en", own)])[0]["targets"] == listed.split()


def test_the_page_is_told_each_languages_name_since_not_every_tag_is_listed(scripted_server):
    with scripted_server() as server:
        assert server.get("frontend/settings").json()["names"] == {"en": "English", "fr": "French"}


def test_only_weblates_own_trial_is_answered_in_a_language_that_is_not_served(scripted_server):
    with scripted_server(api_key="secret") as server:
        trial = {"q": ["test"], "target": "de", "api_key": "secret"}
        assert server.call("translate", **trial) == {"translatedText": ["Test"]}
        assert server.call("translate", **trial | {"q": "test"}) == {"translatedText": "Test"}
        server.call("translate", 403, **trial | {"api_key": "guess"})
        for change in ({"q": ["test", "Hi"]}, {"q": "tests"}, {"target": "es"}, {"source": "fr"}, {"details": 1}):
            assert "not supported" in server.call("translate", 400, **trial | change)["error"]
