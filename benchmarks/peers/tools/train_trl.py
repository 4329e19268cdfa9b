"""trl on work.json, with tuner's default recipe: python train_trl.py sft|grpo [--no-checkpointing]."""

import sys
import time

import torch
from datasets import Dataset
from peft import LoraConfig
from task import WORK, conversation, likeness, report
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

model = AutoModelForCausalLM.from_pretrained(WORK["model"], dtype=torch.float32)
lora = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
shared = {"model": model, "processing_class": AutoTokenizer.from_pretrained(WORK["model"]), "peft_config": lora}
settings = {"output_dir": "adapter", "use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no"}
settings |= {"activation_checkpointing": False} if "--no-checkpointing" in sys.argv else {}


def sft() -> SFTTrainer:
    """Packing and padding-free batches need flash attention, which a CPU does not have."""
    rows = [{"prompt": conversation(q), "completion": [{"role": "assistant", "content": a}]} for q, a in WORK["cases"]]
    recipe = {"learning_rate": 1e-3, "warmup_steps": max(0, round(len(rows) / 80) - 1), "num_train_epochs": 1}
    config = SFTConfig(per_device_train_batch_size=8, **recipe, **settings)
    return SFTTrainer(args=config, train_dataset=Dataset.from_list(rows), **shared)


def grpo() -> GRPOTrainer:
    def reward(completions: list, answer: list[str], **_: object) -> list[float]:
        return [likeness(turns[0]["content"], wanted) for turns, wanted in zip(completions, answer, strict=True)]

    rows = [{"prompt": conversation(question), "answer": answer} for question, answer in WORK["cases"]]
    recipe = {"learning_rate": 2e-4, "lr_scheduler_type": "constant", "beta": 0.02, "max_steps": WORK["steps"]}
    groups = {"per_device_train_batch_size": 32, "num_generations": 8, "max_completion_length": WORK["max_tokens"]}
    config = GRPOConfig(logging_steps=1, **groups, **recipe, **settings)
    return GRPOTrainer(args=config, reward_funcs=reward, train_dataset=Dataset.from_list(rows), **shared)


began = time.perf_counter()
trainer = {"sft": sft, "grpo": grpo}[sys.argv[1]]()
trainer.train()
trainer.save_model()
rewards = [step["reward"] for step in trainer.state.log_history if "reward" in step]
report(began, rewards=rewards, groups=4 * len(rewards))
