"""Translating, checking and correcting a text at the page."""

import json

import pytest
from playwright.sync_api import expect

from tests.commands_run import finish, start
from tests.peers.page.steps import PHONE, choose, download, pasted, row, sentence, translate
from tests.serving.conftest import Client

THREE = "The bed is red. We need seven eggs.\n\n  The tree fell."


def stored(path):
    return [(each["source"], each["target"]) for each in map(json.loads, path.read_text().splitlines())]


def test_the_keyboard_reaches_every_control_in_order_and_each_has_a_name(serve, visit, tmp_path):
    page = visit(serve(suggestions=str(tmp_path / "kept.jsonl")).url)
    page.keyboard.type("The bed is red. We need seven eggs.")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status").first).to_have_text("Translated.")
    expect(page.locator("[aria-live=polite]")).to_have_text("THÉ BÉD IS RÉD. WÉ NÉÉD SÉVÉN ÉGGS.")
    approve = page.get_by_role("button", name="Approve")
    copy, files = page.get_by_role("button", name="Copy"), page.get_by_label("Choose files")
    for control in (copy, sentence(page, 1), approve.first, sentence(page, 2), approve.last, files):
        page.keyboard.press("Tab")
        expect(control).to_be_focused()
    expect(page.locator("label[for=file]")).to_have_css("outline-style", "solid")


@pytest.mark.parametrize("text", ["", " \n "])
def test_an_empty_text_gets_an_answer(serve, visit, text):
    page = visit(serve().url)
    page.locator("#source").fill(text)
    page.get_by_role("button", name="Translate").click()
    expect(page.locator("#status")).to_contain_text("no text to translate")
    expect(page.locator("#source")).to_be_focused()


@pytest.mark.parametrize("as_another_machine", [False, True])
def test_copy_gives_the_edited_translation_with_its_white_space(serve, visit, as_another_machine):
    server = serve(api_key="sesame")
    server.answers["The tree fell."] = ""
    page = visit(server.url, as_another_machine=as_another_machine)
    assert page.evaluate("'clipboard' in navigator") != as_another_machine
    page.get_by_label("API key").fill("sesame")
    translate(page, THREE)
    sentence(page, 3).fill("L'arbre est tombé.")
    page.get_by_role("button", name="Copy").press("Enter")
    expect(page.locator("#copied")).to_have_text("Copied.")
    expect(page.get_by_role("button", name="Copy")).to_be_focused()
    assert pasted(page) == "THÉ BÉD IS RÉD. WÉ NÉÉD SÉVÉN ÉGGS.\n\n  L'arbre est tombé."


def test_a_missing_key_a_wrong_key_and_a_server_that_is_gone_say_what_to_do(serve, visit):
    page = visit(serve(api_key="sesame").url)
    page.locator("#source").fill("Hello")
    for key, advice in (("", "needs an API key"), ("wrong", "The API key is wrong"), ("sesame", "Translated.")):
        page.get_by_label("API key").fill(key)
        page.locator("#source").press("Control+Enter")
        expect(page.locator("#status")).to_contain_text(advice)
    page.context.set_offline(True)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#status")).to_contain_text("Check that it is running")
    expect(sentence(page, 1)).to_have_value("Salut")
    expect(sentence(page, 1)).to_be_editable()


def test_doubtful_sentences_are_marked_and_each_warning_names_its_words_and_a_remedy(serve, visit):
    server = serve()
    server.answers |= {
        "We need 12 eggs.": "Il faut 13 œufs.",
        "The tree fell.": "?Arbre bas.",
        "The cat left.": "Parti.",
    }
    server.answers["The matou left."] = "Parti."  # The second search has the term in its source.
    page = visit(server.url)
    translate(page, "The bed is red. We need 12 eggs. The tree fell. The cat left.")
    expect(page.locator("#result .warnings")).to_have_text(
        [
            "",
            "Check. A number is changed or missing: 12 Give it as the source does.",
            "Check. The model is unsure of this whole sentence. Compare it with the source, and correct what is wrong.",
            "Check. A term of the glossary is missing: cat → matou Put it in.",
        ],
        use_inner_text=True,
    )
    expect(sentence(page, 1)).to_have_css("text-decoration-line", "none")
    expect(sentence(page, 2)).to_have_css("text-decoration-style", "wavy")
    expect(sentence(page, 2)).to_have_accessible_description(
        "Check. A number is changed or missing: 12 Give it as the source does. We need 12 eggs."
    )
    expect(page.locator("#terms")).to_have_text("cat → matou missed")
    expect(page.locator("#status")).to_have_text("Translated. 3 sentences need a look.")


