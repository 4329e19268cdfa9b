import pytest

from tuner.core.config.agents import AgentsConfig
from tuner.core.config.document import Document
from tuner.core.config.settings import Settings
from tuner.core.errors import InputError


def settings(text, encoding="utf-8"):
    return Document("tuner.yaml", text.encode(encoding)).validate(Settings)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("prose: {step_bytes: 1}", "line 1: unknown key 'step_bytes'. Delete it, or choose from: agent"),
        ("seed: 1\nworkrs: 2\n", "line 2: unknown key 'workrs'. Did you mean 'workers'?"),
        ("gate:\n  rule: sign\n  treshold: 0.1\n", "line 3: unknown key 'treshold'. Did you mean 'threshold'?"),
        ("# note\n\nworkers: many\n", "line 3: `workers`: should be a valid integer"),
        ("gate: strictest\n", "line 1: `gate.rule`: should be 'sign' or 'strict'"),
        ("gate:\n  noisy: sometimes\n", "line 2: `gate.noisy`"),
        ("analyst:\n  provider: p\n  nmae: x\n", "line 3: unknown key 'nmae'. Did you mean 'name'?"),
        ("seed: 1\nanalyst:\n  provider: p\n", "line 2: `analyst.name` is missing"),
        ("graders:\n  - type: exact\n  - weight: 2\n", "line 3: `graders.1.type` is missing"),
        ("providers:\n  p:\n    api_key: hunter2\n", "line 3: unknown key 'api_key'. Don't put API keys"),
        ("seed: 1\nseed: 2\n", "line 2: not valid YAML"),
        ("gate:\n\trule: sign\n", "line 2: not valid YAML"),
        ("providers:\n  p:\n    type:\n", "line 3: `providers.p.type` has no value"),
        ("- a list\n", "must consist of `key: value` lines"),
    ],
)
def test_an_error_gives_the_line_and_the_way_out(text, said):
    with pytest.raises(InputError) as error:
        settings(text)
    assert said in str(error.value)
    assert "hunter2" not in str(error.value)


def test_a_misspelt_key_inside_a_named_section_is_found():
    text = b"agents:\n  main:\n    model: m\n    examples:\n      file: f\n      neerest: 3\n"
    with pytest.raises(InputError, match=r"line 6: unknown key 'neerest'. Did you mean 'nearest'"):
        Document("agents.yaml", text).validate(AgentsConfig)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(encoding):
    assert settings("track:\r\n  - café.md\r\n", encoding).track == ["café.md"]


def test_an_empty_file_and_an_emptied_section_mean_the_defaults():
    assert settings("") == settings("gate:\n  # rule: strict\ngraders:\n") == Settings()


def test_no_break_spaces_from_a_web_page_are_read_as_spaces():
    assert settings("gate:\n\u00a0\u00a0rule:\u00a0strict\n").gate.rule == "strict"


def test_the_gate_can_be_named_by_its_rule():
    assert settings("gate: strict").gate.rule == "strict"


def test_aliases_that_expand_without_bound_are_refused():
    lines = ["a0: &a0 [x, x]", *(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 30))]
    with pytest.raises(InputError, match="expands to more than"):
        settings("\n".join(lines))


@pytest.mark.parametrize("value", ["[" * 5000 + "]" * 5000, "{a: " * 5000, "\n" + "- " * 5000, "[" * 45 + "]" * 45])
def test_deep_nesting_is_refused_as_what_it_is(value):
    with pytest.raises(InputError, match=r"tuner.yaml, line \d: values are nested past the limit of 40 levels"):
        settings(f"seed: 1\ntrack: {value}")


def test_a_config_in_another_encoding_or_with_a_merge_conflict_is_refused_by_name():
    with pytest.raises(InputError, match=r"tuner.yaml, line 2: .* Save it as UTF-8"):
        settings("seed: 1\ntrack: [вопрос.md]\n", "cp1251")
    with pytest.raises(InputError, match=r"tuner.yaml, line 1: git left a conflict marker"):
        settings("<<<<<<< HEAD\nseed: 1\n=======\nseed: 2\n>>>>>>> other\n")
