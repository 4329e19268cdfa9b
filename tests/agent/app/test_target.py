import json
import os
import sys
import threading
import time
import urllib.request
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.agent.harness import Scripted, case, context_of, system_of, write
from tuner.agent.app import copies
from tuner.agent.app.reach import prove_reach
from tuner.agent.target import ProjectTarget
from tuner.core.case import Case
from tuner.core.errors import BudgetError, InputError, LimitError, OutsideError, StoppedError, TunerError
from tuner.core.tries import OverrunError, Score, Try

LIBRARY = """\
import http.client, json, os
from pathlib import Path

PROMPT = (Path(__file__).resolve().parent / "prompts/main.j2").read_text()

def ask(text):
    _, _, host, path = os.environ["OPENAI_BASE_URL"].split("/", 3)
    connection = http.client.HTTPConnection(host)
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": text}]
    connection.request("POST", f"/{path}/chat/completions", json.dumps({"model": "any", "messages": messages}))
    return json.load(connection.getresponse())["choices"][0]["message"]["content"]
"""
PROMPT = "shop/prompts/main.j2"
KINDS = {
    "command": {"command": "python main.py"},
    "forked command": {"command": "python main.py", "preload": ["json"]},
    "forked module": {"command": "python -m main", "preload": ["json"]},
    "function": {"python": "shop/chat.py:ask"},
    "forked function": {"python": "shop.chat:ask", "preload": ["json"]},
}


@pytest.fixture
def target(tmp_path):
    with closing(ProjectTarget(context_of(tmp_path, track=["shop/prompts"]))) as made:
        yield made


def app(root, script="print(ask(input()))", **settings):
    write(root, {"shop/chat.py": LIBRARY, "main.py": f"import os, sys, time\nfrom shop.chat import *\n{script}"})
    return system_of(root, f"app: {json.dumps(settings or KINDS['command'])}", {PROMPT: "You sort the mail {{ x }}."})


def runner(target, model):
    def run(system, cases):
        done = {"rev": 1, "key": "", "system": "", "graders": "", "draw": "", "score": Score(value=0)}
        return [Try(case=each.id, trajectory=target.run(system, each, model), **done) for each in cases]

    return run


@pytest.mark.parametrize("kind", KINDS)
def test_an_app_that_reads_its_prompt_at_import_runs_with_the_candidates(tmp_path, target, kind):
    system, model = app(tmp_path, **KINDS[kind]), Scripted("héllo")
    target.check(system)

    trajectories = [target.run(each, case("hi"), model) for each in (system.changed({PROMPT: b"New."}), system)]

    assert [request.messages[0].text for request in model.requests] == ["New.", "You sort the mail {{ x }}."]
    assert [(m.role, m.text) for m in trajectories[0].messages] == [
        ("system", "New."),
        ("user", "hi"),
        ("assistant", "héllo"),
    ]
    assert (trajectories[0].start, trajectories[0].usage.calls, model.requests[0].model) == (1, 1, "small")
    assert (tmp_path / PROMPT).read_text() == "You sort the mail {{ x }}."


def test_a_copy_keeps_what_the_app_writes_and_lacks_the_answers_and_removed_files(tmp_path, target):
    script = "Path('log.txt').write_text('new'); print(sorted(os.listdir()), os.listdir('shop/prompts'))"
    system = app(tmp_path, script)
    write(tmp_path, {"log.txt": "old", "dataset/cases.jsonl": "{}", "shop/prompts/later.j2": "", ".git/HEAD": ""})

    trajectory = target.run(system, case(), Scripted("ok"))

    assert trajectory.text == "['agents.yaml', 'log.txt', 'main.py', 'shop'] ['main.j2']"
    assert (trajectory.state, (tmp_path / "log.txt").read_text()) == ({"files": {"log.txt": "new"}}, "old")


