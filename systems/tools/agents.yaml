providers:
  local:
    type: local

models:
  small:
    provider: local
    name: HuggingFaceTB/SmolLM2-360M-Instruct
    temperature: 0
    max_tokens: 48  # one tool call, or one sentence

tools:
  add:
    python: shopping.py:add
    description: Put an item on the shopping list.
  remove:
    python: shopping.py:remove
    description: Take an item off the shopping list.

agents:
  main:
    model: small
    prompt: agents/main.md
    examples: {file: agents/main.examples.jsonl}
    tools: [add, remove]
    max_turns: 3
