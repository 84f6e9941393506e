"""TMX or XLIFF, told apart by the root element, since tools give both many extensions."""

import itertools
from collections.abc import Iterator

from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.formats.xml import tmx, xliff
from gemma_keras.corpus.formats.xml.units import Document
from gemma_keras.corpus.pairs import Pair

SUFFIXES = ".tmx .xlf .xliff .sdlxliff .mqxliff .mxliff .txlf .xml"


def read(file: InputFile, reading: Reading) -> Iterator[Pair]:
    document = Document(file, reading)
    units = document.units()
    first = list(itertools.islice(units, 1))
    reader = tmx.read if document.root == "tmx" else xliff.read
    return reader(file.name, itertools.chain(first, units), reading)
