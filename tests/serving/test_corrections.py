"""`/suggest`, with a model whose answers the test dictates."""

import os

import pytest

import gemma_keras
from gemma_keras.data.resources import Resources
from gemma_keras.errors import UserError
from gemma_keras.serving.corrections import Corrections
from gemma_keras.storage import correction_log
from gemma_keras.text.languages import Direction

FR, BACK = Direction("en", "fr"), Direction("fr", "en")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "kept" / "corrections.jsonl"


def pairs_in(path, direction=FR):
    read = gemma_keras.read_pairs(str(path), source_lang=direction.source_lang, target_lang=direction.target_lang)
    return [(pair.source, pair.target) for pair in read]


def test_with_no_file_named_it_is_off_as_in_libretranslate(scripted_server):
    with scripted_server() as server:
        assert server.suggest("Hello", "Coucou", 403) == {"error": "Suggestions are disabled on this server."}
        assert server.get("frontend/settings").json()["suggestions"] is False


def test_the_latest_correction_is_memory_at_once_after_a_restart_and_for_other_commands(scripted_server, path):
    with scripted_server(suggestions=str(path)) as server:
        assert server.get("frontend/settings").json()["suggestions"] is True
        assert server.translate("Hello") == "Salut"
        for text in ("Bonjour", "Bonjour", "Coucou"):
            assert server.suggest("Hello", text) == {"success": True}
            assert server.translate(" Hello ") == f" {text} "
        assert server.translate("Coucou", source="fr", target="en") == "COUCOU"
        server.suggest("Coucou", "Hi", source="fr", target="en_US")
    with scripted_server(suggestions=str(path)) as server:
        assert (server.translate("Hello"), server.translate("Coucou", source="fr", target="en")) == ("Coucou", "Hi")
    assert (pairs_in(path), pairs_in(path, BACK)) == ([("Hello", "Coucou")], [("Coucou", "Hi")])
    resources = Resources().extended(FR, BACK, memory=path)
    assert resources.memory(FR).exact("Hello") == ("Coucou", False)
    assert resources.memory(BACK).exact("Coucou") == ("Hi", False)


def test_a_correction_of_several_sentences_or_lines_comes_back_exactly_and_guides_similar_texts(scripted_server, path):
    source = " ".join(f"The dog number {n} sleeps." for n in range(20))
    target = " ".join(f"Le chien {n} dort." for n in range(20))
    with scripted_server(suggestions=str(path)) as server:
        server.suggest(f"{source}\r\n\r\nIt rains. We stay.", f"{target}\nOn reste, car il pleut.")
        assert server.translate(f"{source}\nIt rains. We stay.") == f"{target}\nOn reste, car il pleut."
        assert not server.prompts
        server.translate("It rains. We go.")
        assert "On reste, car il pleut." in server.prompts[0]
        server.translate(source.replace("7 sleeps", "7 sleeps well"))
        assert "Le chien 7 dort." in next(prompt for prompt in server.prompts if "number 7 sleeps well" in prompt)


@pytest.mark.parametrize("fields", [{}, {"format": "html"}])
def test_a_correction_of_html_comes_back_whether_or_not_it_names_its_format(scripted_server, path, fields):
    source = '<p>A <b>red</b> <a href="x" title="Shop">car</a> &amp; a bus</p><p>Bye</p>'
    target = '<p>Une <a href="x" title="Magasin">auto</a> <b>rouge</b> &amp; un bus</p><p>Adieu</p>'
    if not fields:  # In plain text, a tag must stay as it is.
        target = target.replace("Magasin", "Shop")
    with scripted_server(suggestions=str(path)) as server:
        server.suggest(source, target, **fields)
        assert server.translate(source, format="html") == target
    with scripted_server(suggestions=str(path)) as server:
        assert server.translate(source, format="html") == target


def test_a_correction_with_tags_or_several_lines_is_used_in_a_file(scripted_server, path):
    def translated(name, content):
        answer = server.post("translate_file", data={"source": "en", "target": "fr"}, files={"file": (name, content)})
        return server.get(answer.json()["translatedFileUrl"]).text

    with scripted_server(suggestions=str(path)) as server:
        server.suggest("Go <b>now</b>", "Va <b>vite</b>")
        server.suggest("Go\nback home", "Rentre\nchez toi")
        strings = '<resources><string name="a">{}</string></resources>'
        assert translated("strings.xml", strings.format("Go <b>now</b>")) == strings.format("Va <b>vite</b>")
        assert translated("a.md", "Go **now**\n") == "Va **vite**\n"
        assert translated("a.json", r'{"a": "Go\nback home"}') == r'{"a": "Rentre\nchez toi"}'


def test_servers_on_one_file_follow_each_other_and_a_person_who_edits_it(scripted_server, path, caplog):
    with scripted_server(suggestions=str(path)) as one, scripted_server(suggestions=str(path)) as other:
        one.suggest("Hello", "Coucou")
        first = path.read_bytes()
        assert other.translate("Hello") == "Coucou"
        path.write_bytes(first + first[:50])  # A third server was killed while it wrote.
        other.suggest("Hello", "Bonjour")
        assert one.translate("Hello") == "Bonjour"
        path.write_bytes(first)
        assert one.translate("Hello") == "Coucou"
        path.write_bytes(first + b"<<<<<<<\n")
        assert one.translate("Hello") == "Coucou"
        one.suggest("Tea", "Thé", 500)
        assert f"{path}:2" in caplog.text


