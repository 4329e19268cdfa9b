"""`tuner.optimize`, on functions that call no model."""

import pickle
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas
import pyarrow
import pytest

from tests import analyst as scripted
from tests.api.routing import PROMPT, ROWS, analyse, route, serve
from tuner import Case, InputError, optimize

quiet = partial(optimize, progress=False)
FEW = ROWS[:3]


def test_an_analyst_function_rewrites_the_named_prompt_and_the_gain_is_proved(own_temporary_folder, capsys):
    rows, calls = scripted.cases(), []

    def task(prompt, input):
        calls.append(input)
        return route(prompt["Route it"], input)

    analyst = partial(analyse, path="prompts/route-it.md")
    result = optimize({"Route it": PROMPT}, rows, task=task, analyst=analyst, levers=["prose"])
    assert list(result.prompt) == ["Route it"] and "parcel=shipping" in result.prompt["Route it"]
    assert (result.proof.verdict, result.proof.before, result.proof.after) == ("better", 0, 1)
    assert result.calls["task"] == len(calls) and result.calls["analyst"] > 0
    said = capsys.readouterr()
    assert "better: v01 0.0% → v02 100.0% on 20 test cases" in said.err and not said.out
    assert not list(own_temporary_folder.iterdir())
    assert pickle.loads(pickle.dumps(result)).prompt == result.prompt


def test_without_an_analyst_it_adds_examples_and_no_case_sees_its_own_answer():
    seen, events = [], []

    def task(prompt, input):
        seen.append((prompt, input))
        return route(prompt, input)

    result = quiet(PROMPT, ROWS, task=task, on_event=events.append)
    assert result.prompt.startswith(f"{PROMPT}\n\n<examples>") and result.proof.after > result.proof.before
    assert not any(f"Input: {input}\n" in prompt for prompt, input in seen)
    assert "No analyst was given" in events[0].text


def test_a_saved_run_opens_says_what_it_lacks_and_runs_once_it_has_that(tuner):
    result = quiet(PROMPT, ROWS, task=route, metric=lambda case, reply: reply == case.expected)
    root = result.save("run")
    assert (root / "prompts/prompt.md").read_text() == result.prompt
    assert tuner("-C", root, "log", "--json").json[-1]["scores"]["test"] == result.proof.after
    assert tuner("-C", root, "status", "--json").json["last_proof"]["p"] == result.proof.p
    assert "+<examples>" in tuner("-C", root, "diff", "v01").out
    tuner("-C", root, "report")
    assert "could not save your metric" in tuner("-C", root, "start", code=2).err
    functions = {"task": "lambda prompt, input: prompt[:5]", "metric": "lambda case, reply: reply == 'Route'"}
    for name, function in functions.items():
        lines = (file := root / f"{name}.py").read_text().splitlines()
        file.write_text("\n".join(f"{name} = {function}" if line.startswith("raise") else line for line in lines))
    assert tuner("-C", root, "run", "invoice", "--json").json["text"] == "Route"
    with pytest.raises(InputError, match="exists already"):
        result.save("run")


def test_a_prompt_that_is_proved_worse_is_not_returned():
    rows = [{"input": f"{name} n{n}", "expected": "x"} for name in ("alpha", "beta", "gamma") for n in range(14)]
    splits = {"train": rows[:14], "dev": rows[14:28], "test": rows[28:]}

    def task(prompt, input):
        return "x" if ("<examples>" in prompt) != input.startswith("gamma") else "y"

    result = quiet(PROMPT, splits, task=task)
    assert (result.proof.verdict, result.proof.cases, result.prompt) == ("worse", 14, PROMPT)


@pytest.mark.parametrize("frame", [pandas.DataFrame, pyarrow.table])
def test_a_data_frame_gives_each_function_its_columns(frame):
    columns = {"question": ["a", "b"], "tier": ["gold", None], "answer": np.array([1, 2]), "slack": [0.5, np.nan]}
    asked, graded = set(), set()

    def task(prompt, input, tier):
        asked.add((input, tier))
        return 1

    def metric(case, reply):
        graded.add((case.input, case.expected, case["answer"], case.answer, case.get("slack")))
        return np.bool_(reply == case["answer"])

    result = quiet(PROMPT, frame(columns), task=task, metric=metric)
    assert asked == {("a", "gold"), ("b", None)}
    assert graded == {("a", 1, 1, 1, 0.5), ("b", 2, 2, 2, None)}
    assert result.proof.after == 0.5


