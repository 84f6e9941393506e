"""A module a file format: its texts out, and translations back in. Nothing here imports Keras, JAX or TensorFlow."""

from gemma_keras.documents.document import Document, check, parse
from gemma_keras.documents.files import MismatchError
from gemma_keras.documents.formats import SUFFIXES, format_of, is_structured

__all__ = ["SUFFIXES", "Document", "MismatchError", "check", "format_of", "is_structured", "parse"]
