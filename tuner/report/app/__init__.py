"""Serves the review page on loopback. All that it reads and writes goes through `Project`."""

import hmac
import json
import secrets
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from string import Template
from typing import Any
from urllib.parse import parse_qs, urlsplit

from pydantic import ValidationError
from pydantic_core import from_json, to_jsonable_python

from tuner.core.errors import InputError, TunerError
from tuner.core.hashing import digest
from tuner.core.raw import RawReply
from tuner.core.usercode import describe
from tuner.models.relay.outlet import Piece
from tuner.models.server import HttpRequest, HttpServer
from tuner.models.wire.chat import ApiError
from tuner.project import Project
from tuner.report.app.routes import routes_of
from tuner.report.page.assets import asset, joined, policy_hash, shared_script, shared_style
from tuner.sandbox.trusted import without_keys

USUAL_PORT = 8642
_MAX_BODY = 4 << 20
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff", "referrer-policy": "same-origin"}
_POLICY = (
    "default-src 'none'; script-src '{script}'; style-src '{style}'; img-src data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


class ReviewApp(AbstractContextManager["ReviewApp"]):
    """Serves the review page at `url`, which holds its token, until it is closed."""

    def __init__(self, project: Project, *, port: int | None = None, rater: str | None = None) -> None:
        project.dataset.stamp()  # A broken cases.jsonl is named in the terminal, before any page opens.
        review = project.review(rater)
        self.rater = review.rater
        self._routes = routes_of(project, review)
        self._page = _page({"name": project.root.name, "rater": self.rater, "project": digest(str(project.root))})
        self._token = secrets.token_urlsafe(24)
        self._threads = ThreadPoolExecutor(8, "review")
        try:
            # On the same port as last time, a browser still has the actions that it could not save.
            self._http = HttpServer(self._submit, _MAX_BODY, USUAL_PORT if port is None else port)
        except InputError:
            if port is not None:
                raise
            self._http = HttpServer(self._submit, _MAX_BODY)
        self.url = f"{self._http.url}/?token={self._token}"

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Take no more requests, and return when those under way are answered."""
        self._http.close()
        self._threads.shutdown()

    def _submit(self, request: HttpRequest) -> Future[Piece]:
        request.check_caller(None, own_pages=True)
        return self._threads.submit(lambda: Piece(self._answer(request), None))

    def _answer(self, request: HttpRequest) -> RawReply:
        wants_page = (request.method, request.path) == ("GET", "")
        in_address = parse_qs(urlsplit(request.target).query).get("token", [""])[0]
        given = in_address if wants_page else request.headers.get("authorization", "").removeprefix("Bearer ")
        if not hmac.compare_digest(given.encode(), self._token.encode()):
            raise ApiError(401, "invalid_token", "Open the address that `tuner review` printed. It is new each time.")
        if wants_page:
            return self._page
        if request.method != "POST" or not (route := self._routes.get(request.path.removeprefix("/api/"))):
            raise ApiError(404, "not_found", "There is no such page.")
        if request.body is None:
            raise ApiError(400, "too_large", "The text is too long to save.")
        body = json.dumps(to_jsonable_python(_called(route, request.body))).encode()
        return RawReply(headers=_HEADERS | {"content-type": "application/json"}, body=body)


def _called(route: Callable[..., Any], body: bytes) -> Any:
    """Call a route. The page sends an action again by itself after any error but a 400."""
    try:
        arguments = from_json(body or b"{}")
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise ApiError(400, "invalid_request", "The request is not a JSON object.")
    try:
        return route(**arguments)
    except ValidationError as error:
        cause = error.errors()[0]
        raise ApiError(400, "invalid_request", f"{'.'.join(map(str, cause['loc']))}: {cause['msg']}.") from None
    except TunerError as error:
        raise ApiError(400 if isinstance(error, InputError) else 503, "failed", without_keys(str(error))) from None
    except Exception as error:  # A full disk, or a fault, must reach the page as an error and not as a dead line.
        raise ApiError(500, "failed", without_keys(describe(error))) from None


def _page(session: dict[str, str]) -> RawReply:
    """Make the page. Its policy lets only its own script run, and lets that reach only this server."""
    script = shared_script() + joined("script", ".js", __name__) + joined("views", ".js", __name__) + "start();\n"
    style = shared_style() + joined("style", ".css", __name__)
    data = json.dumps(session).replace("<", "\\u003c")
    page = Template(asset("page.html", __name__)).substitute(script=script, style=style, session=data)
    policy = _POLICY.format(script=policy_hash(script), style=policy_hash(style))
    headers = _HEADERS | {"content-type": "text/html; charset=utf-8", "content-security-policy": policy}
    return RawReply(headers=headers, body=page.encode())
