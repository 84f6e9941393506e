"""The routes that take a file, and give its translation back."""

import asyncio
import contextlib
import dataclasses
import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePath
from typing import Any, NamedTuple
from urllib.parse import quote

from cachetools import TTLCache
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response, StreamingResponse

from gemma_keras import documents
from gemma_keras.documents.filling import LanguageError
from gemma_keras.errors import UserError
from gemma_keras.inference.files import translate_files
from gemma_keras.inference.tasks import Task
from gemma_keras.review import forms
from gemma_keras.serving import details
from gemma_keras.serving.fields import Fields
from gemma_keras.serving.worker import log_failure
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Checked, Segment

_FILES_AT_ONCE = 256
_KEPT_SECONDS, _KEPT_FILES, _KEPT_BYTES = 1800, 1000, 100_000_000
_SECONDS_BETWEEN_LINES = 0.25


class _Download(NamedTuple):
    """Only a review page, which is our own markup, is shown in the browser. A user's file never is."""

    name: str
    content: bytes
    is_review_page: bool = False


@dataclasses.dataclass
class _UploadedFile:
    """A parsed upload. `done` counts its finished segments."""

    name: PurePath
    direction: Direction
    document: documents.Document
    wants_details: bool
    done: int = 0

    def advance(self, done: int) -> None:
        self.done = done

    def named(self, suffix: str) -> str:
        return f"{self.name.stem}.{self.direction.target_lang}{suffix}"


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
        # Translated files and review lists, each under a token that nobody can guess.
        self._downloads = TTLCache[str, _Download](_KEPT_BYTES, _KEPT_SECONDS, getsizeof=_room_for)
        # A file's thread waits for as long as its translation takes, so it must not be one that short requests need.
        self._file_threads = ThreadPoolExecutor(_FILES_AT_ONCE)

    async def translate(self, request: Request) -> Any:
        fields = await self._fields(request)
        try:
            upload = await self._upload(fields)
        except UserError as error:
            raise UserError(error.without_flags) from None
        if fields.is_on("progress"):
            # The header asks nginx to pass each line on at once.
            headers = {"X-Accel-Buffering": "no"}
            return StreamingResponse(self._lines(request, upload), headers=headers, media_type="application/x-ndjson")
        return await self._answer(request, upload)

    async def download(self, request: Request) -> Response:
        if not (found := self._downloads.get(request.path_params["token"])):
            raise HTTPException(404, "There is no such file, or it has expired")
        headers = {"X-Content-Type-Options": "nosniff"}
        if found.is_review_page:
            headers["Content-Security-Policy"] = "default-src 'none'; style-src 'unsafe-inline'; sandbox"
            return HTMLResponse(found.content, headers=headers)
        headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(found.name, safe='', errors='replace')}"
        return Response(found.content, headers=headers, media_type="application/octet-stream")

    async def _upload(self, fields: Fields) -> _UploadedFile:
        if not isinstance(fields.required("file"), tuple):
            raise UserError("file parameter is not a file")
        filename, content = fields["file"]
        name = PurePath((filename or "").replace("\\", "/")).name
        if not documents.format_of(name):
            raise UserError(f"file format not supported. Save it as one of: {' '.join(sorted(documents.SUFFIXES))}")
        direction, _ = self._direction(fields, [])
        others = [each for each in self._directions if each.target_lang == direction.target_lang]
        candidates = [direction, *(others if fields["source"] == "auto" else ())]
        direction, document = await run_in_threadpool(_parse_in_any, content, name, candidates)
        better, _ = self._direction(fields, document.sources)
        if fields["source"] == "auto" and better != direction:
            direction, document = await run_in_threadpool(_parse_in_any, content, name, [better, direction])
        return _UploadedFile(PurePath(name), direction, document, fields.is_on("details"))

    async def _lines(self, request: Request, upload: _UploadedFile) -> AsyncIterator[str]:
        """A line of progress now and then, and at last the answer or the error."""
        last = asyncio.ensure_future(self._answer_or_error(request, upload))
        while not last.done():
            yield json.dumps({"done": upload.done, "total": len(upload.document.segments)}) + "\n"
            await asyncio.wait([last], timeout=_SECONDS_BETWEEN_LINES)
        yield json.dumps(last.result()) + "\n"

    async def _answer_or_error(self, request: Request, upload: _UploadedFile) -> dict[str, Any]:
        """The status of a streamed answer has been sent already, so an error has to carry its own."""
        try:
            return await self._answer(request, upload)
        except HTTPException as error:
            return {"error": error.detail, "status": error.status_code}
        except UserError as error:
            return {"error": f"Invalid request: {error.without_flags}", "status": 400}
        except ClientDisconnect:
            return {}
        except Exception as error:
            log_failure(error)
            return {"error": "Cannot translate file: this is a fault in gemma-keras", "status": 500}

    async def _answer(self, request: Request, upload: _UploadedFile) -> dict[str, Any]:
        loop = asyncio.get_running_loop()

        def translate(segments: Sequence[Segment], lines: Sequence[int]) -> list[Checked]:
            tasks = self._translated(request, segments, upload.direction, lines=lines, on_progress=upload.advance)
            return list(map(details.result_of, asyncio.run_coroutine_threadsafe(tasks, loop).result()))

        def url_of(download: _Download) -> str:
            token = secrets.token_urlsafe(24)
            self._downloads[token] = download
            return f"{request.base_url}download_file/{token}"

        [file] = await loop.run_in_executor(self._file_threads, translate_files, [upload.document], translate)
        lists = await run_in_threadpool(_review_lists, upload, file.results) if upload.wants_details else {}
        list_urls = {form: url_of(download) for form, download in lists.items()}
        # The file is kept last, so that its own lists cannot push it out.
        name = upload.named(upload.name.suffix)
        answer: dict[str, Any] = {"translatedFileUrl": url_of(_Download(name, file.content))}
        if upload.wants_details:
            answer["details"] = {
                "name": name,
                "segments": len(file.results),
                "needALook": sum(result.needs_a_look for result in file.results),
                "left": file.left,
                "review": list_urls,
            }
        return answer


def _review_lists(upload: _UploadedFile, results: Sequence[Checked]) -> dict[str, _Download]:
    """The list in each of its forms, or in none if the model wrote nothing."""
    rows = forms.most_doubtful_first(
        forms.Row(upload.name.name, forms.key_of(result.segment, number), result, direction=upload.direction)
        for number, result in enumerate(results, 1)
    )
    lists = {}
    for suffix, write in forms.BY_SUFFIX.items() if rows else ():
        content = write(rows).encode(errors="backslashreplace")
        lists[suffix.removeprefix(".")] = _Download(upload.named(f".review{suffix}"), content, suffix == ".html")
    return lists


def _room_for(download: _Download) -> int:
    """A small file counts as larger, which limits their number. A file over the limit takes all the room."""
    return min(max(len(download.content), _KEPT_BYTES // _KEPT_FILES), _KEPT_BYTES)


def _parse_in_any(content: bytes, name: str, directions: Sequence[Direction]) -> tuple[Direction, documents.Document]:
    """The file in the first direction that its own language labels allow."""
    for direction in directions[:-1]:
        with contextlib.suppress(LanguageError):
            return direction, documents.parse(content, name, direction)
    return directions[-1], documents.parse(content, name, directions[-1])
