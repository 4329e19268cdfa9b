"""An application on one maker's SDK, served by a model that speaks another API."""

import threading

import pytest
from pydantic import BaseModel

from tests import provider as answers
from tests.agent.app.test_passing_through import CALL, HI, LOOK, PIXEL, SCHEMA, anthropic, chat, gemini, responses
from tests.endpoint import Raw
from tuner.core.errors import InputError

SIGNED = CALL | {"extra_content": {"google": {"thought_signature": "s"}}}
IMAGE = {"type": "image_url", "image_url": {"url": PIXEL}}
CHAT_ONLY = {"api": "chat"}


class Verdict(BaseModel):
    good: bool


def looks_first(seen):
    if any(message["role"] == "tool" for message in seen.body["messages"]):
        return answers.completion({"content": '{"good": true}'})
    return answers.completion({"content": None, "tool_calls": [SIGNED], "reasoning_content": "Hm."}, "tool_calls")


def test_an_anthropic_application_runs_on_a_chat_model(provider, proxied):
    def use(clients):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
        asked = {"model": "claude", "max_tokens": 99, "system": "Be brief.", "stop_sequences": ["END"]}
        asked["tools"] = [{**LOOK, "input_schema": SCHEMA, "strict": True}]
        first = clients.anthropic.messages.create(
            messages=HI, tool_choice={"type": "any", "disable_parallel_tool_use": True}, **asked
        )
        result = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "purrs"}, image]}
        turns = [*HI, {"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
        counted = clients.anthropic.messages.count_tokens(model="claude", messages=turns).input_tokens
        return first, clients.anthropic.messages.parse(messages=turns, output_format=Verdict, **asked), counted

    provider.script = looks_first

    first, second, counted = proxied(use, {}).result

    assert (first.stop_reason, first.content[0].input, first.usage.input_tokens) == ("tool_use", {"word": "cat"}, 11)
    assert second.parsed_output == Verdict(good=True) and counted > 0
    one, two = (seen.body for seen in provider.seen)
    assert one == {
        "model": "m",
        "messages": [{"role": "system", "content": "Be brief."}, *HI],
        "max_tokens": 99,
        "stop": ["END"],
        "tools": [{"type": "function", "function": {**LOOK, "parameters": SCHEMA, "strict": True}}],
        "tool_choice": "required",
        "parallel_tool_calls": False,
    }
    assert two["messages"][2:] == [
        {"role": "assistant", "content": "", "tool_calls": [SIGNED], "reasoning_content": "Hm."},
        {"role": "tool", "tool_call_id": "c1", "content": "purrs"},
        {"role": "user", "content": [IMAGE]},
    ]
    assert two["response_format"]["json_schema"]["schema"]["required"] == ["good"]


def test_a_gemini_application_runs_on_a_chat_model(provider, proxied):
    def look(word: str) -> str:
        """Look it up."""
        return f"{word}s purr"

    def use(clients):
        contents = ["Hi", {"inline_data": {"mime_type": "image/png", "data": b"\xfb\xff\xbf"}}]
        config = {"tools": [look], "temperature": 0.5, "seed": 3, "response_schema": Verdict}
        return clients.gemini.generate_content(model="gemini", contents=contents, config=config)

    provider.script = looks_first

    assert proxied(use, {}).result.parsed == Verdict(good=True)
    last = provider.seen[-1].body
    assert last["messages"][0]["content"][1]["image_url"]["url"] == "data:image/png;base64,+/+/"
    assert last["messages"][1]["tool_calls"] == [SIGNED]
    assert last["messages"][2] == {"role": "tool", "tool_call_id": "c1", "content": '{"result": "cats purr"}'}
    assert last["tools"][0]["function"]["parameters"]["properties"]["word"]["type"] == "string"
    assert last["response_format"]["json_schema"]["schema"]["properties"]["good"]["type"] == "boolean"
    assert (last["temperature"], last["seed"]) == (0.5, 3)


def test_a_server_without_the_responses_api_gets_chat_with_nothing_lost(provider, proxied):
    def use(clients):
        file = {"type": "input_file", "filename": "a.pdf", "file_data": "AAAA"}
        said = [{"role": "user", "content": [{"type": "input_image", "image_url": PIXEL, "detail": "low"}, file]}]
        tools = [{"type": "function", **LOOK, "parameters": SCHEMA, "strict": True}]
        return clients.openai.responses.create(model="m", input=said, tools=tools, text={"verbosity": "low"})

    provider.script = lambda seen: Raw(404, {}) if "responses" in seen.path else answers.completion({"refusal": "No."})

    assert proxied(use, {}).result.output[0].content[0].model_dump() == {"type": "refusal", "refusal": "No."}
    last = provider.seen[-1].body
    assert last["messages"][0]["content"] == [
        {"type": "image_url", "image_url": {"url": PIXEL, "detail": "low"}},
        {"type": "file", "file": {"file_data": "AAAA", "filename": "a.pdf"}},
    ]
    assert (last["verbosity"], last["tools"][0]["function"]["strict"]) == ("low", True)


def test_a_custom_tool_is_a_function_of_one_string_to_a_chat_model(provider, proxied):
    call = {"id": "c1", "function": {"name": "patch", "arguments": '{"input": "*** Begin"}'}}
    provider.script = lambda seen: answers.completion({"tool_calls": [call]}, "tool_calls")

    def use(clients):
        return clients.openai.responses.create(model="m", input="Hi", tools=[{"type": "custom", "name": "patch"}])

    (item,) = proxied(use, CHAT_ONLY).result.output
    assert (item.type, item.input) == ("custom_tool_call", "*** Begin")


def test_an_openai_application_runs_on_an_anthropic_model(provider, proxied):
    use = {"type": "tool_use", "id": "c1", "name": "look", "input": {"word": "cat"}}
    provider.script = lambda seen: answers.message(use, stop="tool_use")

    choice = proxied(lambda clients: chat(clients, tool_choice="required"), {"type": "anthropic"}).result.choices[0]

    assert (choice.finish_reason, choice.message.tool_calls[0].model_dump()) == ("tool_calls", CALL)
    (seen,) = provider.seen
    assert (seen.path, seen.body["system"][0]["text"]) == ("/v1/messages", "Be brief.")
    assert (seen.body["tool_choice"], seen.body["tools"][0]["strict"]) == ({"type": "any"}, True)
    assert seen.body["messages"][0]["content"][1]["source"]["data"] == "AAAA"


def stream_anthropic(clients, heard):
    with clients.anthropic.messages.stream(model="m", max_tokens=9, messages=HI) as stream:
        pieces = [(heard.set(), piece)[1] for piece in stream.text_stream]
        final = stream.get_final_message()
    return pieces, final.content[0].text, final.content[1].input, final.usage.input_tokens


def stream_responses(clients, heard):
    with clients.openai.responses.stream(model="m", input="Hi") as stream:
        pieces = [(heard.set(), event.delta)[1] for event in stream if event.type == "response.output_text.delta"]
        final = stream.get_final_response()
    return pieces, final.output_text, {"word": final.output[1].arguments[10:13]}, final.usage.input_tokens


def stream_gemini(clients, heard):
    *texts, final = [(heard.set(), event)[1] for event in gemini(clients, stream=True)]
    pieces = [event.text for event in texts]
    return pieces, "".join(pieces), final.function_calls[0].args, final.usage_metadata.prompt_token_count


@pytest.mark.parametrize("read", [stream_anthropic, stream_responses, stream_gemini])
def test_a_translated_stream_arrives_while_it_is_written(provider, proxied, read):
    def deltas():
        yield from answers.paced(heard)
        yield {"tool_calls": [{"index": 0, "id": "c1", "function": {"name": "look", "arguments": '{"word": '}}]}
        yield {"tool_calls": [{"index": 0, "function": {"arguments": '"cat"}'}}]}

    heard = threading.Event()
    provider.script = lambda seen: answers.chunks(seen, deltas()) if "stream" in seen.body else answers.completion({})

    first, stored = (proxied(lambda clients: read(clients, heard), CHAT_ONLY).result for _ in range(2))

    assert first == (["Hel", "lo"], "Hello", {"word": "cat"}, 11) and stored == (["Hello"], *first[1:])


def test_what_the_other_api_cannot_carry_is_refused_and_not_dropped(provider, proxied):
    with pytest.raises(InputError, match="only its own API has the tool `web_search`"):
        proxied(responses, CHAT_ONLY)
    assert not provider.seen


def test_embeddings_keep_their_own_provider_beside_a_model_that_has_none(provider, proxied):
    provider.script = lambda seen: {"data": []} if "embed" in seen.path else answers.message()

    def use(clients):
        anthropic(clients)
        clients.openai.post("/embeddings", cast_to=object, body={"model": "e", "input": "a"})

    ran = proxied(use, {"type": "anthropic"}, {"name": "claude"})

    assert [(call["name"], call.get("base_url")) for call in ran.calls] == [
        ("claude", None),
        ("e", f"{provider.url}/v1"),
    ]
    assert "our-key" not in str(provider.seen[1].headers)
