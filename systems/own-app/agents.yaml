providers:
  local: {type: local}
models:
  small: {provider: local, name: HuggingFaceTB/SmolLM2-360M-Instruct}

# The script asks for gpt-4o-mini. With one model above, that one serves all its calls.
app:
  command: python categorise.py {input}
  preload: [openai.resources.chat]  # optional: spares each try the import
