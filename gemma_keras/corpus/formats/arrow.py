"""Parquet files, and the Arrow files of `save_to_disk` folders."""

from collections.abc import Iterable, Iterator
from typing import Any

from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.tables.records import record_pairs
from gemma_keras.errors import UserError

_BATCH_ROWS = 2048


def read(file: InputFile, reading: Reading) -> Iterator[Pair]:
    return batch_pairs(file.name, file_batches(file), reading)


def batch_pairs(name: str, batches: Iterable[Any], reading: Reading) -> Iterator[Pair]:
    """The pairs in Arrow record batches or tables."""
    rows = enumerate((record for batch in batches for record in _records(batch)), 1)
    records = ((f"{name}:{number}", record) for number, record in rows)
    return reading.in_our_languages(name, _in_our_directions(record_pairs(name, records, reading), reading))


def _in_our_directions(pairs: Iterator[Pair], reading: Reading) -> Iterator[Pair]:
    """The pairs of the directions asked for. Those of a prepared set come with their own, and are never turned."""
    for pair in pairs:
        if pair.direction in reading.directions or pair.whole_prompt or reading.has_old_rules:
            yield pair
            continue
        uses = [use for use in reading.uses(*pair.direction, pair.origin) if not use.reverse]
        if not uses:
            reading.leave_out("pairs of other directions", pair.origin, [" to ".join(pair.direction)])
        yield from (pair._replace(**use.direction._asdict()) for use in uses)


def file_batches(file: InputFile) -> Iterator[Any]:
    import pyarrow as pa
    from pyarrow import parquet

    magic = file.head(6)
    try:
        with file.seekable() as stream:
            if magic.startswith(b"PAR1") or file.suffix == ".parquet":
                yield from parquet.ParquetFile(stream).iter_batches(_BATCH_ROWS, use_threads=False)
            elif magic == b"ARROW1":
                reader = pa.ipc.open_file(stream)
                yield from map(reader.get_batch, range(reader.num_record_batches))
            else:
                yield from pa.ipc.open_stream(stream)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{file.name} is damaged or cut short ({error}). Download or save it again.") from error


def _records(batch: Any) -> Iterator[dict[str, Any]]:
    import pyarrow as pa

    def holds_numbers(kind: pa.DataType) -> bool:
        is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        return is_list and pa.types.is_primitive(kind.value_type)

    # Token ids and embeddings are slow to turn into Python, and cannot be text. They keep their place as nulls.
    columns = [pa.nulls(len(column)) if holds_numbers(column.type) else column for column in batch.columns]
    for part in pa.table(columns, names=batch.schema.names).to_batches(_BATCH_ROWS):
        yield from part.to_pylist()