def test_a_correction_for_another_region_gives_way_and_one_in_another_script_does_not_count(path):
    rows = [("Mail", "E-mail", "fr"), ("Mail", "Courriel", "fr-CA"), ("Tea", "Thé", "fr-CA"), ("Mail", "郵件", "zh-TW")]
    rows.append(("Tea", "茶", "zh"))
    correction_log.append(path, [correction_log.correction(source, target, "en", tag) for source, target, tag in rows])
    assert pairs_in(path) == [("Mail", "E-mail"), ("Tea", "Thé")]
    assert pairs_in(path, Direction("en", "zh")) == [("Tea", "茶")]


def test_a_bucket_is_not_taken_for_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="on a local disk"):
        Corrections("gs://bucket/corrections.jsonl")


@pytest.mark.parametrize(
    ("source", "target", "fields", "message"),
    [
        ("Hi", "", {}, "Invalid request: missing s parameter"),
        (" ", "Salut", {}, "Invalid request: missing q parameter"),
        ("Hi", "Hallo", {"target": "de"}, "de is not supported"),
        ("Hi", "Hi", {"target": "en"}, "in the target language already"),
        ("Hi\nHi {name}", "Salut\nSalut {nom}", {}, "The source has: {name}. The correction has: {nom}."),
        ("%s of %d", "%d de %s", {}, "in a valid order"),
        ("A cat.", "Un chat.", {}, "cat → matou"),
        ("Hi\nBye", "Salut", {}, "2 and 1 lines"),
        ("<p>Hi</p><p>Bye</p>", "<p>Salut</p>", {"format": "html"}, "2 and 1 texts"),
        ("Hi <b>you</b>", "Salut <i>toi</i>", {"format": "html"}, "must have the tags"),
        ("<hr>", "<hr>", {"format": "html"}, "no text"),
        ("Hi", "Salut " * 2000, {}, "10,000 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_correction_that_could_not_be_used_is_refused_whole(scripted_server, path, source, target, fields, message):
    with scripted_server(suggestions=str(path)) as server:
        assert message in server.call("suggest", 400, **{"q": source, "s": target} | fields)["error"]
    assert path.read_bytes() == b""


def test_it_needs_the_key_and_without_one_takes_nothing_from_another_sites_page(scripted_server, path):
    with scripted_server(suggestions=str(path)) as server:
        fields = {"q": "Hello", "s": "Non", "source": "en", "target": "fr"}
        assert server.post("suggest", data=fields, headers={"Origin": "http://a.test"}).status_code == 403
    with scripted_server(suggestions=str(path), api_key="secret") as server:
        server.suggest("Hello", "Non", 400)
        server.suggest("Hello", "Non", 403, api_key="guess")
        server.suggest("Hello", "Oui", api_key="secret")
    assert len(path.read_text().splitlines()) == 1


def test_it_is_on_the_disk_before_it_is_acknowledged_or_used(scripted_server, path, monkeypatch):
    synced = []

    def fail(_):
        raise OSError(28, "No space left on device")

    with scripted_server(suggestions=str(path)) as server:
        monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor)))
        server.suggest("Hello", "Coucou")
        assert (path.stat().st_ino, path.stat().st_size) in [(each.st_ino, each.st_size) for each in synced]
        monkeypatch.setattr(os, "fsync", fail)
        assert "Cannot store" in server.suggest("Hello", "Bonjour", 500)["error"]
        assert server.translate("Hello") == "Coucou"
    assert pairs_in(path) == [("Hello", "Coucou")]


@pytest.mark.parametrize(
    "saved",
    [
        lambda line: line + line[: line.index("é".encode()) + 1],
        lambda line: line + b"\0" * 20,
        lambda line: line.rstrip(),
        lambda line: line.decode().replace("\n", "\r\n").encode("utf-16"),
        lambda line: line.decode().encode("utf-8-sig"),
    ],
    ids=["torn in a character", "zeros", "no last newline", "UTF-16", "BOM"],
)
def test_a_torn_or_resaved_file_loses_nothing(scripted_server, path, saved):
    with scripted_server(suggestions=str(path)) as server:
        server.suggest("Coffee", "Café")
    path.write_bytes(saved(path.read_bytes()))
    assert pairs_in(path) == [("Coffee", "Café")]
    with scripted_server(suggestions=str(path)) as server:
        server.suggest("Tea", "Thé")
        assert server.translate("Coffee") == "Café"
    assert pairs_in(path) == [("Coffee", "Café"), ("Tea", "Thé")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "", "names a .jsonl file"),
        ("a.jsonl", '{"en": "Hi", "fr": "Salut"}', "other than corrections"),
        ("a.jsonl", '{"kept_from": "/suggest", "sou\n', "a.jsonl:1"),
    ],
)
def test_another_kind_of_file_is_refused_and_left_alone(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        Corrections(str(tmp_path / name))
    assert (tmp_path / name).read_text() == content
