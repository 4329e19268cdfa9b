# Tune the prompt file of a script that knows nothing of tuner. The cases are model-written.
track: [prompts]
examples:
  steps: 1
