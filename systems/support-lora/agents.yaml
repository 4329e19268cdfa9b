# The system: this file, agents/ and adapters/ are versioned as one.
providers:
  local:
    type: local

models:
  small:
    provider: local
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    temperature: 0

agents:
  main:
    model: small
    prompt: agents/main.md
    labels: [billing, shipping, returns, account, bug, product, privacy, sales]  # the only replies it may give
