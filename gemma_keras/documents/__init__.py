"""A module for each file format, which lists a file's texts and puts translations in their place."""

from gemma_keras.documents.document import Document, check, check_kind, parse
from gemma_keras.documents.files import MismatchError
from gemma_keras.documents.formats import SUFFIXES, format_of, is_structured

__all__ = [
    "SUFFIXES",
    "Document",
    "MismatchError",
    "check",
    "check_kind",
    "format_of",
    "is_structured",
    "parse",
]
