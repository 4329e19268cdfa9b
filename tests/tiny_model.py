"""A chat model with random weights, small enough to build and train inside a test."""

from pathlib import Path
from typing import Any

TEMPLATE = (
    "{% if tools %}<|start|>tools\n{{ tools | tojson }}<|end|>\n{% endif %}"
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}"
    "{% for call in message.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
    "<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
WORDS = (
    "system user assistant tool Name the kind of thing. Reply with one word. Is a this my please what "
    "animal fruit colour cat dog horse sheep apple pear plum lemon red green blue yellow yes no"
)
KINDS = {
    "animal": ["cat", "dog", "horse", "sheep"],
    "fruit": ["apple", "pear", "plum", "lemon"],
    "colour": ["red", "green", "blue", "yellow"],
}
TOY_PROMPT = "Name the kind of thing."
TOY_CASES = [
    (f"{lead} {word}", kind)
    for lead in ("a", "the", "my", "this", "one", "what")
    for kind, words in KINDS.items()
    for word in words
]
"""72 inputs with their labels, which LoRA on the tiny model learns in seconds."""


def build_tiny_model(folder: Path, architecture: str = "llama", *, seed: int = 0, **config: Any) -> Path:
    """Write the model and its tokenizer to `folder`. Any text can be encoded; each of `WORDS` is one token."""
    import torch
    import transformers

    tokenizer = _tokenizer()
    settings = {
        "vocab_size": len(tokenizer),
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "max_position_embeddings": 1024,
        # The usual 0.02 leaves the frozen head too flat to learn through, and replies blind to their prompts.
        "initializer_range": 0.15,
        "tie_word_embeddings": False,
        "bos_token_id": None,
        "pad_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
    }
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(architecture, **settings | config)
        )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _tokenizer() -> Any:
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1000,
        special_tokens=["<|start|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([WORDS, *WORDS.split()], trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|end|>", pad_token="<|end|>", chat_template=TEMPLATE
    )
