"""What real providers send, and what tuner must make of it."""

import json
import sys

import pytest

from tests.endpoint import Raw
from tests.models.rig import Rig, completion, in_turn, refusal, request
from tuner.core.errors import BudgetError, InputError, OutsideError
from tuner.core.messages import Message, Reply
from tuner.models import prices
from tuner.models.limits import UNLIMITED, Amount
from tuner.models.session import Session

CALL = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
PRICED = {"prices": {"m": {"input": 1, "output": 2}}}


def second_turn(rig):
    first = rig.ask()
    seen = [Message(role="tool", content="seen", tool_call_id=call.id) for call in first.tool_calls]
    return first, rig.ask(messages=[*request().messages, first.message, *seen])


@pytest.mark.parametrize(
    "fields",
    [
        {"tool_calls": [CALL | {"extra_content": {"google": {"thought_signature": "c2ln"}}}]},
        {"tool_calls": [CALL | {"function": CALL["function"] | {"signature": "c2ln"}}]},
        {"reasoning_content": "Let me look."},
        {"reasoning_content": ""},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "AAAA", "index": 0, "text": None}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]},
        {"never_heard_of": {"n": 0}},
    ],
)
def test_a_providers_own_fields_go_back_as_they_came(tmp_path, endpoint, fields):
    sent = {"role": "assistant", "content": "", "tool_calls": [CALL], **fields}
    endpoint.script = in_turn(sent | {"refusal": None, "annotations": []}, "done")
    first, _ = second_turn(Rig(tmp_path, endpoint.url))
    assert endpoint.requests[1]["messages"][1] == sent
    assert Reply.model_validate_json(first.model_dump_json()) == first


def test_a_field_that_is_not_taken_back_is_left_out_alone(tmp_path, endpoint):
    first = {"tool_calls": [CALL], "reasoning": "Hm.", "signature": "s"}
    endpoint.script = in_turn(first, refusal(400, "'messages.1': property 'reasoning' is unsupported"), "done")
    assert second_turn(Rig(tmp_path, endpoint.url))[1].text == "done"
    assert {"reasoning", "signature"} & endpoint.requests[2]["messages"][1].keys() == {"signature"}


def item(words, phase=None):
    return {"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": words}]}


def response(*output, status="completed", reason=None):
    usage = {"input_tokens": 5, "output_tokens": 3}
    return Raw(
        200, {"status": status, "incomplete_details": reason and {"reason": reason}, "output": output, "usage": usage}
    )


@pytest.mark.parametrize("phase", ["final_answer", None])
def test_the_reply_is_the_final_answer_alone(tmp_path, endpoint, phase):
    endpoint.script = lambda body: response(item("I will check.", "commentary"), item("billing", phase))
    reply = Rig(tmp_path, endpoint.url, api="responses").ask()
    assert (reply.text, reply.answer, reply.thinking) == ("billing", "billing", "I will check.")


@pytest.mark.parametrize("encrypted", [{"encrypted_content": "AAAA"}, {}])
def test_reasoning_and_phases_go_back_to_the_responses_api(tmp_path, endpoint, encrypted):
    call = {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}
    comment = item("I will check.", "commentary")
    output = [{"type": "reasoning", "id": "rs_1", "summary": [], **encrypted}, comment, call | {"id": "fc_1"}]
    endpoint.script = in_turn(response(*output), response(item("done")))
    second_turn(Rig(tmp_path, endpoint.url, api="responses"))
    assert endpoint.requests[1]["input"][1:-1] == (output if encrypted else [comment, call])


@pytest.mark.parametrize(
    ("api", "answer"),
    [
        *(
            ("chat", completion("par", finish, prompt_tokens=5, completion_tokens=3))
            for finish in ("abort", "insufficient_system_resource", "content_filter", "never_heard_of")
        ),
        *(
            ("responses", response(item("par"), status="incomplete", reason=reason))
            for reason in ("content_filter", "reasoning_deadline_exceeded", None)
        ),
        ("responses", response(item("par"), status="cancelled")),
        ("responses", response(item("I will check.", "commentary"))),
    ],
)
def test_a_reply_that_did_not_finish_is_an_outside_error_and_is_paid_for(tmp_path, endpoint, api, answer):
    endpoint.script = in_turn(answer, "whole" if api == "chat" else response(item("whole")))
    rig = Rig(tmp_path, endpoint.url, api=api)
    with pytest.raises(OutsideError):
        rig.ask()
    assert rig.meter.spent.tokens == 8
    assert rig.ask().text == "whole"


