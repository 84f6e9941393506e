"""The page at `/`, whose files are in `static/`."""

import functools
import importlib.resources
from collections.abc import Awaitable, Callable
from pathlib import PurePath

from starlette.requests import Request
from starlette.responses import Response

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
# With trusted types required and none allowed, the browser refuses to turn any string into markup.
_POLICY = (
    "default-src 'none'; connect-src 'self'; script-src 'self'; style-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}


def routes() -> dict[str, Callable[[Request], Awaitable[Response]]]:
    found: dict[str, Callable[[Request], Awaitable[Response]]] = {}
    for file in importlib.resources.files(__package__).joinpath("static").iterdir():
        if kind := _TYPES.get(PurePath(file.name).suffix):
            path = "/" if file.name == "index.html" else f"/static/{file.name}"
            found[path] = functools.partial(_send, file.read_bytes(), kind)
    return found


async def _send(content: bytes, kind: str, _: Request) -> Response:
    return Response(content, headers=_HEADERS, media_type=kind)
