from pydantic_ai import Agent, RunContext

triage = Agent("openai:small", deps_type=str)


@triage.instructions
def rules(context: RunContext[str]) -> str:
    return f"You sort support tickets for {context.deps}. Look the customer up, then reply with the team's name alone."


@triage.tool_plain
def plan_of(customer: str) -> str:
    """Find which plan the customer is on."""
    return "basic"


def answer(ticket: str) -> str:
    return triage.run_sync(ticket, deps="Larkspur").output
