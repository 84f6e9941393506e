import threading

import pytest

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.services import kaggle as kaggle_client
from gemma_keras.services.models import fetch_model
from tests.servers import hub_models, kaggle_server
from tests.servers.loopback import files_of

KERAS_SMALL = {"config.json", "metadata.json", "preprocessor.json", "tokenizer.json", "assets/tokenizer/vocabulary.spm"}
KERAS_WEIGHTS = {"model.weights.json", "model_00000.weights.h5", "model_00001.weights.h5"}
HF_SMALL = {"config.json", "generation_config.json", "tokenizer_config.json", "chat_template.jinja", "tokenizer.model"}
HF_LARGE = {"model.safetensors", "tokenizer.json"}
HF_UNWANTED = {"README.md", "gemma.gguf", "pytorch_model.bin", "onnx/config.json", "original/model.safetensors"}


def release(folder, names):
    storage.remove(str(folder))
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"the content of {name}")
    return folder


def holds(folder, names):
    found = {name: file.read_text() for name, file in files_of(folder).items()}
    return found == {name: f"the content of {name}" for name in names}


@pytest.fixture
def kaggle(tmp_path):
    folder = release(tmp_path / "release", KERAS_SMALL | KERAS_WEIGHTS | {"README.md"})
    with kaggle_server.serve(folder, tmp_path) as server, server.in_process():
        yield server
    assert server.strays == []


@pytest.fixture
def hub(tmp_path):
    folder = release(tmp_path / "release", HF_SMALL | HF_LARGE | HF_UNWANTED)
    with hub_models.serve(folder, tmp_path, gated=True) as server, server.in_process():
        yield server
    assert server.strays == []


@pytest.fixture(params=["kaggle", "hub"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("name", "small", "large"), [("kaggle", KERAS_SMALL, KERAS_WEIGHTS), ("hub", HF_SMALL, HF_LARGE)]
)
def test_each_needed_file_is_fetched_once_and_no_other(request, name, small, large):
    server = request.getfixturevalue(name)
    assert holds(fetch_model(server.handle, weights=False), small)
    assert sorted(server.downloads) == sorted(small)
    assert holds(fetch_model(server.handle, weights=True), small | large)
    assert sorted(server.downloads) == sorted(small | large)


@pytest.mark.parametrize("weights", [False, True])
def test_a_fetched_model_needs_no_call_at_all(server, weights):
    folder = fetch_model(server.handle, weights=weights)
    server.calls.clear()
    assert fetch_model(server.handle, weights=weights) == fetch_model(server.handle, weights=False) == folder
    assert server.calls == []


def test_a_file_deleted_from_the_cache_is_fetched_again(server):
    (fetch_model(server.handle, weights=True) / "config.json").unlink()
    assert (fetch_model(server.handle, weights=True) / "config.json").read_text() == "the content of config.json"


def test_no_network_is_explained(server):
    server.down = True
    with pytest.raises(UserError, match=r"Cannot reach .* Check the network"):
        fetch_model(server.handle, weights=True)


def test_a_licence_not_accepted_gives_the_page_to_accept_it_on(server):
    server.licence_accepted = False
    page = r"https://(www.kaggle.com/models/keras/gemma3/license/consent|huggingface.co/google/gemma-3-270m)"
    with pytest.raises(UserError, match=f"Accept .* licence at {page}"):
        fetch_model(server.handle, weights=True)


def test_a_new_process_prints_nothing_and_reaches_no_other_host(server, python):
    script = "import sys; from gemma_keras.services import models; models.fetch_model(sys.argv[1], weights=True)"
    process = python(script, server.handle)
    output, errors = process.communicate()
    assert (process.returncode, output) == (0, "")
    assert kaggle_server.TOKEN not in errors
    assert "config.json" in server.downloads


def test_a_release_that_we_cannot_load_is_refused(server):
    release(server.folder, {"config.json", "tokenizer.model", "gemma.gguf"})
    with pytest.raises(UserError, match="has no weights"):
        fetch_model(server.handle, weights=True)
    assert server.downloads == []


def test_a_flax_release_is_its_tokenizer_and_checkpoint(kaggle):
    checkpoint = {"2b/_METADATA", "2b/checkpoint", "2b/ocdbt.process_0/d/0a1b"}
    release(kaggle.folder, {"tokenizer.model"} | checkpoint)
    kaggle.handle = "kaggle://google/gemma/flax/2b"
    assert holds(fetch_model(kaggle.handle, weights=False), {"tokenizer.model"})
    assert holds(fetch_model(kaggle.handle, weights=True), {"tokenizer.model"} | checkpoint)


def test_a_cut_download_is_not_taken_for_complete(kaggle):
    kaggle.cut = "model_00001.weights.h5"
    with pytest.raises(UserError, match="lost the connection"):
        fetch_model(kaggle.handle, weights=True)
    kaggle.cut = None
    kaggle.downloads.clear()
    assert holds(fetch_model(kaggle.handle, weights=True), KERAS_SMALL | KERAS_WEIGHTS)
    assert kaggle.downloads == ["model_00001.weights.h5"]


def test_a_file_cut_short_in_the_cache_is_mended(kaggle):
    (fetch_model(kaggle.handle, weights=True) / "model_00000.weights.h5").write_text("the")
    assert holds(fetch_model(kaggle.handle, weights=True), KERAS_SMALL | KERAS_WEIGHTS)


def test_a_kaggle_version_is_the_one_asked_for_or_the_newest(kaggle):
    assert [fetch_model(kaggle.handle + version, weights=False).name for version in ("/2", "")] == ["2", "3"]


@pytest.mark.parametrize(
    ("token", "status", "name", "message"),
    [
        ("", None, "keras/gemma3/keras/gemma3_270m", "none are set up.*KAGGLE_API_TOKEN.*license/consent"),
        ("expired", None, "keras/gemma3/keras/gemma3_270m", "rejected your credentials"),
        (kaggle_server.TOKEN, None, "keras/gemma3/keras/gemma3_270", "has no model.*models/keras/gemma3"),
        (kaggle_server.TOKEN, None, "keras/gemma3/keras/gemma3_270m/9", "has no model"),
        (kaggle_server.TOKEN, 403, "keras/gemma3/keras/gemma3_270", "license/consent\nOr the handle is mistyped"),
        (kaggle_server.TOKEN, 503, "keras/gemma3/keras/gemma3_270m", "HTTP 503.*Try again"),
        (kaggle_server.TOKEN, None, "keras/gemma3", "not a model's handle"),
        (kaggle_server.TOKEN, None, "keras/gemma3/kears/gemma3_270m", "not a model's handle"),
    ],
)
def test_kaggle_explains_itself(kaggle, monkeypatch, token, status, name, message):
    monkeypatch.setenv("KAGGLE_API_TOKEN", token)
    kaggle.status = status
    with pytest.raises(UserError, match=message):
        fetch_model(f"kaggle://{name}", weights=True)


def test_a_kaggle_that_never_answers_is_given_up_on(kaggle, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(kaggle, "_refusal", lambda *arguments: released.wait() and 503)
    monkeypatch.setattr(kaggle_client, "ANSWER_SECONDS", 0.1)
    with pytest.raises(UserError, match="Cannot reach Kaggle"):
        fetch_model(kaggle.handle, weights=False)
    released.set()


def test_a_broken_kaggle_json_is_named(kaggle, monkeypatch, tmp_path):
    monkeypatch.delenv("KAGGLE_API_TOKEN")
    storage.write_bytes(str(tmp_path / "kaggle" / "kaggle.json"), b"{")
    with pytest.raises(UserError, match=r"Invalid Kaggle credentials file at .*kaggle\.json"):
        fetch_model(kaggle.handle, weights=False)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("kaggle", {"KAGGLE_API_TOKEN": kaggle_server.TOKEN}),
        ("kaggle", {"KAGGLE_USERNAME": kaggle_server.USER, "KAGGLE_KEY": kaggle_server.KEY}),
        ("hub", {"HF_TOKEN": hub_models.TOKEN}),
    ],
)
def test_keys_come_from_colab_secrets(request, colab, monkeypatch, name, keys):
    server = request.getfixturevalue(name)
    monkeypatch.setenv("KAGGLE_API_TOKEN", "")
    monkeypatch.setenv("HF_TOKEN", "")
    with pytest.raises(UserError, match="In Colab, add the secret"):
        fetch_model(server.handle, weights=False)
    colab.update(keys)
    assert (fetch_model(server.handle, weights=False) / "config.json").exists()


