"""A BERT with random weights, small enough to build and train inside a test."""

from tests.tiny_model import WORDS


def build_tiny_encoder(folder, seed=0, known=WORDS):
    import torch
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *dict.fromkeys(f"{known} query :".lower().split())]
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(words), max_position_embeddings=32, **sizes)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        transformers.BertForMaskedLM(config).save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(folder)
    return folder
