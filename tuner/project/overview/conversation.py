"""Turns messages into the plain data that a page draws as a conversation. No HTML is made on the way."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias, TypedDict

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from tuner.core.messages import Message

Node: TypeAlias = str | list[Any]
"""A text, or a tag and its children. A third item is a link's address, or the number that a list starts at."""
_PICTURE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+")
_SIGNS = re.compile(r"^ {,3}(?:#{1,6} |[-*+] |\d+[.)] |> |\|)|\*\*|`|\]\(", re.MULTILINE)
_JSON = re.compile(r'\s*(?:\{\s*"|\[\s*[{"])')


class ShownMessage(TypedDict):
    """One turn, as the page's `conversation` takes it."""

    role: str
    text: str
    markdown: list[Node] | None
    calls: list[dict[str, str]]
    """Each with a `name` and `arguments`."""
    pictures: list[str]


def shown_message(message: Message) -> ShownMessage:
    """Return a message for the page. Mask its keys first, since Markdown can split one."""
    return ShownMessage(
        role=message.role,
        text=message.text,
        markdown=markdown_tree(message.text) if message.role == "assistant" else None,
        calls=[{"name": call.name, "arguments": call.arguments} for call in message.tool_calls],
        pictures=list(pictures_in(message)),
    )


def pictures_in(message: Message) -> Iterator[str]:
    """Yield each image as a data URL, or as words where showing it would take a request."""
    for part in () if isinstance(message.content, str) else message.content:
        if picture := part.get("image_url"):
            url = str(picture.get("url", "") if isinstance(picture, dict) else picture)
            if url.startswith("data:"):
                yield url if _PICTURE.fullmatch(url) else "An image that cannot be shown"
            else:
                yield f"An image at {url}"


def markdown_tree(text: str) -> list[Node] | None:
    """Parse a reply's Markdown. Return None for JSON and for plain text, which are best shown as written."""
    if _JSON.match(text) or not _SIGNS.search(text):
        return None
    try:
        return _children(SyntaxTreeNode(_parser().parse(text)))
    except RecursionError:
        return None


@cache
def _parser() -> MarkdownIt:
    # HTML and link definitions stay text, so that no words of a reply go unseen.
    return MarkdownIt("js-default").disable(["reference", "entity"])


def _children(parent: SyntaxTreeNode) -> list[Node]:
    return [made for node in parent.children for made in _nodes(node)]


def _nodes(node: SyntaxTreeNode) -> list[Node]:
    if node.type == "inline" or node.hidden:
        return _children(node)
    if node.type in ("fence", "code_block", "code_inline"):
        return [["code" if node.type == "code_inline" else "pre", [node.content]]]
    if not node.tag:
        return [node.content] if node.content else []
    detail = [node.attrs[name] for name in ("href", "src", "start") if name in node.attrs]
    return [[node.tag, _children(node), *detail]]
