# Tune the AGENTS.md of a coding agent. The repository and its tasks are model-written.
track: [AGENTS.md]
levers: [prose]
analyst: {provider: api, name: gpt-5}
