"""Where the server listens, and whom it answers."""

import dataclasses
import hmac
import ipaddress
import os
import socket
from typing import Self
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from gemma_keras.config import ServeConfig
from gemma_keras.errors import UserError

KEY_VARIABLE = "GEMMA_KERAS_API_KEY"


def bind(config: ServeConfig) -> socket.socket:
    """A socket that has its address, and does not listen yet."""
    bound = socket.socket(socket.AF_INET6 if ":" in config.host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind((config.host, config.port))
    except OSError as error:
        bound.close()
        raise UserError(
            f"Cannot listen on {config.host}:{config.port} ({error.strerror}). Choose another --host or --port."
        ) from None
    return bound


def url(bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@dataclasses.dataclass(frozen=True)
class Guard:
    """With a key, whoever has it may call. With none, any program may, but no page of another site."""

    key: str = dataclasses.field(repr=False)
    local: bool

    @classmethod
    def of(cls, config: ServeConfig, bound: socket.socket) -> Self:
        guard = cls(config.api_key or os.environ.get(KEY_VARIABLE, "").strip(), _is_loopback(bound.getsockname()[0]))
        if not (guard.key or guard.local or config.allow_no_key):
            raise UserError(
                f"--host={config.host} lets other machines in. Set {KEY_VARIABLE} or --api_key, or else pass "
                "--allow_no_key."
            )
        return guard

    def check_origin(self, headers: Headers) -> None:
        if self.key:
            return
        host = headers.get("host", "")
        try:
            same_origin = "origin" not in headers or urlsplit(headers["origin"]).netloc == host
            # Another site can point its own name at this machine, and is then of the same origin.
            own_name = not self.local or _is_loopback(urlsplit(f"//{host}").hostname or "localhost")
        except ValueError:
            same_origin = own_name = False
        if not (same_origin and own_name):
            raise HTTPException(403, "This server has no API key, so it answers only its own page and local programs")

    def check_key(self, given: object) -> None:
        if self.key and not given:
            raise HTTPException(400, "Please contact the server operator to get an API key")
        if self.key and not hmac.compare_digest(*(str(key).encode(errors="replace") for key in (given, self.key))):
            raise HTTPException(403, "Invalid API key")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
