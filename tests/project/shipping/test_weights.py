"""A tiny local model with an adapter that tuner trained: exported, loaded and served."""

import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import openai
import peft
import pytest
import safetensors.torch
import torch
import transformers

import tuner as library
from tests.models.local.harness import Plain, one_thread, tiny
from tests.tiny_model import TOY_CASES, TOY_PROMPT, build_tiny_model
from tuner.agent.try_state import lay_out
from tuner.evaluation.tries import TryStore
from tuner.models.local.backend import LocalBackend

__all__ = ["one_thread", "tiny"]

AGENTS = """\
providers: {{here: {{type: local, device: cpu, dtype: float32}}}}
models: {{small: {{provider: here, name: {model}, max_tokens: 4}}}}
agents:
  main:
    model: small
    prompt: agents/main.md
"""


def make(folder, model, more="", weights=""):
    (folder / "agents").mkdir(parents=True)
    (folder / "agents/main.md").write_text(TOY_PROMPT)
    (folder / "agents.yaml").write_text(AGENTS.format(model=model) + more)
    (folder / "tuner.yaml").write_text(
        f"weights: {{epochs: 12, learning_rate: 0.005, steps: 1, trim: false, {weights}}}"
    )
    return library.Project(folder)


def train(project, spell=str):
    """Its folder, and by input the reply that its last version was scored on."""
    project.dataset.add([library.Case(id=text, input=text, expected=spell(kind)) for text, kind in TOY_CASES])
    project.start(levers=["weights"])
    _, candidate = project.workspace.resolve("c1")  # Whatever the gate made of it.
    lay_out(project.root, {path: candidate.read(path) for path in candidate.files})
    last = project.snapshot().hash
    project.eval(split="all")
    tries = TryStore(project.workspace.database).latest(10_000)
    scored = {result.case: result.trajectory.text for result in tries if result.system == last}
    assert len(scored) == len(TOY_CASES)
    return project.root, scored


@pytest.fixture(scope="module")
def trained(tmp_path_factory, tiny):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with make(tmp_path_factory.mktemp("trained"), tiny) as project:
        result = train(project)
    torch.set_num_threads(threads)
    return result


@pytest.fixture
def root(trained, tmp_path):
    return shutil.copytree(trained[0], tmp_path / "project")


def as_the_card_says(folder, base):
    """Runs the code of an export's README.md, which uses only transformers and peft."""
    code = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]
    assert "tuner" not in code
    names = {}
    with chdir(folder):
        exec(code.replace(f'"{base.name}"', repr(str(base))), names)
    return names


@pytest.mark.parametrize("form", ["adapter", "merged"])
def test_plain_peft_and_transformers_give_the_replies_that_were_scored(tuner, trained, root, tiny, form):
    scored = trained[1]
    with library.load("v01", root) as untuned:
        before = untuned("a cat").text
        export = tuner("-C", root, "export", "--as", form, "--json").json
        assert untuned("a cat").text == before != scored["a cat"]
    ask = as_the_card_says(Path(export["folder"]), tiny)["ask"]
    assert {text: ask(text) for text in scored} == scored
    assert len({Path(export["folder"], name).stat().st_mode for name in export["files"]}) == 1
    assert ("adapter_config.json" in export["files"]) == (form == "adapter")
    assert [training["method"] for training in export["card"]["trainings"]] == ["sft"]


def test_the_cards_code_holds_plain_transformers_to_the_labels_as_tuner_did(tiny, tmp_path):
    # One label begins another, and each is longer than `max_tokens`.
    labels = {"animal": "a living thing", "fruit": "a living thing to eat", "colour": "hue or tint"}
    with make(tmp_path / "project", tiny, f"    labels: {list(labels.values())}\n", "among_labels: true") as project:
        _, scored = train(project, labels.get)
        exports = [project.export(form=form, out=tmp_path / form).folder for form in ("adapter", "merged")]
    some = {text: scored[text] for text, _ in TOY_CASES[:12]}
    assert set(some.values()) == set(labels.values())
    for folder in exports:
        ask = as_the_card_says(folder, tiny)["ask"]
        assert {text: ask(text) for text in some} == some
        assert "no use unless it is held" in (folder / "README.md").read_text()


