"""Arrays set aside on disk, so that memory follows the chunk and not the store."""

import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class Spool:
    """A temporary file with no name, so that not even a kill leaves it behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="apriori-db-")  # noqa: SIM115
        self._end = 0
        self._lock = threading.Lock()

    def put(self, array: NDArray[Any]) -> "Spooled":
        with self._lock:
            start = self._file.seek(self._end)
            self._end += self._file.write(np.ascontiguousarray(array).data)
        return Spooled(self, start, len(array), array.dtype)

    def put_batch(self, batch: pa.RecordBatch) -> Callable[[], pa.RecordBatch]:
        spooled, schema = self.put(np.frombuffer(batch.serialize(), np.uint8)), batch.schema
        return lambda: pa.ipc.read_record_batch(pa.py_buffer(spooled.load()), schema)

    def read_into(self, array: NDArray[Any], start: int) -> None:
        with self._lock:
            self._file.seek(start)
            self._file.readinto(array.data)

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True)
class Spooled:
    """A one-dimensional array in a spool."""

    spool: Spool
    offset: int
    length: int
    dtype: np.dtype[Any]

    def load(self, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        array = np.empty((self.length if stop is None else stop) - start, self.dtype)
        self.spool.read_into(array, self.offset + start * self.dtype.itemsize)
        return array
