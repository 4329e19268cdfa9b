"""`serve` sends the answer while the model writes it, in both of OpenAI's APIs."""

import threading

import openai
import pytest

import tuner as library
from tests import provider as answers
from tuner.core.messages import Message, Reply, Request, ToolCall, ToolSpec
from tuner.project.shipping.streaming import Streaming

HI = [{"role": "user", "content": "Hi"}]
STREAMS = {
    "type: openai": answers.chunks,
    "api: responses": lambda seen, pieces: answers.response_events(pieces),
    "type: anthropic": lambda seen, pieces: answers.message_events(pieces),
}


@pytest.fixture
def serving(tmp_path, request):
    with answers.Provider() as provider:
        library.Project.init(tmp_path, model="m", base_url=f"{provider.url}/v1").close()
        (tmp_path / "agents.yaml").write_text(
            f"providers: {{p: {{base_url: '{provider.url}/v1', {getattr(request, 'param', '')}}}}}\n"
            "models: {m: {provider: p, name: m}}\nagents: {main: {model: m}}\n"
        )
        with library.Project(tmp_path) as project:
            project.snapshot("on loopback")
            with project.serve(port=0) as server, openai.OpenAI(base_url=server.url, api_key="any") as client:
                yield provider, client


@pytest.mark.parametrize(("serving", "events"), STREAMS.items(), indirect=["serving"])
def test_the_first_piece_arrives_before_the_model_has_finished(serving, events):
    (provider, client), heard = serving, threading.Event()
    provider.script = lambda seen: events(seen, answers.paced(heard))

    with client.chat.completions.stream(model="m", messages=HI, stream_options={"include_usage": True}) as stream:
        pieces = [(heard.set(), e.delta)[1] for e in stream if e.type == "content.delta"]
        assert (pieces, stream.get_final_completion().usage.total_tokens) == (["Hel", "lo"], 16)
    heard.clear()
    with client.responses.stream(model="m", input="Hi") as stream:
        pieces = [(heard.set(), e.delta)[1] for e in stream if e.type == "response.output_text.delta"]
        assert (pieces, stream.get_final_response().output_text) == (["Hel", "lo"], "Hello")


def test_responses_are_answered_with_tools_and_a_conversation(serving):
    provider, client = serving
    call = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    provider.script = lambda seen: answers.completion(
        {"content": "Leeds"} if provider.seen[1:] else {"tool_calls": [call]}
    )

    first = client.responses.create(model="m", input="Where?", tools=[{"type": "function", "name": "track"}])
    result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "In Leeds"}
    second = client.responses.create(model="m", input=[result], previous_response_id=first.id)

    openai.types.responses.Response.model_validate(second.to_dict())
    assert second.output_text == "Leeds"
    assert [message["content"] for message in provider.seen[1].body["messages"]] == ["Where?", "", "In Leeds"]
    for refused in ({"previous_response_id": "gone"}, {"tools": [{"type": "web_search"}]}, {"background": True}):
        with pytest.raises(openai.BadRequestError, match=r"no response gone|does not support"):
            client.responses.create(model="m", input="Hi", **refused)


def test_a_failure_in_the_middle_of_a_stream_is_an_error_and_not_a_short_answer(serving):
    provider, client = serving
    provider.script = lambda seen: [*list(answers.chunks(seen, ["Hel"]))[:2], {"error": {"message": "no", "code": 400}}]

    with pytest.raises(openai.APIError, match="answered 400: no"):
        list(client.chat.completions.create(model="m", messages=HI, stream=True))


class Spelling:
    """Writes its replies a character at a time."""

    def __init__(self, *replies):
        self.replies = list(replies)

    def complete(self, request, usable=None):
        reply = self.replies.pop(0)
        for character in reply.text if request.on_text else "":
            request.on_text(character)
        return reply


def streamed(*replies, tools=(), late=None):
    pieces = []
    model = Streaming(Spelling(*replies), pieces.append, (), set() if late is None else late)
    for _ in replies:
        last = model.complete(Request(model="m", messages=[Message(**HI[0])], tools=list(tools)))
    model.finish(last.answer)
    return pieces


@pytest.mark.parametrize(
    "text",
    [
        "<think>Is it so?</think>\n\nYes, a < b.",
        "[THINK]Is it so?[/THINK]Yes, a < b.",
        "<|channel|>analysis<|message|>So?<|end|><|start|>assistant<|channel|>final<|message|>Yes, a < b.",
        "analysisIs it so?assistantfinalYes, a < b.",
    ],
)
def test_thinking_stays_out_of_the_stream(text):
    pieces = streamed(Reply(text=text))
    assert "".join(pieces) == "Yes, a < b." and len(pieces) > 5


def test_thinking_without_an_opening_tag_is_held_back_once_it_is_known():
    reply, late = Reply(text="Is it so?\n</think>\nYes."), set()
    assert "".join(streamed(reply, late=late)).endswith("\n\nYes.") and streamed(reply, late=late) == ["Yes."]


def test_a_remark_before_a_tool_call_stays_out_of_the_stream():
    remark = Reply(text="Let me look.", tool_calls=[ToolCall(id="1", name="look", arguments="{}")])
    assert "".join(streamed(remark, Reply(text="In Leeds."), tools=[ToolSpec(name="look")])) == "In Leeds."
