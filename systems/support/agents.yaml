# The system: this file, agents/ and adapters/ are versioned as one.
models:
  small: sentence-transformers/all-MiniLM-L6-v2

# An encoder needs no prompt. Until it is trained, it picks the queue whose name is nearest to the message.
agents:
  main:
    model: small
    labels: [billing, shipping, returns, account, bug, product, privacy, sales]
