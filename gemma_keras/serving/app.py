"""LibreTranslate's routes. Their fields, status codes and errors are its own, so that its clients work unchanged."""

import asyncio
import itertools
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from gemma_keras import documents
from gemma_keras.config import ServeConfig
from gemma_keras.documents import html_pairs
from gemma_keras.errors import UserError
from gemma_keras.inference.tasks import Task, as_pair, ranked
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.serving import corrections, details, language_codes, page
from gemma_keras.serving.access import Guard
from gemma_keras.serving.corrections import Corrections
from gemma_keras.serving.fields import Fields
from gemma_keras.serving.files import FileRoutes
from gemma_keras.serving.worker import Busy, Worker, log_failure
from gemma_keras.text import icu, languages, writing
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Segment
from gemma_keras.text.segments import Pieces

logger = logging.getLogger(__name__)
Handler = Callable[[Request], Awaitable[Any]]
_Parsed = tuple[list[Segment], Callable[[list[str]], str]]

# A line without the white space around it.
_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")
_WHOLE = re.compile(r"\S(?:.*\S)?", re.DOTALL)
_DETECTED_CHARACTERS, _MOST_ALTERNATIVES = 5000, 16


def create_app(
    model: LoadedModel, worker: Worker, guard: Guard, config: ServeConfig, kept: Corrections | None = None
) -> Starlette:
    api = _Api(model, worker, guard, config, kept)
    files = FileRoutes(model.directions, api._fields, api._direction, api._translated)
    gets: dict[str, Handler] = {
        **page.routes(),
        "/health": api.health,
        "/languages": api.languages,
        "/frontend/settings": api.settings,
        "/download_file/{token}": files.download,
    }
    posts: dict[str, Handler] = {
        "/translate": api.translate,
        "/translate_file": files.translate,
        "/detect": api.detect,
        "/suggest": api.suggest,
    }
    routes = [
        Route(path, _guarded(handler, guard), methods=[method])
        for method, handlers in (("GET", gets), ("POST", posts))
        for path, handler in handlers.items()
    ]
    cors = Middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"])
    return Starlette(
        routes=routes, middleware=[cors] if guard.key else [], exception_handlers={HTTPException: _refusal}
    )


def _guarded(handler: Handler, guard: Guard) -> Handler:
    async def endpoint(request: Request) -> Response:
        try:
            guard.check_origin(request.headers)
            result = await handler(request)
        except HTTPException:
            raise
        except UserError as error:
            raise HTTPException(400, f"Invalid request: {error}") from None
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception as error:
            log_failure(error)
            raise HTTPException(500, "Cannot translate text: this is a fault in gemma-keras") from None
        return result if isinstance(result, Response) else JSONResponse(result)

    return endpoint


async def _refusal(_: Request, error: Any) -> Response:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


def _is_weblates_trial(fields: Fields) -> bool:
    """Weblate installs a server only if it answers this request, whatever languages it lists."""
    asked = {name: value for name, value in fields.items() if name != "api_key"}
    return asked in [{"q": q, "source": "en", "target": "de"} for q in ("test", ["test"])]


def _format(fields: Fields) -> str:
    form = fields.get("format") or "text"
    if form not in ("text", "html"):
        raise HTTPException(400, f"{str(form)[:60]!a} format is not supported")
    return form