@pytest.mark.parametrize(
    ("token", "name", "message"),
    [
        ("", "google/gemma-3-270m", "is gated.*huggingface.co/google/gemma-3-270m.*HF_TOKEN"),
        ("hf_expired", "google/gemma-3-270m", "rejected your token"),
        ("", "google/gemma-3-270", "has no model.*If it is private"),
        (hub_models.TOKEN, "google/gemma-3-270", "has no model"),
        (hub_models.TOKEN, "google/gemma-3-270m@v9", "has no revision v9"),
        (hub_models.TOKEN, "google/gemma/3", "not a model's name"),
    ],
)
def test_hugging_face_explains_itself(hub, monkeypatch, token, name, message):
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(UserError, match=message):
        fetch_model(f"hf://{name}", weights=True)


def test_tokenizer_json_stands_in_for_a_missing_tokenizer_model(hub):
    (hub.folder / "tokenizer.model").unlink()
    assert holds(fetch_model(hub.handle + "@v1", weights=False), HF_SMALL ^ {"tokenizer.model", "tokenizer.json"})


def test_offline_another_programs_download_serves_if_it_is_complete(hub):
    import huggingface_hub

    def download(names):
        hub.down = False
        for name in names:
            huggingface_hub.hf_hub_download(
                hub.repo, name, endpoint=hub.env["HF_ENDPOINT"], cache_dir=hub.env["HF_HUB_CACHE"]
            )
        hub.down = True

    download(HF_SMALL)
    with pytest.raises(UserError, match="Cannot reach Hugging Face"):
        fetch_model(hub.handle, weights=True)
    download(HF_LARGE)
    assert holds(fetch_model(hub.handle, weights=True), HF_SMALL | HF_LARGE)


def test_a_bucket_gives_its_weights_only_when_asked(bucket):
    small, large = KERAS_SMALL | {"model.weights.json"}, {"model_00000.weights.h5"}
    for name in small | large | {"model.gguf"}:
        storage.write_bytes(f"{bucket.url}/model/{name}", f"the content of {name}".encode())
    assert holds(fetch_model(bucket.url + "/model", weights=False), small)
    assert holds(fetch_model(bucket.url + "/model", weights=True), small | large)


def test_a_local_model_must_be_a_folder(tmp_path):
    release(tmp_path / "model", {"config.json"})
    assert fetch_model(str(tmp_path / "model"), weights=True) == tmp_path / "model"
    for name, message in (("model/config.json", "is a file"), ("absent", "does not exist")):
        with pytest.raises(UserError, match=message):
            fetch_model(str(tmp_path / name), weights=True)
