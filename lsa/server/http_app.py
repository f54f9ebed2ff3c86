"""The HTTP server: the page, and a read-only JSON API with an OpenAPI description."""

import asyncio
import hmac
import json
import re
import socket
import sys
import threading
import weakref
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from ipaddress import ip_address
from typing import Annotated, Any

import anyio.to_thread
import uvicorn
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

import lsa
from lsa.api.index import Index
from lsa.corpus.sources import escape_file_name
from lsa.errors import InputError, LsaError, NotFoundError
from lsa.plots.report import render_page
from lsa.plots.report_data import ReportOptions, build_report_data
from lsa.runtime.memory import release_freed_memory, use_single_arena
from lsa.server import queries, schemas
from lsa.server.live_index import keep_current

_MIN_TOKEN_LENGTH = 16
_MAX_HEADER_BYTES = 64_000
_MAX_CONNECTIONS = 256
# Queries hold the GIL most of the time. More threads would add no throughput, and would starve
# the update thread, which has to regain the GIL after every system call.
_QUERY_THREADS = 2
_GIL_SWITCH_SECONDS = 0.0005
_RESPONSE_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
]


def run_server(
    index: Index,
    *,
    host: str,
    port: int,
    token: str | None,
    watch: bool,
    on_start: Callable[[str], None],
) -> None:
    """Serve `index` until the process is interrupted. `on_start` gets the page's URL."""
    app = create_app(index, host=host, token=token)
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Set `host` or `port`."
        ) from None
    # Accepted sockets inherit this. Without it, Nagle's algorithm delays responses by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        http="h11",
        ws="none",
        headers=_RESPONSE_HEADERS,
        h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
        limit_concurrency=_MAX_CONNECTIONS,
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="error",
        timeout_graceful_shutdown=5,
    )
    use_single_arena()
    sys.setswitchinterval(_GIL_SWITCH_SECONDS)
    with listener, keep_current(index, watch=watch):
        on_start(f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])


def create_app(index: Index, *, host: str = "127.0.0.1", token: str | None = None) -> FastAPI:
    """Create the ASGI application for a server that listens on `host`."""
    is_loopback = _is_loopback(host)
    if token is None and not is_loopback:
        raise InputError(
            f"Other machines can reach {host}, so it needs a secret: set LSA_TOKEN or `token`."
        )
    if token is not None and not re.fullmatch(rf"[!-~]{{{_MIN_TOKEN_LENGTH},}}", token):
        raise InputError(
            f"`token` must have at least {_MIN_TOKEN_LENGTH} ASCII characters and no spaces."
        )
    app = FastAPI(
        title="lsa",
        summary="Search and read an index. No request changes it or reads another file.",
        version=lsa.__version__,
        lifespan=_limit_threads,
        docs=None,  # Swagger UI would load scripts from a CDN.
        max_body_size=schemas.MAX_BODY_BYTES,
        exception_handlers={LsaError: _handle_error, RequestValidationError: _handle_error},
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    if is_loopback:
        # Prevents DNS rebinding. On other addresses any name may be valid, and the token does it.
        allowed_hosts = ["localhost", "127.0.0.1", "[::1]", host]
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=allowed_hosts)
    page = render_page(None)  # It has no data, so it needs no token.
    app.add_api_route("/", lambda: HTMLResponse(page), include_in_schema=False)
    dependencies = [Depends(_create_token_check(token))] if token else []
    app.include_router(_create_router(index), prefix="/api", dependencies=dependencies)
    return app


@asynccontextmanager
async def _limit_threads(app: FastAPI) -> AsyncIterator[None]:
    anyio.to_thread.current_default_thread_limiter().total_tokens = _QUERY_THREADS
    yield


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _create_token_check(token: str) -> Callable[..., Any]:
    async def check_token(
        credentials: Annotated[
            HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))
        ],
    ) -> None:
        if not credentials or not hmac.compare_digest(
            credentials.credentials.encode(), token.encode()
        ):
            detail = 'Send the header "Authorization: Bearer TOKEN", or open /#token=TOKEN.'
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})

    return check_token


async def _handle_error(request: Request, error: Exception) -> Response:
    """Respond with {"detail": message}, whatever the kind of error."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"][1:])) or "body"
        return JSONResponse({"detail": f"Invalid {name!r:.80}: {first['msg']}."}, 422)
    status = (
        404 if isinstance(error, NotFoundError) else 422 if isinstance(error, InputError) else 500
    )
    return JSONResponse({"detail": escape_file_name(str(error))}, status)


def _create_router(index: Index) -> APIRouter:
    router = APIRouter(
        responses={status: {"model": schemas.ErrorResponse} for status in (404, 422)}
    )
    overview_cache, get_snapshot = _OverviewCache(), queries.SnapshotCache(index).get_snapshot

    @router.get("/search")
    def search_documents(
        request: Annotated[schemas.SearchRequest, Query()],
    ) -> schemas.SearchResponse:
        """Find the documents that best answer a query."""
        return queries.search_documents(get_snapshot(), request)

    @router.get("/similar")
    def find_similar(
        request: Annotated[schemas.SimilarRequest, Query()],
    ) -> schemas.SimilarResponse:
        """Find the documents most similar to an indexed one. Scores are cosines."""
        return queries.find_similar(get_snapshot(), request)

    @router.post("/compare")
    def compare_items(request: schemas.CompareRequest) -> schemas.CompareResponse:
        """Compute the similarity matrix of indexed documents and texts."""
        return queries.compare_items(get_snapshot(), request)

    @router.get("/document")
    def read_document(
        id: schemas.DocumentId, section: schemas.SectionName = None, offset: schemas.TextOffset = 0
    ) -> schemas.DocumentResponse:
        """Read the stored text of a document or of one section, up to 200 kB at a time."""
        return queries.read_document(get_snapshot(), id, section, offset, max_bytes=200_000)

    @router.get("/documents")
    def list_documents(request: Annotated[schemas.ListRequest, Query()]) -> schemas.ListResponse:
        """List documents in index order."""
        return queries.list_documents(get_snapshot(), request)

    @router.get("/info")
    def get_info() -> schemas.InfoResponse:
        """Describe the index."""
        return queries.get_info(get_snapshot())

    @router.get("/overview", include_in_schema=False)
    async def get_overview() -> Response:
        # It takes seconds, so it runs outside the pool of query threads.
        content = await asyncio.to_thread(overview_cache.get_json, get_snapshot)
        return Response(content, media_type="application/json")

    return router


class _OverviewCache:
    """The page's map and topics, recomputed on the first request after the index changes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # A strong reference would keep a replaced generation's files mapped.
        self._json_by_reader: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()

    def get_json(self, get_snapshot: Callable[[], Index]) -> bytes:
        with self._lock:
            snapshot = get_snapshot()
            if snapshot.reader not in self._json_by_reader:
                data = build_report_data(snapshot, ReportOptions())
                self._json_by_reader[snapshot.reader] = json.dumps(data).encode()
                release_freed_memory()
            return self._json_by_reader[snapshot.reader]
