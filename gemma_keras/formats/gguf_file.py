"""`--format=gguf`: one file for llama.cpp, and a Modelfile for Ollama."""

import contextlib
import math
import shlex
from pathlib import Path

import gguf
import numpy as np

from gemma_keras.errors import UserError
from gemma_keras.formats import card, chat_templates, files
from gemma_keras.formats.destination import GGUF, MODELFILE, modelfile_heading
from gemma_keras.formats.exported import ExportedModel, with_progress
from gemma_keras.formats.hf import config as hf_config
from gemma_keras.formats.hf import names
from gemma_keras.formats.hf import tokenizer as hf_tokenizer
from gemma_keras.formats.hf.tokenizer import SPACE, Piece

_Type = gguf.GGMLQuantizationType
_ARCHITECTURES = {1: gguf.MODEL_ARCH.GEMMA, 2: gguf.MODEL_ARCH.GEMMA2, 3: gguf.MODEL_ARCH.GEMMA3}
_FILE_TYPES = {"f16": gguf.LlamaFileType.MOSTLY_F16, "q8_0": gguf.LlamaFileType.MOSTLY_Q8_0}
# The file holds no query scale. llama.cpp takes a model with this many layers for the 27B one, and scales as that does.
_LAYERS_OF_27B = {2: 46, 3: 62}
_ROWS_AT_ONCE = 4096


def write(model: ExportedModel, folder: Path, name: str = GGUF, modelfile: str = MODELFILE) -> str:
    _check(model)
    _write_weights(model, folder / name)
    (folder / modelfile).write_bytes(_modelfile(model, name).encode())
    return f"""```sh
llama-server --model {shlex.quote(name)}{" --jinja --temp 0" if model.template else ""}
ollama create my-model --file {shlex.quote(modelfile)} && ollama run my-model "Hello."
```"""


def _write_weights(model: ExportedModel, path: Path) -> None:
    backbone, architecture = model.backbone, _ARCHITECTURES[model.generation]
    config = hf_config.from_keras(model)
    largest = backbone.num_layers == _LAYERS_OF_27B.get(model.generation)
    query_dim = backbone.hidden_dim // backbone.num_query_heads if largest else backbone.head_dim
    stored = files.scale_queries(model.stored, model.architecture.query_scale * query_dim**0.5)
    table = gguf.get_tensor_name_map(architecture, backbone.num_layers)

    with contextlib.closing(gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])) as writer:
        writer.add_name(card.title(model))
        writer.add_file_type(_FILE_TYPES[model.precision])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        writer.add_feed_forward_length(config["intermediate_size"])
        _add_settings(writer, model)
        _add_tokenizer(writer, model)
        # The header describes every tensor first, so that each can be written as soon as it is read.
        types = {}
        for name, weight_shape in stored.shapes.items():
            shape = names.tensor_shape(name, weight_shape)
            types[name] = _type_for(shape, model.precision)
            size = math.prod(gguf.quant_shape_to_byte_shape(shape, types[name]))
            key = table[names.key(name, config["model_type"]).removesuffix(".weight")] + ".weight"
            writer.add_tensor_info(key, shape, np.dtype(np.float32), size, raw_dtype=types[name])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name in with_progress(types):
            writer.write_tensor_data(_encode(names.to_tensor(name, stored.read(name)), types[name]))


def _check(model: ExportedModel) -> None:
    if model.generation not in _ARCHITECTURES:
        raise UserError(
            f"--format=gguf covers Gemma 1, 2 and 3, and {model.stored.location} is a Gemma {model.generation}. "
            "Use --format=hf."
        )
    if model.generation == 2 and not (model.architecture.attention_cap and model.architecture.logit_cap):
        raise UserError(
            f"{model.stored.location} is a Gemma 2 without soft caps, which llama.cpp always applies. Use --format=hf."
        )


def _type_for(shape: tuple[int, ...], precision: str) -> _Type:
    if len(shape) == 1:
        return _Type.F32
    whole_blocks = shape[-1] % gguf.GGML_QUANT_SIZES[_Type.Q8_0][0] == 0
    return _Type.Q8_0 if precision == "q8_0" and whole_blocks else _Type.F16


