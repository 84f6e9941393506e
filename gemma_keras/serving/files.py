"""The routes that take a file, and give its translation back."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from cachetools import TTLCache
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from gemma_keras import documents
from gemma_keras.documents.filling import LanguageError
from gemma_keras.inference.files import translate_files
from gemma_keras.inference.translation import Task
from gemma_keras.serving.fields import Fields
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Checked, Segment

_FILES_AT_ONCE = 256
_KEPT_SECONDS, _KEPT_FILES, _KEPT_BYTES = 1800, 1000, 100_000_000
_BYTES = "application/octet-stream"


class FileRoutes:
    """It is given the three steps that a file shares with a text.

    Args:
        fields: reads a request's fields, and checks its key.
        direction: chooses the direction for those fields and for some texts.
        translated: gives each segment's finished task, and drops them if the caller hangs up.
    """

    def __init__(
        self,
        directions: Sequence[Direction],
        fields: Callable[[Request], Awaitable[Fields]],
        direction: Callable[[Fields, Sequence[str]], tuple[Direction, Any]],
        translated: Callable[..., Coroutine[Any, Any, list[Task]]],
    ) -> None:
        self._directions, self._fields, self._direction, self._translated = directions, fields, direction, translated
        # Translated files with their names, each under a token that nobody can guess.
        self._downloads = TTLCache[str, tuple[str, bytes]](_KEPT_BYTES, _KEPT_SECONDS, getsizeof=_room_for)
        # A file's thread waits for as long as its translation takes, so it must not be one that short requests need.
        self._file_threads = ThreadPoolExecutor(_FILES_AT_ONCE)

    async def translate(self, request: Request) -> Any:
        fields = await self._fields(request)
        if not isinstance(fields.required("file"), tuple):
            raise HTTPException(400, "Invalid request: file parameter is not a file")
        filename, content = fields["file"]
        name = PurePath((filename or "").replace("\\", "/"))
        if not documents.format_of(name.name):
            formats = " ".join(sorted(documents.SUFFIXES))
            raise HTTPException(400, f"Invalid request: file format not supported. These are: {formats}")
        direction, _ = self._direction(fields, [])
        others = [each for each in self._directions if each.target_lang == direction.target_lang]
        candidates = [direction, *(others if fields["source"] == "auto" else ())]
        direction, document = await run_in_threadpool(_parse_in_any, content, name.name, candidates)
        better, _ = self._direction(fields, document.sources)
        if fields["source"] == "auto" and better != direction:
            direction, document = await run_in_threadpool(_parse_in_any, content, name.name, [better, direction])
        loop = asyncio.get_running_loop()

        def translate(segments: Sequence[Segment], lines: Sequence[int]) -> list[Checked]:
            tasks = asyncio.run_coroutine_threadsafe(self._translated(request, segments, direction, lines=lines), loop)
            return [task.result or Checked(task.pair.source, "person") for task in tasks.result()]

        [file] = await loop.run_in_executor(self._file_threads, translate_files, [document], translate)
        token = secrets.token_urlsafe(24)
        self._downloads[token] = f"{name.stem}.{direction.target_lang}{name.suffix}", file.content
        answer: dict[str, Any] = {"translatedFileUrl": f"{request.base_url}download_file/{token}"}
        if fields.get("details"):
            doubtful = [result for result in file.results if result.needs_a_look]
            answer["details"] = {"segments": len(file.results), "needALook": len(doubtful), "left": file.left}
        return answer

    async def download(self, request: Request) -> Response:
        if not (found := self._downloads.get(request.path_params["token"])):
            raise HTTPException(404, "There is no such file, or it has expired")
        name, content = found
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='', errors='replace')}"}
        return Response(content, headers=headers | {"X-Content-Type-Options": "nosniff"}, media_type=_BYTES)


def _room_for(download: tuple[str, bytes]) -> int:
    """A small file counts as larger, which limits their number. A file over the limit takes all the room."""
    _, content = download
    return min(max(len(content), _KEPT_BYTES // _KEPT_FILES), _KEPT_BYTES)


def _parse_in_any(content: bytes, name: str, directions: Sequence[Direction]) -> tuple[Direction, documents.Document]:
    """The file in the first direction that its own language labels allow."""
    for direction in directions[:-1]:
        with contextlib.suppress(LanguageError):
            return direction, documents.parse(content, name, direction)
    return directions[-1], documents.parse(content, name, directions[-1])
