import json

import pytest

from tests.dataset.trace_samples import (
    ARGUMENTS,
    ASKED,
    CHAT,
    EXPORTS,
    MLFLOW,
    REPLY,
    RESULT,
    SYSTEM,
    chat,
    claude,
    langfuse,
    said,
    span,
)
from tuner.core.errors import InputError
from tuner.dataset import drift, editing, erasing, exporting
from tuner.dataset.queries import Filter
from tuner.dataset.readers import limits


def content(export):
    return json.dumps(export, indent=1) if isinstance(export, dict) else export


def pairs(store):
    return [(case.messages[-1].text, case.logged.reply) for case in store.cases()]


@pytest.mark.parametrize("name", EXPORTS)
def test_every_kind_of_export_gives_its_request_reply_and_tool_call(store, add, name):
    result = add(name, content(EXPORTS[name]))
    [case] = store.cases()
    assert (case.input, case.expected, result.ungradable) == (ASKED, None, 1)
    call, told, reply = case.logged.messages
    assert [(c.name, c.arguments) for c in call.tool_calls] == [("find_order", ARGUMENTS)]
    assert (told.text, told.tool_call_id, reply.text) == (RESULT, call.tool_calls[0].id, REPLY)
    assert add(name).unchanged == 1


@pytest.mark.parametrize("name", [name for name in EXPORTS if name.endswith(".json")])
def test_a_document_too_large_to_hold_reads_the_same(add, monkeypatch, name):
    add(name, content(EXPORTS[name]))
    monkeypatch.setattr(limits, "LINE", 10)
    result = add(name)
    assert (result.added, result.changed, result.unchanged) == (0, 0, 1)


def test_a_trace_is_joined_across_the_files_of_a_folder_or_a_command(store, add, tmp_path):
    (tmp_path / "out").mkdir()
    tool = {"gen_ai.tool.name": "find_order"}
    (tmp_path / "out/1.jsonl").write_text(json.dumps(span("b2", tool, "b1")) + "\n" + '{"trace_id": "a2", "sp')
    (tmp_path / "out/2.json").write_text(
        json.dumps([chat([said("user", "Hi")], "Hello", trace="a2"), chat(CHAT[:2], REPLY)])
    )
    (tmp_path / "out/prices.csv").write_text("item,price\ntea,2\n")
    notes = " ".join(add("out").files[0].notes)
    assert pairs(store) == [(ASKED, REPLY), ("Hi", "Hello")]
    assert [case.logged.tools for case in store.cases()] == [["find_order"], []]
    assert "prices.csv" in notes and "last line of 1.jsonl is unfinished" in notes


def test_earlier_turns_are_the_input_and_the_system_prompt_is_not(store, add):
    later = [*CHAT, said("assistant", REPLY), said("user", "Thanks")]
    rows = [chat(CHAT, REPLY), chat(later, "Any time.", trace="a2")]
    add("a.jsonl", [row | {"attributes": row["attributes"] | {"session.id": "s"}} for row in rows])
    first, second = store.cases()
    assert [message.text for message in second.messages] == [ASKED, REPLY, "Thanks"]
    assert (second.logged.system, second.logged.tools) == (SYSTEM, [])
    assert first.group == second.group != ""


def test_an_id_that_every_trace_shares_is_no_session(store, add):
    add("a.jsonl", [langfuse(f"t{n}", f"Question {n}", sessionId="default") for n in range(101)])
    assert {case.group for case in store.cases()} == {""}


@pytest.mark.parametrize(
    ("second", "wanted"),
    [
        ([CHAT[0], said("user", "Q2")], [("Q1", "A1"), ("Q2", "A2")]),
        ([CHAT[0], said("user", "Q1"), said("assistant", "A1"), said("user", "Q2")], [("Q1", "A1"), ("Q2", "A2")]),
        ([CHAT[0], said("user", "Q1"), said("assistant", "A1"), said("user", "Observation: 4")], [("Q1", "A2")]),
        ([said("system", "Polish it."), said("user", "A1")], [("Q1", "A2")]),
    ],
)
def test_one_trace_gives_a_case_for_each_request_but_not_for_each_step(store, add, second, wanted):
    add("a.jsonl", [chat(second, "A2", "b2", at=2), chat([CHAT[0], said("user", "Q1")], "A1")])
    assert pairs(store) == wanted


def test_an_agents_log_gives_a_case_for_each_request_and_a_resumed_one_adds_only_what_is_new(store, add):
    texts = ["Q1", "A1", "Q2", "A2", "<command-name>/clear</command-name>", "Q3", "A3"]
    lines = [claude("assistant" if text[0] == "A" else "user", text, f"u{n}") for n, text in enumerate(texts)]
    add("a.jsonl", lines[:2])
    assert add("b.jsonl", [line | {"sessionId": "s2"} for line in lines]).added == 2
    assert [[m.text for m in case.messages] for case in store.cases()] == [["Q1"], ["Q1", "A1", "Q2"], ["Q3"]]