def test_only_what_a_person_changed_or_approved_is_saved_and_it_is_memory_at_once(serve, visit, tmp_path):
    server = serve(suggestions=str(tmp_path / "kept.jsonl"))
    server.answers["The tree fell."] = "?L'arbre est tombé."
    page = visit(server.url)
    translate(page, THREE)
    page.get_by_label("Direction").select_option(index=1)
    sentence(page, 2).fill("Il faut sept œufs.")
    page.keyboard.press("Control+Enter")
    expect(row(page, 2)).to_contain_text("Saved as your translation")
    row(page, 3).get_by_role("button", name="Approve").press("Enter")
    expect(row(page, 3)).to_contain_text("Saved as your translation")
    expect(sentence(page, 3)).to_be_focused()
    expect(row(page, 3).locator(".warnings")).to_be_hidden()
    wanted = [("We need seven eggs.", "Il faut sept œufs."), ("The tree fell.", "L'arbre est tombé.")]
    assert stored(tmp_path / "kept.jsonl") == wanted

    page.get_by_label("Direction").select_option(index=0)
    translate(page, "The deer fled. We need seven eggs.")
    expect(sentence(page, 2)).to_have_value("Il faut sept œufs.")
    expect(row(page, 2)).to_contain_text("From the memory")


def test_saving_all_edits_leaves_the_rest_and_a_refused_one_stays_with_its_reason(serve, visit, tmp_path):
    server = serve(suggestions=str(tmp_path / "kept.jsonl"))
    server.answers["Delete {name} here."] = "Effacer {name} ici."
    page = visit(server.url)
    translate(page, "The bed is red.\nDelete {name} here.\nThe tree fell.")
    sentence(page, 2).fill("Effacer ici.")
    sentence(page, 3).fill("L'arbre est tombé.")
    page.get_by_role("button", name="Save all edits").press("Enter")
    expect(row(page, 2).get_by_role("status")).to_contain_text("Not saved. The correction must have the tags")
    expect(sentence(page, 2)).to_be_focused()
    expect(sentence(page, 2)).to_have_value("Effacer ici.")
    assert stored(tmp_path / "kept.jsonl") == [("The tree fell.", "L'arbre est tombé.")]


def test_a_message_whose_sentences_are_not_its_own_words_is_corrected_whole(serve, visit, tmp_path):
    page = visit(serve(suggestions=str(tmp_path / "kept.jsonl")).url)
    source = "{n, plural, one {# tree fell.} other {# trees fell.}}"
    translate(page, source)
    target = "{n, plural, one {# arbre.} many {# d'arbres.} other {# arbres.}}"
    sentence(page, 1).fill(target)
    page.get_by_role("button", name="Save correction").click()
    expect(row(page, 1)).to_contain_text("Saved")
    assert stored(tmp_path / "kept.jsonl") == [(source, target)]


def test_an_unsaved_edit_is_not_lost_without_a_word(serve, visit, tmp_path):
    server = serve(suggestions=str(tmp_path / "kept.jsonl"))
    page = visit(server.url)
    translate(page, "The bed is red.")
    sentence(page, 1).press_sequentially("Oui ")
    edited, asked = sentence(page, 1).input_value(), []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    page.get_by_role("button", name="Translate").click()
    with page.expect_event("dialog") as leaving:
        page.close(run_before_unload=True)
    leaving.value.dismiss()
    assert "not saved" in asked[0]
    assert leaving.value.type == "beforeunload"
    expect(sentence(page, 1)).to_have_value(edited)

    page.once("dialog", lambda dialog: dialog.accept())
    page.locator("#source").fill("The slow deer.")
    page.keyboard.press("Control+Enter")
    expect(sentence(page, 1)).not_to_be_editable()
    server.release.set()
    expect(sentence(page, 1)).to_have_value("THÉ SLOW DÉÉR.")


def test_with_corrections_off_the_page_says_how_to_switch_them_on(serve, visit):
    page = visit(serve().url)
    translate(page, "The bed is red.")
    sentence(page, 1).fill("Le lit est rouge.")
    expect(page.get_by_text("--suggestions=")).to_be_visible()
    expect(page.locator("#result").get_by_role("button")).to_have_count(0)


