"""A run's scalars, as an event file for TensorBoard."""

import io
import logging
import time
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.storage import disk
from gemma_keras.training.updates import StepMetrics

logger = logging.getLogger(__name__)
_SECONDS_BETWEEN = 30


class TensorBoardLog:
    """One attempt's file in `folder`. TensorBoard joins it to those of earlier attempts, up to `start_step`."""

    def __init__(self, folder: str, start_step: int) -> None:
        self._location = storage.join(folder, f"events.out.tfevents.{time.time():.6f}.gemma-keras")
        self._events = io.BytesIO()
        self._writer = RecordWriter(self._events)
        self._bytes_written, self._written_at = 0, time.monotonic()
        self._add(file_version="brain.Event:2")
        # This makes TensorBoard forget the steps that a killed attempt took past its last checkpoint.
        self._add(step=start_step + 1, session_log={"status": SessionLog.START})

    def on_update(self, record: StepMetrics) -> None:
        values = [{"tag": name, "simple_value": value} for name, value in record.items() if name != "step"]
        self._add(step=int(record["step"]), summary={"value": values})
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN:
            self.flush()

    def flush(self) -> None:
        """A bucket cannot append. On a disk the file has to grow in place, since TensorBoard keeps it open."""
        events, self._written_at = self._events.getvalue(), time.monotonic()
        if len(events) == self._bytes_written:
            return
        try:
            if storage.is_remote(self._location) or not self._bytes_written:
                storage.write_bytes(self._location, events)
            else:
                path = disk.path_of(self._location)
                with disk.explained("write", path), path.open("r+b") as file:
                    file.seek(self._bytes_written)
                    file.write(events[self._bytes_written :])
            self._bytes_written = len(events)
        except UserError as error:
            logger.warning("TensorBoard's file was not updated, and training goes on. %s", error)

    def close(self) -> None:
        self.flush()

    def _add(self, **fields: Any) -> None:
        self._writer.write(Event(wall_time=time.time(), **fields).SerializeToString())