@pytest.mark.parametrize("reply", ["None", "[]", "null", '{"answer": "2", "why": "1 + 1"}'])
def test_a_reply_that_looks_like_data_stays_as_it_was_written(store, add, reply):
    add("a.jsonl", [chat(CHAT[:2], reply, parent="b0"), span("b0", {"input.value": ASKED, "output.value": reply})])
    assert pairs(store) == [(ASKED, reply)]


def test_a_reply_may_be_given_through_a_final_tool(store, add):
    tool = {"gen_ai.tool.name": "final_answer", "gen_ai.tool.call.arguments": json.dumps({"answer": REPLY})}
    add("a.jsonl", [chat(CHAT[:2], ""), span("b2", tool, at=2)])
    assert pairs(store) == [(ASKED, REPLY)]


def test_trajectories_that_share_a_session_id_stay_apart(store, add):
    steps = [[{"source": "user", "message": f"Q{n}"}, {"source": "agent", "message": f"A{n}"}] for n in (1, 2)]
    add("a.jsonl", [{"schema_version": "ATIF-v1.5", "session_id": "s", "steps": each} for each in steps])
    assert pairs(store) == [("Q1", "A1"), ("Q2", "A2")]


def test_a_failed_trace_keeps_its_error_and_has_no_reply(store, add):
    add("a.jsonl", [chat(CHAT, "", status={"code": 2, "message": "Rate limit"})])
    logged = store.cases()[0].logged
    assert (logged.reply, logged.error, logged.tools) == ("", "Rate limit", ["find_order"])


def test_the_empty_response_of_a_failed_call_is_no_reply(store, add):
    outputs = {"generations": [[{"text": "", "message": {"type": "ai", "content": ""}}]]}
    add(
        "a.jsonl",
        [{"id": "r1", "run_type": "llm", "inputs": {"messages": CHAT[:2]}, "outputs": outputs, "error": "400"}],
    )
    assert (pairs(store), store.cases()[0].logged.error) == ([(ASKED, "")], "400")


def test_a_trace_with_no_request_is_counted_and_explained(store, add):
    silent = span("b9", {"gen_ai.tool.name": "add"}, trace="a9")
    with pytest.raises(InputError, match=r"1 of 1 trace.*a9 \(which calls add\).*record message text"):
        add("a.jsonl", [silent])
    result = add("a.jsonl", [silent, chat(CHAT, REPLY)])
    assert (result.added, result.skipped) == (1, 1)


def score(name, value, source="ANNOTATION", kind="BOOLEAN", **more):
    return {"name": name, "value": value, "source": source, "dataType": kind, **more}


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([score("correct", 1)], REPLY),
        ([score("verdict", 0, kind="CATEGORICAL", stringValue="pass")], REPLY),
        ([score("correct", 0), score("output", 0, kind="CORRECTION", stringValue="On Monday.")], "On Monday."),
        ([score("correct", 1, "EVAL")], None),
        ([score("correct", 1, "API")], None),
        ([score("output", 0, "API", "CORRECTION", stringValue="On Monday.")], None),
        ([score("correct", 0)], None),
        ([score("correct", 1), score("helpful", 0)], None),
        ([score("toxicity", 1)], None),
        ([score("rating", 1, kind="NUMERIC")], None),
        ([score("correct", 1, observationId="the-search")], None),
    ],
)
def test_only_a_persons_approval_or_correction_is_an_answer(store, add, scores, expected):
    add("a.jsonl", [langfuse(scores=scores)])
    [case] = store.cases()
    assert (case.expected, len(case.logged.feedback)) == (expected, len(scores))


@pytest.mark.parametrize("settings", ["", "graders: [{type: contains}]"])
def test_approved_free_text_is_a_judges_reference_and_never_matched(store, add, settings):
    store.layout.settings.write_text(settings)
    said = {"a": "It comes on Friday, by noon.", "b": "<think>Hm.</think>shipping"}
    add("a.jsonl", [langfuse(id, id, [score("correct", 1)], output=reply) for id, reply in said.items()])
    free, label = sorted(store.cases(), key=lambda case: case.input)
    assert free.expected == (None if settings else said["a"]) and "agrees in substance" in free.rubric[0].text
    assert (label.expected, label.rubric) == ("shipping", [])


def test_a_purge_names_the_later_case_of_a_session_that_repeats_the_request(store, add):
    turns = [(role, f"The {role} says thing {n}.") for n in range(3) for role in ("user", "assistant")]
    add("a.jsonl", [claude(role, text, f"u{n}") for n, (role, text) in enumerate(turns)])
    _, second, third = store.cases()
    assert erasing.Traces(store, [second.id]).shared_with == [third.id]


