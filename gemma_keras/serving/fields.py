"""A request's fields, from its query and from a body of JSON or a form."""

import json
from typing import Any
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

_MOST_FIELDS = 1000


class Fields(dict[str, Any]):
    """A file's value is its name and its content."""

    @classmethod
    async def read(cls, request: Request, most_bytes: int) -> "Fields":
        body = await _body(request, most_bytes)
        fields = cls(_url_encoded(request.scope["query_string"]))
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind.endswith("json"):
            return cls(fields | _json_object(body))
        if kind == "application/x-www-form-urlencoded":
            return cls(fields | await run_in_threadpool(_url_encoded, body))

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        try:
            async with Request(request.scope, replay).form(max_part_size=most_bytes) as form:
                for name, value in form.items():
                    fields[name] = (value.filename, await value.read()) if isinstance(value, UploadFile) else value
        except ValueError:
            raise HTTPException(400, "Invalid request: the form is malformed") from None
        return fields

    def required(self, name: str) -> Any:
        if not self.get(name):
            raise HTTPException(400, f"Invalid request: missing {name} parameter")
        return self[name]

    def text(self, name: str) -> str:
        return _checked(self.required(name), name)

    def texts(self, name: str, most: int) -> list[str]:
        """A field that is a text, or a list of up to `most` of them."""
        value = self.required(name)
        if isinstance(value, list) and len(value) > most:
            raise HTTPException(413, f"Invalid request: {name} has {len(value):,} texts, and the limit is {most:,}")
        return [_checked(each, name) for each in (value if isinstance(value, list) else [value])]

    def is_on(self, name: str) -> bool:
        return str(self.get(name) or "").lower() not in ("", "0", "false")

    def count(self, name: str) -> int:
        try:
            return max(int(self.get(name) or 0), 0)
        except (ValueError, TypeError, OverflowError):
            raise HTTPException(400, f"Invalid request: {name} parameter is not a number") from None


def _checked(value: Any, name: str) -> str:
    try:
        value.encode()
    except (AttributeError, UnicodeEncodeError):
        raise HTTPException(400, f"Invalid request: {name} parameter is not text") from None
    return value


async def _body(request: Request, most_bytes: int) -> bytes:
    too_large = HTTPException(413, f"Invalid request: it is larger than the limit of {most_bytes:,} bytes")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            raise too_large
    return bytes(body)


def _url_encoded(content: bytes) -> dict[str, str]:
    """Starlette would read bytes that are not escaped as Latin-1, and `curl -d` escapes nothing."""
    try:
        return dict(parse_qsl(content.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS))
    except UnicodeDecodeError:
        raise HTTPException(400, "Invalid request: a field is not UTF-8, or has a % that is not written %25") from None
    except ValueError:
        raise HTTPException(400, f"Invalid request: it has more than {_MOST_FIELDS:,} fields") from None


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        return {**json.loads(body)}
    except (ValueError, TypeError, RecursionError):
        raise HTTPException(400, "Invalid JSON format") from None
