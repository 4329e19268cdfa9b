# Sort support messages into eight queues. The cases are model-written.
# With no graders named, a reply must equal the case's `expected`.
levers: [examples, weights]

# One step each, so that a run takes minutes on a laptop's processor.
examples:
  steps: 1
weights:
  steps: 1
