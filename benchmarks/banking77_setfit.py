"""The setfit side of banking77_encoder.py, which runs it in setfit's own environment: TASK_FILE RESULT_FILE."""

import json
import os
import sys
import time
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import setfit
from datasets import Dataset

task = json.loads(Path(sys.argv[1]).read_text())
texts, labels = zip(*task["train"], strict=True)
model = setfit.SetFitModel.from_pretrained(task["model"])
# Checkpoints and reporting are switched off, which only saves it time.
arguments = setfit.TrainingArguments(
    seed=task["seed"], num_iterations=task["iterations"], save_strategy="no", report_to="none"
)
setfit.Trainer(model, arguments, train_dataset=Dataset.from_dict({"text": texts, "label": labels})).train()
trained_at = time.time()
chances = model.predict_proba([text for text, _ in task["test"]], as_numpy=True)
answers = [(str(model.model_head.classes_[row.argmax()]), float(row.max())) for row in chances]
Path(sys.argv[2]).write_text(json.dumps({"version": setfit.__version__, "trained_at": trained_at, "answers": answers}))
