"""transformers' `generate` on work.json: python generate_transformers.py BATCH_SIZE."""

import sys
import time

import torch
from task import WARM_UP, WORK, conversation, report
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(WORK["model"], padding_side="left")
model = AutoModelForCausalLM.from_pretrained(WORK["model"], dtype=torch.float32)


def answer(conversations: list, limit: int) -> list[str]:
    inputs = tokenizer.apply_chat_template(conversations, add_generation_prompt=True, padding=True, return_tensors="pt")
    output = model.generate(**inputs, max_new_tokens=limit, do_sample=False)
    return tokenizer.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


answer([WARM_UP], 2)
began, size, texts = time.perf_counter(), int(sys.argv[1]), {}
waiting = sorted((question for question, _ in WORK["cases"]), key=len)  # Like lengths need less padding.
for batch in (waiting[at : at + size] for at in range(0, len(waiting), size)):
    texts.update(zip(batch, answer(list(map(conversation, batch)), WORK["max_tokens"]), strict=True))
report(began, texts=[texts[question] for question, _ in WORK["cases"]])
