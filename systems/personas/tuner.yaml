# This starter is for `tuner experiment spread.yaml`. The cases are model-written, and each brings its own check.
levers: [weights]

# Small batches, so that a few dozen cases make enough steps.
weights:
  epochs: 4
  batch_size: 4
