"""The loss on the unseen cases' replies, of the base and then of each FOLDER/adapter: python loss_plain.py FOLDER..."""

import json
import sys

import torch
from peft import PeftModel
from task import WORK, conversation
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(WORK["model"])
base = AutoModelForCausalLM.from_pretrained(WORK["model"], dtype=torch.float32)


@torch.no_grad()
def loss(model: torch.nn.Module) -> float:
    losses = []
    for question, answer in WORK["unseen"]:
        prompt = tokenizer.apply_chat_template(conversation(question), add_generation_prompt=True)["input_ids"]
        reply = [*tokenizer.encode(answer), tokenizer.eos_token_id]
        logits = model(input_ids=torch.tensor([prompt + reply[:-1]]), logits_to_keep=len(reply)).logits[0]
        losses.append(torch.nn.functional.cross_entropy(logits, torch.tensor(reply), reduction="none"))
    return torch.cat(losses).mean().item()


found = [loss(base)]
for folder in sys.argv[1:]:
    adapted = PeftModel.from_pretrained(base, f"{folder}/adapter")
    found.append(loss(adapted))
    base = adapted.unload()
print(json.dumps(found))
