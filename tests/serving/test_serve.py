"""`serve` as a real process, through LibreTranslate's own client and plain HTTP."""

import concurrent.futures
import json
import socket
import time
import urllib.error

import pytest
from libretranslatepy import LibreTranslateAPI
from starlette.exceptions import HTTPException

import gemma_keras
from gemma_keras.config import DecodeConfig
from gemma_keras.inference.checking import Checker
from gemma_keras.inference.translation import Pipeline
from gemma_keras.serving import files, language_codes
from gemma_keras.serving.worker import Worker
from gemma_keras.text.languages import Direction
from tests import tiny_models
from tests.inference.scripted import answer_with

SOURCES = [pair.source for pair in tiny_models.PAIRS[:12]]
FRENCH = "Les enfants sont allés au vieux marché ce matin, et ils ont acheté des pommes."


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")


def send(server, texts):
    """A connection whose request has been sent, and whose answer has yet to be read."""
    body = json.dumps({"q": texts, "source": "en", "target": "fr"}).encode()
    connection = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])))
    head = f"POST /translate HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def wait_for_queue(server, condition):
    deadline = time.monotonic() + 100
    while True:
        queued = server.call("health", method="GET")["queued"]
        if condition(queued):
            return queued
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_real_client_translates_detects_and_lists(server):
    client = LibreTranslateAPI(server.url)
    assert client.translate("Hello", "en", "fr") == "Salut"
    assert client.detect(FRENCH)[0]["language"] == "fr"
    assert {each["code"]: each["targets"] for each in client.languages()} == {
        "en": ["fr", "pt-BR", "pt"],
        "fr": ["en"],
        "pt-BR": [],
        "pt": [],
    }
    with pytest.raises(urllib.error.HTTPError, match="400"):
        client.translate("Hello", "en", "de")


def test_callers_at_once_get_the_text_of_translate(server, flags, cli, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(SOURCES))
    wanted = cli("translate", *flags, f"--input={tmp_path}/in.txt").out.split("\n")[:-1]
    with concurrent.futures.ThreadPoolExecutor(12) as callers:
        answers = [answer["translatedText"] for answer in callers.map(server.translate, SOURCES)]
    assert [" ".join(answer.splitlines()) for answer in answers] == wanted
    assert server.translate(SOURCES) == {"translatedText": answers}


def test_the_fields_are_libretranslates(server):
    assert server.call("translate?q=Hello&source=en_US&target=fr") == {"translatedText": "Salut"}
    assert server.translate(" Hello\r\n\n\tHello ")["translatedText"] == " Salut\r\n\n\tSalut "
    assert server.translate('<p id="Hello">Hello</p>', format="html")["translatedText"] == '<p id="Hello">Salut</p>'
    assert server.translate("A dog.", target="pt") == server.translate("A dog.", target="pt_BR")

    answer = server.translate([FRENCH, ""], source="auto", target="en")
    assert [each["language"] for each in answer["detectedLanguage"]] == ["fr", "fr"]
    assert answer["translatedText"][1] == ""
    assert server.translate(FRENCH, source="auto")["translatedText"] == FRENCH

    texts = [*SOURCES[:4], "Hello"]
    answers = server.translate(texts, alternatives=1)
    assert answers["translatedText"] == server.translate(texts)["translatedText"]
    assert any(answers["alternatives"])
    assert all(text not in own and len(own) <= 1 for text, own in zip(*answers.values(), strict=True))


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"q": ""}, 400, "Invalid request: missing q parameter"),
        ({"target": None}, 400, "missing target parameter"),
        ({"q": [1]}, 400, "q parameter is not text"),
        ({"q": "\ud800"}, 400, "q parameter is not text"),
        ({"source": "de"}, 400, "de is not supported"),
        ({"source": "fr", "target": "pt"}, 400, "Portuguese (pt) is not available as a target language from French"),
        ({"format": "pdf"}, 400, "format is not supported"),
        ({"alternatives": "x"}, 400, "alternatives parameter is not a number"),
        ({"q": "x" * 100_000}, 413, "limit of 100,000 bytes"),
        ({"q": "猫" * 5000}, 413, "too long"),
        ({"q": list(map(str, range(3001)))}, 413, "the limit is 3,000"),
    ],
)
def test_a_bad_request_gets_its_reason(server, fields, status, message):
    assert message in server.translate(**{"q": "Hello"} | fields, status=status)["error"]


