"""A chat model with random weights, small enough to build and train inside a test."""

from collections.abc import Sequence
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
_EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 32}
_PARTICULARS = {
    "mixtral": {"num_local_experts": 4},
    "qwen3_moe": _EXPERTS | {"num_experts": 4},
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 8},
    "gemma3_text": {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]},
    "deepseek_v3": _EXPERTS
    | {"n_routed_experts": 4, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 1, "num_key_value_heads": 4}
    | {"q_lora_rank": 16, "kv_lora_rank": 16, "qk_rope_head_dim": 16, "qk_nope_head_dim": 8, "v_head_dim": 16},
    "falcon_h1": {"mamba_d_ssm": 32, "mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 8},
    "qwen3_5_text": {"layer_types": ["linear_attention", "full_attention"]}
    | {"linear_num_key_heads": 2, "linear_num_value_heads": 2, "linear_key_head_dim": 8, "linear_value_head_dim": 8},
}


def build_tiny_model(
    folder: Path,
    architecture: str = "llama",
    *,
    seed: int = 0,
    template: str = TEMPLATE,
    marks: Sequence[str] = (),
    **config: Any,
) -> Path:
    """Write the model and its tokenizer to `folder`. Any text can be encoded; each of `WORDS` is one token.

    `marks` become special tokens.
    """
    import torch
    import transformers

    from tuner.models.local.loading import model_class

    tokenizer = _tokenizer(template, marks)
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
    settings |= _PARTICULARS.get(architecture, {}) | config
    if architecture == "mistral3":
        eye = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        settings = {"text_config": settings | {"model_type": "mistral"}, "vision_config": eye | {"head_dim": 8}}
        settings |= {"tie_word_embeddings": False}
    whole = transformers.AutoConfig.for_model(architecture, **settings)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = model_class(whole).from_config(whole)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _tokenizer(template: str = TEMPLATE, marks: Sequence[str] = ()) -> Any:
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1000,
        special_tokens=["<|start|>", "<|end|>", *marks],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([WORDS, *WORDS.split()], trainer)
    end = "<|return|>" if "<|return|>" in marks else "<|end|>"
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=end, pad_token=end, chat_template=template)
