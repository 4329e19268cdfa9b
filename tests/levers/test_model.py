import pytest

from tests.agent.harness import system_of
from tuner.core.errors import InputError
from tuner.levers.model import with_model

AGENTS = """\
providers:
  gateway: {type: openai, base_url: "http://localhost:1/v1"}
models:
  main: {provider: gateway, name: big, temperature: 0, extra: {reasoning_effort: high}}
  mini: {provider: gateway, name: little}
agents:
  main:
    model: main  # the dear one
"""


@pytest.mark.parametrize(
    ("name", "key", "provider", "served_as"),
    [
        ("mini", "mini", "gateway", "little"),
        ("little", "mini", "gateway", "little"),
        ("other", "other", "gateway", "other"),
        ("gpt-4.1-mini", "gpt-4.1-mini", "gateway", "gpt-4.1-mini"),
        ("openai/gpt-4.1-mini", "gpt-4.1-mini", "openai", "gpt-4.1-mini"),
        ("claude-haiku-4-5", "claude-haiku-4-5", "anthropic", "claude-haiku-4-5"),
        ("maker/mini", "mini-2", "local", "maker/mini"),
        ("gateway/maker/tiny", "tiny", "gateway", "maker/tiny"),
    ],
)
def test_a_name_says_who_serves_the_model_or_else_the_provider_stays(tmp_path, name, key, provider, served_as):
    system = with_model(system_of(tmp_path, "").changed({"agents.yaml": AGENTS}), name, tmp_path)
    model = system.config.models[system.config.agents["main"].model]
    assert (system.config.agents["main"].model, model.provider, model.name) == (key, provider, served_as)
    assert (model.temperature, model.extra) == (None if key == "mini" else 0, {})
    assert "# the dear one" in system.text("agents.yaml")


def test_what_only_the_old_model_could_use_goes(tmp_path):
    agents = "models: {main: maker/small}\nagents:\n  main: {model: main, adapter: adapters/main, labels: [a, b]}\n"
    system = system_of(tmp_path, "").changed({"agents.yaml": agents, "adapters/main/adapter_config.json": "{}"})
    local, hosted = (with_model(system, name, tmp_path) for name in ("maker/tiny", "openai/gpt-4.1-mini"))
    assert local.config.agents["main"].compact() == {"model": "tiny", "labels": ["a", "b"]}
    assert hosted.config.agents["main"].compact() == {"model": "gpt-4.1-mini"}
    assert not local.under("adapters") and not hosted.under("adapters")
    with pytest.raises(InputError, match="does not say who serves it"):
        with_model(system, "tiny", tmp_path)