@pytest.mark.parametrize(
    ("own", "served", "refused"), [("zh", "zh-Hans", "zt"), ("zh-TW", "zt", "zh"), ("sr-Latn", "sr", "sr-Cyrl")]
)
def test_a_target_in_another_script_is_refused(own, served, refused):
    assert language_codes.choose([Direction("en", own)], "en", served) == ("en", own)
    with pytest.raises(HTTPException, match="not"):
        language_codes.choose([Direction("en", own)], "en", refused)


@pytest.fixture
def make_pipeline(two_way_model, monkeypatch):
    """Makes pipelines that compile nothing."""
    answer_with(monkeypatch, str.upper)
    monkeypatch.setattr(Pipeline, "warm_up", lambda _: None)
    return lambda: Pipeline(two_way_model, DecodeConfig(decode_batch_size=8), bounded=True)


def test_the_worker_outlives_an_engine_that_fails_and_cannot_be_made_again_at_once(make_pipeline):
    broken = make_pipeline()
    broken.step = lambda: 1 / 0
    makers = iter([lambda: broken, lambda: 1 / 0, make_pipeline])
    with Worker(lambda: next(makers)(), 10) as worker:
        failures = [type(worker.submit([gemma_keras.Pair("A cat.", "")]).exception(100)) for _ in range(3)]
    assert failures == [ZeroDivisionError, ZeroDivisionError, type(None)]


def test_a_text_that_fails_while_it_is_checked_spares_the_rest_of_its_batch(make_pipeline, monkeypatch):
    pipeline, finished = make_pipeline(), Checker.finished
    monkeypatch.setattr(Checker, "finished", lambda *given: 1 / 0 if "dog" in given[1].source else finished(*given))
    worker = Worker(lambda: pipeline, 10)
    futures = [worker.submit([gemma_keras.Pair(text, "")]) for text in ("A cat.", "A dog.", "A cow.")]
    with worker:
        assert [type(future.exception(100)) for future in futures] == [type(None), ZeroDivisionError, type(None)]
    with pytest.raises(ZeroDivisionError):
        pipeline.translate(["A cat.", "A dog."])


def test_bodies_that_do_not_parse_and_unknown_routes_get_json_errors(server):
    for kind, body in (
        ("application/json", b"[1]"),
        ("application/json", b"{"),
        ("multipart/form-data; boundary=x", b"y"),
    ):
        assert server.call("translate", 400, data=body, headers={"Content-Type": kind})["error"]
    assert server.call("translate", 413, data=iter([b"q=" + b"x" * 60_000] * 2))["error"]
    assert server.call("translate", 405, method="GET")["error"]
    assert server.call("download_file/x", 404, method="GET")["error"]


def test_details_say_who_made_each_segment_and_how_sure_it_is(server):
    answer = server.translate("Hello\nA dog.", details=1)
    remembered, made = answer["details"]["segments"]
    wanted = {"source": "Hello", "text": "Salut", "made_by": "memory", "confidence": 1, "needs_a_look": False}
    assert wanted.items() <= remembered.items()
    assert [each["confidence"] for each in made["sentences"]] == [answer["details"]["confidence"]]
    assert "details" not in server.call("translate?q=Hello&source=en&target=fr&details=0")
    assert (made["made_by"], f"Salut\n{made['text']}") == ("model", answer["translatedText"])
    assert 0 < made["confidence"] == answer["details"]["confidence"] < 1


