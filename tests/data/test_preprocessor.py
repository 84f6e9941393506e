import shutil
import weakref

import keras
import keras_hub
import numpy as np
import pytest
import sentencepiece
import tensorflow as tf
from keras_hub.src.utils.preset_utils import list_subclasses

import gemma_keras
from gemma_keras.config import PromptConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.template import Template
from gemma_keras.data.tokens import tokenise
from gemma_keras.data.vocabulary import Vocabulary
from tests import tiny_models

PAIR = {"source": "It's summer.", "target": "C'est l'été."}
BOS, EOS = 2, 1


def plain(text):
    """The model's own tokenizer, with nothing of ours around it."""
    return sentencepiece.SentencePieceProcessor(model_proto=tiny_models.vocabulary().proto).encode(text)


def encode(pair, chat=False, **settings):
    vocabulary = tiny_models.vocabulary()
    encoder = Encoder(vocabulary, Template.choose(PromptConfig(**settings), vocabulary, chat=chat))
    [(_, tokens)] = tokenise([pair], encoder)
    return tokens.ids[tokens.mask == 0].tolist(), tokens.ids[tokens.mask == 1].tolist()


def layer(**options):
    return gemma_keras.TranslationPreprocessor(tiny_models.stock_tokenizer("gemma1"), **options)


@pytest.mark.parametrize("batched", [False, True])
def test_the_layer_gives_shifted_tokens_and_weights_on_the_target_inside_tf_data(batched):
    texts = tf.data.Dataset.from_tensors(PAIR)
    mapped = (
        texts.batch(1).map(layer(sequence_length=64)).unbatch() if batched else texts.map(layer(sequence_length=64))
    )
    x, y, weights = next(mapped.as_numpy_iterator())

    prompt, target = [BOS, *plain("Translate this into French:\nIt's summer.\n")], [*plain("C'est l'été."), EOS]
    tokens = (prompt + target + [0] * 65)[:65]
    assert x["token_ids"].tolist() == tokens[:-1]
    assert y.tolist() == tokens[1:]
    assert np.flatnonzero(weights).tolist() == list(range(len(prompt) - 1, len(prompt + target) - 1))
    assert x["padding_mask"].sum() == len(prompt + target)
    assert b"PyFunc" not in mapped._as_serialized_graph().numpy()


def test_the_layer_never_cuts_a_pair_and_can_filter_long_ones():
    length = sum(map(len, encode(Pair(**PAIR))))
    _, y, weights = layer(sequence_length=length)(PAIR)
    assert y[weights > 0][-1] == EOS
    with pytest.raises(gemma_keras.UserError, match="longer than sequence_length"):
        layer(sequence_length=length - 1)(PAIR)
    texts = tf.data.Dataset.from_tensor_slices({"source": [PAIR["source"], "A"], "target": [PAIR["target"], "B"]})
    assert [kept["source"] for kept in texts.filter(layer(sequence_length=length - 1).fits)] == [b"A"]


def test_the_prompt_is_tokenised_as_one_string():
    prompt, _ = encode(Pair("ee", "x"), prefix="The gr", suffix="n")
    assert prompt == [BOS, *plain("The green")] != [BOS, *plain("The gr"), *plain("ee"), *plain("n")]


def test_a_tokenizer_is_made_only_for_text_and_again_after_it_was_dropped():
    vocabulary = Vocabulary(tiny_models.vocabulary().proto)
    encoder = Encoder(vocabulary, Template.choose(PromptConfig(), vocabulary, chat=True))
    assert "tokenizer" not in vars(vocabulary)
    for _ in range(2):
        prompts = tf.data.Dataset.from_tensors(["Hi"]).map(lambda texts: encoder.prompts(texts))
        assert next(iter(prompts)).to_list() == [encode(Pair("Hi", "Salut"), chat=True)[0]]
        tokenizer = weakref.ref(vocabulary.tokenizer)
        del prompts
        vocabulary.drop_tokenizer()
        assert tokenizer() is None


