"""The page at `/`."""

import importlib.resources
import secrets
from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response


def routes() -> dict[str, Callable[[Request], Awaitable[Response]]]:
    return {"/": _page}


async def _page(_: Request) -> Response:
    nonce = secrets.token_urlsafe()
    page = importlib.resources.files(__package__).joinpath("page.html").read_text("utf-8")
    policy = f"default-src 'none'; connect-src 'self'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'"
    policy += "; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    return HTMLResponse(page.replace("NONCE", nonce), headers={"Content-Security-Policy": policy})
