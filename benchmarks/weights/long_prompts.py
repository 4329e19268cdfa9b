"""The peak memory of answering two long prompts, for tuner and for transformers' `generate`, each in its own process.

python -m benchmarks.weights.long_prompts [TOKENS]...

The model is the tests' tiny one with random weights, or with --wide one whose keys and values are as large as
SmolLM2-135M's, which cannot itself read so many tokens.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

WIDE = {"num_hidden_layers": 30, "num_attention_heads": 3, "num_key_value_heads": 3, "head_dim": 64, "hidden_size": 96}


def answer(tool: str, folder: str, tokens: int) -> None:
    chats = [[{"role": "user", "content": f" {word}" * tokens}] for word in ("cat", "dog")]
    if tool == "tuner":
        from tuner.core.config.models import ModelSpec, Provider, Route
        from tuner.core.messages import Params, Request
        from tuner.models.local.backend import LocalBackend

        route = Route(Provider(type="local", device="cpu", dtype="float32"), ModelSpec(provider="local", name=folder))
        requests = [Request(model="", messages=chat, params=Params(max_tokens=24)) for chat in chats]
        said = dict(pair for batch in LocalBackend(route).generate(requests) for pair in batch)
        replies = [said[index].token_ids for index in range(len(chats))]
    else:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)
        prompts = [tokenizer.apply_chat_template(c, add_generation_prompt=True, return_tensors="pt") for c in chats]
        replies = [model.generate(**p, max_new_tokens=24)[0, p["input_ids"].shape[1] :].tolist() for p in prompts]
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10), replies)


def main(arguments: list[str]) -> None:
    sizes = [int(each) for each in arguments if each != "--wide"] or [3000, 6000, 12000]
    with tempfile.TemporaryDirectory() as folder:
        run("build", folder, max(sizes), "--wide" in arguments)
        for tokens in sizes:
            (ours, said), (theirs, expected) = (run(tool, folder, tokens) for tool in ("tuner", "generate"))
            ratio = int(ours) / int(theirs)
            print(f"{tokens:,} tokens: {ours} MB against {theirs}, {ratio:.2f} times; same text: {said == expected}")


def run(*arguments: object) -> list[str]:
    command = [sys.executable, "-m", __spec__.name, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split(maxsplit=1)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["build", folder, tokens, wide]:
            from tests.tiny_model import build_tiny_model

            build_tiny_model(Path(folder), max_position_embeddings=int(tokens) + 100, **WIDE if wide == "True" else {})
        case ["tuner" | "generate" as tool, folder, tokens]:
            answer(tool, folder, int(tokens))
        case arguments:
            main(arguments)
