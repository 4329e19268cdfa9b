"""The half of export_replies.py that knows nothing of tuner: the exported files, transformers and peft."""

import json
import sys
from pathlib import Path

from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

BATCH = 16
CONTROLS = 8


def held(tokenizer, export: Path, start: int) -> dict:
    """The options that hold `generate` to the labels, as the card does."""
    labels, end = json.loads((export / "labels.json").read_text(encoding="utf-8")), tokenizer.eos_token_id
    spelt = [[*tokenizer.encode(label, add_special_tokens=False), end] for label in labels]

    def allowed(_, tokens):
        said = tokens[start:].tolist()
        return [each[len(said)] for each in spelt if each[:-1][: len(said)] == said] or [end]

    return {"prefix_allowed_tokens_fn": allowed, "max_new_tokens": max(map(len, spelt))}


def replies(model, tokenizer, export: Path, chats: list, **options) -> list[str]:
    opening = json.loads((export / "messages.json").read_text(encoding="utf-8"))
    tokenizer.padding_side = "left"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts = []
    for start in range(0, len(chats), BATCH):
        batch = [[*opening, *chat] for chat in chats[start : start + BATCH]]
        inputs = tokenizer.apply_chat_template(batch, add_generation_prompt=True, padding=True, return_tensors="pt")
        if (export / "labels.json").exists():
            options |= held(tokenizer, export, inputs["input_ids"].shape[1])
        output = model.generate(**inputs, **options)
        texts += tokenizer.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    return texts


def main(folder: Path) -> None:
    logging.disable_progress_bar()
    job, merged, adapter = json.loads((folder / "job.json").read_text()), folder / "merged", folder / "adapter"
    base, chats = job["base"], job["chats"]
    model = AutoModelForCausalLM.from_pretrained(merged)
    found = {"merged": replies(model, AutoTokenizer.from_pretrained(merged), merged, chats)}
    greedy = {"max_new_tokens": model.generation_config.max_new_tokens, "do_sample": False, "repetition_penalty": 1.0}
    place = {"pretrained_model_name_or_path": base["model"], "revision": base["revision"], "local_files_only": True}
    tokenizer = AutoTokenizer.from_pretrained(**place)
    model = AutoModelForCausalLM.from_pretrained(**place, dtype=base["dtype"])
    found["base alone"] = replies(model, tokenizer, adapter, chats[:CONTROLS], **greedy)
    found["adapter"] = replies(PeftModel.from_pretrained(model, adapter), tokenizer, adapter, chats, **greedy)
    assert "tuner" not in sys.modules
    (folder / "replies.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
