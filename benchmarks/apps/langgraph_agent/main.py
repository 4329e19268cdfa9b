from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

RULES = """You sort support tickets for {shop}.
Look the customer up, then reply with the team's name alone."""


@tool
def plan_of(customer: str) -> str:
    """Find which plan the customer is on."""
    return "basic"


prompt = ChatPromptTemplate.from_messages([("system", RULES), ("placeholder", "{messages}")])
chain = prompt | ChatOpenAI(model="small").bind_tools([plan_of])

graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [chain.invoke({"shop": "Larkspur", **state})]})
graph.add_node("tools", ToolNode([plan_of]))
graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")


def answer(ticket: str) -> str:
    return graph.compile().invoke({"messages": [("user", ticket)]})["messages"][-1].content
