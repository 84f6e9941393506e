"""A Gemma `tokenizer.json` to a SentencePiece model and back, and the other tokenizer files of an export."""

import json
import re
from pathlib import Path
from typing import Any

from sentencepiece import sentencepiece_model_pb2

from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.formats import chat_templates
from gemma_keras.formats.exported import ExportedModel
from gemma_keras.formats.files import damage_explained, write_json

SPACE = "▁"
NORMALIZER = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE}
ModelProto: Any = sentencepiece_model_pb2.ModelProto  # type: ignore[attr-defined, unused-ignore]
Piece = ModelProto.SentencePiece
_ROLES = {"pad": "<pad>", "eos": "<eos>", "bos": "<bos>", "unk": "<unk>"}


def to_sentencepiece(tokenizer: dict[str, Any], rows: int, location: str) -> bytes:
    """`rows` is the size of the embedding. Gemma 3's text-only models list an image token past it."""
    with damage_explained(f"The tokenizer.json of {location}"):
        _check(tokenizer, location)
        return _convert(tokenizer, rows).SerializeToString()


def _check(tokenizer: dict[str, Any], location: str) -> None:
    model, normalizer, splitter = tokenizer["model"], tokenizer["normalizer"] or {}, tokenizer.get("pre_tokenizer")
    matches_gemma = {
        "model": model["type"] == "BPE" and model.get("byte_fallback") and not model.get("ignore_merges"),
        "normalizer": normalizer.get("normalizers", [normalizer]) == [NORMALIZER],
        # Splitting at spaces does nothing once the normalizer has replaced them.
        "pre_tokenizer": not splitter or (splitter["type"], splitter.get("pattern")) == ("Split", {"String": " "}),
        "added_tokens": not any(
            token.get(option) for token in tokenizer["added_tokens"] for option in ("lstrip", "rstrip", "single_word")
        ),
        "vocab": all(piece in model["vocab"] for piece in _ROLES.values()),
    }
    for part, same in matches_gemma.items():
        if not same:
            raise UserError(
                f"The tokenizer.json of {location} differs from Gemma's in its {part}, which is not supported. "
                "Put the model's tokenizer.model beside it."
            )


def _convert(tokenizer: dict[str, Any], rows: int) -> Any:
    added = [token for token in tokenizer["added_tokens"] if token["id"] < rows]
    pieces = {index: piece for piece, index in tokenizer["model"]["vocab"].items()}
    pieces |= {token["id"]: token["content"] for token in added}
    # A run of spaces that is matched before spaces are replaced never matches: the merges make it.
    whole = {token["content"] for token in added if token.get("normalized") or SPACE not in token["content"]}
    ranks: dict[str, int] = {}
    for merge in tokenizer["model"]["merges"]:
        ranks.setdefault("".join(merge.split(" ") if isinstance(merge, str) else merge), len(ranks))

    model = ModelProto()
    for index in range(len(pieces)):
        piece = pieces[index]
        model.pieces.add(piece=piece, score=-ranks.get(piece, len(ranks)), type=_piece_type(piece, whole, ranks))
    model.trainer_spec.model_type = model.trainer_spec.BPE
    model.trainer_spec.vocab_size = len(pieces)
    model.trainer_spec.byte_fallback = True
    for role, piece in _ROLES.items():
        setattr(model.trainer_spec, f"{role}_piece", piece)
        setattr(model.trainer_spec, f"{role}_id", tokenizer["model"]["vocab"][piece])
    model.normalizer_spec.name = "identity"
    model.normalizer_spec.add_dummy_prefix = model.normalizer_spec.remove_extra_whitespaces = False
    return model


def _piece_type(piece: str, whole: set[str], ranks: dict[str, int]) -> int:
    if piece in _ROLES.values():
        return Piece.UNKNOWN if piece == _ROLES["unk"] else Piece.CONTROL
    if piece in whole:
        return Piece.USER_DEFINED
    if piece in ranks or len(piece) == 1:
        return Piece.NORMAL
    # SentencePiece would join any two neighbours that spell a normal piece, with or without a merge for them.
    return Piece.BYTE if re.fullmatch("<0x[0-9A-F]{2}>", piece) else Piece.UNUSED


