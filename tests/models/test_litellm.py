"""The real LiteLLM against scripted services on loopback. Most of these need the `litellm` extra."""

import json
import socket
from importlib.util import find_spec

import pytest

from tests.endpoint import Raw
from tests.models.rig import Rig, completion, in_turn, request
from tuner.core.config.models import EmbeddingSpec, Provider, Route
from tuner.core.errors import InputError, LimitError, OutsideError, TunerError
from tuner.core.events import ignore
from tuner.core.messages import Message, ToolSpec
from tuner.core.record import Record
from tuner.core.stop import Stop
from tuner.models.embeddings import embed
from tuner.models.litellm import _imported
from tuner.models.serving import ServingClient
from tuner.models.session import Session
from tuner.models.structured import ask

needs_litellm = pytest.mark.skipif(not find_spec("litellm"), reason="needs the litellm extra")
CLAUDE = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
SECRET = "aws-secret-0123456789"
TOOLS = [ToolSpec(name="look", description="Looks.")]


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    """Fail a test in which any other host is so much as looked up."""
    others, real = [], socket.getaddrinfo

    def look_up(host, *rest, **named):
        if host != "127.0.0.1":
            others.append(host)
            raise socket.gaierror
        return real(host, *rest, **named)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    variables = {"ACCESS_KEY_ID": "AKIDTEST", "SECRET_ACCESS_KEY": SECRET, "EC2_METADATA_DISABLED": "true"}
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    yield
    assert others == []


def through(folder, endpoint, name, model=None, **settings):
    settings = {"options": {"aws_region_name": "us-east-1"} if "bedrock" in name else {"api_key": "k"}} | settings
    return Rig(folder, endpoint.url, type="litellm", model={"name": name, **(model or {})}, **settings)


def converse(*content, stop="end_turn", **usage):
    usage = {"inputTokens": 1000, "outputTokens": 100, "totalTokens": 1100 + sum(usage.values()), **usage}
    return Raw(
        200, {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": stop, "usage": usage}
    )


def two_turns(rig):
    first = rig.ask(tools=TOOLS)
    seen = Message(role="tool", content="seen", tool_call_id=first.tool_calls[0].id)
    return rig.ask(messages=[*request().messages, first.message, seen], tools=TOOLS)


def test_without_the_extra_the_error_names_it(tmp_path, endpoint, monkeypatch):
    monkeypatch.setattr("tuner.models.litellm.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\[litellm\]"):
        through(tmp_path, endpoint, CLAUDE).ask()


@needs_litellm
def test_bedrock_gets_its_signed_thinking_back_and_is_priced_from_the_list(tmp_path, endpoint):
    thought = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}}
    call = {"toolUse": {"toolUseId": "t1", "name": "look", "input": {}}}
    cached = converse({"text": "done"}, cacheReadInputTokens=10_000, cacheWriteInputTokens=2000)
    endpoint.script = in_turn(converse(thought, call, stop="tool_use"), cached)
    rig = through(tmp_path, endpoint, CLAUDE, {"extra": {"thinking": {"type": "enabled", "budget_tokens": 2000}}})
    assert two_turns(rig).text == "done"
    assert endpoint.requests[1]["messages"][1]["content"] == [thought, call]
    assert endpoint.headers[0]["authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIDTEST")
    assert rig.meter.spent.cost == pytest.approx((2000 + 200 * 5 + 10_000 * 0.1 + 2000 * 1.25) * 3.3e-6)


@needs_litellm
@pytest.mark.parametrize("name", ["gemini/gemini-2.5-flash", "vertex_ai/gemini-2.5-flash"])
def test_gemini_gets_its_signature_back(tmp_path, endpoint, monkeypatch, name):
    def answer(part):
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 9, "candidatesTokenCount": 2, "totalTokenCount": 11}
        return Raw(200, {"candidates": [candidate], "usageMetadata": usage})

    endpoint.script = in_turn(
        answer({"functionCall": {"name": "look", "args": {}}, "thoughtSignature": "c2ln"}), answer({"text": "done"})
    )
    rig = through(
        tmp_path, endpoint, name, options={"api_key": "k", "vertex_project": "p", "vertex_location": "global"}
    )
    _imported()
    monkeypatch.setattr(
        "litellm.llms.vertex_ai.vertex_llm_base.VertexBase.get_access_token", lambda *_, **__: ("t", "p")
    )
    assert two_turns(rig).text == "done"
    assert endpoint.requests[1]["contents"][1]["parts"][0]["thoughtSignature"] == "c2ln"
    assert rig.meter.spent.cost > 0


