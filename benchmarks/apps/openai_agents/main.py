from agents import Agent, Runner, function_tool


@function_tool
def plan_of(customer: str) -> str:
    """Find which plan the customer is on.

    Args:
        customer: The name on the account.
    """
    return "basic"


triage = Agent(
    name="Triage",
    model="small",
    instructions="You sort support tickets. Look the customer up, then reply with the team's name alone.",
    tools=[plan_of],
)


async def answer(ticket: str) -> str:
    return (await Runner.run(triage, ticket)).final_output
