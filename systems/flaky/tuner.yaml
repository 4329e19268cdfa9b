# Mend flaky tests. Each case names a model-written repo under repos/, and is scored by its episode's reward.
# The small model in agents.yaml shows how it runs. Put a stronger one there to see the repos mended.
levers: [examples]

examples:
  steps: 1
