import pytest

from gemma_keras.evaluation.faults import find_faults
from gemma_keras.text.codes import lost as lost_placeholders
from gemma_keras.text.numerals import lost_numbers

SOURCE = "The children walked to the old market with their grandmother this morning."
REFERENCE = "Les enfants sont allés au vieux marché avec leur grand-mère ce matin."
GERMAN = "Die Kinder sind heute Morgen mit ihrer Großmutter zum alten Markt gegangen und haben Äpfel gekauft."


def faults(output, source=SOURCE, reference=REFERENCE, *, cut_off=False, target_lang="fr", translation=True):
    found = find_faults(source, reference, output, cut_off=cut_off, target_lang=target_lang, translation=translation)
    return {fault.kind.value for fault in found}


def test_empty():
    assert faults(" \t", "Take 3 of %s.", "Prends 3 de %s.") == {"empty"}
    assert faults("", cut_off=True) == {"empty", "cut_off"}
    assert faults(".") == set()
    assert faults("", "Um.", "") == set()


def test_cut_off_is_the_decoders_word_not_a_guess_from_the_text():
    assert faults(REFERENCE, cut_off=True) == {"cut_off"}
    assert faults("Les enfants sont allés au") == set()


def test_copied():
    assert faults(SOURCE) == {"copied"}
    assert faults(SOURCE.upper().rstrip(".")) == {"copied"}
    assert faults(f"{SOURCE} {REFERENCE}") == {"copied"}
    assert faults("Stop!", "Stop!", "Arrête !") == {"copied"}
    assert faults("Paris.", "Paris.", "Paris !") == set()
    assert faults("Stop, arrête !", "Stop!", "Arrête !") == set()
    assert faults("?", "?", "Quoi ?") == set()


@pytest.mark.parametrize(
    "output",
    [
        "Les enfants sont allés au marché au marché au marché",
        " ".join([REFERENCE] * 3),
        "Les enfants" + "!" * 30,
        "子供たちは市場へ市場へ市場へ市場へ",
    ],
)
def test_looping(output):
    assert "looping" in faults(output)


def test_repeats_that_are_not_loops():
    assert faults("Les enfants sont allés très très très tôt au marché.") == set()
    assert faults("Les enfants ------------------------------ au marché.") == set()
    chant = "Jamais, jamais, jamais, jamais, jamais !"
    assert faults(chant, "Never, never, never, never, never!", "Plus jamais !") == set()
    assert faults(chant, "Never!", "Plus jamais !") == {"looping"}
    assert faults("Jamais, " * 20, "Never, never, never, never, never!", chant) == {"looping"}


def test_wrong_language():
    assert faults(GERMAN) == {"wrong_language"}
    assert faults(GERMAN, reference="Wir wissen leider nicht, wohin sie gestern Abend fahren wollten.") == set()
    assert faults("Les enfants sont allés ce matin au Camden Market avec leur grand-mère.") == set()


def test_a_detector_is_not_believed_about_an_output_close_to_the_reference(monkeypatch):
    monkeypatch.setattr(
        "gemma_keras.evaluation.faults.wrong_language", lambda text, expected: None if text == REFERENCE else "en"
    )
    assert faults(REFERENCE.replace("vieux ", "")) == set()
    assert faults("Ils y vont tôt.") == {"wrong_language"}


def test_a_response_is_not_judged_as_a_translation():
    source, reference = "Add 12 and 30 for {name}, and show your working.", "{name}: 12 + 30 = 42"
    assert faults(GERMAN, source, reference, translation=False) == {"lost_placeholders"}
    assert faults(source, source, reference, translation=False) == set()
    assert faults(source, source, reference) == {"copied"}
    assert faults("{name} : 42", source, reference) == {"lost_numbers"}