def test_a_right_to_left_target_runs_that_way_even_after_a_latin_name(serve, visit):
    server = serve()
    server.answers["Godot is here."] = "Godot هنا الآن."
    page = visit(server.url)
    page.get_by_label("Direction").select_option(label="English → Arabic")
    translate(page, "Godot is here.")
    expect(sentence(page, 1)).to_have_css("direction", "rtl")
    expect(sentence(page, 1)).to_have_attribute("lang", "ar")
    expect(page.locator("#source")).to_have_css("direction", "ltr")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_text_has_enough_contrast(serve, visit, scheme, tmp_path):
    server = serve(suggestions=str(tmp_path / "kept.jsonl"))
    server.answers["The tree fell."] = "?Arbre bas."
    page = visit(server.url, color_scheme=scheme)
    translate(page, THREE)
    expect(choose(page, "en.json", "{")).to_contain_text("not valid JSON")
    colours = page.evaluate(
        """[...document.querySelectorAll("body *")].filter((node) => node.innerText?.trim()).map((node) => {
            let behind = node;
            while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
            return [getComputedStyle(node).color, getComputedStyle(behind).backgroundColor];
        })"""
    )

    def luminance(colour):
        shares = (int(each) / 255 for each in colour.removeprefix("rgb(").removesuffix(")").split(","))
        red, green, blue = (each / 12.92 if each < 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in shares)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    assert (luminance(colours[0][1]) < 0.5) == (scheme == "dark")
    assert [pair for pair in colours if max(map(luminance, pair)) < 4.5 * min(map(luminance, pair))] == []


@pytest.mark.parametrize("width", [320, 375])
def test_on_a_phone_each_status_is_in_view_and_nothing_is_wider_than_the_screen(serve, visit, width, tmp_path):
    server = serve(api_key="sesame")
    page = visit(server.url, viewport=PHONE | {"width": width}, is_mobile=True, has_touch=True)
    page.get_by_role("button", name="Translate").tap()
    expect(page.locator("#status")).to_be_in_viewport(ratio=1)
    page.get_by_label("API key").fill("sesame")
    translate(page, f"{THREE} {'Deep' * 30}\n" + "The deer fled.\n" * 10)
    expect(page.locator("#status")).to_be_in_viewport(ratio=1)
    broken = choose(page, f"{'long' * 20}.json", '{"a": "One"\n"b": "Two"}').get_by_role("status")
    expect(broken).to_contain_text("Line 1")
    expect(broken).to_be_in_viewport(ratio=1)
    slow = choose(page, "a.txt", "The slow deer.")
    expect(slow.get_by_text("0 of 1 segment")).to_be_in_viewport(ratio=1)
    server.release.set()
    expect(slow.get_by_role("link", name="Download a.fr.txt")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_markup_in_a_text_a_translation_or_a_name_stays_text(serve, visit):
    server, markup = serve(), '<img src="x" onerror="alert(1)">'
    server.answers[f"{markup} The bed."] = f"Le lit.\n{markup}"
    page = visit(server.url)
    translate(page, f"Hello\n{markup} The bed.")
    expect(sentence(page, 2)).to_have_value(f"Le lit.\n{markup}")
    expect(row(page, 2).locator(".warnings")).to_contain_text(markup)
    expect(page.locator("#matches")).to_have_text("Hello → Salut 100%")
    expect(choose(page, "<img src=x>.txt", "Hello")).to_contain_text("Download <img src=x>.fr.txt")
    expect(page.locator("img")).to_have_count(0)
    policy = page.request.get(server.url).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_the_page_of_a_real_process_translates_corrects_and_gives_a_file(visit, trained, tmp_path):
    flags = f"--model={trained('tiny').run}", "--decoding=greedy", "--max_new_tokens=4", "--decode_batch_size=8"
    process = start("serve", *flags, "--port=0", f"--suggestions={tmp_path}/kept.jsonl")
    try:
        page = visit(Client(process).url)
        translate(page, "The bed is red.")
        expect(row(page, 1)).to_contain_text("Check.")
        sentence(page, 1).fill("Le lit est rouge.")
        page.keyboard.press("Control+Enter")
        expect(row(page, 1)).to_contain_text("Saved")
        link = choose(page, "en.json", '{"bed": "The bed is red."}').get_by_role("link", name="Download")
        assert download(page, link) == ("en.fr.json", '{"bed": "Le lit est rouge."}')
    finally:
        process.terminate()
    finish(process)
