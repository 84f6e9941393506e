"""The report's filter, in a real browser and by keyboard alone."""

from gemma_keras.evaluation.comparison import System, compare
from gemma_keras.evaluation.report import render_report

SOURCE, RIGHT = "The train leaves from the last platform.", "Le train part du dernier quai."


def test_the_arrow_keys_go_through_the_faults(browser, tmp_path):
    whole = [False] * 6
    comparison = compare(
        sources=[SOURCE] * 6,
        references=[RIGHT] * 6,
        tuned=System("tuned", [RIGHT, "", SOURCE, RIGHT, "", RIGHT], whole, None),
        base=System("base", [RIGHT, RIGHT, SOURCE, SOURCE, "", RIGHT], whole, None),
        source_lang="en",
        target_lang="fr",
        translation=True,
        seed=0,
    )
    (tmp_path / "report.html").write_text(render_report(comparison, metrics=[], facts={}, warnings=[]))

    with browser.new_page(java_script_enabled=False, offline=True, viewport={"width": 360, "height": 640}) as page:
        page.goto((tmp_path / "report.html").as_uri())

        def after(key):
            page.keyboard.press(key)
            return sorted(page.locator("#examples tbody th .note:visible").all_inner_texts())

        everything = after("Tab")
        assert set(everything) == {"#2", "#3", "#4", "#5"}  # The rest are folded away.
        assert after("ArrowRight") == ["#2", "#5"]
        assert after("ArrowRight") == ["#3"]
        assert page.locator("summary:visible").all_inner_texts() == ["Lowest scores of tuned"]
        assert after("ArrowRight") == ["#5"]
        assert after("ArrowRight") == ["#3", "#4"]
        assert after("ArrowRight") == everything
