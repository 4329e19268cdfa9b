"""Requests and answers through the proxy equal those without it, as the makers' SDKs send and read them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import provider as answers
from tests.agent.app.conftest import APP_KEY
from tests.endpoint import Raw
from tuner.core.errors import InputError, LimitError, OutsideError, TunerError

HI = [{"role": "user", "content": "Hi"}]
PIXEL = "data:image/png;base64,AAAA"
SCHEMA = {"type": "object", "properties": {"word": {"type": "string"}}}
LOOK = {"name": "look", "description": "Look it up."}
CALL = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"word": "cat"}'}}


def chat(clients, **more):
    image = {"type": "image_url", "image_url": {"url": PIXEL, "detail": "low"}}
    asked = {"role": "user", "name": "kim", "content": [{"type": "text", "text": "Hi"}, image]}
    return clients.openai.chat.completions.create(
        model="m",
        messages=[{"role": "developer", "content": "Be brief."}, asked],
        tools=[{"type": "function", "function": {**LOOK, "parameters": SCHEMA, "strict": True}}],
        verbosity="low",
        user="u1",
        **more,
    )


def responses(clients, **more):
    file = {"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,AAAA"}
    return clients.openai.responses.create(
        model="m",
        instructions="Be brief.",
        input=[{"role": "user", "content": [{"type": "input_text", "text": "Hi"}, file]}],
        tools=[{"type": "function", **LOOK, "parameters": SCHEMA, "strict": True}, {"type": "web_search"}],
        include=["reasoning.encrypted_content"],
        **more,
    )


def anthropic(clients, **more):
    return clients.anthropic.beta.messages.create(
        model="m",
        max_tokens=99,
        system=[{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        messages=HI,
        tools=[{**LOOK, "input_schema": SCHEMA}],
        betas=["new-thing"],
        **more,
    )


def gemini(clients, stream=False):
    config = {"system_instruction": "Be brief.", "tools": [{"function_declarations": [{**LOOK, "parameters": SCHEMA}]}]}
    send = clients.gemini.generate_content_stream if stream else clients.gemini.generate_content
    return send(model="m", contents="Hi", config=config)


WHOLE = {
    chat: answers.completion({"content": None, "refusal": "Not that.", "tool_calls": [CALL], "novel": 1}, "tool_calls"),
    responses: answers.response(
        {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "x"},
        {"type": "function_call", "call_id": "c1", **CALL["function"]},
    ),
    anthropic: answers.message(
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "tool_use", "id": "c1", "name": "look", "input": {"word": "cat"}},
        stop="tool_use",
    ),
    gemini: answers.candidate({"functionCall": {"name": "look", "args": {"word": "cat"}}, "thoughtSignature": "c2ln"}),
}
STREAMS = {
    chat: answers.chunks,
    responses: lambda seen, pieces: answers.response_events(pieces),
    anthropic: lambda seen, pieces: answers.message_events(pieces),
    gemini: lambda seen, pieces: answers.candidate_events(pieces),
}


def plain(answer):
    return answer.model_dump(exclude={"sdk_http_response"}, warnings=False)


def sent(seen):
    """All of a request but the headers that are about its connection."""
    headers = {n: v for n, v in seen.headers.items() if n not in ("accept-encoding", "connection")}
    return seen.method, seen.path, headers, seen.data


@pytest.mark.parametrize("ask", WHOLE)
def test_a_call_is_unchanged_metered_recorded_and_stored(provider, proxied, tmp_path, ask):
    provider.script = lambda seen: WHOLE[ask]

    direct, through, again = ask(provider.clients), proxied(ask), proxied(ask)

    alone, passed, probe = provider.seen
    assert sent(passed) == sent(alone) and b"Say OK." in probe.data
    assert plain(direct) == plain(through.result) == plain(again.result)
    assert (through.paid.calls, through.paid.input_tokens, through.paid.output_tokens) == (1, 11, 5)
    (call,) = through.calls
    assert (call["api"], call["messages"][0]) == (ask.__name__, {"role": "system", "content": "Be brief."})
    assert (call["tools"][0]["description"], call["tools"][0]["parameters"]) == ("Look it up.", SCHEMA)
    assert [(c["name"], c["arguments"]) for c in call["reply"]["tool_calls"]] == [("look", '{"word": "cat"}')]
    assert not any(APP_KEY.encode() in file.read_bytes() for file in tmp_path.glob("state.db*"))


@pytest.mark.parametrize("ask", STREAMS)
def test_a_stream_arrives_while_it_is_written_and_replays_as_a_stream(provider, proxied, ask):
    heard = threading.Event()

    def read(clients):
        return [event for event in map(plain, ask(clients, stream=True)) if "Hel" not in str(event) or not heard.set()]

    provider.script = lambda seen: WHOLE[ask] if b"Say OK." in seen.data else STREAMS[ask](seen, answers.paced(heard))

    through, direct, again = proxied(read), read(provider.clients), proxied(read)

    assert through.result == direct == again.result
    assert sent(provider.seen[0]) == sent(provider.seen[1]) and len(provider.seen) == 3
    assert through.calls[0]["reply"]["content"] == "Hello" and through.paid.output_tokens == 5


def test_embeddings_and_other_paths_pass_through(provider, proxied):
    def use(clients):
        made = [
            clients.openai.embeddings.create(model="e", input=["a cat", "a dog"], encoding_format="float"),
            clients.gemini.embed_content(model="e", contents="a cat"),
            clients.gemini.count_tokens(model="m", contents="a cat"),
            clients.anthropic.messages.count_tokens(model="m", messages=HI),
            clients.openai.models.retrieve("m"),
            clients.openai.images.generate(model="i", prompt="a cat"),
        ]
        return list(map(plain, made))

    vectors = {"data": [{"embedding": [0.5]}], "embeddings": [{"values": [0.5]}]}
    provider.script = lambda seen: vectors | {"usage": {"prompt_tokens": 4}, "totalTokens": 2, "input_tokens": 3}

    direct, through, again = use(provider.clients), proxied(use), proxied(use)

    assert direct == through.result == again.result
    assert list(map(sent, provider.seen[:6])) == list(map(sent, provider.seen[6:12])) and len(provider.seen) == 16
    assert (through.paid.calls, through.paid.input_tokens, again.paid.calls) == (3, 8, 1)
    assert [m["content"] for m in through.calls[0]["messages"]] == ["a cat", "a dog"]
    with pytest.raises(InputError, match=r"can't enforce.*/images/generations"):
        proxied(use, tokens=10**6)


@pytest.mark.parametrize(("ask", "kind"), [(chat, "openai"), (responses, "openai"), (anthropic, "anthropic")])
def test_a_configured_model_changes_only_the_name_the_key_and_what_it_sets(provider, proxied, ask, kind):
    provider.script = lambda seen: WHOLE[ask]

    ask(provider.clients), proxied(ask, {"type": kind}, {"name": "other", "top_p": 0.5})

    alone, passed = provider.seen
    assert (passed.path, passed.body) == (alone.path, alone.body | {"model": "other", "top_p": 0.5})
    assert passed.headers["authorization"] == "Bearer our-key-0123456789" and APP_KEY not in str(passed.headers)
    assert passed.headers.get("anthropic-beta") == alone.headers.get("anthropic-beta")


def test_a_setting_that_the_configured_model_refuses_is_left_out(provider, proxied):
    refusal = Raw(400, {"error": {"message": "Unsupported value: 'temperature'"}})
    provider.script = lambda seen: refusal if "temperature" in seen.body else WHOLE[chat]

    proxied(lambda clients: chat(clients, temperature=0), {}, {"name": "thinker"})

    assert [seen.body.get("temperature") for seen in provider.seen] == [0, None]


def test_a_token_limit_bounds_a_stream_and_gets_its_usage_unseen(provider, proxied):
    provider.script = lambda seen: answers.chunks(seen, ["Hi"])

    through = proxied(lambda clients: [chunk.usage for chunk in chat(clients, stream=True)], tokens=10**6)

    assert (through.result, through.paid.input_tokens, provider.seen[0].body["max_tokens"]) == ([None] * 3, 11, 4096)


def test_a_new_model_behind_the_name_is_noticed(provider, proxied):
    provider.script = lambda seen: answers.completion({"content": "old"})
    proxied(chat)
    provider.script = lambda seen: answers.completion({"content": "new"}) | {"model": "m-2"}

    assert proxied(chat).result.choices[0].message.content == "new"


def test_parallel_calls_run_at_once_and_are_recorded_in_one_order(provider, proxied):
    def asking(*words):
        def use(clients):
            client = clients.openai.chat.completions

            def ask(text):
                return client.create(model="m", messages=[{"role": "user", "content": text}]).choices[0].message.content

            ask("z z")
            with ThreadPoolExecutor(3) as pool:
                return ask(" ".join(sorted(pool.map(ask, words))))

        return use

    def script(seen):
        if " " not in (text := seen.body["messages"][0]["content"]):
            all_there.wait()
        return answers.completion({"content": text.upper()})

    all_there, provider.script = threading.Barrier(3, timeout=30), script

    first, second = proxied(asking("ab", "cd", "ef")), proxied(asking("ef", "cd", "ab", "gh", "ij", "kl"))

    order = [[call["reply"]["content"] for call in ran.calls] for ran in (first, second)]
    assert (order[0][0], order[0][-1]) == ("Z Z", "AB CD EF")
    assert [word for word in order[1] if word in order[0]] == order[0][:-1]


def test_a_refusal_reaches_the_application_and_ends_the_try_unless_it_recovers(provider, proxied):
    error = {"error": {"message": "maximum context length is 8", "code": "context_length_exceeded"}}
    provider.script = lambda seen: (
        Raw(400, error) if b"Be brief" in seen.data else answers.completion({"content": "ok"})
    )

    def hides(clients):
        with pytest.raises(Exception, match="maximum context") as caught:
            chat(clients)
        return caught.value.status_code, caught.value.response.json(), caught.value.request_id

    def recovers(clients):
        return hides(clients), clients.openai.chat.completions.create(model="m", messages=HI)

    with pytest.raises(LimitError, match="too long"):
        proxied(hides)
    through = proxied(recovers)

    assert through.result[0] == hides(provider.clients) == (400, error, "req_7")
    assert ["error" in call for call in through.calls] == [True, False]


@pytest.mark.parametrize(("status", "raised", "attempts"), [(500, OutsideError, 4), (401, TunerError, 1)])
def test_an_outage_or_a_bad_key_is_never_a_score(provider, proxied, status, raised, attempts):
    provider.script = lambda seen: Raw(status, {"type": "error", "error": {"message": f"No, {APP_KEY}."}})

    with pytest.raises(raised, match=r"No, \[key\]"):
        proxied(anthropic)

    assert (proxied.future.exception().status_code, len(provider.seen)) == (status, attempts)


@pytest.mark.parametrize("then", ["Hel", "Bye"])
def test_a_stream_that_breaks_goes_on_only_if_its_retry_begins_the_same(provider, proxied, then):
    provider.script = lambda seen: (
        answers.chunks(seen, [then, "lo"]) if provider.seen[1:] else list(answers.chunks(seen, ["Hel"]))[:2]
    )

    def use(clients):
        return "".join(chunk.choices[0].delta.content or "" for chunk in chat(clients, stream=True))

    if then == "Bye":
        with pytest.raises(OutsideError, match="broke off"):
            proxied(use)
    assert proxied(use).result == f"{then}lo"
