from textwrap import dedent

import anthropic

SHOP = "Larkspur"


def answer(ticket: str) -> str:
    client, messages = anthropic.Anthropic(), [{"role": "user", "content": ticket}]
    while True:
        reply = client.messages.create(
            model="small",
            max_tokens=100,
            system=dedent(f"""\
                You sort support tickets for {SHOP}.

                Look the customer up, then reply with the team's name alone.
                """),
            tools=[
                {
                    "name": "plan_of",
                    "description": "Find which plan the customer is on.",
                    "input_schema": {"type": "object", "properties": {"customer": {"type": "string"}}},
                }
            ],
            messages=messages,
        )
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "basic"} for call in reply.content]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