@pytest.mark.parametrize(
    ("finish", "read"), [(None, "stop"), ("STOP", "stop"), ("eos_token", "stop"), ("model_length", "length")]
)
def test_the_other_words_for_an_ordinary_ending_are_known(tmp_path, endpoint, finish, read):
    endpoint.script = lambda body: completion("ok", finish)
    assert Rig(tmp_path, endpoint.url).ask().finish == read


@pytest.mark.parametrize("budget", [None, PRICED])
@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0.004, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.08}}, 0.084),
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.08}}, 0.08),
        ({"cost": 0.08, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.08}}, 0.08),
        ({"cost": 0.05, "prompt_tokens_details": {"cache_write_tokens": 900}}, 0.05),
    ],
)
def test_the_cost_is_the_one_that_the_provider_reports(tmp_path, endpoint, budget, usage, cost):
    endpoint.script = lambda body: completion(prompt_tokens=1000, completion_tokens=10, **usage)
    rig = Rig(tmp_path, endpoint.url, budget=budget)
    (session := rig.session()).complete(request())
    assert rig.meter.ledger.total().cost == session.cost == pytest.approx(cost)


def test_a_cost_limit_holds_when_calls_cost_more_than_their_price(tmp_path, endpoint):
    endpoint.script = lambda body: completion(prompt_tokens=10, completion_tokens=5, cost=0.01)
    rig = Rig(tmp_path, endpoint.url, budget=PRICED, limits=Amount.limit(cost=0.095), model={"max_tokens": 5})
    assert isinstance(rig.ask_all(map(str, range(12)), workers=1)[-1], BudgetError)
    assert 0 < rig.meter.spent.cost <= 0.095


@pytest.fixture
def price_list(tmp_path, monkeypatch):
    """A package that has LiteLLM's price list, and that fails if it is imported."""
    (folder := tmp_path / "site" / "litellm").mkdir(parents=True)
    (folder / "__init__.py").write_text("raise SystemExit")
    entry = {"input_cost_per_token": 2e-6, "output_cost_per_token": 4e-6, "litellm_provider": "bedrock_converse"}
    (folder / "model_prices_and_context_window_backup.json").write_text(json.dumps({"m": entry}))
    monkeypatch.syspath_prepend(folder.parent)
    monkeypatch.delitem(sys.modules, "litellm", raising=False)
    for cached in (caches := (prices.listed_price, prices._price_list)):
        cached.cache_clear()
    yield
    for cached in caches:
        cached.cache_clear()


def test_litellms_list_prices_a_hosted_model_that_has_no_price(tmp_path, price_list):
    def price(**settings):
        rig = Rig(tmp_path, limits=Amount.limit(cost=1), **settings)
        return rig.meter.price(rig.route).input

    assert (price(), price(budget=PRICED), price(type="litellm", model={"name": "bedrock/m"})) == (2, 1, 2)
    for settings in ({"type": "ollama"}, {"type": "litellm", "model": {"name": "groq/m"}}):
        with pytest.raises(InputError, match="has no price"):
            price(**settings)


@pytest.mark.parametrize(("timeout", "seconds"), [(None, [120, 1200]), (30, [30, 30])])
def test_an_analyst_gets_the_time_and_room_for_a_whole_prompt(tmp_path, timeout, seconds, monkeypatch):
    got = []
    monkeypatch.setattr(
        "tuner.models.openai.Endpoint.send",
        lambda _, asked, seconds, quirks: (
            got.append((seconds, asked.params.max_tokens)) or Reply(usage={"output_tokens": 1})
        ),
    )
    rig = Rig(tmp_path, "http://127.0.0.1/v1", timeout=timeout, limits=Amount.limit(tokens=10**6))
    for role in ("main", "analyst"):
        Session(rig.client, {role: rig.route}, role, "test").complete(request(model=role))
    assert got == list(zip(seconds, [4096, 16384], strict=True))


@pytest.mark.parametrize("limits", [UNLIMITED, Amount.limit(tokens=10**6)])
@pytest.mark.parametrize(("needs", "finish"), [(6000, "stop"), (9000, "length")])
def test_an_analyst_gets_past_a_servers_short_default(tmp_path, endpoint, limits, needs, finish):
    def server(body):
        if (most := body.get("max_tokens", 2048)) > 8192:
            return refusal(400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]")
        return completion("rules", "stop" if needs <= most else "length", completion_tokens=min(needs, most))

    endpoint.script = server
    rig = Rig(tmp_path, endpoint.url, limits=limits)
    for text in "ab":
        reply = Session(rig.client, {"analyst": rig.route}, "0", "test").complete(request(text, model="analyst"))
        assert reply.finish == finish
    sent = [body.get("max_tokens") for body in endpoint.requests]
    assert sent == [None] * (limits is UNLIMITED) + [16384, 8192, 8192]
