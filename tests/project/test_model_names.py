import pytest

from tuner import Project
from tuner.core.config.models import named_model
from tuner.core.errors import InputError
from tuner.loop.engine import Engine

URL = "http://127.0.0.1:9/v1"


def places(project):
    """Where the agent and the analyst are, each as `type name` and `@` if it has an address of its own."""
    with Engine(project.workspace) as engine:
        routes = [*project.workspace.resolve(None)[1].config.routes.values(), *engine.roles.values()]
    return [f"{r.provider.type} {r.model.name}{' @' * bool(r.provider.base_url)}" for r in routes]


@pytest.mark.parametrize(
    ("model", "analyst", "more", "expected"),
    [
        ("anthropic/claude-a", "anthropic/claude-b", {}, ["anthropic claude-a", "anthropic claude-b"]),
        ("openai/small", "claude-b", {}, ["openai small", "anthropic claude-b"]),
        ("gpt-5-mini", "big", {}, ["openai gpt-5-mini", "openai big"]),
        ("openai/gpt-oss-20b", "openai/gpt-5", {}, ["local openai/gpt-oss-20b", "openai gpt-5"]),
        ("bedrock/x.y-v1:0", "litellm/groq/z", {}, ["litellm bedrock/x.y-v1:0", "litellm groq/z"]),
        ("openai/x", "anthropic/y", {"base_url": URL}, ["openai openai/x @", "openai anthropic/y @"]),
        ("qwen3", "anthropic/y", {"base_url": URL}, ["openai qwen3 @", "anthropic y"]),
        ("qwen3", "gpt-5", {"base_url": URL}, ["openai qwen3 @", "openai gpt-5 @"]),
        ("openrouter/qwen/q", "openai/y", {}, ["openrouter qwen/q", "openrouter openai/y"]),
        ("anthropic/x", "anthropic/y", {"base_url": URL, "provider": "anthropic"}, ["anthropic x @", "anthropic y @"]),
    ],
)
def test_init_finds_the_provider_in_a_name(tmp_path, model, analyst, more, expected):
    with Project.init(tmp_path, model=model, analyst=analyst, **more) as project:
        assert places(project) == expected


def test_a_name_is_enough_in_either_config_and_a_defined_provider_wins(tmp_path):
    (tmp_path / "agents.yaml").write_text("models: {main: openai/a}\nagents: {main: {model: main}}")
    settings = "analyst: anthropic/b\njudge: {name: openrouter/c/d, max_tokens: 9}\n"
    (tmp_path / "tuner.yaml").write_text(f"{settings}providers: {{anthropic: {{type: anthropic, base_url: '{URL}'}}}}")
    with Project(tmp_path) as project:
        assert places(project) == ["openai a", "anthropic b @", "openrouter c/d"]


@pytest.mark.parametrize("name", ["qwen3:8b", "", "${MODEL:-a/b}"])
def test_a_name_that_shows_no_provider_is_refused(name):
    with pytest.raises(InputError, match="Put the provider in front"):
        named_model(name)
