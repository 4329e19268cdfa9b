"""Small files of cases for the fuzzer to begin from."""

import json


def _lines(*rows):
    return "jsonl", "".join(json.dumps(row) + "\n" for row in rows)


def _sheet(cells, after=""):
    header = "".join(
        f'<c r="{column}1" t="inlineStr"><is><t>{name}</t></is></c>'
        for column, name in zip("ABC", ("input", "expected", "class"), strict=True)
    )
    return (
        '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><dimension ref="A1:C3"/>'
        f'<sheetData><row r="1">{header}</row><row r="2">{cells}</row></sheetData>{after}</worksheet>'
    )


_ASK = {"role": "user", "content": "q"}
_CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
_TOOL = {"name": "f", "description": "d", "parameters": {"type": "dict", "properties": {"a": {"type": "float"}}}}
_PARTS = [{"type": "text", "text": "q"}, {"type": "image_url", "image_url": {"url": "dot.png"}}]
_PROMPTFOO = """\
prompts: [p]
defaultTest: {assert: [{type: not-icontains, value: sorry}], vars: {v: 1.10}}
shared: {one: {type: equals, value: "{{q}}", weight: 2}}
tests:
- vars: {q: "file://note.txt"}
  metadata: {category: k}
  assert:
  - $ref: "#/shared/one"
  - {type: assert-set, assert: [{type: is-json, value: {type: object}}, {type: llm-rubric, value: kind}]}
- file://more.yaml
"""

FILES = [
    ("csv", 'id,input,expected,class,split\n1,"café, ""x""\ny",b,k,train\n2,c,#### 4,K,dev\n'),
    ("csv", "sep=;\nTitle\n\nquestion;answer;tags;note\nq;a;x, y;n\n"),
    ("csv", 'input,rubric,checks,vars,image\nq,- one,"[{""type"": ""exact""}]","{""a"": 1}",dot.png\n'),
    ("csv", "q,__expected,__expected2,__metadata:category\nhi,icontains:a,is-json,k\n"),
    ("csv", 'id,rev,split,input,expected,tags,as_json\na,2,dev,\'=1,[1],"[""t""]",expected\n'),
    ("tsv", 'prompt\tlabel\tgroup\n"a\tb\tg\nc\td\tg\n'),
    _lines({"input": "q", "expected": 1.5, "id": 1}, {"input": "r", "expected": {"a": [None]}, "id": 2, "v": True}),
    _lines({"messages": [{"role": "system", "content": "s"}, _ASK, {"role": "assistant", "content": "a"}]}),
    _lines({"messages": [_ASK, {"role": "assistant", "tool_calls": [_CALL]}], "tools": [{"function": _TOOL}]}),
    _lines({"messages": [{"role": "user", "content": _PARTS}], "ideal": ["a", "b"]}),
    _lines({"conversations": [{"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}]}),
    _lines({"question": "q", "choices": ["a", "b"], "answer": 1, "setup": {"turns": ["x"]}}),
    _lines({"id": "b", "question": [[_ASK]], "function": [_TOOL]}),
    _lines({"task_id": 1, "text": "t", "code": "def f(a=1): pass", "test_list": ["assert f(1)"]}),
    _lines({"instruction": "i", "input": "", "output": "o"}),
    _lines({"id": "a", "rev": 1, "split": "test", "input": [_ASK], "rubric": ["r"], "source": {"file": "f"}}),
    _lines({"input": {"0": "a", "1": "b"}, "expected": {"0": "c", "1": "d"}}),
    _lines({"vars": {"q": "a"}, "assert": [{"type": "contains-any", "value": "a, b"}], "options": {}}),
    ("jsonl", '```json\n// note\n[\n{"input": "a", "target": NaN},\n{"input": "b", "target": 1.10}\n]\n```\n'),
    ("jsonl", '{"name": "n",\n"cases": [{"input": "a", "rubric": [{"id": "r", "text": "t"}]}]}'),
    ("yaml", '- &a {input: "q\\u00e9", expected: NO}\n- <<: *a\n  input: |\n    text\n  tags: [x, 1]\n'),
    ("yaml", "%YAML 1.2\n---\ninput: !!str a\nexpected: 1.50\n---\ninput: b\nexpected: ~\n"),
    ("yaml", _PROMPTFOO),
    ("md", "---\na: b\n---\n# Set\n## One\nq\n\n**Expected:** a\nClass: k\n## Two\nq\n\n- [x] r\n1. s\n"),
    ("md", "# A\n## One\n### Input\n> q\n### Answer\n```\na\n```\n# B\n<!-- c -->\nTags: x, y\n"),
]
SHEETS = [
    _sheet('<c r="A2" s="1"><v>45000.5</v></c><c r="B2" s="2"><v>0.125</v></c><c r="C2" t="b"><v>1</v></c>'),
    _sheet(
        '<c r="A2" t="str"><f>A1</f><v>_x000D_a</v></c><c r="B2" s="3"><v>1.5</v></c><c r="C2" s="4"><v>0.5</v></c>',
        '<mergeCells><mergeCell ref="A2:A3"/></mergeCells>',
    ),
]
NEIGHBOURS = {
    "note.txt": b"a note\n",
    "more.yaml": b"- vars: {q: more}\n",
    "dot.png": b"\x89PNG",
    "possible_answer/cases.jsonl": b'{"id": "b", "ground_truth": [{"f": {"a": [1, ""]}}]}\n',
}
