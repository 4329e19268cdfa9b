import json
import subprocess
import sys
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from tests.models.local.harness import Plain, ask, request, route, tokens
from tests.tiny_model import build_tiny_model
from tuner.core.errors import InputError, LimitError, TunerError
from tuner.core.messages import Message, Request, ToolCall, ToolSpec
from tuner.models.local.backend import LocalBackend
from tuner.models.local.row import DEFAULT_MAX_TOKENS


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def connecting(model):
    return (
        "import sys\n"
        "from tuner.core.config.models import *\n"
        "from tuner.core.messages import *\n"
        "from tuner.models.local.backend import LocalBackend\n"
        "provider = Provider(type='local', device='cpu', dtype='float32')\n"
        f"backend = LocalBackend(Route(provider, ModelSpec(provider='local', name={str(model)!r})))\n"
    )


def test_identity_needs_no_torch_and_generating_prints_nothing(tiny):
    done = python(
        connecting(tiny) + "print(sorted(backend.identity), 'torch' in sys.modules)\n"
        "request = Request(model='m', messages=[Message(role='user', content='a')], params=Params(max_tokens=2))\n"
        "assert list(backend.generate([request]))"
    )
    assert (done.stdout, done.stderr) == ("['device', 'dtype', 'model', 'revision'] False\n", "")


def test_a_missing_extra_says_how_to_install_it(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(TunerError, match=r"not installed: transformers.*\.\[local\]"):
        LocalBackend(route(tiny))


def test_routes_that_differ_in_sampling_share_one_base(tiny, backend):
    hot = replace(route(tiny), model=route(tiny).model.model_copy(update={"temperature": 1.0}))
    assert LocalBackend(hot).base is backend.base


def test_a_stop_string_ends_the_reply_and_is_left_out(backend):
    (whole,) = ask(backend, [request("a cat", max_tokens=30)])
    stop = next(pair for at in range(5, 25) if (pair := whole.text[at : at + 2]).isascii())
    (cut,) = ask(backend, [request("a cat", max_tokens=30, stop=["never said", stop])])
    assert (whole.finish, cut.finish) == ("length", "stop")
    assert cut.text == whole.text[: whole.text.index(stop)]
    assert cut.usage.output_tokens < 30


def test_any_end_token_of_the_generation_config_ends_the_reply(tmp_path, backend):
    (whole,) = tokens(backend, [request("a cat")])
    model = build_tiny_model(tmp_path)
    (model / "generation_config.json").write_text(json.dumps({"eos_token_id": [1, whole[2]]}))
    (reply,) = ask(LocalBackend(route(model)), [request("a cat")])
    assert (reply.finish, reply.token_ids) == ("stop", whole[:3])
    assert reply.text == Plain(model).tokenizer.decode(whole[:2])


def test_a_reply_without_max_tokens_ends_at_the_default(tmp_path):
    backend = LocalBackend(route(build_tiny_model(tmp_path, num_hidden_layers=1)))
    backend.chat.end_tokens = ()
    (reply,) = ask(backend, [request("a cat", max_tokens=None)])
    assert (reply.finish, reply.usage.output_tokens) == ("length", DEFAULT_MAX_TOKENS)


def test_the_context_refuses_a_long_prompt_and_cuts_a_long_reply(tmp_path):
    backend = LocalBackend(route(build_tiny_model(tmp_path, max_position_embeddings=30)))
    refused, cut = ask(backend, [request("cat " * 30), request("a cat", max_tokens=99)])
    assert isinstance(refused, LimitError)
    assert "holds 30" in refused.message
    assert (cut.finish, cut.usage.tokens) == ("length", 30)


def test_tools_and_their_results_reach_the_template(backend):
    messages = [
        Message(role="user", content=[{"type": "text", "text": "a cat"}]),
        Message(role="assistant", tool_calls=[ToolCall(id="1", name="look", arguments='{"word":"cat"}')]),
        Message(role="tool", content="it purrs", tool_call_id="1"),
    ]
    tools = [ToolSpec(name="look", description="Looks a word up.")]
    chat = backend.chat
    prompt = chat.prompt(messages, tools)
    (reply,) = ask(backend, [request("").model_copy(update={"messages": messages, "tools": tools})])
    assert reply.usage.input_tokens == len(prompt)
    for part in ("Looks a word up.", "user\na cat", '"arguments": {"word": "cat"}', "tool\nit purrs"):
        assert part in chat.text(prompt)
    assert chat.text(chat.target(messages[:2])).startswith('<tool_call>{"name": "look"')


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        (None, "no chat template"),
        ("{{ raise_exception('System role not supported') }}", "System role not supported"),
    ],
)
def test_a_template_that_cannot_carry_the_request_is_an_error(tmp_path, template, problem):
    file = build_tiny_model(tmp_path) / "chat_template.jinja"
    file.write_text(template) if template else file.unlink()
    with pytest.raises(InputError, match=problem):
        ask(LocalBackend(route(tmp_path)), [request("a cat").model_copy(update={"tools": [ToolSpec(name="look")]})])


def test_an_image_is_an_error(backend):
    image = Message(role="user", content=[{"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}])
    with pytest.raises(InputError, match="image"):
        ask(backend, [Request(model="m", messages=[image])])


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda tensors: tensors.pop("lm_head.weight"), "lack 1"),
        (lambda t: t["lm_head.weight"].fill_(torch.nan), "number"),
    ],
)
def test_damaged_weights_are_an_error_and_not_a_reply(tmp_path, damage, problem):
    file = build_tiny_model(tmp_path) / "model.safetensors"
    tensors = safetensors.torch.load(file.read_bytes())
    damage(tensors)
    safetensors.torch.save_file(tensors, file)
    with pytest.raises(TunerError, match=problem):
        ask(LocalBackend(route(tmp_path)), [request("a cat")])


def test_a_streamed_reply_comes_in_pieces_that_make_its_text_and_never_show_a_stop_string(backend):
    (whole,) = ask(backend, [request("a cat", max_tokens=30)])
    pieces, stop = [], whole.text[20:26]
    (reply,) = ask(
        backend, [request("a cat", max_tokens=30, stop=[stop]).model_copy(update={"on_text": pieces.append})]
    )
    assert len(pieces) > 2 and "".join(pieces) == reply.text == whole.text.partition(stop)[0]
