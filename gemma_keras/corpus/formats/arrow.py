"""Parquet files, and the Arrow files of `save_to_disk` folders."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.tables.records import record_pairs
from gemma_keras.errors import UserError

_BATCH_ROWS = 2048


def read(file: InputFile, reading: Reading) -> Iterator[Pair]:
    return batch_pairs(file.name, file_batches(file), reading)


def batch_pairs(name: str, batches: Iterable[pa.RecordBatch | pa.Table], reading: Reading) -> Iterator[Pair]:
    rows = enumerate((record for batch in batches for record in _records(batch)), 1)
    return record_pairs(name, ((f"{name}:{number}", record) for number, record in rows), reading)


def file_batches(file: InputFile) -> Iterator[pa.RecordBatch]:
    magic = file.head(6)
    try:
        with file.seekable() as stream:
            if magic.startswith(b"PAR1") or file.suffix == ".parquet":
                from pyarrow import parquet

                yield from parquet.ParquetFile(stream).iter_batches(_BATCH_ROWS, use_threads=False)
            elif magic == b"ARROW1":
                reader = pa.ipc.open_file(stream)
                yield from map(reader.get_batch, range(reader.num_record_batches))
            else:
                yield from pa.ipc.open_stream(stream)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{file.name} is damaged or cut short ({error}). Download or save it again.") from error


def _records(batch: pa.RecordBatch | pa.Table) -> Iterator[dict[str, Any]]:
    # Token ids and embeddings are slow to turn into Python, and cannot be text. They keep their place as nulls.
    columns = [pa.nulls(len(column)) if _holds_numbers(column.type) else column for column in batch.columns]
    table = pa.table(columns, names=batch.schema.names)
    for start in range(0, len(table), _BATCH_ROWS):
        yield from table.slice(start, _BATCH_ROWS).to_pylist()


def _holds_numbers(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and pa.types.is_primitive(kind.value_type)
