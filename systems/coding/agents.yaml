providers:
  api: {type: openai, api_key_env: OPENAI_API_KEY}
models:
  main: {provider: api, name: gpt-5-mini}

# mini-swe-agent does not look for AGENTS.md by itself, so the task tells it to.
app:
  command: [mini, --yolo, --exit-immediately, --model, openai/gpt-5-mini, --task, "Read AGENTS.md first. {input}"]
  env:
    MSWEA_CONFIGURED: "true"
    MSWEA_SILENT_STARTUP: "true"
    MSWEA_COST_TRACKING: ignore_errors  # tuner meters the calls
    LITELLM_LOCAL_MODEL_COST_MAP: "True"
