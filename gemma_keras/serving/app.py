"""LibreTranslate's routes. Their fields, status codes and errors are its own, so that its clients work unchanged."""

import asyncio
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
from gemma_keras.errors import UserError
from gemma_keras.inference.translation import Task, as_pair, ranked
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.serving import language_codes, page
from gemma_keras.serving.access import Guard
from gemma_keras.serving.fields import Fields
from gemma_keras.serving.files import FileRoutes
from gemma_keras.serving.worker import Busy, Worker, log_failure
from gemma_keras.text import icu
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Checked, Segment
from gemma_keras.text.segments import Pieces

Handler = Callable[[Request], Awaitable[Any]]

# A line without the white space around it.
_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")
_WHOLE = re.compile(r"\S(?:.*\S)?", re.DOTALL)
_DETECTED_CHARACTERS, _MOST_ALTERNATIVES = 5000, 16


def create_app(model: LoadedModel, worker: Worker, guard: Guard, config: ServeConfig) -> Starlette:
    api = _Api(model, worker, guard, config)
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


class _Api:
    def __init__(self, model: LoadedModel, worker: Worker, guard: Guard, config: ServeConfig) -> None:
        self._model, self._worker, self._guard, self._config = model, worker, guard, config
        for memory in model.resources.memories.values():
            memory.matches("", model.network.template.matches)  # This builds its index.

    async def health(self, _: Request) -> Any:
        return {"status": "ok", "queued": self._worker.queued}

    async def languages(self, _: Request) -> Any:
        return language_codes.listing(self._model.directions)

    async def settings(self, _: Request) -> Any:
        keyed = bool(self._guard.key)
        return {
            "apiKeys": keyed,
            "keyRequired": keyed,
            "charLimit": -1,
            "filesTranslation": True,
            "supportedFilesFormat": sorted(documents.SUFFIXES),
            "directions": [list(direction) for direction in self._model.directions],
        }

    async def detect(self, request: Request) -> Any:
        texts = (await self._fields(request)).texts("q")
        return language_codes.detect("\n".join(texts)[:_DETECTED_CHARACTERS])

    async def translate(self, request: Request) -> Any:
        fields = await self._fields(request)
        texts, form, alternatives = fields.texts("q"), fields.get("format") or "text", fields.count("alternatives")
        direction, detected = self._direction(fields, texts)
        if form not in ("text", "html"):
            raise HTTPException(400, f"{str(form)[:60]!a} format is not supported")
        n_best = 1 + min(alternatives, _MOST_ALTERNATIVES) if form == "text" else 1
        parsed = await run_in_threadpool(lambda: [self._parse(text, form, direction) for text in texts])
        distinct = list(dict.fromkeys(segment for segments, _ in parsed for segment in segments))
        done = dict(zip(distinct, await self._translated(request, distinct, direction, n_best), strict=True))

        def answer(segments: list[Segment], fill: Callable[[list[str]], str]) -> dict[str, Any]:
            tasks = [done[segment] for segment in segments]
            best, *others = dict.fromkeys(
                fill([ranked(_result(task), rank) for task in tasks]) for rank in range(n_best)
            )
            found: dict[str, Any] = {"translatedText": best}
            if detected:
                found["detectedLanguage"] = detected
            if alternatives:
                found["alternatives"] = others
            if fields.get("details"):
                found["details"] = self._details(tasks)
            return found

        answers = await run_in_threadpool(lambda: [answer(segments, fill) for segments, fill in parsed])
        if isinstance(fields["q"], list):
            return {name: [each[name] for each in answers] for name in answers[0]}
        return answers[0]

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

    def _parse(self, text: str, form: str, direction: Direction) -> tuple[list[Segment], Callable[[list[str]], str]]:
        """A text's segments, and the function that puts their translations back."""
        if form == "html":
            document = documents.parse(text.encode(), "q", direction, form="html", encoding="utf-8")
            return document.segments, lambda translations: document.filled(translations).decode()
        # Lines go one by one, as in `translate`, but not those of a prompt or of an ICU message.
        pattern = _LINE if self._model.network.template.translates and not icu.find(text) else _WHOLE

        def fill(translations: list[str]) -> str:
            left = iter(translations)
            return pattern.sub(lambda _: next(left), text)

        return list(map(Segment, pattern.findall(text))), fill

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
        hung_up: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
        try:
            submitted = self._worker.submit(pairs, n_best, lines, segments, on_progress)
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

    def _details(self, tasks: Sequence[Task]) -> dict[str, list[Any]]:
        """The terms and the matches that a text used, why it may need a look, and each segment's own details."""
        template = self._model.network.template
        terms, matches, results = [], [], list(map(_result, tasks))
        for task, result in zip(tasks, results, strict=True):
            memory = self._model.resources.memory(template.direction_of(task.pair))
            terms += [{"source": t.source, "targets": t.targets, "met": t not in result.missed} for t in result.terms]
            for place, piece in enumerate(task.split.pieces):
                count = 1 if task.parts[place].made_by == "memory" else template.matches
                matches += [match._asdict() for match in memory.matches(piece, count, task.pair.context)]
        return {
            "terms": terms,
            "matches": matches,
            "problems": sorted({problem for result in results for problem in result.problems}),
            "segments": [
                {"text": each.text, "made_by": each.made_by, "confidence": each.confidence, "problems": each.problems}
                for each in results
            ],
        }


def _result(task: Task) -> Checked:
    """A text that is in the target language already has no result, and stays as its writer left it."""
    return task.result or Checked(task.pair.source, "person")