def test_a_file_comes_back_as_the_same_kind(server):
    fields = {"source": "auto", "target": "fr"}
    answer = server.call("translate_file", data=fields, files={"file": ("../é.json", '{"a": {"b": "Hello"}}')})
    response = server.get(answer["translatedFileUrl"])
    assert response.json() == {"a": {"b": "Salut"}}
    assert response.headers["Content-Disposition"].endswith("''%C3%A9.fr.json")
    answer = server.call("translate_file", data=fields, files={"file": ("en.yml", "en:\n  a: Hello # b\n")})
    assert server.get(answer["translatedFileUrl"]).text == "fr:\n  a: Salut # b\n"
    assert (
        "is a program" in server.call("translate_file", 400, data=fields, files={"file": ("a.php", "<?php")})["error"]
    )
    assert "not supported" in server.call("translate_file", 400, data=fields, files={"file": ("a.pdf", "x")})["error"]
    assert "a.xlf" in server.call("translate_file", 400, data=fields, files={"file": ("a.xlf", "<xliff>")})["error"]


@pytest.mark.parametrize("one_line", [False, True])
def test_a_short_request_passes_a_document_and_a_caller_who_hangs_up_frees_the_queue(server, one_line):
    sentences = [f"The dog sees {number} apples." for number in range(2000)]
    with send(server, " ".join(sentences) if one_line else sentences):
        wait_for_queue(server, bool)
        server.translate("A dog sleeps.")
        server.translate("猫" * 5000, status=413)
        assert wait_for_queue(server, bool) > (0 if one_line else 1000)
        if not one_line:
            assert "queue is full" in server.translate(sentences, status=429)["error"]
    server.translate("A dog sleeps.")
    server.translate("A dog waits.")
    assert server.call("health", method="GET")["queued"] == 0


def test_with_no_key_a_page_of_another_site_is_refused(server):
    fields = {"q": "Hello", "source": "en", "target": "fr"}
    server.call("translate", data=fields, headers={"Origin": server.url})
    for headers in ({"Origin": "http://a.test"}, {"Origin": "null"}, {"Origin": "http://a.test", "Host": "a.test"}):
        server.call("translate", 403, data=fields, headers=headers)


def test_an_open_or_a_taken_address_is_refused_before_the_model_loads(cli, server):
    assert "--allow_no_key" in cli("serve", "--model=missing", "--host=0.0.0.0", "--port=0", status=1).err
    taken = f"--port={server.url.rpartition(':')[2]}"
    assert "another --host or --port" in cli("serve", "--model=missing", taken, status=1).err


def test_a_key_is_needed_and_never_logged_and_sigterm_finishes_what_is_in_flight(serving):
    with serving(env={"GEMMA_KERAS_API_KEY": "sésame-1234"}) as server:
        assert "API key" in server.translate("Private words.", status=400)["error"]
        assert server.call("detect?q=Private&api_key=sésame-1235", 403) == {"error": "Invalid API key"}
        assert LibreTranslateAPI(server.url, "sésame-1234").translate("Hello", "en", "fr") == "Salut"
        with concurrent.futures.ThreadPoolExecutor() as callers:
            answer = callers.submit(server.translate, [f"Private {n}." for n in range(60)], api_key="sésame-1234")
            wait_for_queue(server, bool)
            server.process.terminate()
            assert len(answer.result()["translatedText"]) == 60
        assert server.process.wait() == 0
    assert "Private" not in server.log
    assert "sésame" not in server.log


def test_with_auto_a_files_own_label_chooses_among_the_sources():
    content = b'<xliff><file source-language="de"><trans-unit><source>Ja</source></trans-unit></file></xliff>'
    direction, document = files._parse_in_any(content, "a.xlf", [Direction("en", "fr"), Direction("de", "fr")])
    assert (direction, document.sources) == (("de", "fr"), ["Ja"])


def test_a_form_is_utf_8_whether_or_not_it_is_escaped(server):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for q in ("café", "caf%C3%A9"):
        answer = server.call("translate", data=f"q={q}&source=fr&target=fr".encode(), headers=form)
        assert answer == {"translatedText": "café"}
    assert "not UTF-8" in server.call("translate", 400, data=b"q=caf\xe9&source=fr&target=fr", headers=form)["error"]
