import json
import ssl
import threading
from itertools import count
from types import SimpleNamespace

import pytest

from tests.endpoint import Endpoint, Raw
from tests.models.rig import Rig, completion, in_turn, refusal, request
from tuner.core.config.models import ModelSpec, Provider, Route
from tuner.core.errors import InputError, LimitError, OutsideError, TunerError
from tuner.core.messages import Message, ToolCall, ToolSpec, Usage
from tuner.core.record import Record
from tuner.models import openai
from tuner.models.presets import address
from tuner.models.structured import ask

KEY = "sk-test-0123456789abcdef"


@pytest.fixture
def ambient_keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENROUTER_API_KEY", "AZURE_OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_ADMIN_KEY", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {KEY}\nAuthorization: Bearer {KEY}")


@pytest.mark.parametrize("kind", ["openai", "azure", "openrouter", "ollama", "vllm", "llamacpp"])
def test_a_host_that_has_no_key_configured_gets_none(tmp_path, endpoint, ambient_keys, kind):
    Rig(tmp_path, endpoint.url, type=kind).ask()
    assert KEY not in json.dumps(endpoint.headers)
    assert not {"authorization", "api-key"} & endpoint.headers[0].keys()


@pytest.mark.parametrize(
    ("provider", "url", "variable"),
    [
        ({}, "https://api.openai.com/v1", "OPENAI_API_KEY"),
        ({"base_url": "http://api.openai.com/v1"}, "http://api.openai.com/v1", ""),
        ({"base_url": "https://api.openai.com.example/v1"}, "https://api.openai.com.example/v1", ""),
        ({"type": "anthropic"}, "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
        ({"type": "anthropic", "base_url": "https://x.example/v1/messages"}, "https://x.example/v1", ""),
        ({"type": "openrouter"}, "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
        ({"type": "ollama"}, "http://localhost:11434/v1", ""),
        ({"type": "ollama", "base_url": "http://box.example:11434/"}, "http://box.example:11434/v1", ""),
        ({"type": "vllm"}, "http://localhost:8000/v1", ""),
        ({"type": "llamacpp"}, "http://localhost:8080/v1", ""),
        (
            {"type": "azure", "base_url": "https://x.openai.azure.com/"},
            "https://x.openai.azure.com/openai/v1",
            "AZURE_OPENAI_API_KEY",
        ),
        (
            {"type": "azure", "base_url": "https://x.example/openai/v1", "api_version": "2024-10-21"},
            "https://x.example/openai/deployments/m",
            "",
        ),
    ],
)
def test_a_preset_gives_the_address_and_its_own_hosts_key(monkeypatch, provider, url, variable):
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    found = address(Route(Provider(**provider), ModelSpec(provider="p", name="m")))
    assert (found.url, found.variable) == (url, variable)


@pytest.mark.parametrize(
    ("kind", "sent"), [("openai", {"authorization": f"Bearer {KEY}"}), ("azure", {"api-key": KEY})]
)
def test_a_configured_key_is_sent_as_its_provider_wants(tmp_path, endpoint, monkeypatch, kind, sent):
    monkeypatch.setenv("MY_KEY", f" {KEY}\n")
    Rig(tmp_path, endpoint.url, type=kind, api_key_env="MY_KEY").ask()
    assert {name: value for name, value in endpoint.headers[0].items() if KEY in value} == sent


def test_a_key_that_is_echoed_reaches_no_error_and_no_store(tmp_path, endpoint, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    monkeypatch.setenv("GATE", "second-secret")
    endpoint.script = in_turn(f"you sent {KEY} second-secret", refusal(401, f"Bad key {KEY}, second-secret"))
    rig = Rig(tmp_path, endpoint.url, api_key_env="MY_KEY", headers={"X-Gate": "${GATE}"})
    assert rig.ask().text == "you sent [key] [key]"
    with pytest.raises(TunerError, match=r"Bad key \[key\], \[key\]\. Check the key in MY_KEY"):
        rig.ask("more")
    assert endpoint.headers[0]["x-gate"] == "second-secret"
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize("value", ["", f"{KEY}\nmore", f"{KEY}…"])
def test_a_missing_or_mangled_key_is_refused_unsent_and_unquoted(tmp_path, endpoint, monkeypatch, value):
    monkeypatch.setenv("MY_KEY", value)
    rig = Rig(tmp_path, endpoint.url, api_key_env="MY_KEY")
    with pytest.raises(InputError, match="MY_KEY") as raised:
        rig.ask()
    assert KEY not in str(raised.value) and endpoint.calls == rig.meter.spent.calls == 0


def test_a_redirect_is_not_followed(tmp_path, endpoint):
    other = Endpoint()
    endpoint.script = lambda body: Raw(307, "", {"Location": f"{other.url}/chat/completions"})
    with pytest.raises(TunerError, match="does not follow redirects"):
        Rig(tmp_path, endpoint.url).ask()
    other.close()
    assert other.calls == 0


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (Raw(200, {"error": {"code": 502, "message": "upstream broke"}}), OutsideError, "502: upstream broke"),
        (Raw(200, {"choices": [{"message": {"content": "par"}, "finish_reason": "error"}]}), OutsideError, "500"),
        (Raw(200, "<html>Sign in</html>"), OutsideError, "other than a reply"),
        (Raw(200, {"choices": None}), OutsideError, "other than a reply"),
        (refusal(400, "This model's maximum context length is 8 tokens"), LimitError, "too long"),
        (refusal(400, "Bad input: 'why insufficient funds?'"), OutsideError, "Bad input"),
        (refusal(403, "Your input was flagged"), OutsideError, "flagged"),
    ],
)
def test_a_fault_is_never_a_reply_and_is_not_stored(tmp_path, endpoint, answer, kind, words):
    endpoint.script = in_turn(answer, "fine")
    rig = Rig(tmp_path, endpoint.url)
    with pytest.raises(kind, match=words):
        rig.ask()
    assert rig.ask().text == "fine"


def test_one_call_that_hangs_is_given_up_and_holds_up_no_other(tmp_path, endpoint):
    release = threading.Event()
    endpoint.script = lambda body: (body["messages"][0]["content"] == "hang" and release.wait(60) and "late") or "ok"
    assert Rig(tmp_path, endpoint.url).ask("before").text == "ok"
    with pytest.raises(OutsideError, match=r"did not answer within 0\.3 s"):
        Rig(tmp_path, endpoint.url, timeout=0.3).ask("hang")
    assert Rig(tmp_path, endpoint.url).ask("after").text == "ok"
    release.set()


@pytest.mark.parametrize("status", [200, 500])
def test_the_size_cap_and_the_deadline_hold_for_a_body_of_any_status(endpoint, monkeypatch, status):
    endpoint.script = lambda body: Raw(status, "x" * 101)
    monkeypatch.setattr(openai, "MAX_BYTES", 100)
    with pytest.raises(OutsideError, match="over the limit"):
        reaching(endpoint.url).send(request(), 60, frozenset())
    monkeypatch.setattr(openai, "time", SimpleNamespace(monotonic=count(step=61).__next__))
    with pytest.raises(OutsideError, match="did not answer within 60 s"):
        reaching(endpoint.url).send(request(), 60, frozenset())


def test_a_cut_off_reply_and_its_hidden_tokens_are_seen(tmp_path, endpoint):
    details = {"prompt_tokens_details": {"cached_tokens": 4}, "completion_tokens_details": {"reasoning_tokens": 7}}
    endpoint.script = in_turn(
        completion("", "length", prompt_tokens=10, completion_tokens=7, **details),
        completion(prompt_tokens=10, completion_tokens=2, total_tokens=42),
    )
    rig = Rig(tmp_path, endpoint.url)
    cut, hidden = rig.ask("a"), rig.ask("b")
    assert cut.finish == "length"
    assert cut.usage == Usage(calls=1, input_tokens=10, output_tokens=7, cached_tokens=4, reasoning_tokens=7)
    assert (hidden.usage.output_tokens, hidden.usage.reasoning_tokens) == (32, 30)


@pytest.mark.parametrize(
    ("words", "read", "cut"), [(100, 130, False), (9000, 4096, True), (9000, 2050, True), (9000, 9100, False)]
)
def test_ollamas_silent_cut_is_noticed(tmp_path, endpoint, words, read, cut):
    endpoint.script = lambda body: completion(prompt_tokens=read, completion_tokens=1)
    rig = Rig(tmp_path, endpoint.url, type="ollama", model={"max_tokens": 5})
    (outcome,) = rig.ask_all(["word " * words])
    assert isinstance(outcome, LimitError) == cut
    assert (endpoint.requests[0]["max_tokens"], rig.meter.spent.input_tokens) == (5, read)


UKRAINIAN = "Моє замовлення досі не доставили, хоча обіцяли привезти його ще минулого тижня. "


@pytest.mark.parametrize(
    ("text", "read", "cut"),
    [
        (UKRAINIAN * 125, 3030, False),  # 10,000 letters, at 3.3 a token.
        (UKRAINIAN * 125, 4090, False),
        (UKRAINIAN * 400, 4096, True),
        (UKRAINIAN * 400, 2050, True),
        ("मेरा ऑर्डर अभी तक नहीं आया है। " * 300, 2500, False),
        ("我的订单还没有送到。" * 600, 3000, False),
        ("我的订单还没有送到。" * 2000, 2050, True),
        (("-" * 80 + "\n") * 400, 830, False),
    ],
    ids=lambda value: len(value) if isinstance(value, str) else value,
)
def test_only_a_prompt_that_was_cut_is_refused_in_any_script(tmp_path, endpoint, text, read, cut):
    endpoint.script = lambda body: completion(prompt_tokens=read, completion_tokens=1)
    (outcome,) = Rig(tmp_path, endpoint.url, type="ollama").ask_all([text])
    assert isinstance(outcome, LimitError) == cut


@pytest.mark.parametrize("proxy", ["socks5h", "socks5", "socks4", "socks", "http"])
def test_a_host_under_no_proxy_is_reached_whatever_the_proxy(tmp_path, endpoint, monkeypatch, proxy):
    other = Endpoint()
    monkeypatch.setenv("all_proxy", other.url.replace("http", proxy).removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "example.com, 127.0.0.1")
    assert Rig(tmp_path, endpoint.url).ask().text == "ok"
    other.close()
    assert (endpoint.calls, other.calls) == (1, 0)


def test_another_host_goes_through_the_proxy_or_is_told_why_not(tmp_path, endpoint, monkeypatch):
    proxy = Endpoint(lambda body: "by proxy")
    monkeypatch.setenv("no_proxy", "example.com")
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
    assert Rig(tmp_path, endpoint.url).ask().text == "by proxy"
    monkeypatch.setenv("http_proxy", proxy.url.replace("http://", "socks4://me:hidden@"))
    with pytest.raises(InputError, match="cannot be used") as raised:
        Rig(tmp_path, endpoint.url).ask("more")
    proxy.close()
    assert "hidden" not in str(raised.value) and endpoint.calls == 0


def test_without_an_address_the_sdks_variable_gives_one_and_gets_the_key(tmp_path, endpoint, ambient_keys, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    Rig(tmp_path).ask()
    assert {name for name, value in endpoint.headers[0].items() if KEY in value} == {"authorization"}


def reasoning_model(body):
    if "max_tokens" in body:
        return refusal(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    for name in {"temperature", "stop"} & body.keys():
        return refusal(400, f"Unsupported value: '{name}' is not supported with this model.")
    if "messages" in body:
        return (
            refusal(400, "Function tools are not supported here; use /v1/responses.") if "tools" in body else "a END b"
        )
    call = {"type": "function_call", "call_id": "c2", "name": "look", "arguments": "{}"}
    return Raw(200, {"output": [{"type": "reasoning"}, call], "usage": {"input_tokens": 5, "output_tokens": 3}})


def test_what_a_reasoning_model_refuses_is_learnt_once(tmp_path, endpoint):
    endpoint.script = reasoning_model
    model = {"temperature": 0, "max_tokens": 50, "stop": ["END"]}
    first = Rig(tmp_path, endpoint.url, model=model)
    assert (first.ask().text, first.meter.spent.calls, endpoint.calls) == ("a ", 4, 4)
    Rig(tmp_path, endpoint.url, model=model).ask("later")
    assert (endpoint.calls, endpoint.requests[-1]["max_completion_tokens"]) == (5, 50)


def test_tools_go_through_the_responses_api_where_the_model_wants_that(tmp_path, endpoint):
    endpoint.script = reasoning_model
    messages = [
        Message(role="user", content="hi"),
        Message(role="assistant", tool_calls=[ToolCall(id="c1", name="look", arguments="{}")]),
        Message(role="tool", content="seen", tool_call_id="c1"),
    ]
    rig = Rig(tmp_path, endpoint.url, model={"temperature": 0, "extra": {"reasoning_effort": "low"}})
    reply = rig.ask(messages=messages, tools=[ToolSpec(name="look")])
    assert (reply.finish, reply.tool_calls[0].id, reply.usage.tokens) == ("tool_calls", "c2", 8)
    sent = endpoint.requests[-1]
    assert (sent["store"], sent["reasoning"], sent["tools"][0]["name"]) == (False, {"effort": "low"}, "look")
    assert sent["input"][1:] == [
        {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "seen"},
    ]


class Number(Record):
    n: int


def formats(endpoint):
    return [body.get("response_format", {}).get("type") for body in endpoint.requests]


@pytest.mark.parametrize("refused", [0, 1, 2])
def test_a_structured_reply_falls_back_and_remembers_what_worked(tmp_path, endpoint, refused):
    order = ["json_schema", "json_object", None]
    endpoint.script = lambda body: refusal(400, "no") if formats(endpoint)[-1] in order[:refused] else '{"n": 1}'
    for text in ("first", "second", "first"):
        assert ask(Rig(tmp_path, endpoint.url).session(), request(text), Number).n == 1
    assert formats(endpoint) == [*order[: refused + 1], order[refused]]


def test_a_fallback_that_did_not_help_is_not_remembered(tmp_path, endpoint):
    endpoint.script = in_turn(*[refusal(400, "bad for another reason")] * 3, '{"n": 1}')
    rig = Rig(tmp_path, endpoint.url)
    with pytest.raises(OutsideError, match="another reason"):
        ask(rig.session(), request(), Number)
    ask(rig.session(), request(), Number)
    assert formats(endpoint) == ["json_schema", "json_object", None, "json_schema"]


def test_a_request_is_the_one_that_the_openai_package_sends(tmp_path, endpoint, monkeypatch):
    from openai import OpenAI

    monkeypatch.setenv("MY_KEY", KEY)
    text, headers = 'naïve 😀 "quoted"\n', {"X-Team": "a", "accept": "application/x-ndjson"}
    reply = Rig(tmp_path, endpoint.url, api_key_env="MY_KEY", headers=headers, model={"temperature": 0}).ask(text)
    theirs = OpenAI(base_url=endpoint.url, api_key=KEY, default_headers=headers).chat.completions.create(
        model="m", messages=[{"role": "user", "content": text}], temperature=0
    )
    ours, plain = ({k: v for k, v in sent.items() if not k.startswith("x-stainless")} for sent in endpoint.headers)
    assert endpoint.requests[0] == endpoint.requests[1] and reply.text == theirs.choices[0].message.content
    assert ours.keys() == plain.keys()
    assert {name for name in ours if ours[name] != plain[name]} <= {"user-agent", "content-length"}


def test_the_environments_account_goes_to_openai_itself(tmp_path, endpoint, ambient_keys, monkeypatch):
    monkeypatch.setattr("tuner.models.presets.owner_of", lambda url: "openai")
    Rig(tmp_path, endpoint.url).ask()
    sent = {name for name, value in endpoint.headers[0].items() if KEY in value}
    assert sent == {"authorization", "openai-organization", "openai-project", "x-gateway"}


def reaching(url):
    return openai.Endpoint(Route(Provider(type="openai", base_url=url), ModelSpec(provider="p", name="m")), [])


def test_a_connection_is_kept_for_the_next_call_and_never_shared():
    remote = reaching("http://127.0.0.1/v1")
    with remote._client(1) as first, remote._client(1) as second:
        assert first is not second
    with remote._client(1) as third:
        assert third is first


@pytest.mark.parametrize(("url", "loads"), [("http://127.0.0.1/v1", 0), ("HTTPS://127.0.0.1/v1", 1)])
def test_certificates_are_read_once_and_only_for_https(monkeypatch, url, loads):
    made = []
    monkeypatch.setattr("httpx2.create_ssl_context", lambda: made.append(1) or ssl.create_default_context())
    remote = reaching(url)
    with remote._client(1), remote._client(1):
        assert len(made) == loads
