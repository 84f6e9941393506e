"""Translating files at the page."""

import json

from playwright.sync_api import expect

from tests.peers.page.steps import choose, download, drop, sentence, translate

# The stand-in finishes all but the last line at once.
LONG = "".join(f"Bed {number}.\n" for number in range(30)) + "The slow deer.\n"


def test_a_dropped_file_and_a_text_are_separate_jobs(serve, visit, tmp_path):
    server = serve()
    page = visit(server.url)
    (tmp_path / "long.txt").write_text(LONG)
    translate(page, "The tree fell.")
    job = drop(page, tmp_path / "long.txt")
    expect(job).to_contain_text("30 of 31 segments")
    expect(job.get_by_role("progressbar", name="Progress of long.txt")).to_have_js_property("position", 30 / 31)
    expect(sentence(page, 1)).to_have_value("THÉ TRÉÉ FÉLL.")
    page.locator("#source").fill("The bed is red.")
    page.get_by_role("button", name="Translate").click()
    expect(sentence(page, 1)).to_have_value("THÉ BÉD IS RÉD.")

    second = choose(page, "short.txt", "Hello")
    expect(second.get_by_role("status")).to_contain_text("Waiting")
    server.release.set()
    expect(job.get_by_role("status")).to_have_text("Translated 31 segments.")
    assert download(page, job.get_by_role("link").first) == ("long.fr.txt", LONG.upper().replace("E", "É"))
    assert download(page, second.get_by_role("link")) == ("short.fr.txt", "Salut")


def test_cancelling_by_keyboard_frees_the_engine_and_lets_the_next_file_go(serve, visit):
    server = serve()
    page = visit(server.url)
    job, waiting, last = choose(page, "a.txt", LONG), choose(page, "b.txt", LONG), choose(page, "c.txt", "Hello")
    expect(job).to_contain_text("30 of 31")
    assert server.worker.queued == 1
    for name in ("b.txt", "a.txt"):
        page.get_by_role("button", name=f"Cancel {name}").press("Enter")
    expect(job.get_by_role("status")).to_have_text("Cancelled.")
    expect(job).to_be_focused()
    expect(last.get_by_role("status")).to_have_text("Translated 1 segment.")
    expect(waiting.get_by_role("status")).to_have_text("Cancelled.")
    server.wait_until_idle()


def test_closing_the_tab_frees_the_engine(serve, visit):
    server = serve()
    page = visit(server.url)
    expect(choose(page, "a.txt", LONG)).to_contain_text("30 of 31")
    assert server.worker.queued == 1
    page.close()
    server.wait_until_idle()


def test_the_keyboard_opens_the_chooser_and_the_review_list_is_beside_the_file(serve, visit):
    server = serve()
    server.answers |= {"The tree fell.": "?Arbre <3", "We need 12 eggs.": "Il faut 13 œufs."}
    page = visit(server.url)
    content = json.dumps(
        {"bed": "The bed is red.", "hi": "Hello", "tree": "The tree fell.", "eggs": "We need 12 eggs."}
    )
    with page.expect_file_chooser() as chooser:
        page.get_by_label("Choose files").press("Space")
    chooser.value.set_files({"name": "en.json", "mimeType": "text/plain", "buffer": content.encode()})
    expect(page.locator("#jobs").get_by_role("status")).to_have_text("Translated 4 segments. 2 need a look.")

    name, lines = download(page, page.get_by_role("link", name="JSON lines"))
    assert (name, [json.loads(line)["key"] for line in lines.splitlines()]) == (
        "en.fr.review.jsonl",
        ["eggs", "tree", "bed"],
    )
    assert "Il faut 13 œufs." in download(page, page.get_by_role("link", name="CSV"))[1]
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="open it").press("Enter")
    expect(opened.value.get_by_role("listitem")).to_have_text("a number changed: 12")
    expect(opened.value.get_by_text("Arbre <3")).to_have_css("white-space", "pre-wrap")


def test_a_file_that_cannot_be_translated_says_why_with_no_flags_and_offers_nothing(serve, visit, tmp_path):
    page = visit(serve(max_request_bytes=100_000, max_queue=50).url)
    fuzzy = '#, fuzzy\nmsgid "Yes"\nmsgstr "Oui"\n'
    cases = {
        "comma.json": ('{\n  "a": "One"\n\n  "b": "Two"\n}\n', "Line 2: this is not valid JSON"),
        "tag.xml": ('<resources>\n<string name="a">One\n\n</resources>\n', "Line 2: broken XML"),
        "latin.txt": (b"One\nCaf\xe9\n", "Line 2: this line is not valid utf-8. Open the file in an editor"),
        "de.yml": ("de:\n  a: Ja\n", "Choose a direction from de"),
        "a.pdf": ("%PDF", "File format not supported. Save it as one of"),
        "large.txt": ("Bed\n" * 250_000, "larger than the limit of 100,000 bytes. Split it"),
        "many.txt": ("".join(f"Bed {number}\n" for number in range(51)), "the limit is 50. Split it."),
        "empty.txt": ("", "Nothing was translated. It holds no text"),
        "numbers.json": ('{"a": 1}', "Nothing was translated. It holds no text"),
        "done.po": ('msgid "Yes"\nmsgstr "Oui"\n', "every entry has a translation already"),
        "fuzzy.po": (fuzzy, "Left as they are: fuzzy entries"),
    }
    (tmp_path / "folder").mkdir()
    expect(drop(page, tmp_path / "folder")).to_contain_text("If it is a folder, give its files")
    for name, (content, message) in cases.items():
        job = choose(page, name, content)
        expect(job).to_contain_text(message)
        expect(job.get_by_role("status")).to_have_class("bad")
    expect(page.locator("#jobs")).not_to_contain_text("--")
    expect(page.locator("#jobs").get_by_role("link")).to_have_count(0)


def test_a_fault_in_the_server_ends_the_job_with_a_word(serve, visit, monkeypatch):
    monkeypatch.setattr("gemma_keras.serving.files.translate_files", lambda *_: 1 / 0)
    expect(choose(visit(serve().url), "a.txt", "Hello").get_by_role("status")).to_contain_text("a fault in gemma-keras")