@pytest.mark.parametrize("config", [{"use_dora": True}, {"target_modules": ["lm_head", "q_proj"]}])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_users_own_adapter_merges_to_its_logits_on_a_base_with_a_tied_head(tmp_path, config):
    base = build_tiny_model(tmp_path / "base", tie_word_embeddings=True)
    plain = Plain(base)
    torch.manual_seed(0)
    settings = {"r": 2, "target_modules": "all-linear", "init_lora_weights": False} | config
    adapted = peft.get_peft_model(plain.model, peft.LoraConfig(**settings))
    with make(tmp_path / "project", base, "    adapter: adapters/mine\n") as project:
        adapted.save_pretrained(project.root / "adapters/mine", save_embedding_layers=False)
        project.snapshot()
        project.export(form="merged", out=tmp_path / "full")
        project.export(form="merged", out=tmp_path / "half", dtype="bfloat16")
    inputs = plain.tokenizer("a red cat", return_tensors="pt")
    merged = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "full")
    torch.testing.assert_close(merged(**inputs).logits, adapted(**inputs).logits, atol=1e-3, rtol=1e-3)
    assert transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "half").dtype == torch.bfloat16
    assert "no further record" in (tmp_path / "full/README.md").read_text()


@pytest.mark.parametrize("problem", ["lacks a tensor", "was trained on"])
def test_an_adapter_that_does_not_fit_is_not_exported_loaded_or_served(tuner, root, tiny, tmp_path, problem):
    weights, agents = root / "adapters/main/adapter_model.safetensors", root / "agents.yaml"
    if problem == "lacks a tensor":
        weights.write_bytes(
            safetensors.torch.save(dict(list(safetensors.torch.load(weights.read_bytes()).items())[1:]))
        )
    else:
        agents.write_text(agents.read_text().replace(str(tiny), str(build_tiny_model(tmp_path / "other", seed=1))))
    tuner("-C", root, "snapshot")
    with pytest.raises(library.InputError, match=problem):
        library.load(project=root)
    for command in (["export", "-o", "out"], ["export", "-o", "out", "--as", "merged"], ["serve", "--port", 0]):
        assert problem in tuner("-C", root, *command, code=2).err
    assert not Path("out").exists()


def test_requests_that_wait_share_a_batch_and_a_bad_one_fails_alone(trained, root, monkeypatch):
    texts, router = list(trained[1])[:6], library.load(project=root)
    image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    sizes, busy, generate = [], threading.Event(), LocalBackend.generate

    def generate_when_all_wait(backend, requests):
        sizes.append(len(requests))
        while len(sizes) == 1 and len(router._client._waiting) <= len(texts):
            busy.set()
            time.sleep(0.01)
        return generate(backend, requests)

    monkeypatch.setattr(LocalBackend, "generate", generate_when_all_wait)
    with ThreadPoolExecutor(8) as pool:
        first = pool.submit(router, texts[0])
        assert busy.wait(120)
        bad, rest = pool.submit(router, image), [pool.submit(router, text) for text in texts[1:]]
    assert [future.result().text for future in (first, *rest)] == [trained[1][text] for text in texts]
    assert "reads only text" in str(bad.exception())
    assert sizes[:2] == [1, 6]


def test_sampling_is_fresh_for_each_request_unless_it_has_a_seed(root):
    untuned = library.load("v01", root)
    assert len({untuned("a cat", temperature=5).text for _ in range(4)}) > 1
    assert len({untuned("a cat", temperature=5, seed=7).text for _ in range(4)}) == 1


def test_the_confidence_in_a_label_reaches_the_application_and_the_client(root):
    reply, messages = library.load(project=root)("a cat"), [{"role": "user", "content": "a cat"}]
    assert (reply.text, 1 / 3 < reply.confidence <= 1) == ("animal", True)
    with library.Project(root) as project, project.serve(port=0) as server:
        create = openai.OpenAI(base_url=server.url, api_key="any").chat.completions.create
        whole = create(model="any", messages=messages)
        *_, last = create(model="any", messages=messages, stream=True)
    assert whole.choices[0].confidence == last.choices[0].confidence == pytest.approx(reply.confidence)


def test_a_local_models_answer_is_streamed_token_by_token(root):
    pieces = []
    reply = library.load("v01", root)("a cat", temperature=5, seed=7, max_tokens=12, on_text=pieces.append)
    assert "".join(pieces) == reply.text and len(pieces) > 2
