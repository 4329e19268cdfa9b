"""The makers' SDKs in front of a proxy with a real reply store and meter, and a provider on loopback behind it."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.provider import Provider
from tuner.agent.app.proxy import Proxy
from tuner.agent.app.upstream import FAMILIES
from tuner.core.config.agents import AgentsConfig
from tuner.core.stop import Stop
from tuner.models.client import ModelClient
from tuner.models.ledger import Ledger
from tuner.models.limits import Amount
from tuner.models.meter import Meter
from tuner.models.replies import ReplyStore
from tuner.models.session import Session
from tuner.storage.database import Database

APP_KEY = "app-key-0123456789"


class Clients:
    """Each maker's client, made on first use."""

    def __init__(self, urls):
        self.urls = urls

    @property
    def openai(self):
        import openai

        return openai.OpenAI(base_url=self.urls["openai"], api_key=APP_KEY, max_retries=0, http_client=_http())

    @property
    def anthropic(self):
        import anthropic

        return anthropic.Anthropic(base_url=self.urls["anthropic"], api_key=APP_KEY, max_retries=0, http_client=_http())

    @property
    def gemini(self):
        from google import genai

        plain = {"verify": _no_trust(), "ssl": _no_trust()}
        options = {"base_url": self.urls["gemini"], "client_args": {"verify": _no_trust()}, "async_client_args": plain}
        self._open = genai.Client(api_key=APP_KEY, http_options=options)
        return self._open.models


def _no_trust():
    import ssl

    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Reading the certificates would take most of a test's time.


def _http():
    import httpx2

    return httpx2.Client(verify=_no_trust())


@pytest.fixture
def provider(monkeypatch):
    with Provider() as provider:
        urls = {"openai": f"{provider.url}/v1", "anthropic": provider.url, "gemini": provider.url}
        for name, family in FAMILIES.items():
            monkeypatch.setenv(next(iter(family.addresses)), urls[name])
        provider.clients = Clients(urls)
        yield provider


@pytest.fixture
def proxied(tmp_path, provider, monkeypatch):
    """Run `use(clients)` as one try of a new command. `on` configures a model, and `model` gives it settings."""
    database = Database(tmp_path / "state.db")
    monkeypatch.setenv("OUR_KEY", "our-key-0123456789")
    monkeypatch.setattr("tuner.models.sending.FIRST_WAIT", 0)

    def run(use, on=None, model=None, **limits):
        reach = {"base_url": f"{provider.url}/v1", "api_key_env": "OUR_KEY"} | (on or {})
        models = {"providers": {"p": reach}, "models": {"main": {"provider": "p", "name": "m"} | (model or {})}}
        config = AgentsConfig.model_validate({"app": {"command": "x"}} | ({} if on is None else models))
        client = ModelClient(ReplyStore(database), Meter(Ledger(database), Amount.limit(**limits)), Stop(), print)
        session = Session(client, config.routes, "draw", "eval")
        with ThreadPoolExecutor(1) as pool, Proxy(config, config.app, session) as proxy:
            run.future = pool.submit(use, Clients(proxy.urls))
            proxy.serve_until(run.future.done)
        calls = [exchange.record() for exchange in proxy.exchanges]
        return SimpleNamespace(result=run.future.result(), calls=calls, usage=session.usage, paid=client.meter.total)

    yield run
    database.close()
