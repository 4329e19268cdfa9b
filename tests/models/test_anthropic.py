import json

import pytest
from pydantic import Field

from tests.models.anthropic_api import THINKING, checked, error, message, text, use
from tests.models.rig import Rig, in_turn, request
from tuner.core.errors import FilteredError, LimitError, OutsideError, TunerError
from tuner.core.messages import Message, Params, ToolCall, ToolSpec
from tuner.core.record import Record
from tuner.models.limits import Amount
from tuner.models.structured import ask

KEY = "sk-ant-0123456789abcdef"
THINKS = {"thinking": {"type": "enabled", "budget_tokens": 8000}}
MARK = {"cache_control": {"type": "ephemeral"}}


@pytest.fixture
def claude(tmp_path, endpoint):
    def connect(*answers, **settings):
        endpoint.script = checked(in_turn(*answers or [message(text("ok"))]))
        return Rig(tmp_path, endpoint.url.removesuffix("/v1"), type="anthropic", **settings)

    return connect


def said(role, content="", **more):
    return Message(role=role, content=content, **more)


def test_a_request_is_the_one_that_the_anthropic_package_sends(claude, endpoint, monkeypatch):
    from anthropic import Anthropic

    monkeypatch.setenv("MY_KEY", KEY)
    urls = ("data:image/png;base64,AAAA", "https://x.example/a.png")
    parts = [text("What is this?"), *({"type": "image_url", "image_url": {"url": url}} for url in urls)]
    rig = claude(api_key_env="MY_KEY", model={"max_tokens": 50, "stop": ["END", "\n"]})
    reply = rig.ask(messages=[said("system", "Be brief."), said("user", parts)])
    sources = [{"type": "base64", "media_type": "image/png", "data": "AAAA"}, {"type": "url", "url": urls[1]}]
    theirs = Anthropic(base_url=endpoint.url.removesuffix("/v1"), api_key=KEY, open_telemetry=False).messages.create(
        model="m",
        max_tokens=50,
        stop_sequences=["END"],
        system=[text("Be brief.") | MARK],
        messages=[{"role": "user", "content": [parts[0], *({"type": "image", "source": s} for s in sources)]}],
    )
    ours, plain = endpoint.headers
    assert endpoint.requests[0] == endpoint.requests[1] and reply.text == theirs.content[0].text
    assert (ours["authorization"], ours["x-api-key"]) == (plain["authorization"], KEY)
    assert ours["anthropic-version"] == "2023-06-01"  # The next version takes no temperature.


def test_the_environments_key_goes_only_where_the_sdk_would_send_it(tmp_path, claude, endpoint, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", f"{KEY}-token")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"X-Gateway: {KEY}")
    claude().ask()
    assert KEY not in json.dumps(endpoint.headers)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", endpoint.url.removesuffix("/v1"))
    Rig(tmp_path, type="anthropic").ask("by key")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    Rig(tmp_path, type="anthropic").ask("by token")
    assert [sent.get("x-api-key") for sent in endpoint.headers] == [None, KEY, None]
    assert endpoint.headers[2]["authorization"] == f"Bearer {KEY}-token"


def test_thinking_goes_back_as_it_came_even_from_the_store(claude, endpoint):
    hidden = {"type": "redacted_thinking", "data": "AAAA"}
    blocks = [THINKING, text("One moment."), use("a", "look", word="кіт"), hidden, use("b", "look") | {"new": 1}]
    settings = {"model": {"temperature": 0, "extra": THINKS}, "limits": Amount.limit(tokens=10**6)}
    tools = [ToolSpec(name="look")]
    claude(message(*blocks), **settings).ask(tools=tools)
    rig, calls = claude(**settings), endpoint.calls
    rig.client.probes = False
    first = rig.ask(tools=tools)
    assert (first.text, first.thinking, endpoint.calls) == ("One moment.", "Let me look.", calls)
    assert json.loads(first.tool_calls[0].arguments) == {"word": "кіт"}
    results = [said("tool", "seen", tool_call_id=call.id) for call in first.tool_calls]
    assert rig.ask(messages=[said("user", "hi"), first.message, *results], tools=tools).text == "ok"
    assert endpoint.requests[-1]["messages"][1] == {"role": "assistant", "content": blocks}


def test_a_conversation_in_the_words_of_another_api_is_taken(claude, endpoint):
    call = ToolCall(id="functions.look:0", name="look", arguments="{broken", extra={"extra_content": {"a": 1}})
    turns = [said("user", " "), said("assistant"), said("assistant", tool_calls=[call], extra={"reasoning": "x"})]
    turns += [said("tool", tool_call_id=call.id), said("system", "Later."), said("user", "Go on.")]
    extra = {"seed": 1, "tool_choice": "required", "parallel_tool_calls": False, "reasoning_effort": "high"}
    params = Params(temperature=0.5, top_p=0.9, extra=extra)
    assert claude().ask(messages=turns, tools=[ToolSpec(name="look")], params=params).text == "ok"
    sent = endpoint.requests[-1]
    assert sent["tool_choice"] == {"type": "any", "disable_parallel_tool_use": True}
    assert (sent["output_config"], sent["system"][0]["text"]) == ({"effort": "high"}, "Later.")
    assert (sent["temperature"], "top_p" in sent) == (0.5, False)


class Rating(Record):
    stars: int = Field(ge=1)


class Texts(Record):
    texts: dict[str, str]


def test_a_record_is_enforced_where_the_api_can_and_asked_for_where_not(claude, endpoint):
    refused = error(400, "invalid_request_error", "This model does not support output format.")
    rig = claude(
        message(text('{"stars": 2}')), message(text('{"texts": {"a": "b"}}')), refused, message(text('{"stars": 3}'))
    )
    assert ask(rig.session(), request("a"), Rating).stars == 2
    assert ask(rig.session(), request("b"), Texts).texts == {"a": "b"}
    assert ask(rig.session(), request("c"), Rating).stars == 3
    assert ["output_config" in body for body in endpoint.requests] == [True, False, True, False]
    schema = endpoint.requests[0]["output_config"]["format"]["schema"]
    assert schema["additionalProperties"] is False and "minimum" not in schema["properties"]["stars"]


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (message(text("par"), stop="refusal"), FilteredError),
        (message(text("par"), stop="pause_turn"), OutsideError),
        (message(text("par"), stop="schema_enforcement_failed"), OutsideError),
        (error(400, "invalid_request_error", "prompt is too long: 250000 tokens > 200000 maximum"), LimitError),
        (error(413, "request_too_large", "Request exceeds the maximum allowed number of bytes."), LimitError),
        (error(400, "invalid_request_error", "Your credit balance is too low."), TunerError),
        (error(400, "invalid_request_error", "You have reached your specified API usage limits."), TunerError),
        (error(401, "authentication_error", "invalid x-api-key"), TunerError),
        (error(404, "not_found_error", "model: m"), TunerError),
    ],
)
def test_each_fault_is_of_the_right_kind(claude, answer, kind):
    (outcome,) = claude(answer).ask_all(["hi"])
    assert next(k for k in (FilteredError, OutsideError, LimitError, TunerError) if isinstance(outcome, k)) is kind