@pytest.mark.parametrize(
    ("row", "input"),
    [
        ({"input": {"a": 1, "b": [2]}, "expected": "x"}, {"a": 1, "b": [2]}),
        ({"context": "It rains.", "question": "Why?", "answer": "x"}, "Context: It rains.\n\nQuestion: Why?"),
        (
            {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "x"}]},
            [{"role": "user", "content": "Hi"}],
        ),
        (Case(input="Hi", expected="X"), "Hi"),
    ],
)
def test_the_task_gets_the_input_and_never_the_answer(row, input):
    seen = []
    result = quiet(PROMPT, [row], task=lambda prompt, input: seen.append(input) or "x")
    assert seen == [input] and result.proof.after == 1


def test_the_metric_gets_the_very_object_and_alone_decides():
    replies = [SimpleNamespace(label=n) for n in range(4)]
    scores = [True, (0.5, "Half."), {"score": 0.25}, SimpleNamespace(score=0.25, feedback="Little.")]
    rows = [{"input": str(n), "answers": ["p", "q"]} for n in range(4)]
    task, metric = (lambda prompt, input: replies[int(input)]), (lambda case, reply: scores[reply.label])
    result = quiet(PROMPT, rows, task=task, metric=metric)
    assert result.proof.after == 0.5
    assert {"Half.", "Little."} < {case.feedback for case in result.summary.difficult}


def test_the_analyst_sees_the_columns_that_the_task_gets_and_no_others():
    shown, rows = [], [{**row, "tier": "golden", "owner": "private"} for row in FEW]
    analyst = lambda text: shown.append(text) or analyse(text)  # noqa: E731
    quiet(PROMPT, rows, task=lambda prompt, input, tier: route(prompt, input), analyst=analyst, levers="prose")
    assert "golden" in shown[0] and "private" not in "".join(shown)


def test_the_notebook_view_shows_text_as_text():
    rows = [{**row, "question": f"{row['question']} <img src=x>"} for row in ROWS]
    html = quiet({"<b>": "<script>x</script>"}, rows, task=lambda p, input: route(p["<b>"], input))._repr_html_()
    assert "&lt;script&gt;" in html and "&lt;img src=x&gt;</ins>" in html and "&lt;b&gt;" in html
    assert not any(tag in html for tag in ("<script", "<img", "<b>"))


def test_a_named_analyst_is_saved_with_the_project(endpoint):
    endpoint.script = serve
    result = quiet(PROMPT, scripted.cases(), task=route, analyst="analyst", base_url=endpoint.url, levers="prose")
    assert result.proof.verdict == "better" and result.calls["analyst"] == endpoint.calls
    assert endpoint.url in (result.save("run") / "tuner.yaml").read_text()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"prompt": Path("prompt.txt")}, "Give a string, or a dict"),
        ({"cases": []}, "no cases"),
        ({"cases": [{"input": "a"}]}, "expected='COLUMN', or give a `metric`"),
        ({"task": lambda input: ""}, r"call as task\(prompt, input\)"),
        ({"task": lambda prompt, input, answer: answer}, "which is the answer"),
        ({"task": lambda prompt, input, tier: tier}, "needs `tier`"),
        ({"metric": lambda case, reply: 7}, "returned 7"),
        ({"analyst": "qwen3"}, "which provider serves 'qwen3'"),
        ({"levers": ["prose"]}, "needs an analyst"),
        ({"max_cost": 5}, "Use `max_calls`"),
        ({"settings": {"pass_att": 1}}, "pass_at"),
    ],
)
def test_bad_input_is_named(arguments, said):
    with pytest.raises(InputError, match=said):
        quiet(**{"prompt": PROMPT, "cases": FEW, "task": route} | arguments)


RULES = "Route it.\ninvoice=billing parcel=shipping"


@pytest.mark.parametrize(
    ("prompt", "analyst", "tuned"),
    [
        (PROMPT, lambda text: RULES, RULES),
        (PROMPT, lambda messages: messages[0]["role"] == "system" and {"content": f"```\n{RULES}\n```"}, RULES),
        ({"text": PROMPT, "tone": "Be kind."}, lambda text: {"text": RULES}, {"text": RULES, "tone": "Be kind."}),
    ],
)
def test_an_analyst_may_answer_with_the_new_prompt_alone(prompt, analyst, tuned):
    def task(prompt, input):
        return route(prompt if isinstance(prompt, str) else prompt["text"], input)

    def metric(case, reply):
        return {**case}["expected"] == reply

    rows = scripted.cases(topics=("invoice", "parcel"))
    result = quiet(prompt, rows, task=task, metric=metric, analyst=analyst, levers=["prose"])
    assert (result.prompt, result.proof.verdict) == (tuned, "better")


def test_a_warning_is_listed_once():
    result = quiet(PROMPT, FEW, task=route, analyst=lambda text: "", levers=["prose"])
    assert result.prompt == PROMPT and sum("No draft" in warning for warning in result.warnings) == 1
