import json
import os
import shutil
import subprocess

import pytest

from tuner.storage import durable
from tuner.storage.objects import LARGE


def write(root, path, text):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_bytes(text if isinstance(text, bytes) else text.encode())


def git(folder, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "work")


def test_a_version_is_made_only_when_the_hash_moved(tuner, root):
    first = tuner("snapshot", "--json").json
    write(root, "agents/main.md", (root / "agents/main.md").read_bytes())
    for litter in (".DS_Store", "Thumbs.db", "._main.md", ".main.md.swp", "main.md~", "__pycache__/x.pyc", ".env"):
        write(root, f"agents/{litter}", "junk")
    assert tuner("snapshot", "--json").json == first
    write(root, "agents/main.md", "Be brief.")
    assert tuner("snapshot", "-m", "shorter", "--json").json["version"] == "v02"
    log = tuner("log", "--json").json
    assert [(row["version"], row["from"]) for row in log] == [("v01", "start"), ("v02", "external")]
    assert (log[1]["parent"], log[1]["message"]) == (first["hash"], "shorter")


def test_an_edit_that_keeps_size_and_time_is_still_seen(tuner, root, monkeypatch):
    monkeypatch.setattr("tuner.systems.working.is_settled", lambda status, now: True)
    write(root, "agents/main.md", "one")
    tuner("snapshot")
    before = (root / "agents/main.md").stat()
    while (root / "agents/main.md").stat().st_ctime_ns == before.st_ctime_ns:
        write(root, "agents/main.md", "two")
        os.utime(root / "agents/main.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert tuner("snapshot", "--json").json["changed"]


def test_restore_is_exact_and_keeps_unsaved_edits_as_a_version(tuner, root, tree):
    original = tree()
    write(root, "agents/main.md", "edited")
    write(root, "agents/skills/new.md", "added")
    edited = tree()
    restored = tuner("restore", "v01", "--json").json
    assert tree() == original
    assert not (root / "agents/skills").exists()
    log = tuner("log", "--json").json
    assert [row["from"] for row in log] == ["start", "external", "restore"]
    assert (restored["version"], restored["hash"]) == ("v03", log[0]["hash"])
    tuner("restore", "v02")
    assert tree() == edited


def test_restore_alone_goes_further_back_each_time(tuner, root):
    for text in ("a", "b", "a", "c"):
        write(root, "agents/main.md", text)
        tuner("snapshot")
    for text in ("a", "b", "a"):
        tuner("restore")
        assert (root / "agents/main.md").read_text() == text
    tuner("restore")
    assert "no earlier version" in tuner("restore", code=2).err


def test_restore_brings_back_the_executable_bit_and_swaps_files_with_folders(tuner, root, tree):
    write(root, "agents/tool", "#!/bin/sh")
    (root / "agents/tool").chmod(0o755)
    tuner("snapshot")
    (root / "agents/tool").unlink()
    write(root, "agents/tool/inner", "x")
    tuner("restore", "v02")
    assert os.access(root / "agents/tool", os.X_OK)
    tuner("restore", "v03")
    assert tree()["agents/tool/inner"] == b"x"


def test_restore_touches_nothing_outside_the_versions_own_roots(tuner, root):
    write(root, "app/prompts/a.j2", "one")
    write(root, "app/prompts/code.py", "untracked")
    write(root, "tuner.yaml", "track: [app/prompts/*.j2]")
    tuner("snapshot")
    write(root, "app/prompts/a.j2", "two")
    tuner("restore", "v01")
    assert (root / "app/prompts/a.j2").read_text() == "two"
    write(root, "tuner.yaml", "")
    write(root, "app/prompts/a.j2", "no longer tracked")
    undo = tuner("restore", "v02", "--json").json["previous"]
    assert (root / "app/prompts/a.j2").read_text() == "one"
    assert (root / "app/prompts/code.py").read_text() == "untracked"
    tuner("restore", undo)
    assert (root / "app/prompts/a.j2").read_text() == "no longer tracked"


def test_restore_does_not_write_through_a_linked_folder(tuner, root, tmp_path_factory):
    write(root, "agents/skills/a.md", "mine")
    tuner("snapshot")
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    shutil.rmtree(root / "agents/skills")
    (root / "agents/skills").symlink_to(elsewhere)
    assert "through a link" in tuner("restore", "v02", code=1).err
    assert list(elsewhere.iterdir()) == []


@pytest.mark.parametrize("root_path", ["../outside", "/etc", ".", "dataset", ".git/hooks", ".env"])
def test_a_path_that_cannot_be_tracked_is_refused_with_its_line(tuner, root, root_path):
    write(root, "tuner.yaml", f"track:\n  - {root_path}\n")
    assert "tuner.yaml, line 2" in tuner("snapshot", code=2).err


def test_restore_names_a_missing_object_before_it_writes_anything(tuner, root, tree):
    write(root, "adapters/a/weights", bytes(LARGE))
    write(root, "agents/main.md", "with weights")
    tuner("snapshot")
    tuner("restore", "v01")
    shutil.rmtree(root / "systems/objects/large")
    before = tree()
    assert "adapters/a/weights" in tuner("restore", "v02", code=1).err
    assert tree() == before
    assert "missing: adapters/a/weights of v02" in tuner("verify", code=1).out


def test_verify_names_a_flipped_byte_and_an_altered_row(tuner, root):
    assert tuner("verify", "--json").json == {"ok": True, "problems": []}
    prompt = (root / "agents/main.md").read_bytes()
    next(p for p in root.glob("systems/objects/*/*") if p.read_bytes() == prompt).write_bytes(prompt + b"!")
    log = root / "systems/systems.jsonl"
    log.write_text(log.read_text().replace('"start"', '"apply"'))
    problems = " ".join(tuner("verify", "--json", code=1).json["problems"])
    assert "damaged: agents/main.md of v01" in problems
    assert "row of v01" in problems


def test_a_version_answers_to_all_its_names(tuner, root):
    write(root, "agents/main.md", "second")
    second = tuner("snapshot", "--json").json["hash"]
    tuner("tag", "prod")
    tuner("tag", "v01", "first")
    for name in ("v02", "v2", "2", second[:8], "prod"):
        tuner("restore", "first")
        assert tuner("restore", name, "--json").json["hash"] == second
    assert "Did you mean 'prod'" in tuner("restore", "prodd", code=2).err
    assert "cannot be a tag" in tuner("tag", "v7", code=2).err
    tuner("tag", "-d", "prod")
    assert [row["tags"] for row in tuner("log", "--json").json[:2]] == [["first"], []]


def test_a_project_made_by_hand_keeps_keys_and_local_state_out_of_git(tuner, tmp_path):
    for path, text in {"tuner.yaml": "track: [my prompts]", "my prompts/a.txt": "a", ".env": "X=1"}.items():
        write(tmp_path, path, text)
    tuner("snapshot")
    git(tmp_path, "init")
    commit(tmp_path)
    assert not {".env", ".tuner"} & {path.split("/")[0] for path in git(tmp_path, "ls-files").splitlines()}
    assert "text: unset" in git(tmp_path, "check-attr", "text", "my prompts/a.txt")


def test_a_key_is_kept_out_of_versions(tuner, root):
    write(root, ".env", "MY_API_KEY=abcdefghijklmnopqrstuvwxyz\n")
    write(root, "agents/main.md", "Hello.\nUse abcdefghijklmnopqrstuvwxyz")
    assert "agents/main.md, line 2, holds a key" in tuner("snapshot", code=2).err
    assert not any(b"abcdefghij" in path.read_bytes() for path in root.glob("systems/objects/*/*"))


class Died(BaseException):
    pass


def test_recovery_records_an_edit_instead_of_overwriting_it(tuner, root, monkeypatch):
    write(root, "agents/main.md", "second")
    tuner("snapshot")

    def die(effect, path):
        if path.name == "main.md":
            raise Died

    with monkeypatch.context() as patch, pytest.raises(Died):
        patch.setattr(durable, "hooks", [die])
        tuner("restore", "v01")
    write(root, "agents/main.md", "typed after the crash")
    assert tuner("snapshot", "--json").json["changed"]
    assert (root / "agents/main.md").read_text() == "typed after the crash"


def test_an_edit_that_lands_while_its_file_is_being_replaced_survives(tuner, root, monkeypatch):
    write(root, "agents/main.md", "second")
    tuner("snapshot")

    def edit(effect, path):
        if effect == "fsync" and path.name == "main.md":
            path.write_text("just in time")

    monkeypatch.setattr(durable, "hooks", [edit])
    assert "edited in the meantime" in tuner("restore", "v01").err
    assert (root / "agents/main.md").read_text() == "just in time"


def test_two_branches_that_each_made_a_v02_merge_and_a_clone_can_restore_both(tuner, root, tmp_path_factory):
    git(root, "init", "-b", "main")
    commit(root)
    made_on = git(root, "rev-parse", "HEAD").strip()
    for branch in ("left", "right"):
        git(root, "checkout", "-b", branch, "main")
        write(root, f"agents/{branch}.md", branch)
        assert tuner("snapshot", "--json").json["version"] == "v02"
        commit(root)
    git(root, "merge", "left", "-m", "both")
    assert tuner("snapshot", "--json").json["version"] == "v04"
    log = tuner("log", "--json").json
    assert [row["version"] for row in log] == ["v01", "v02", "v03", "v04"]
    assert [row["commit"] for row in log[:3]] == [None, made_on, made_on]
    commit(root)
    clone = tmp_path_factory.mktemp("clone")
    git(clone, "clone", str(root), ".")
    tuner("-C", clone, "restore", "v03")
    assert sorted(path.name for path in (clone / "agents").iterdir()) == ["left.md", "main.md"]
    tuner("-C", clone, "verify")


def adapter(root, rank, second):
    header = json.dumps({name: {"data_offsets": [n, n + 4]} for name, n in (("a", 0), ("b", 4))}).encode()
    write(root, "adapters/x/adapter_config.json", json.dumps({"base_model_name_or_path": "base", "r": rank}))
    write(root, "adapters/x/adapter_model.safetensors", len(header).to_bytes(8, "little") + header + b"same" + second)


def test_diff_shows_text_and_what_moved_in_an_adapter(tuner, root):
    adapter(root, 8, b"\0old")
    write(root, "agents/main.md", "one\n[bold]two[/bold]\n")
    tuner("snapshot")
    adapter(root, 16, b"\0new")
    write(root, "agents/main.md", "one\n\x1b[2Jthree")
    shown = tuner("diff").out
    for line in ("-[bold]two[/bold]", "+\\x1b[2Jthree", "\\ No newline", "rank    8 → 16", "moved   1 tensor"):
        assert line in shown
    assert tuner("diff", "v01", "v02", "--json").json["adapters"][0]["before"] is None
    assert len(tuner("log", "--json").json) == 2


def test_restore_works_after_merging_branches_that_made_the_same_version(tuner, root, tree):
    first = tree()
    git(root, "init", "-b", "main")
    commit(root)
    git(root, "branch", "other")
    for branch in ("other", "main"):
        git(root, "checkout", branch)
        write(root, "agents/main.md", "The same edit.")
        tuner("snapshot")
        if branch == "other":
            log = root / "systems/systems.jsonl"
            *earlier, last = log.read_text().splitlines()
            log.write_text("\n".join([*earlier, json.dumps(json.loads(last) | {"at": "2020-01-01T00:00:00"}), ""]))
        else:
            write(root, "agents/more.md", "Only here.")
            tuner("snapshot")
        commit(root)
    git(root, "merge", "other", "-m", "merge")
    assert tuner("restore", "v01", "--json").json["version"] == tuner("log", "--json").json[-1]["version"] == "v04"
    assert tree() == first


def test_an_untracked_file_in_the_way_is_named_before_restore_writes(tuner, root, tree):
    write(root, "agents/notes", "a file")
    wanted = tree()
    tuner("snapshot")
    (root / "agents/notes").unlink()
    write(root, "agents/notes/one.md", "a folder now")
    write(root, "agents/notes/.env", "MINE=1")
    (root / "agents/notes/empty/inside").mkdir(parents=True)
    before = tree()
    assert "agents/notes/.env is in the way" in tuner("restore", "v02", code=1).err
    assert tree() == before and tuner("status", "--json").json["version"] == "v03"
    (root / "agents/notes/.env").unlink()
    tuner("restore", "v02")
    assert tree() == wanted


def test_undo_passes_over_a_version_that_only_began_to_track_a_file(tuner, root, tree):
    first = tree()
    write(root, "agents/main.md", "Be brief.")
    tuner("snapshot")
    write(root, "policy.md", "Mine.")
    write(root, "tuner.yaml", "track: [policy.md]")
    assert tuner("restore", "--json").json["restored"] == "v01"
    assert tree() == first and (root / "policy.md").read_text() == "Mine."


@pytest.mark.parametrize("form", ["sha1", "sha256"])
def test_a_version_names_its_commit_also_when_the_branch_is_packed(tuner, root, form):
    git(root, "init", f"--object-format={form}")
    commit(root)
    for text in ("loose", "packed"):
        write(root, "agents/main.md", text)
        tuner("snapshot")
        assert tuner("log", "--json").json[-1]["commit"] == git(root, "rev-parse", "HEAD").strip()
        git(root, "pack-refs", "--all")