@pytest.mark.parametrize("stop", ["max_tokens", "model_context_window_exceeded"])
def test_a_reply_that_ran_out_of_tokens_says_so(claude, stop):
    assert claude(message(text("par"), stop=stop)).ask().finish == "length"


def test_a_busy_service_is_waited_for_and_a_models_longest_reply_is_learnt(claude, endpoint):
    now = {"retry-after": "0"}
    busy = error(429, "rate_limit_error", "Slow down", **now), error(529, "overloaded_error", "Overloaded", **now)
    long = error(400, "invalid_request_error", "max_tokens: 32000 > 8192, which is the maximum allowed for m")
    rig = claude(*busy, long, message(text("ok")), retries=1)
    assert (rig.ask("a").text, rig.ask("b").text, rig.meter.spent.calls) == ("ok", "ok", 5)
    assert [body["max_tokens"] for body in endpoint.requests] == [32000, 32000, 32000, 8192, 8192]


def marked(body):
    blocks = [*body.get("system", []), *(block for turn in body["messages"] for block in turn["content"])]
    return [block["text"] for block in blocks if "cache_control" in block]


def test_only_what_will_be_read_again_is_cached(claude, endpoint):
    rig, rules = claude(), said("system", "rules")
    for example, question in ("aq", "ar", "bs"):
        rig.ask(messages=[rules, said("user", "example"), said("assistant", example), said("user", question)])
    rig.ask(messages=[rules, said("user", "act")], tools=[ToolSpec(name="look")])
    assert list(map(marked, endpoint.requests)) == [["rules"], ["rules", "a"], ["rules", "example"], ["rules", "act"]]


def test_a_server_that_refuses_cache_marks_gets_none(claude, endpoint):
    rig = claude(error(400, "invalid_request_error", "system.0.cache_control: Extra inputs"), message(text("ok")))
    assert rig.ask(messages=[said("system", "rules"), said("user", "hi")]).text == "ok"
    assert list(map(marked, endpoint.requests)) == [["rules"], []]


@pytest.mark.parametrize(("own", "cost"), [({}, 0.045), ({"cached": 0, "cache_write": 3, "cache_write_1h": 3}, 0.0345)])
def test_cache_reads_and_writes_are_counted_and_priced(claude, own, cost):
    kept = {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 1000}
    usage = {"cache_read_input_tokens": 20_000, "cache_creation_input_tokens": 3000, "cache_creation": kept}
    answer = message(text("ok"), input_tokens=1000, output_tokens=1500, **usage)
    rig = claude(answer, budget={"prices": {"m": {"input": 3, "output": 15, **own}}})
    session = rig.session()
    used = session.complete(request()).usage
    assert (used.input_tokens, used.cached_tokens, used.cache_write_tokens) == (24_000, 20_000, 3000)
    assert rig.meter.ledger.total().cost == session.cost == pytest.approx(cost)
