import pytest

from tests.agent.harness import Scripted, call, case, results, system_of
from tests.sandbox.support import context
from tuner.agent.builtin import BuiltinAgent
from tuner.agent.skills import read_skills, skill_files, skill_folder
from tuner.core.errors import InputError

SKILLS = {
    "agents/skills/refunds.md": "---\ndescription: When money goes back.\n---\nRefund within 30 days.\n",
    "agents/skills/post/SKILL.md": "---\nname: shipping\ndescription: >\n  Parcels\n  and post.\n---\nShip on Monday.",
    "agents/skills/post/rates.md": "Not a skill.",
    "agents/skills/README.md": "Nor this.",
}


def test_a_skill_is_described_at_first_and_read_only_when_asked_for(tmp_path):
    system = system_of(tmp_path, "agents: {main: {model: small, skills: all}}", SKILLS)
    model = Scripted(call("load_skill", name="shipping"), "ok")

    trajectory = BuiltinAgent(tmp_path).run(system, case(), model)

    first = model.requests[0].model_dump_json()
    assert "shipping: Parcels and post." in first and "refunds: When money goes back." in first
    assert "Monday" not in first
    assert results(trajectory) == ["Ship on Monday.\n\nThis skill's files:\nrates.md"]
    assert trajectory.state["skills"] == ["shipping"]


def test_an_agent_cannot_load_a_skill_that_is_not_its_own(tmp_path):
    system = system_of(tmp_path, "agents: {main: {model: small, skills: [refunds]}}", SKILLS)

    trajectory = BuiltinAgent(tmp_path).run(system, case(), Scripted(call("load_skill", name="shipping"), "ok"))

    assert results(trajectory)[0].startswith("Error: name: 'shipping' is not one of")


@pytest.mark.parametrize(
    ("skills", "files", "cause"),
    [
        ("[refund]", {}, "Did you mean 'refunds'"),
        ("all", {"agents/skills/bare.md": "Just text."}, "bare.md has no description"),
        ("all", {"agents/skills/b.md": "---\nname: refunds\ndescription: x\n---\n"}, "both the skill 'refunds'"),
        ("all", {"agents/skills/b.md": "---\nname: b\ndescription: a: b\n---\n"}, "b.md, line 3: not valid YAML"),
    ],
)
def test_a_broken_skill_is_named_before_anything_runs(tmp_path, skills, files, cause):
    system = system_of(tmp_path, f"agents: {{main: {{model: small, skills: {skills}}}}}", SKILLS | files)

    with pytest.raises(InputError, match=cause):
        BuiltinAgent(tmp_path).check(system)


def test_a_written_skill_reads_back_whatever_its_text(tmp_path):
    written = b'---\nname: "a"\ndescription: "x: \\"y\\" # z"\n---\none\n---\ntwo\n'
    system = system_of(tmp_path, "").changed({"agents/skills/a.md": written})

    skill = read_skills(system)["a"]

    assert (skill.description, skill.body) == ('x: "y" # z', "one\n---\ntwo")


POST = "agents/skills/post"
QUOTE = """\
import os, sys
rate = int(open("assets/rate.txt").read())
open("quote.txt", "w").write(str(rate * int(open(sys.argv[1]).read())))
os.remove(sys.argv[1])
os.symlink("/etc", "way-out")
print(sys.stdin.read(), sys.argv[2], os.path.exists(sys.argv[3]))
"""


def use(tmp_path, more, *calls, settings=None, **setup):
    system = system_of(tmp_path, "agents: {main: {model: small, skills: all}}", SKILLS | more)
    return BuiltinAgent(tmp_path, settings).run(system, case(**setup), Scripted(*calls, "ok"))


def test_a_skills_files_are_read_on_demand_and_no_others(tmp_path):
    files = {f"{POST}/references/long.md": "a" * 19_900 + "end", f"{POST}/assets/logo.png": "\0"}
    paths = ["./rates.md", "../refunds.md", "assets/logo.png", "references/long.md"]
    calls = [call("read_skill_file", name="shipping", path=path) for path in paths]

    trajectory = use(tmp_path, files, *calls, call("read_skill_file", name="shipping", path=paths[-1], offset=19_900))

    rates, outside, logo, first, rest = results(trajectory)
    assert (rates, rest) == ("Not a skill.", "end") and first.endswith("goes on at offset 19900.]")
    assert "has no file" in outside and "is not text" in logo
    assert [tool.name for tool in trajectory.tools] == ["load_skill", "read_skill_file"]


def test_a_skills_script_runs_in_the_sandbox_on_the_trys_files(tmp_path):
    files = {f"{POST}/scripts/quote.py": QUOTE, f"{POST}/assets/rate.txt": "3", f"{POST}/scripts/no": "#!/bin/false"}
    arguments = ["weight.txt", "$(id); x", str(tmp_path / "agents.yaml")]
    calls = [
        call("run_skill_script", name="shipping", path="scripts/quote.py", arguments=arguments, stdin="hi"),
        call("run_skill_script", name="shipping", path="scripts/no"),
        call("run_skill_script", name="shipping", path="rates.md"),
    ]

    trajectory = use(tmp_path, files, *calls, settings=context(tmp_path).settings, files={"weight.txt": "4"})

    quoted, failed, refused = results(trajectory)
    assert quoted == "hi $(id); x False"
    assert failed.startswith("Error: exit status 1") and "has no script" in refused
    assert trajectory.state["files"] == {"quote.txt": "12"}


def test_a_path_belongs_to_the_nearest_folder_with_a_skill_file():
    paths = [*SKILLS, ".claude/skills/db/SKILL.md", ".claude/skills/db/references/a.md", "AGENTS.md"]

    assert skill_folder(paths, ".claude/skills/db/references/new.md") == ".claude/skills/db"
    assert skill_files(paths, ".claude/skills/db") == [".claude/skills/db/references/a.md"]
    for outside in ("AGENTS.md", "agents/skills/refunds.md", f"{POST}/../x.md", f"{POST}er/x.md"):
        assert skill_folder(paths, outside) is None
