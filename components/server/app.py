"""The routes, the limits on what comes in, and the server's life."""

import asyncio
import contextlib
import dataclasses
import gc
import ipaddress
import logging
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from sparsefx.components import limits
from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError, printable, quote, warn

from .bodies import Refused
from .joining import Joiner
from .versions import Version, Versions

LOOK_SECONDS, STORE_LOOK_SECONDS = 1, 30
"""The time between looks for a new model, on a disk and on a store."""


def serve(path: str, name: str, host: str, port: int, say: Callable[[str], None]) -> None:
    """Serves until SIGTERM or SIGINT, and then finishes the requests in hand."""
    gc.freeze()  # Else each full collection would walk through all of TensorFlow, while requests wait.
    with _bound(host, port) as listener:
        versions, (address, port, *_) = Versions(path), listener.getsockname()
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}/v1/models/{name}"
        app = _Service(name, versions, lambda version: say(f"serving {version.path} at {url}")).app()
        config = uvicorn.Config(
            app, log_config=None, access_log=False, proxy_headers=False, server_header=False, ws="none"
        )
        server = uvicorn.Server(config)
        # uvicorn ends by raising the signal again, for the handler that it found.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        if ipaddress.ip_address(address).is_loopback:
            say("There is no authentication. Only programs on this machine can connect.")
        else:
            warn(f"there is no authentication, and whoever can reach {address} can use the model.")
        listener.listen(config.backlog)
        server.run([listener])


def _bound(host: str, port: int) -> socket.socket:
    """A socket that does not listen yet, so that clients are turned away until there is a model."""
    try:
        family, socket_type, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, socket_type, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise SparsefxValueError(
            f"cannot listen on {quote(host)}, port {port}: {getattr(error, 'strerror', error)}.\n"
            "  Give another --port, or a --host of this machine."
        ) from None
    return listener


@dataclasses.dataclass(frozen=True)
class _Endpoint:
    """A route that reports errors as TF Serving does. Starlette's middleware costs a fifth of a request."""

    answer: Callable[[Request], Awaitable[Response]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self.answer(Request(scope, receive))
        except Refused as refusal:
            headers = {"retry-after": "1"} if refusal.status == 503 else None
            response = JSONResponse({"error": printable(str(refusal))}, refusal.status, headers)
        except ClientDisconnect:
            return
        except Exception as error:
            logging.getLogger(__name__).exception("a request failed")
            warn(f"a request failed with {type(error).__name__}. `--debug` shows the traceback.")
            response = JSONResponse({"error": f"the server failed with {type(error).__name__}."}, 500)
        await response(scope, receive, send)


class _Service:
    def __init__(self, name: str, versions: Versions, announce: Callable[[Version], None]) -> None:
        self._name, self._versions, self._announce, self._joiner = name, versions, announce, Joiner()
        self._requests = self._bytes = 0
        """How many requests are in hand, and the bytes of their bodies."""

    def app(self) -> Router:
        ends = (
            (":predict", self._predict, "POST"),
            ("/metadata", self._metadata, "GET"),
            ("", self._status, "GET"),
        )
        routes = [
            Route(f"/v1/models/{{name}}{version}{end}", _Endpoint(answer), methods=[method])
            for end, answer, method in ends
            for version in ("", "/versions/{version:int}")
        ]
        return Router([*routes, Route("/{other:path}", _Endpoint(self._other))], lifespan=self._life)

    @contextlib.asynccontextmanager
    async def _life(self, app: object) -> AsyncIterator[None]:
        async def look_for_models() -> None:
            while True:
                await asyncio.sleep(STORE_LOOK_SECONDS if files.is_url(self._versions.root) else LOOK_SECONDS)
                if await asyncio.to_thread(self._versions.refresh):
                    self._announce(self._versions.current)
                    gc.collect()  # A loaded SavedModel holds cycles.

        self._announce(self._versions.current)
        looking = asyncio.create_task(look_for_models())
        yield
        looking.cancel()

    def _version(self, request: Request) -> Version:
        current, asked = self._versions.current, request.path_params
        if asked["name"] != self._name:
            raise Refused(f"there is no model {quote(asked['name'])}. This is {quote(self._name)}.", 404)
        if asked.get("version", current.number) != current.number:
            raise Refused(f"there is no version {asked['version']}. This is version {current.number}.", 404)
        return current

    async def _other(self, request: Request) -> Response:
        model = f"/v1/models/{self._name}"
        raise Refused(f"there is no such route. Use POST {model}:predict, GET {model} or its /metadata.", 404)

    async def _status(self, request: Request) -> Response:
        if request.path_params["name"] == f"{self._name}:predict":
            return await self._other(request)
        status = {"error_code": "OK", "error_message": ""}
        state = {"version": str(self._version(request).number), "state": "AVAILABLE", "status": status}
        return JSONResponse({"model_version_status": [state]})

    async def _metadata(self, request: Request) -> Response:
        version = self._version(request)
        spec = {"name": self._name, "signature_name": "", "version": str(version.number)}
        signatures = {"signature_def": {"serving_default": version.signature}}
        return JSONResponse({"model_spec": spec, "metadata": {"signature_def": signatures}})

    async def _predict(self, request: Request) -> Response:
        version, body = self._version(request), bytearray()
        self._requests += 1
        try:
            self._check_room(int(request.headers.get("content-length", 0)), 0)
            async with asyncio.timeout(limits.REQUEST_SECONDS):
                async for chunk in request.stream():
                    self._check_room(len(chunk), len(body))
                    body += chunk
                    self._bytes += len(chunk)
            answer = await self._joiner.answer(version, version.bodies.read(body))
        except TimeoutError:
            raise Refused(f"the body did not arrive within {limits.REQUEST_SECONDS} seconds.", 408) from None
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - len(body)
        return Response(answer, media_type="application/json")

    def _check_room(self, coming: int, arrived: int) -> None:
        if coming + arrived > limits.REQUEST_BYTES:
            raise Refused(f"the body is over the limit of {limits.REQUEST_BYTES >> 20} MB. Send less.", 413)
        if self._requests > limits.WAITING_REQUESTS or self._bytes + coming > limits.WAITING_BYTES:
            limit = f"{limits.WAITING_REQUESTS} requests or {limits.WAITING_BYTES >> 20} MB"
            raise Refused(f"the server has its limit of {limit} in hand. Try again shortly.", 503)