def test_the_events_of_a_beeai_tool_are_one_call(store, add):
    events = {"start": {"input": {"query": "17"}}, "finish": {}, "success": {"output": "late"}}
    spans = [
        {"id": event, "traceId": "t1", "type": "TOOL", "name": f"tool.search.orders.{event}-12", "startTime": "2025"}
        | data
        for event, data in events.items()
    ]
    add("a.jsonl", [langfuse(observations=spans)])
    call, result, _ = store.cases()[0].logged.messages
    assert ([made.name for made in call.tool_calls], result.text) == (["orders"], "late")


def test_a_file_without_traces_leaves_no_note_on_how_it_was_read(add):
    add("folder/notes.tsv", "# Notes\ninput\texpected\nHello\tHi\n", dry_run=True)
    add("folder/a.jsonl", [langfuse()], dry_run=True)
    assert not any("header" in note for note in add("folder").files[0].notes)


@pytest.mark.parametrize(("source", "taken"), [("HUMAN", True), ("LLM_JUDGE", False), ("CODE", False)])
def test_mlflows_expectations_count_if_a_person_wrote_them(store, add, source, taken):
    values = {"expected_response": "Friday", "guidelines": ["Is polite."]}
    given = [{"name": n, "expectation": {"value": v}, "source": {"source_type": source}} for n, v in values.items()]
    add("a.jsonl", [MLFLOW | {"info": {"trace_id": "tr-1", "assessments": given}}])
    [case] = store.cases()
    assert (case.expected, [line.text for line in case.rubric]) == (("Friday", ["Is polite."]) if taken else (None, []))


def test_a_later_export_loses_no_correction_and_never_counts_as_drift(store, add, tmp_path):
    add("a.jsonl", [langfuse(f"t{n}", f"What does product {n * 7919} weigh?") for n in range(50)])
    store.settle()
    case = store.cases("test")[0]
    editing.update(store, Filter(ids=[case.id]), {"expected": "2 kg"})
    assert add("a.jsonl").unchanged == 50
    rated = langfuse(case.logged.trace, case.input, [score("correct", 1)])
    assert add("b.jsonl", [rated, langfuse("new")]).added == 1
    assert (store.get(case.id).expected, store.get(case.id).split) == ("2 kg", "test")
    (tmp_path / "a.jsonl").write_text(json.dumps(langfuse("other")))
    assert drift.drift(store) == []


def test_an_export_without_scores_takes_back_no_approval_but_a_new_verdict_does(store, add):
    add("a.jsonl", [langfuse(scores=[score("correct", 1)])])
    assert (add("b.jsonl", [langfuse()]).unchanged, store.cases()[0].expected) == (1, REPLY)
    add("c.jsonl", [langfuse(scores=[score("correct", 0)])])
    assert store.cases()[0].expected is None


def test_what_was_logged_is_no_part_of_the_key_and_comes_back_from_an_export(store, add):
    add("a.jsonl", [chat(CHAT, REPLY)])
    [case] = store.cases()
    assert case.key == case.model_copy(update={"logged": None}).key
    assert add("out.csv", b"".join(exporting.as_csv([case]))).unchanged == 1


def test_secrets_in_a_trace_are_not_stored(store, add, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "plain-words-only")
    secrets = ["sk-" + "a1" * 20, "plain-words-only", "hunter2", "pa55word", "swordfish9", "lsv2_pt_" + "b2" * 16]
    arguments = json.dumps({"note": f"first\n{secrets[0]}", "password": secrets[2], "max_tokens": "12345678"})
    call = {"role": "assistant", "tool_calls": [{"id": "c1", "name": "log_in", "arguments": arguments}]}
    told = said("tool", f"postgres://shop:{secrets[3]}@db/shop\nDB_PASSWORD={secrets[4]}\ntoken = read(x1)")
    add("a.jsonl", [chat([said("user", f"Use {secrets[1]} \ud83d"), call, told], f"Done with {secrets[5]}")])
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("*/**/*") if path.is_file())
    assert [secret for secret in secrets if secret.encode() in stored] == []
    assert b"12345678" in stored and b"token = read(x1)" in stored


def test_a_table_that_only_mentions_traces_stays_a_table(store, add):
    row = {"id": "1", "trace_id": "a", "span_id": "b", "timestamp": "2025", "tags": "x", "input": "Q", "expected": "A"}
    add("a.jsonl", [row])
    add("b.jsonl", [langfuse()], input="input", expected="output", var=["bookmarked"])
    assert [(case.expected, case.logged) for case in store.cases()] == [("A", None), (REPLY, None)]


def test_records_from_python_are_traces_too(store):
    assert store.add([langfuse()]).added == 1
    assert (store.cases()[0].expected, pairs(store)) == (None, [(ASKED, REPLY)])


def test_split_by_holds_out_the_newest_traces(store, add):
    rows = [langfuse(f"t{n}", f"Q{n}", timestamp=f"2025-03-{n:02}T10:00:00Z") for n in range(1, 11)]
    add("a.jsonl", rows, split_by="time")
    assert [case.input for case in store.cases("test")] == ["Q9", "Q10"]
