import pytest
from lxml import html

from gemma_keras.evaluation.comparison import System, compare
from gemma_keras.evaluation.lengths import quality_by_length
from gemma_keras.evaluation.report import MAX_CHARACTERS, examples, render_report
from gemma_keras.evaluation.report.examples import MAX_SHOWN
from gemma_keras.evaluation.scores import chrf
from gemma_keras.text.glossary import Term

METRICS = [{"step": step, "loss": 3 / step, "learning_rate": 1e-4, "val_chrf": 30 + step} for step in (1, 2, 3)]


def comparison(sources, references, tuned, base=None, *, languages=("en", "fr"), name="base", translation=True):
    whole = [False] * len(sources)
    return compare(
        sources=sources,
        references=references,
        tuned=System("tuned", tuned, whole, 1.5),
        base=base and System(name, base, whole, None),
        source_lang=languages[0],
        target_lang=languages[1],
        translation=translation,
        seed=0,
    )


def parse(result, metrics=(), facts=None, warnings=()):
    return html.fromstring(render_report(result, metrics=metrics, facts=facts or {}, warnings=warnings).encode())


def texts(page, path):
    return [element.text_content().strip() for element in page.xpath(path)]


def test_users_text_stays_text_and_nothing_is_fetched():
    markup = """"'></div><script>go()</script><img src=x onerror=go()> {{ 7 * 7 }} &amp; <!--"""
    result = comparison([markup], [markup + "r"], [markup + "t"], ["b"], name=markup)
    page = parse(result, METRICS, {markup: markup}, [markup])

    assert texts(page, "//div[@class='text']") == [markup, markup + "r", "b", markup + "t"]
    assert texts(page, "//dt | //dd") == [markup, markup]
    assert texts(page, "//*[@id='warnings']/li") == [f"Warning: {markup}"]
    assert texts(page, "//*[@id='verdict']") == [result.verdict]
    assert page.xpath("//td/@data-label")[2] == markup
    assert texts(page, "//*[@class='fault']")[0].startswith("lost placeholders: </div> <script>")
    assert not page.xpath("//script | //img | //link | //@src | //@href | //@onerror")
    assert not any(fetch in page.findtext(".//style") for fetch in ("url(", "@import"))
    assert "default-src 'none'" in page.xpath("//meta[@http-equiv='Content-Security-Policy']/@content")[0]


def test_each_text_has_its_own_direction():
    hebrew, arabic = "Dana אמרה שלום לכל החברים.", "Google Chrome متصفح."
    page = parse(comparison(["Say שלום to them."], [arabic], [hebrew], ["Hello!"], languages=("en", "ar")))
    cells = page.xpath("//div[@class='text']")
    assert [(cell.get("lang"), cell.get("dir")) for cell in cells] == [
        ("en", "ltr"),
        ("ar", "rtl"),
        ("ar", "ltr"),
        ("ar", "rtl"),
    ]
    prompt = parse(comparison([hebrew], ["Yes."], ["No."], languages=("", ""), translation=False))
    assert prompt.xpath("//div[@class='text']/@dir") == ["rtl", "ltr", "ltr"]


def test_the_largest_gains_and_losses_come_first_with_their_faults():
    right, near = "Le train part du dernier quai.", "Le train part du quai."
    source = "The train leaves from the last platform."
    result = comparison([source] * 5, [right] * 5, [right, right, right, near, ""], [right, near, source, right, right])
    page = parse(result, METRICS)

    assert page.xpath("//details/@id") == ["gains", "losses", "lowest", "rest"]
    assert texts(page, "//details//tbody/tr/th/span") == ["#3", "#2", "#5", "#4", "#5", "#4", "#1"]
    assert texts(page, "//*[@id='gains']//td[@data-label='base']//*[@class='fault']") == ["copied"]
    assert texts(page, "//*[@id='losses']//td[@data-label='tuned']//*[@class='fault']") == ["empty"]
    assert texts(page, "//*[@id='faults']//tbody/tr[position() < 3]/td") == ["0", "1", "1", "0"]
    assert texts(page, "//*[@id='scores']//tbody/tr[1]/td")[:2] == [f"{r.score('chrf'):.1f}" for r in result.results]
    assert texts(page, "//*[@id='scores']//code") == list(result.signatures.values())
    assert texts(page, "//figure[svg]//h3") == ["Loss per target token", "Validation chrF", "Learning rate"]
    assert "leaves out" not in page.text_content()


