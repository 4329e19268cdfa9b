# Write small Python functions. The cases are model-written, and each carries its own unit tests.
levers: [examples]

# One step, so that a run takes minutes on a laptop's processor.
examples:
  steps: 1

# The model's code runs under bubblewrap, Docker or Podman, whichever works here.
sandbox:
  seconds: 2
