# The system: this file, agents/ and adapters/ are versioned as one.
providers:
  local:
    type: local

models:
  small:
    provider: local
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    temperature: 0
    max_tokens: 10  # enough to see the habit, and for a short answer

agents:
  main:
    model: small
    prompt: agents/main.md
