"""OpenAI's Embeddings format, for a client. Ollama, vLLM, llama.cpp and LiteLLM speak it too."""

import math
from array import array
from base64 import b64encode
from collections.abc import Iterable

from tuner.core.config.models import ModelSpec
from tuner.core.messages import Reply, Request, Usage
from tuner.models.wire.chat import Body, read_cost, read_usage

PATH = "/embeddings"
_CHARS_A_TOKEN = 2


def write_request(model: ModelSpec, request: Request) -> Body:
    """Build the body. Most servers refuse a text that is over their context size, so it is cut to fit."""
    longest = model.context and model.context * _CHARS_A_TOKEN
    return {"model": model.name, "input": [text[:longest] for text in request.embed], **request.params.extra}


def read_reply(answer: Body, texts: int) -> Reply:
    """Read the vectors of so many texts, which a server may list in any order."""
    vectors = [row["embedding"] for row in sorted(answer["data"], key=lambda row: row.get("index") or 0)]
    sizes = set(map(len, vectors))
    if len(vectors) != texts or len(sizes) != 1 or 0 in sizes or not math.isfinite(sum(map(sum, vectors))):
        raise ValueError("not one vector for each text")
    used = read_usage(answer.get("usage") or {})
    return Reply(
        vectors=list(map(packed, vectors)),
        usage=Usage(calls=1, input_tokens=used.tokens),
        cost=read_cost(answer),
        served_by=answer.get("model") or "",
    )


def packed(vector: Iterable[float]) -> str:
    """Write a vector as a reply holds it: 32-bit floats in Base64."""
    return b64encode(array("f", vector).tobytes()).decode()