def test_the_lowest_scores_are_shown_though_both_systems_are_as_bad():
    references = [f"Le train {'très ' * number}rapide part." for number in range(40)]
    outputs = [*references[:20], "Un train part.", "Non.", *references[22:]]
    page = parse(comparison(["The train leaves."] * 40, references, outputs, outputs))
    assert texts(page, "//*[@id='lowest']//tbody/tr/th/span") == ["#22", "#21"]
    assert not page.xpath("//*[@id='filters']")


def test_each_fault_has_a_filter_and_a_rare_one_is_not_crowded_out(monkeypatch):
    source, right = "The train leaves from the last platform.", "Le train part du dernier quai."
    monkeypatch.setattr(examples, "MAX_SHOWN", 40)
    tuned = [""] * 59 + [source]
    page = parse(comparison([source] * 60, [right] * 60, tuned, [right] * 57 + ["", "", right]))

    labels = [" ".join(label.split()) for label in texts(page, "//*[@id='filters']//label")]
    assert labels == ["all sentences", "tuned: empty 39 of 59", "tuned: copied 1", "base: empty 2"]
    assert texts(page, "//tr[contains(@class, 'tuned-copied')]/th/span") == ["#60"]
    assert len(page.xpath("//tr[contains(@class, 'tuned-empty')]")) == 39
    assert not page.xpath("//details[not(@open)]")


def test_one_system_with_no_run_gives_a_page_without_base_or_curves():
    page = parse(comparison(["Yes.", "No."], ["Oui.", "Non."], ["Si.", "Non."]))
    assert texts(page, "//*[@id='highest']//div[@class='text']") == ["No.", "Non.", "Non."]
    assert texts(page, "//*[@id='lowest']//div[@class='text']") == ["Yes.", "Oui.", "Si."]
    assert not page.xpath("//svg | //*[@id='warnings'] | //td[@data-label='base']")


def test_a_large_test_set_is_capped_and_the_page_says_what_is_left_out():
    references = [f"Quai {number}" for number in range(1100)]
    tuned = ["\x00\ud83d" + "é" * MAX_CHARACTERS, *references[1:]]
    page = parse(comparison(references, references, tuned, ["Quai"] * 1100))
    numbers = texts(page, "//details//tbody/tr/th/span")
    assert len(set(numbers)) == MAX_SHOWN
    assert "shows 300 of 1,100 sentences and leaves out 800" in page.text_content()
    cell = page.xpath("//*[@id='losses']//td[@data-label='tuned']")[0]
    assert [part.text for part in cell[:2]] == ["\ufffd" * 2 + "é" * (MAX_CHARACTERS - 2), "… and 2 more characters"]


@pytest.mark.parametrize(("piece", "unit"), [("word ", "words"), ("猫", "characters"), ("ก", "characters")])
def test_length_bands_split_the_sentences_with_or_without_spaces(piece, unit):
    sources = [piece * (index % 10 + 1) for index in range(50)]
    references = [f"La phrase numéro {index}." for index in range(50)]
    outputs = [line if index % 10 < 8 else line[:6] for index, line in enumerate(references)]
    found, bands = quality_by_length(comparison(sources, references, outputs))
    long = [index for index in range(50) if index % 10 >= 8]

    assert found == unit
    assert [(band.shortest, band.longest, band.sentences) for band in bands] == [
        (n, n + 1, 10) for n in (1, 3, 5, 7, 9)
    ]
    assert bands[0].chrf == [100]
    assert bands[-1].chrf == [chrf([outputs[i] for i in long], [references[i] for i in long])]


def test_terms_are_counted_and_the_misses_listed():
    missed = [(1, Term("<dog>", ("toutou", "cabot")))]
    tuned = System("tuned", ["Un matou", "Un chien"], [False, False], None, terms_asked=3, missed_terms=missed)
    texts_in = {"sources": ["A cat", "A dog"], "references": ["Un matou", "Un toutou"]}
    result = compare(**texts_in, tuned=tuned, base=None, source_lang="en", target_lang="fr", translation=True, seed=0)
    assert result.as_json()["tuned"]["terms"] == {"asked": 3, "met": 2}
    assert texts(parse(result), "//*[@id='missed-terms']//dl/*") == ["#2 <dog> → toutou, cabot", "Un chien"]
    assert "terms" not in comparison(["a"], ["b"], ["c"]).as_json()["tuned"]