class _Api:
    def __init__(
        self, model: LoadedModel, worker: Worker, guard: Guard, config: ServeConfig, kept: Corrections | None
    ) -> None:
        self._model, self._worker, self._guard, self._config = model, worker, guard, config
        self._corrections = kept

    async def health(self, _: Request) -> Any:
        return {"status": "ok", "queued": self._worker.queued}

    async def languages(self, _: Request) -> Any:
        return language_codes.listing(self._model.directions)

    async def settings(self, _: Request) -> Any:
        keyed = bool(self._guard.key)
        tags = {tag for direction in self._model.directions for tag in direction}
        return {
            "apiKeys": keyed,
            "keyRequired": keyed,
            "charLimit": -1,
            "suggestions": bool(self._corrections),
            "filesTranslation": True,
            "supportedFilesFormat": sorted(documents.SUFFIXES),
            "directions": [list(direction) for direction in self._model.directions],
            "names": {tag: languages.english_name(tag) for tag in sorted(tags)},
            "rightToLeft": sorted(tag for tag in tags if writing.direction_of(tag) == "rtl"),
        }

    async def detect(self, request: Request) -> Any:
        texts = (await self._fields(request)).texts("q", self._config.max_queue)
        return language_codes.detect("\n".join(texts)[:_DETECTED_CHARACTERS])

    async def translate(self, request: Request) -> Any:
        fields = await self._fields(request)
        if _is_weblates_trial(fields) and not language_codes.serves(self._model.directions, "en", "de"):
            return {"translatedText": ["Test"] if isinstance(fields["q"], list) else "Test"}  # That is the German.
        texts, form = fields.texts("q", self._config.max_queue), _format(fields)
        alternatives = fields.count("alternatives")
        direction, detected = self._direction(fields, texts)
        n_best = 1 + min(alternatives, _MOST_ALTERNATIVES) if form == "text" else 1
        parsed = await run_in_threadpool(self._parse_all, texts, form, direction)
        distinct = list(dict.fromkeys(segment for segments, _ in parsed for segment in segments))
        done = dict(zip(distinct, await self._translated(request, distinct, direction, n_best), strict=True))

        def answer(segments: list[Segment], fill: Callable[[list[str]], str]) -> dict[str, Any]:
            tasks = [done[segment] for segment in segments]
            best, *others = dict.fromkeys(
                fill([ranked(details.result_of(task), rank) for task in tasks]) for rank in range(n_best)
            )
            found: dict[str, Any] = {"translatedText": best}
            if detected:
                found["detectedLanguage"] = detected
            if alternatives:
                found["alternatives"] = others
            if fields.is_on("details"):
                found["details"] = details.of_text(tasks, self._model)
            return found

        answers = await run_in_threadpool(lambda: [answer(segments, fill) for segments, fill in parsed])
        if isinstance(fields["q"], list):
            return {name: [each[name] for each in answers] for name in answers[0]}
        return answers[0]

    async def suggest(self, request: Request) -> Any:
        fields = await self._fields(request)
        if not self._corrections:
            raise HTTPException(403, "Suggestions are disabled on this server.")
        source, target = fields.text("q"), fields.text("s")
        direction, _ = self._direction(fields, [source])
        if direction not in self._model.directions:
            raise UserError("q is in the target language already, so there is no translation to correct.")
        pairs = await run_in_threadpool(self._corrected_segments, source, target, _format(fields), direction)
        try:
            await run_in_threadpool(self._corrections.add, pairs, direction)
        except UserError as error:
            logger.error("%s", error)
            raise HTTPException(500, "Cannot store the correction: the server's log says why") from None
        return {"success": True}

    def _corrected_segments(self, source: str, target: str, form: str, direction: Direction) -> list[tuple[str, str]]:
        """Each segment with its correction, since each is translated and looked up alone."""
        pairs = html_pairs.aligned(source, target, direction) if form == "html" else self._lines(source, target)
        if not pairs:
            raise UserError("q has no text to translate")
        if len(pairs) > self._config.max_queue:
            raise HTTPException(413, f"Invalid request: the limit is {self._config.max_queue:,} segments. Split it.")
        for pair in pairs:
            corrections.check(*pair, self._model, direction)
        return pairs

    def _lines(self, source: str, target: str) -> list[tuple[str, str]]:
        sources, targets = map(self._segment_pattern(source).findall, (source, target))
        if not (sources and targets):
            raise UserError(f"missing {'s' if sources else 'q'} parameter")
        if len(sources) != len(targets):
            raise UserError(
                f"the source and the correction have {len(sources):,} and {len(targets):,} lines. "
                "Lines are translated one by one, so give each its own."
            )
        return list(zip(sources, targets, strict=True))

    def _segment_pattern(self, text: str) -> re.Pattern[str]:
        """Lines go one by one, as in `translate`, but not those of a prompt or of an ICU message."""
        return _LINE if self._model.network.template.translates and not icu.find(text) else _WHOLE

    async def _fields(self, request: Request) -> Fields:
        fields = await Fields.read(request, self._config.max_request_bytes)
        self._guard.check_key(fields.get("api_key"))
        return fields

    def _direction(self, fields: Fields, texts: Sequence[str]) -> tuple[Direction, dict[str, Any] | None]:
        """The direction to translate in, and the language that was detected for `source=auto`."""
        source, target = fields.text("source"), fields.text("target")
        directions, detected = self._model.directions, None
        if source == "auto":
            detected = language_codes.detect_source(directions, target, "\n".join(texts)[:_DETECTED_CHARACTERS])
        return language_codes.choose(directions, detected["language"] if detected else source, target), detected

    def _parse_all(self, texts: Sequence[str], form: str, direction: Direction) -> list[_Parsed]:
        """Equal segments are translated once, but each counts toward the limit, since each has to be put back."""
        parsed, count = [], 0
        for text in texts:
            segments, fill = self._parse(text, form, direction)
            parsed.append((segments, fill))
            count += len(segments)
            if count > self._config.max_queue:
                raise HTTPException(
                    413, f"Invalid request: the limit is {self._config.max_queue:,} segments. Split it."
                )
        return parsed

    def _parse(self, text: str, form: str, direction: Direction) -> _Parsed:
        """A text's segments, and the function that puts their translations back."""
        if form == "html":
            document = documents.parse(text.encode(), "q", direction, form="html", encoding="utf-8")
            return document.segments, lambda translations: document.filled(translations).decode()
        pattern = self._segment_pattern(text)

        def fill(translations: list[str]) -> str:
            left = iter(translations)
            return pattern.sub(lambda _: next(left), text)

        return [Segment(line[0]) for line in itertools.islice(pattern.finditer(text), self._config.max_queue + 1)], fill

    async def _translated(
        self,
        request: Request,
        segments: Sequence[Segment],
        direction: Direction,
        n_best: int = 1,
        lines: Sequence[int] = (),
        on_progress: Callable[[int], object] = lambda _: None,
    ) -> list[Task]:
        """Each segment's finished task. If the caller hangs up first, they are dropped."""
        pairs = [as_pair(segment, direction) for segment in segments]
        if direction not in self._model.directions:  # The text is in the target language already.
            return [Task(pair, 0, Pieces([], lambda _: "")) for pair in pairs]
        if self._corrections:
            await run_in_threadpool(self._corrections.refresh)
        hung_up: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
        try:
            submitted = await run_in_threadpool(self._worker.submit, pairs, n_best, lines, segments, on_progress)
            done: asyncio.Future[Any] = asyncio.wrap_future(submitted)
            await asyncio.wait([done, hung_up], return_when=asyncio.FIRST_COMPLETED)
            if done.cancel():
                raise ClientDisconnect
            return done.result()
        except Busy:
            raise HTTPException(429, "Slowdown: the queue is full", {"Retry-After": "5"}) from None
        except UserError as error:
            raise HTTPException(413, f"Invalid request: {error}") from None
        finally:
            hung_up.cancel()
