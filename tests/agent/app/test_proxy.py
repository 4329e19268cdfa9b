"""The proxy as the `openai` package sees it."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from pydantic import BaseModel

from tests.agent.harness import Scripted, call, system_of
from tuner.agent.app.proxy import Proxy
from tuner.agent.app.upstream import destination
from tuner.core.config.agents import AgentsConfig
from tuner.core.errors import InputError, OutsideError
from tuner.models.relay.incoming import read_incoming

HELLO = [{"role": "user", "content": "hello"}]
LOOK = {"name": "look", "parameters": {"type": "object", "properties": {"word": {"type": "string"}}}}


class Verdict(BaseModel):
    good: bool


@pytest.fixture
def through(tmp_path):
    config = system_of(tmp_path, "app: {command: x}").config

    def run(model, use, config=config):
        with ThreadPoolExecutor(1) as pool, Proxy(config, config.app, model) as proxy:
            future = pool.submit(use, openai.OpenAI(base_url=proxy.url, api_key="any", max_retries=0))
            proxy.serve_until(future.done)
        return future.result()

    run.config = config
    return run


def test_parameters_reach_the_model_and_what_decides_no_reply_is_dropped(through):
    model, options = Scripted("a", "b"), {"max_completion_tokens": 5, "stop": "x", "seed": 3, "user": "u", "n": 2}

    answer = through(model, lambda client: client.chat.completions.create(model="m", messages=HELLO, **options))

    assert [choice.message.content for choice in answer.choices] == ["a", "b"]
    assert model.requests[0].params.compact() == {"max_tokens": 5, "stop": ["x"], "extra": {"seed": 3}}


def test_a_streamed_tool_call_and_its_result_make_the_round_trip(through):
    def use(client):
        tools = [{"type": "function", "function": LOOK}]
        with client.chat.completions.stream(model="m", messages=HELLO, tools=tools) as stream:
            message = stream.get_final_completion().choices[0].message
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "purrs"}
        chunks = client.chat.completions.create(model="m", messages=[*HELLO, message, result], stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    model = Scripted(call("look", word="cat"), "It purrs.")

    assert through(model, use) == "It purrs."
    assert model.requests[0].tools[0].parameters == LOOK["parameters"]
    assert model.requests[1].messages[1] == call("look", word="cat").message


def test_the_responses_api_is_served_with_tools_history_streams_and_formats(through):
    def use(client):
        first = client.responses.create(
            model="m", instructions="Be brief.", input="hi", tools=[{"type": "function", **LOOK}]
        )
        result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "purrs"}
        with client.responses.stream(
            model="m", input=[result], previous_response_id=first.id, text_format=Verdict
        ) as stream:
            return stream.get_final_response().output_parsed

    model = Scripted(call("look", word="cat"), '{"good": true}')

    assert through(model, use) == Verdict(good=True)
    assert [m.text for m in model.requests[0].messages] == ["Be brief.", "hi"]
    assert [m.role for m in model.requests[1].messages] == ["user", "assistant", "tool"]
    assert model.requests[1].params.extra["response_format"]["json_schema"]["name"] == "Verdict"


def test_with_several_models_a_call_goes_to_the_one_it_names(through):
    large = through.config.models["small"].model_copy(update={"name": "big-2"})
    config, model = (
        through.config.model_copy(update={"models": {**through.config.models, "large": large}}),
        Scripted("a"),
    )

    through(model, lambda client: client.chat.completions.create(model="big-2", messages=HELLO), config)
    assert model.requests[0].model == "large"
    with pytest.raises(InputError, match="asks for the model 'big-3'"):
        through(model, lambda client: client.chat.completions.create(model="big-3", messages=HELLO), config)


@pytest.mark.parametrize(
    ("exported", "sent", "outcome"),
    [
        ("sk-1", "sk-1", "sk-1"),
        ("sk-1", "tuner", "sk-1"),
        ("", "sk-proj-1", "sk-proj-1"),
        ("", "tuner", "no API key is set"),
        ("sk-1", "sk-2", "cannot tell which provider"),
        ("sk-or-1", "sk-or-1", "cannot tell which provider"),
    ],
)
def test_the_makers_own_service_is_chosen_only_for_its_own_key(monkeypatch, exported, sent, outcome):
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", exported)
    config = AgentsConfig(app={"command": "x"})
    raw = read_incoming("openai", "POST", "/embeddings", {"Authorization": f"Bearer {sent}"}, b"{}", {}).raw

    if outcome.startswith("sk-"):
        chosen = destination(config, config.app, "openai", raw)[1]
        assert (chosen.origin, chosen.headers["authorization"]) == ("https://api.openai.com/v1", f"Bearer {outcome}")
    else:
        with pytest.raises(InputError, match=outcome):
            destination(config, config.app, "openai", raw)


def test_a_request_without_the_tries_secret_path_reaches_no_model(through):
    def use(client):
        client.base_url = client.base_url.copy_with(path="/v1")
        client.chat.completions.create(model="m", messages=HELLO)

    model = Scripted("a")
    with pytest.raises(openai.NotFoundError):
        through(model, use)
    assert not model.requests


def test_tries_share_one_server_and_an_address_ends_with_its_try(through):
    config, idle = through.config, Scripted("never")
    with Proxy(config, config.app, idle) as other:
        client = through(Scripted("a"), lambda client: (client.models.list(), client)[1])
        assert other.url.split("/")[2] == client.base_url.netloc.decode()
        with pytest.raises(openai.NotFoundError, match="No try is running"):
            client.chat.completions.create(model="m", messages=HELLO)
    assert not idle.requests


def test_a_request_over_the_size_limit_is_the_tries_own_error(through):
    with pytest.raises(OutsideError, match="more than 64 MB"):
        through(Scripted("a"), lambda client: client.post("/responses", cast_to=str, content=bytes((64 << 20) + 1)))
