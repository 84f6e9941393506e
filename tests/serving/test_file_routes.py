"""What `/translate_file` adds to LibreTranslate's answer. tests/peers/page has the page that uses it."""

import json


def upload(server, name, content, **fields):
    data = {"source": "en", "target": "fr"} | fields
    return server.post("translate_file", data=data, files={"file": (name, content)})


def test_progress_and_details_come_only_when_asked_for(scripted_server):
    with scripted_server(max_queue=2) as server:
        assert list(upload(server, "a.txt", "Hello\nA dog.").json()) == ["translatedFileUrl"]
        assert server.get(upload(server, "a.txt", "").json()["translatedFileUrl"]).text == ""

        lines = upload(server, "a.txt", "Hello\nA dog.", progress=1, details=1).iter_lines()
        first, *_, last = map(json.loads, lines)
        assert first == {"done": 0, "total": 2}
        assert server.get(last["translatedFileUrl"]).text == "Salut\nA DOG."
        row = server.get(last["details"]["review"]["jsonl"]).json()
        assert (row["file"], row["key"], row["translation"]) == ("a.txt", "2", "A DOG.")

        *_, last = map(json.loads, upload(server, "a.txt", "One\nTwo\nThree", progress=1).iter_lines())
        assert last["status"] == 413


def test_the_browser_shows_a_review_page_in_a_sandbox_and_never_a_users_own_page(scripted_server):
    with scripted_server() as server:
        answer = upload(server, "a.html", "<p>A dog.</p>", details=1).json()
        own, review = map(server.get, (answer["translatedFileUrl"], answer["details"]["review"]["html"]))
    assert own.headers["content-disposition"].startswith("attachment")
    assert own.headers["content-type"] == "application/octet-stream"
    assert "sandbox" in review.headers["content-security-policy"]
