import json

from openai import OpenAI

client = OpenAI()

SYSTEM = (
    "You sort support tickets. "  # Marketing asked for this wording.
    "Look the customer up, then reply with the team's name alone."
)
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "plan_of",
            "description": "Find which plan the customer is on.",
            "parameters": {"type": "object", "properties": {"customer": {"type": "string"}}},
        },
    }
]


def answer(ticket: str) -> str:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"Ticket: {ticket}"}]
    while True:
        message = client.chat.completions.create(model="small", messages=messages, tools=TOOLS).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps({"plan": "basic"})})
