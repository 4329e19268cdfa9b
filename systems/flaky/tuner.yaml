# Mend flaky tests. Each case names a model-written repo under repos/, and is scored by its episode's reward.
# The small model in agents.yaml shows how it runs. Put a stronger one there to see the repos mended.
# An episode makes no worked example, so it is the prompt that is tuned, and that needs an analyst.
levers: [prose]
# analyst: {provider: api, name: YOUR-MODEL}