def test_a_function_takes_variables_and_the_conversation_by_name_and_may_print(tmp_path, target):
    script = "async def f(text, messages, tone): print('noise'); return {'said': [text, len(messages), tone]}"
    asked = Case(id="k", input="one", vars={"tone": "dry", "unused": 1}, setup={"turns": ["two"]})

    trajectory = target.run(app(tmp_path, script, python="main.py:f"), asked, Scripted("ok"))

    assert [m.text for m in trajectory.turns] == [
        "one",
        '{"said": ["one", 1, "dry"]}',
        "two",
        '{"said": ["two", 3, "dry"]}',
    ]


@pytest.mark.parametrize("error", [StoppedError("stop"), BudgetError("spent"), OutsideError("down")])
def test_an_error_of_the_model_comes_out_as_itself_even_if_the_app_hides_it(tmp_path, target, error):
    system = app(tmp_path, "try: ask('a')\nexcept Exception: print('fallback')")

    with pytest.raises(TunerError) as raised:
        target.run(system, case(), Scripted(error))

    assert raised.value is error


@pytest.mark.parametrize("kind", ["command", "forked command"])
def test_a_crash_is_a_miss_only_once_the_model_has_replied(tmp_path, target, kind):
    system = app(tmp_path, "json.loads(ask('a') if input() == 'late' else '')", **KINDS[kind])

    with pytest.raises(OutsideError, match=r"(?s)status 1.*JSONDecodeError"):
        target.run(system, case("early"), Scripted("prose"))
    with pytest.raises(OverrunError, match="JSONDecodeError") as raised:
        target.run(system, case("late"), Scripted("prose"))

    assert raised.value.trajectory.state["calls"][0]["reply"]["content"] == "prose"


def test_repeated_calls_are_separate_draws_and_have_a_limit(tmp_path, target):
    system, model = app(tmp_path, "while True: ask('a')", command="python main.py", max_calls=3), Scripted("ok")

    with pytest.raises(LimitError, match="more than 3 model calls"):
        target.run(system, case(), model)

    assert [request.seed for request in model.requests] == [0, 1, 2]