def pieces(vocabulary: Vocabulary) -> list[Any]:
    """The pieces, with the turn markers as the control tokens that they are to us."""
    model = ModelProto.FromString(vocabulary.proto)
    trainer, normalizer = model.trainer_spec, model.normalizer_spec
    normalises = normalizer.add_dummy_prefix or normalizer.remove_extra_whitespaces or normalizer.precompiled_charsmap
    if trainer.model_type != trainer.BPE or not trainer.byte_fallback or normalises:
        raise UserError(
            "This model's tokenizer is not set up as Gemma's is (BPE, byte fallback, no normalisation), so other "
            "runtimes would tokenise differently. Use --format=keras."
        )
    for index in vocabulary.special.values():
        model.pieces[index].type = Piece.CONTROL
    return list(model.pieces)


def token_ids(model: ExportedModel) -> dict[str, Any]:
    vocabulary = model.stored.vocabulary
    return {"bos_token_id": vocabulary.bos, "eos_token_id": model.stop_ids, "pad_token_id": vocabulary.pad}


def write(model: ExportedModel, folder: Path) -> None:
    vocabulary = model.stored.vocabulary
    tokenizer = tokenizer_json(vocabulary)
    if not model.bos:
        tokenizer["post_processor"] = None
    (folder / "tokenizer.model").write_bytes(vocabulary.proto)
    (folder / "tokenizer.json").write_bytes(json.dumps(tokenizer, ensure_ascii=False).encode())
    settings = {
        # GemmaTokenizer would build its own pipeline, and add a <mask> that a small vocabulary has no row for.
        "tokenizer_class": "PreTrainedTokenizerFast",
        **{f"{role}_token": f"<{role}>" for role in ("bos", "eos", "pad")},
        "unk_token": tokenizer["model"]["unk_token"],
        "add_bos_token": model.bos,
        "add_eos_token": False,
        "clean_up_tokenization_spaces": False,
        "padding_side": "left",
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": model.context_length,
    }
    if model.template:
        settings["chat_template"] = chat_templates.jinja(model.template, tuned=model.tuned)
    write_json(folder / "tokenizer_config.json", settings)
    # transformers decodes greedily by `do_sample`, and vLLM by `temperature`.
    write_json(folder / "generation_config.json", token_ids(model) | {"do_sample": False, "temperature": 0.0})


def tokenizer_json(vocabulary: Vocabulary) -> dict[str, Any]:
    all_pieces = pieces(vocabulary)
    bos, first, second = ({"id": name, "type_id": 0} for name in ("<bos>", "A", "B"))
    single = [{"SpecialToken": bos}, {"Sequence": first}]
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            _added_token(index, piece)
            for index, piece in enumerate(all_pieces)
            if piece.type in (Piece.CONTROL, Piece.UNKNOWN, Piece.USER_DEFINED)
        ],
        "normalizer": NORMALIZER,
        "pre_tokenizer": None,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"SpecialToken": bos}, {"Sequence": second}],
            "special_tokens": {"<bos>": {"id": "<bos>", "ids": [vocabulary.bos], "tokens": ["<bos>"]}},
        },
        "decoder": {
            "type": "Sequence",
            "decoders": [
                {"type": "Replace", "pattern": {"String": SPACE}, "content": " "},
                {"type": "ByteFallback"},
                {"type": "Fuse"},
            ],
        },
        "model": {
            "type": "BPE",
            "unk_token": next(piece.piece for piece in all_pieces if piece.type == Piece.UNKNOWN),
            "fuse_unk": True,
            "byte_fallback": True,
            "vocab": {piece.piece: index for index, piece in enumerate(all_pieces)},
            "merges": _merges(all_pieces),
        },
    }


def _added_token(index: int, piece: Any) -> dict[str, Any]:
    """SentencePiece matches its user-defined pieces, runs of spaces among them, whole and after normalising."""
    text = piece.type == Piece.USER_DEFINED
    options = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": text, "special": not text}
    return {"id": index, "content": piece.piece, **options}


def _merges(all_pieces: list[Any]) -> list[tuple[str, str]]:
    """SentencePiece joins the two neighbours that spell the best-scoring piece, so each way to split one is a merge."""
    scores = {piece.piece: piece.score for piece in all_pieces if piece.type == Piece.NORMAL}
    return [
        (piece[:cut], piece[cut:])
        for piece in sorted(scores, key=lambda piece: -scores[piece])
        for cut in range(len(piece) - 1, 0, -1)
        if piece[:cut] in scores and piece[cut:] in scores
    ]
