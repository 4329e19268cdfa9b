# The model and the prompt. Each version holds this file, agents/ and adapters/.
providers:
  default:
    type: openai
    base_url: "${SECRET_URL}"
    # api_key_env: MY_API_KEY  # the variable that holds the key, in .env or the environment

models:
  main:
    provider: default
    name: scripted
    temperature: 0

agents:
  main:
    model: main
    prompt: agents/main.md