@pytest.mark.parametrize(
    ("source", "reference", "language", "good", "bad", "lost"),
    [
        ("It costs 1,000.5 now", "Ça coûte 1 000,5", "fr", "1\u202f000,50 €", "10 005 €", "1,000.5"),
        ("It costs 1,000.5 now", "1.000,5", "de", "1’000.5", "1.000", "1,000.5"),
        ("It weighs 1.5 kg", "1,5 kg", "fr", "1.5 kg", "15 kg", "1.5"),
        ("100,000 people", "1,00,000 लोग", "hi", "१००००० लोग", "१०००० लोग", "100,000"),
        ("In 1984, 2.5 m", "عام ١٩٨٤، ٢٫٥ م", "ar", "عام 1984، 2.5 م", "عام ١٩٤٨، ٢٫٥ م", "1984"),
        ("25,000 yen", "２５，０００円", "ja", "2万5000円", "2万円", "25,000"),
        ("I have 3 cats", "猫が3匹いる", "ja", "猫が三匹いる", "猫が五匹いる", "3"),
        ("I have 21 cats", "J'ai 21 chats", "fr", "J'ai vingt et un chats", "J'ai vingt chats", "21"),
        ("The 2nd of 7", "Le 2e sur 7", "fr", "Le deuxième sur 7", "Le deuxième sur 17", "7"),
        ("7 days", "7 jours", "fr", "Sept jours", "En septembre", "7"),
        ("At 10.30", "À 10h30", "fr", "À 10:30", "À 10 h", "10.30"),
        ("On 05/12/2020", "Le 5.12.2020", "de", "Am 5. 12. 2020", "Am 5.12.2002", "2020"),
        ("At 2:30", "À 2 h 30", "fr", "À quatorze heures trente", "À 15 h 30", "2"),
        ("At 8:00 pm", "À 8:00", "fr", "À 20 heures", "À 9 heures", "8"),
        ("2 cats", "2 chats", "fr", "deux chats", "14 chats", "2"),
        ("3 cats", "3 koty", "pl", "Trzy koty", "Dwa koty", "3"),
        ("5 boats", "5 gaal", "wo", "5 gaal", "5,000 gaal", "5"),
    ],
)
def test_lost_numbers(source, reference, language, good, bad, lost):
    assert lost_numbers(source, reference, good, language) == []
    assert lost_numbers(source, reference, bad, language) == [lost]


def test_numbers_that_the_reference_does_not_keep_are_not_asked_for():
    assert lost_numbers("12 eggs", "Une douzaine d'œufs", "Une douzaine", "fr") == []
    assert lost_numbers("10 miles", "16 km", "16 km", "fr") == []
    assert lost_numbers("Open %1$s", "Ouvrir %1$s", "Ouvrir", "fr") == []


@pytest.mark.parametrize(
    "name", ["%s", "%1$@", "%(user)s", "%.2f", "%lld", "{name}", "{0:.1f}", "{{x}}", "${x}", "<b>"]
)
def test_lost_placeholders(name):
    source, reference = f"Hello {name}!", f"Bonjour {name} !"
    assert lost_placeholders(source, reference, f"{name}, salut !") == []
    assert lost_placeholders(source, reference, f"Salut {name[1:]} !") == [name]
    assert lost_placeholders(source * 2, reference * 2, reference) == [name]


def test_placeholders_may_be_reordered_and_attributes_translated():
    assert lost_placeholders("%s of %s", "%s de %s", "%2$s : %1$s") == []
    assert lost_placeholders("%1$s of %2$s", "%1$s de %2$s", "%1$s de %1$s") == ["%2$s"]
    assert lost_placeholders('<a title="Help">Go</a>', '<a title="Aide">Va</a>', '<a title="?">Va') == ["</a>"]
    assert lost_placeholders("{{ x }}", "{{ x }}", "{{x}}") == []
    assert lost_placeholders("{name}", "{name}", "{nom}") == ["{name}"]


@pytest.mark.parametrize("text", ["50% de plus", "100%%d", "a < b and c > d", "x<y or y>z", "{ a b }", "<me@host.org>"])
def test_text_that_only_looks_like_a_placeholder(text):
    assert lost_placeholders(text, text, "Rien") == []