def _encode(tensor: np.ndarray, kind: _Type) -> np.ndarray:
    if tensor.ndim == 1:  # A norm. Gemma multiplies by 1 + weight, and llama.cpp by the weight.
        return tensor.astype(np.float32) + 1
    encoded = np.empty(gguf.quant_shape_to_byte_shape(tensor.shape, kind), np.uint8)
    for start in range(0, len(tensor), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        encoded[rows] = gguf.quantize(np.ascontiguousarray(tensor[rows], np.float32), kind).view(np.uint8)
    return encoded


def _add_settings(writer: gguf.GGUFWriter, model: ExportedModel) -> None:
    backbone, architecture = model.backbone, model.architecture
    writer.add_context_length(model.context_length)
    writer.add_block_count(backbone.num_layers)
    writer.add_embedding_length(backbone.hidden_dim)
    writer.add_head_count(backbone.num_query_heads)
    writer.add_head_count_kv(backbone.num_key_value_heads)
    writer.add_key_length(backbone.head_dim)
    writer.add_value_length(backbone.head_dim)
    writer.add_layer_norm_rms_eps(architecture.epsilon)
    if architecture.attention_cap:
        writer.add_attn_logit_softcapping(architecture.attention_cap)
    if architecture.logit_cap:
        writer.add_final_logit_softcapping(architecture.logit_cap)
    if window := architecture.blocks[0].window:
        writer.add_sliding_window(window)
    elif model.generation == 2:  # Left out, it would be 4,096.
        writer.add_sliding_window(model.context_length)
    if model.generation == 3:
        writer.add_rope_freq_base(1e6)
        if backbone.global_rope_scaling_factor != 1:
            writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(backbone.global_rope_scaling_factor)


def _add_tokenizer(writer: gguf.GGUFWriter, model: ExportedModel) -> None:
    vocabulary = model.stored.vocabulary
    pieces = hf_tokenizer.pieces(vocabulary)
    # llama.cpp wants a token for each row of the embedding.
    padding = range(vocabulary.size, model.backbone.vocabulary_size)
    pieces += [Piece(piece=f"[PAD{index}]", score=-1e9, type=Piece.UNUSED) for index in padding]
    writer.add_tokenizer_model("llama")
    writer.add_tokenizer_pre("default")
    # It matches user-defined pieces before it replaces spaces. Its token types are numbered as SentencePiece's are.
    writer.add_token_list([p.piece.replace(SPACE, " ") if p.type == Piece.USER_DEFINED else p.piece for p in pieces])
    writer.add_token_scores([piece.score for piece in pieces])
    writer.add_token_types([piece.type for piece in pieces])
    writer.add_bos_token_id(vocabulary.bos)
    writer.add_eos_token_id(vocabulary.eos)
    writer.add_pad_token_id(vocabulary.pad)
    writer.add_unk_token_id(next(index for index, piece in enumerate(pieces) if piece.type == Piece.UNKNOWN))
    writer.add_eot_token_id(model.stop_ids[-1])
    writer.add_add_bos_token(model.bos)
    writer.add_add_eos_token(False)
    writer.add_add_space_prefix(False)
    if model.template:
        writer.add_chat_template(chat_templates.jinja(model.template, tuned=model.tuned))


def _modelfile(model: ExportedModel, model_file: str) -> str:
    template = chat_templates.go(model.template, tuned=model.tuned) if model.template else "{{ .Prompt }}"
    lines = [f"FROM ./{model_file}", f'TEMPLATE """{template}"""']
    lines += [f'PARAMETER stop "{token}"' for token in model.stop_tokens]
    if model.tuned:  # Ollama would otherwise sample, and penalise repeated words.
        lines += ["PARAMETER temperature 0", "PARAMETER repeat_penalty 1"]
    return modelfile_heading(model_file) + "\n".join(lines) + "\n"
