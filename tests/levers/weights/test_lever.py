"""Whole runs on a tiny local model."""

import json
import shutil

from tests.routing import write_cases
from tests.tiny_model import TOY_CASES


def test_an_adapter_is_trained_kept_and_proven_and_takes_the_place_of_made_examples(toy):
    mine, made = {"input": "a cat", "reply": "animal"}, {"case": "x", "input": "red", "reply": "colour"}
    write_cases(toy.root / "agents/shown.jsonl", [mine, made])
    toy.agent("examples: {file: agents/shown.jsonl}  # mine")
    toy.tune("trim: false")
    assert toy.start()["proof"]["verdict"] == "better"
    assert json.loads((toy.root / "agents/shown.jsonl").read_text()) == mine
    assert "# mine" in (toy.root / "agents.yaml").read_text()
    adapter = toy("diff", "v01", "--json").json["adapters"][0]
    assert (adapter["path"], adapter["before"], adapter["after"]["rank"]) == ("adapters/main", None, 16)
    train = {json.loads(line)["id"] for line in toy("dataset", "export").out.splitlines() if '"train"' in line}
    assert set(toy("log", "--json").json[-1]["cases"]) == train
    toy("restore")
    assert not (toy.root / "adapters").exists()


def test_an_adapter_in_place_is_trained_further_on_what_it_still_misses(toy):
    first = toy.start()["version"]
    pairs = (("a", "yes"), ("my", "yes"), ("the", "no"))
    toy.add([{"input": f"{lead} {word}", "expected": word} for lead, word in pairs], "--split", "train")
    candidate = toy.start()["candidates"][0]
    assert "trained further" in candidate["summary"]
    assert toy("diff", first, f"c{candidate['number']}", "--json").json["adapters"][0]["tensors_moved"]


def test_a_model_in_a_folder_of_the_project_is_trained_from_anywhere(toy, tiny):
    shutil.copytree(tiny, toy.root / "model")
    agents = toy.root / "agents.yaml"
    agents.write_text(agents.read_text().replace(str(tiny), "model"))
    assert toy.start()["proof"]["verdict"] == "better"


def test_grpo_learns_from_a_grader_alone(unanswered):
    unanswered.tune("method: grpo, grpo: {steps: 30, prompts: 6, group: 4, learning_rate: 0.002, temperature: 3}")
    summary = unanswered.start()
    assert unanswered.learnt() >= 1 / 3 + 0.25
    assert "by GRPO" in summary["candidates"][0]["summary"]
    evidence = map(json.loads, (unanswered.root / "systems/evidence.jsonl").read_text().splitlines())
    (training,) = (row for row in evidence if row["kind"] == "training")
    assert sum(training["rewards"][-5:]) > sum(training["rewards"][:5])
    assert 1 / 3 < unanswered("run", "a cat", "--json").json["confidence"] <= 1


def test_grpo_refuses_a_constant_reward_and_says_why(bare):
    bare.add([{"input": text, "checks": [{"type": "contains", "value": "never"}]} for text, _ in TOY_CASES])
    bare.tune("method: grpo, grpo: {patience: 2}")
    ran = bare("start", "--json")
    assert (ran.json["candidates"], ran.json["proof"]["verdict"]) == ([], "unproven")
    assert "the reward was constant, at 0, in 2 steps" in " ".join(ran.err.split())
    assert "constant" in ran.json["difficult"][0]["why"]


def test_grpo_plays_episodes_and_cuts_them_off_at_the_turn_limit(bare):
    (bare.root / "quiz.py").write_text(
        "from tuner import Step\n"
        "class Quiz:\n"
        "    def __init__(self, **options): self.said = []\n"
        "    def reset(self, **options): return Step('one')\n"
        "    def step(self, action):\n"
        "        self.said.append(action)\n"
        "        done = len(self.said) == 2\n"
        "        return Step('what', reward=float(self.said == ['yes', 'no']), done=done)\n"
    )
    bare.agent("labels: ['yes', 'no']")
    bare.add(
        [
            {"input": text, "setup": {"environment": "quiz.py:Quiz"}, "checks": [{"type": "reward"}]}
            for text, _ in TOY_CASES
        ]
    )
    bare.tune("method: grpo, grpo: {turns: 1, patience: 1}")
    assert "constant, at 0" in bare.start()["difficult"][0]["why"]
    bare.tune("method: grpo, grpo: {steps: 20, learning_rate: 0.003, temperature: 3}")
    bare("retry", "--difficult", "--yes")
    proof = bare.start()["proof"]
    assert proof["after"] >= 0.9 > proof["before"] + 0.4


def test_a_shorter_prompt_is_kept_after_training_only_if_it_is_no_worse(toy):
    prompt = toy.root / "agents/main.md"
    prompt.write_text("Name the kind of thing.\n\nplease\n")
    write_cases(toy.root / "agents/shown.jsonl", [{"input": "yes", "reply": "no"}])
    toy.agent("examples: {file: agents/shown.jsonl}")
    toy.tune(more="gate: strict\n")
    summary = toy.start()
    trained, *trims = summary["candidates"]
    assert [trim["summary"] for trim in trims] == [
        "the adapter without its examples",
        "the adapter without its examples and the prompt's later paragraphs",
    ]
    assert all(trim["gated"] and (trim["state"] == "rejected") == bool(trim["lost"]) for trim in trims)
    assert all(trim["tokens"] < trained["tokens"] for trim in trims)
    assert ("please" in prompt.read_text()) == (trims[1]["state"] != "kept")
    assert (toy.root / "agents/shown.jsonl").exists()


def test_an_answer_that_the_labels_lack_is_added_to_their_file(toy):
    (toy.root / "agents/labels.txt").write_bytes(b"\xef\xbb\xbfAnimal\r\n\r\nfruit")
    toy.agent("labels: agents/labels.txt")
    summary = toy.start()
    assert "with 1 new label" in summary["candidates"][0]["summary"]
    assert (toy.root / "agents/labels.txt").read_bytes() == b"Animal\r\n\r\nfruit\r\ncolour\r\n"
    assert {lesson["messages"][-1]["content"] for lesson in toy.artefact("export")["lessons"]} == {
        "Animal",
        "fruit",
        "colour",
    }


def test_labels_that_cannot_hold_are_refused(toy):
    toy.agent("labels: []")
    assert "holds 0 labels" in toy("start", code=2).err


def test_the_choice_among_labels_can_be_learnt_from_reworded_questions_and_the_labels_own_names(toy):
    toy.agent("labels: [animal, fruit, colour]")
    toy.tune("among_labels: true, word_dropout: 0.1, splice: 0.5")
    toy.start()
    assert toy.learnt() > 0.9
    assert toy.artefact("export")["sources"]["labels"] == 3