@needs_litellm
@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (converse({"text": "par"}, stop="malformed_model_output"), OutsideError),
        (converse({"text": "par"}, stop="guardrail_intervened"), OutsideError),
        (Raw(400, {"message": "Input is too long for requested model."}), LimitError),
        (Raw(429, {"message": "Too many tokens, please wait before trying again."}), OutsideError),
        (Raw(500, {"message": "Broken."}), OutsideError),
        (Raw(200, "<html>"), OutsideError),
        (Raw(403, {"message": f"The security token included in the request is invalid: {SECRET}"}), TunerError),
    ],
)
def test_each_fault_is_of_the_right_kind_after_one_attempt(tmp_path, endpoint, answer, kind):
    endpoint.script = lambda body: answer
    (outcome,) = through(tmp_path, endpoint, CLAUDE).ask_all(["hi"])
    assert next(k for k in (OutsideError, LimitError, TunerError) if isinstance(outcome, k)) is kind
    assert endpoint.calls == 1 and SECRET not in str(outcome)


class Number(Record):
    n: int


@needs_litellm
def test_a_record_is_read_and_what_litellm_refuses_is_learnt(tmp_path, endpoint):
    endpoint.script = lambda body: completion('{"n": 1}')
    assert ask(through(tmp_path, endpoint, "openai/o3", {"temperature": 0}).session(), request(), Number).n == 1
    assert "temperature" not in endpoint.requests[0] and "response_format" in endpoint.requests[0]


@needs_litellm
@pytest.mark.parametrize("finish", ["stop", "abort"])
def test_a_stream_is_passed_on_and_judged_like_any_reply(tmp_path, endpoint, finish):
    choices = [
        {"delta": {"role": "assistant", "content": "a"}},
        {"delta": {"content": "b"}},
        {"delta": {}, "finish_reason": finish},
    ]
    chunks = [{"choices": [{"index": 0, **choice}]} for choice in choices]
    chunks.append({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9}})
    events = "".join(f"data: {json.dumps({'id': 'c', 'model': 'm', 'created': 1, **chunk})}\n\n" for chunk in chunks)
    endpoint.script = lambda body: Raw(200, events + "data: [DONE]\n\n", {"Content-Type": "text/event-stream"})
    rig, pieces = through(tmp_path, endpoint, "hosted_vllm/m"), []
    if finish == "stop":
        assert rig.ask(on_text=pieces.append).text == "ab"
    else:
        with pytest.raises(OutsideError):
            rig.ask(on_text=pieces.append)
    assert (pieces, rig.meter.spent.tokens, rig.meter.spent.unpriced) == (["a", "b"], 9 if finish == "stop" else 0, 1)


@pytest.mark.parametrize("kind", ["ollama", pytest.param("litellm", marks=needs_litellm)])
def test_it_embeds_as_an_endpoint_does(tmp_path, endpoint, kind):
    data = [{"object": "embedding", "index": n, "embedding": row} for n, row in enumerate([[0.0, 2.0], [5.0, 0.0]])]
    endpoint.script = lambda body: Raw(200, {"data": data, "model": "vec", "usage": {"prompt_tokens": 7}})
    provider = Provider(type=kind, base_url=endpoint.url, options={"api_key": "k"} if kind == "litellm" else {})
    route = Route(provider, EmbeddingSpec(provider=kind, name="openai/vec"))
    model = Session(ServingClient(Stop(), ignore, tmp_path), {"e": route}, "", "test")
    assert embed(model, "e", ["a", "b"]).tolist() == [[0, 1], [1, 0]]
    assert (endpoint.requests[0]["input"], model.usage.input_tokens) == (["a", "b"], 7)