def test_an_app_that_hangs_fails_the_try(tmp_path, target):
    with pytest.raises(OutsideError, match="did not answer within"):
        target.run(app(tmp_path, "time.sleep(60)", command="python main.py", timeout=0.1), case(), Scripted("ok"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("kind", ["command", "forked command"])
def test_no_process_of_the_app_outlives_its_try(tmp_path, target, kind):
    system = app(tmp_path, "print(os.fork() or time.sleep(600))", **KINDS[kind])

    status = Path(f"/proc/{target.run(system, case(), Scripted('ok')).text}/status")

    for _ in range(600):
        try:
            if "(zombie)" in status.read_text():
                return
        except OSError:
            return
        time.sleep(0.05)
    pytest.fail("it is still running")


def test_the_fingerprint_follows_the_code_and_not_the_tracked_prompt(tmp_path, target):
    system = app(tmp_path)
    before = target.fingerprint(system)

    write(tmp_path, {PROMPT: "edited", "tuner.yaml": "seed: 1"})
    assert target.fingerprint(system) == before
    write(tmp_path, {"main.py": "edited"})
    assert target.fingerprint(system) != before


def test_an_app_too_large_to_copy_is_refused_until_its_bulk_is_linked(tmp_path, target, monkeypatch):
    monkeypatch.setattr(copies, "MAX_BYTES", 5000)
    write(tmp_path, {"index/big": "x" * 6000})
    script = "print(os.path.getsize('index/big'))"

    with pytest.raises(InputError, match=r"index/big.*app\.link"):
        target.check(app(tmp_path, script))
    assert target.run(app(tmp_path, script, command="python main.py", link=["index"]), case(), None).text == "6000"


def test_a_forked_script_waits_for_its_threads(tmp_path, target):
    script = "import threading; threading.Timer(0.05, print, ['late']).start()"
    assert target.run(app(tmp_path, script, **KINDS["forked command"]), case(), None).text == "late"


def test_a_missing_script_or_module_is_named(tmp_path, target):
    with pytest.raises(InputError, match=r"no file mian\.py"):
        target.check(app(tmp_path, command="python mian.py"))
    with pytest.raises(InputError, match="No module named 'no_such_module'"):
        target.run(app(tmp_path, command="python main.py", preload=["no_such_module"]), case(), None)


def test_reach_is_proved_file_by_file_without_breaking_json(tmp_path, target):
    system = app(tmp_path, "import shop.prompts.names; print(ask(json.load(open('shop/prompts/a.json'))['hint']))")
    extra = {"shop/prompts/names.py": b"from os import path"} | {
        "shop/prompts/a.json": b'{"hint": "Answer in one word"}',
        "shop/prompts/old.j2": b"Not in use.",
    }

    assert prove_reach(system.changed(extra), [case()], runner(target, Scripted("ok"))) == [
        "shop/prompts/names.py",
        "shop/prompts/old.j2",
    ]


def test_an_app_that_reads_the_original_or_skips_the_proxy_is_not_tuned(tmp_path, target):
    original = f"import shop.chat; shop.chat.PROMPT = open({os.fspath(tmp_path / PROMPT)!r}).read(); print(ask('a'))"

    with pytest.raises(InputError, match="did not reach the model"):
        prove_reach(app(tmp_path, original), [case()], runner(target, Scripted("ok")))
    with pytest.raises(InputError, match="without calling the proxy"):
        prove_reach(app(tmp_path, "print('own client')"), [case()], runner(target, Scripted("ok")))


@pytest.mark.parametrize("labelled", [True, False])
def test_a_prompt_that_serves_one_class_in_five_is_found_to_reach_the_model(tmp_path, target, labelled):
    source = "print(ask('a') if input() == 'rare' else 'by a rule')"
    kinds = [*"aabbccdd", "rare", "rare"]
    cases = [Case(id=f"c{n}", input=kind, expected=kind if labelled else None) for n, kind in enumerate(kinds)]

    assert prove_reach(app(tmp_path, source), cases, runner(target, Scripted("ok"))) == []


def test_nothing_is_planted_where_the_requests_cannot_be_seen(tmp_path, target):
    system, ran = app(tmp_path, "print('own client')", command="python main.py", proxy=False), []

    def run(system, cases):
        ran.append(system)
        return runner(target, None)(system, cases)

    assert prove_reach(system, [case()], run) == [] and ran == [system]


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = body["files"][PROMPT]
        answer = {"output": self.headers["X-Team"], "sent": [prompt]}
        if "base_url" in body:
            asked = json.dumps({"messages": [{"role": "user", "content": f"{prompt} {body['input']}"}]}).encode()
            with urllib.request.urlopen(f"{body['base_url']}/chat/completions", asked) as reply:
                answer = {"output": json.load(reply)["choices"][0]["message"]["content"]}
        self.send_response(int(body["vars"].get("status", 200)))
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def url():
    with HTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/answer"
        server.shutdown()


def test_an_http_app_gets_the_files_and_the_proxy_in_the_request(tmp_path, target, url):
    model = Scripted("sorted")

    trajectory = target.run(app(tmp_path, url=url).changed({PROMPT: b"New."}), case("hi"), model)

    assert (trajectory.text, model.requests[0].messages[0].text) == ("sorted", "New. hi")


def test_an_http_app_without_the_proxy_proves_reach_by_what_it_sent(tmp_path, target, url, monkeypatch):
    monkeypatch.setenv("TEAM", "blue")
    system = app(tmp_path, url=url, proxy=False, headers={"X-Team": "TEAM"})

    assert target.run(system, case(), None).text == "[key]"
    assert prove_reach(system, [case()], runner(target, None)) == []
    with pytest.raises(OutsideError, match="answered 503"):
        target.run(system, Case(id="k", input="a", vars={"status": 503}), None)


def test_a_key_in_a_crash_is_masked(tmp_path, target, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "0123456789abcdef")
    system = app(tmp_path, "ask('a'); sys.exit('refused: ' + os.environ['SHOP_TOKEN'])")

    with pytest.raises(OverrunError, match=r"refused: \[key\]"):
        target.run(system, case(), Scripted("prose"))