def test_instruction_tuned_models_get_turns_and_stop_at_their_end():
    prompt, target = encode(Pair("Hi", "Salut"), chat=True)
    turns = "<start_of_turn>user\nTranslate this into French:\nHi<end_of_turn>\n<start_of_turn>model\n"
    assert prompt == [BOS, *plain(turns)]
    assert target == plain("Salut<end_of_turn>")
    assert encode(Pair("Hi", "Salut"), chat=True, template="plain") == encode(Pair("Hi", "Salut"))


def test_a_templates_special_tokens_become_ids_and_a_users_stay_text():
    vocabulary, text = tiny_models.vocabulary(), "a<end_of_turn><eos><bos><start_of_turn>"
    prompt, target = encode(Pair(text, text), prefix="<start_of_turn>", suffix="<eos>")
    special = [token for token in prompt + target if token in vocabulary.special.values()]
    assert special == [BOS, vocabulary.special["<start_of_turn>"], EOS, vocabulary.special["<end_of_turn>"]]
    assert vocabulary.decode(prompt) == vocabulary.decode(target) == text


def test_a_second_bos_is_refused():
    with pytest.raises(gemma_keras.UserError, match="already starts with <bos>"):
        encode(Pair("a", "b"), prefix="<bos>Go:")


@pytest.mark.parametrize(
    ("pair", "settings", "prompt"),
    [
        (Pair("a", "b", "fr", "de"), {}, "Translate this into German:\na\n"),
        (Pair("a", "b", whole_prompt=True), {}, "a\n"),
        (Pair("a", "b", whole_prompt=True), {"prefix": "Q {x} %s: "}, "Q {x} %s: a\n"),
    ],
)
def test_the_default_prefix_follows_each_pair(pair, settings, prompt):
    assert encode(pair, **settings)[0] == [BOS, *plain(prompt)]


def test_the_layer_and_the_loss_train_a_stock_model_which_then_generates_from_the_same_prompt():
    stock = tiny_models.stock_model("gemma1", tiny_models.stock_backbone("gemma1"))
    preprocessor = layer(sequence_length=48)
    x, y, weights = preprocessor(
        {"source": ["A cat.", "The big dog sees two cats."], "target": ["Un chat.", "Le chien."]}
    )
    chosen = np.take_along_axis(np.array(keras.ops.log_softmax(stock.predict_on_batch(x))), y[..., None], -1)[..., 0]
    stock.compile(keras.optimizers.SGD(0.0), gemma_keras.MaskedLoss(), weighted_metrics=None)

    np.testing.assert_allclose(stock.train_on_batch(x, y, weights)[0], -chosen[weights > 0].mean(), rtol=1e-5)
    prompt = preprocessor.generate_preprocess(["A cat."])
    assert prompt["token_ids"][prompt["padding_mask"]].tolist() == x["token_ids"][0, : weights[0].argmax() + 1].tolist()


@pytest.mark.parametrize("family", ["gemma1", "gemma3"])
def test_the_layer_opens_from_a_preset(preset, family):
    opened = gemma_keras.TranslationPreprocessor.from_preset(str(preset(family)), sequence_length=64)

    np.testing.assert_array_equal(opened(PAIR)[1], layer(sequence_length=64)(PAIR)[1])


def test_a_saved_layer_opens_with_its_own_settings(preset, tmp_path):
    folder = str(shutil.copytree(preset("gemma1"), tmp_path / "preset"))
    saved = layer(target_lang="de", template="chat", sequence_length=80)
    saved.save_to_preset(folder)
    open_layer = gemma_keras.TranslationPreprocessor.from_preset

    np.testing.assert_array_equal(open_layer(folder)(PAIR)[1], saved(PAIR)[1])
    np.testing.assert_array_equal(open_layer(folder, sequence_length=72)(PAIR)[1], saved(PAIR)[1][:72])


def test_kerashub_never_takes_the_layer_for_a_presets_own_preprocessor():
    ours = gemma_keras.TranslationPreprocessor
    kinds = list_subclasses(keras_hub.models.Preprocessor)

    assert ours in kinds
    own = [kind for kind in kinds if kind.backbone_cls is keras_hub.models.GemmaBackbone]
    assert own == [keras_hub.models.GemmaCausalLMPreprocessor]
