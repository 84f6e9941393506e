"""A Gemma SentencePiece vocabulary in which text can never spell a control token."""

import functools
import gc
import hashlib
import itertools
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from google.protobuf.message import DecodeError
from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2

from gemma_keras import runtime
from gemma_keras.errors import UserError

if TYPE_CHECKING:
    import keras_hub

_Piece = sentencepiece_model_pb2.ModelProto.SentencePiece
_NORMAL = _Piece.NORMAL
_FEW_TEXTS = 32
# Gemma's user-defined pieces mix text (line breaks, HTML tags) with markers. These are the markers.
_MARKER = re.compile(
    r"<(start|end)_\w+>|<unused\d+>|<\w+_soft_token>|<\|.+>|<.+\|>"
    r"|<(pad|eos|bos|mask|2mass|escape)>|\[multimodal\]|\[@BOS@\]"
)


class Vocabulary:
    """The tokenizer file, and what is looked up in it.

    Attributes:
        proto: the model's own SentencePiece file, unchanged.
        special: the id of each control token and marker, by its spelling.
        size: the number of pieces. A model's embedding may be padded past it.
    """

    def __init__(self, proto: bytes) -> None:
        self.proto = proto
        self.size, self.special, self._text_proto = _parse(proto)
        self.bos, self.eos, self.pad = (self.special_id(name) for name in ("<bos>", "<eos>", "<pad>"))

    @functools.cached_property
    def sha256(self) -> str:
        """A hash of the pieces and their scores, so that files that tokenise alike compare equal."""
        pieces = sentencepiece_model_pb2.ModelProto.FromString(self.proto).pieces
        return hashlib.sha256("".join(f"{piece.piece}\0{piece.score}\0" for piece in pieces).encode()).hexdigest()

    @functools.cached_property
    def tokenizer(self) -> "keras_hub.tokenizers.GemmaTokenizer":
        """KerasHub's tokenizer over this vocabulary, for text inside TensorFlow's graphs."""
        import keras_hub

        with runtime.native_logs_held_back():
            return keras_hub.tokenizers.GemmaTokenizer(proto=self._text_proto)

    @functools.cached_property
    def _processor(self) -> SentencePieceProcessor:
        return SentencePieceProcessor(model_proto=self._text_proto)

    def drop_tokenizer(self) -> None:
        """Frees its tables of pieces, which are large, until text is next handled."""
        vars(self).pop("_processor", None)
        if vars(self).pop("tokenizer", None):
            gc.collect()

    @functools.cached_property
    def line_breaks(self) -> frozenset[int]:
        """The ids of the pieces that end a line."""
        pieces = self.pieces()
        return frozenset(index for index, piece in enumerate(pieces) if "\n" in piece or piece == "<0x0A>")

    def pieces(self) -> list[str]:
        """Each id's piece, with `▁` for a space."""
        return self._processor.id_to_piece(list(range(self.size)))

    def special_id(self, name: str) -> int:
        if name not in self.special:
            raise UserError(f"The model's tokenizer has no {name} token, so it is not a Gemma tokenizer of this kind.")
        return self.special[name]

    def split(self, template_text: str) -> list[str]:
        """Text and special tokens in turn: the odd places hold the tokens."""
        spelt = sorted((name for name in self.special if name in template_text), key=len, reverse=True)
        return re.split(f"({'|'.join(map(re.escape, spelt))})", template_text) if spelt else [template_text]

    def encode(self, text: str) -> list[int]:
        return self._processor.encode(text)

    def encode_all(self, texts: list[str]) -> list[list[int]]:
        """Many texts are shared among threads, which a few would not repay."""
        return self._processor.encode(texts) if len(texts) > _FEW_TEXTS else list(map(self.encode, texts))

    def decode(self, ids: Iterable[int]) -> str:
        return self._processor.decode([int(token) for token in ids if token < self.size])

    def spell(self, ids: Iterable[int]) -> str:
        """Like `decode`, but with the special tokens written out."""
        runs = itertools.groupby(map(int, ids), key=self._names.__contains__)
        return "".join("".join(self._names[i] for i in run) if special else self.decode(run) for special, run in runs)

    @functools.cached_property
    def _names(self) -> dict[int, str]:
        return {index: name for name, index in self.special.items()}


@functools.lru_cache(maxsize=1)  # A run and its base have the same file.
def _parse(proto: bytes) -> tuple[int, dict[str, int], bytes]:
    """The number of pieces, the special tokens' ids, and the file with every marker made a control piece."""
    model = sentencepiece_model_pb2.ModelProto()
    try:
        model.ParseFromString(proto)
    except DecodeError:
        raise UserError("The model's tokenizer is not a SentencePiece file. Download the model again.") from None
    special = {}
    for index in [index for index, piece in enumerate(model.pieces) if piece.type != _NORMAL]:
        piece = model.pieces[index]
        if piece.type == _Piece.USER_DEFINED and _MARKER.fullmatch(piece.piece):
            piece.type = _Piece.CONTROL  # SentencePiece never makes a control piece from text.
        if piece.type == _Piece.CONTROL:
            special[piece.piece] = index
    return len(model.pieces), special, model.SerializeToString()
