"""llama.cpp's server on work.json, with its prompt cache: python generate_llama.py SERVER GGUF SLOTS."""

import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
from task import WARM_UP, WORK, conversation, report

program, gguf, slots = sys.argv[1:]
with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=3600, trust_env=False)
context = 1024 if WORK["examples"] else 512
options = {"model": gguf, "host": "127.0.0.1", "port": port, "threads": os.cpu_count(), "parallel": slots}
# Its keys and values are float16 unless told otherwise, and in float32 its flash attention is the slower one.
options |= {"flash-attn": "off", "ctx-size": context * int(slots), "cache-type-k": "f32", "cache-type-v": "f32"}


def answer(messages: list, limit: int = WORK["max_tokens"]) -> str:
    reply = client.post("/v1/chat/completions", json={"messages": messages, "max_tokens": limit, "temperature": 0})
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


def is_ready() -> bool:
    with suppress(httpx2.TransportError):
        return client.get("/health").is_success
    return False


with subprocess.Popen([program, *(str(part) for name in options for part in (f"--{name}", options[name]))]) as server:
    try:
        while not is_ready():
            if server.poll() is not None:
                sys.exit("The server ended.")
            time.sleep(0.1)
        answer(WARM_UP, 2)
        began = time.perf_counter()
        with ThreadPoolExecutor(int(slots)) as pool:
            report(began, texts=list(pool.map(answer, (conversation(question) for question, _ in WORK["cases"]))))
    finally:
        server.terminate()
