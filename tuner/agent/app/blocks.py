"""The block of worked examples in an application's prompt file."""

import ast
import re
import string
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from tuner.agent.examples import Example, examples_for, own_examples
from tuner.agent.midway import scored_as
from tuner.core.case import Case, fold
from tuner.core.config.levers import Syntax
from tuner.core.config.programs import AppExamples
from tuner.core.places import JAVASCRIPT, PYTHON, split_place
from tuner.core.protocols import Model
from tuner.core.system import System
from tuner.core.text import encoding_of

PLAIN_PROMPTS = (
    ".txt",
    ".md",
    ".prompt",
    ".j2",
    ".jinja",
    ".jinja2",
    ".tmpl",
    ".tpl",
    ".template",
    ".mustache",
    ".hbs",
)
"""The suffixes of files that are prose and nothing else."""

_INSIDE = r"(?:(?!^</examples>$).)*?"
EXAMPLES = re.compile(rf"^<examples>\n((?:{_INSIDE}^Input: (?={_INSIDE}^Reply:){_INSIDE})?)^</examples>$", re.S | re.M)
"""A block that is empty, or laid out as tuner's are. Any other text between those tags is ordinary prose."""
_BLOCK = re.compile(rf"{EXAMPLES.pattern}\n{{0,2}}", EXAMPLES.flags)
_ENTRY = re.compile(r"^Input: (.*?)\nReply:.*?(?=^Input: |\Z)", re.DOTALL | re.MULTILINE)
_MARKS = re.compile(r"^(?=Input: |Reply:|</?examples>)", re.MULTILINE)
_SLOT = re.compile(r"\{\{.+?\}\}|\{[\w.]*(?:[!:][^{}\n]*)?\}|\$\{?[A-Za-z_]|%(?:\(\w+\))?s")
_DOUBLED = {"dollar": "$", "percent": "%"}
PERCENT = re.compile(r"%%|(?<!\d)%(?:\(\w+\))?[-+#0]*\d*(?:\.\d+)?[sdrif]")


def syntax_of(path: str, text: str) -> Syntax:
    """Guess how the application fills in this file, or this prompt inside a file."""
    text, (file, name) = _BLOCK.sub("", text), split_place(path)
    if name and file.endswith(JAVASCRIPT) and "${" in text:
        return "template"
    if name and file.endswith(PYTHON) and _is_f_string(text):
        return "format"
    if {".j2", ".jinja", ".jinja2"} & set(PurePosixPath(path).suffixes) or re.search(r"\{%|\{\{\s*[\w.|\s]+\}\}", text):
        return "jinja"
    try:
        fields = [field for _, field, _, _ in string.Formatter().parse(text) if field is not None]
    except ValueError:
        fields = []
    if fields and all(re.fullmatch(r"[\w.\[\]]*", field) for field in fields):
        return "format"
    if set(PERCENT.findall(text)) - {"%%"} and "%" not in PERCENT.sub("", text):
        return "percent"
    return "dollar" if re.search(r"\$\{?[A-Za-z_]", text) else "plain"


def _is_f_string(text: str) -> bool:
    """Tell whether a text reads as an f-string with expressions in it. JSON would read as one with constants."""
    body = text.replace("\\", " ").replace("'''", "")
    try:
        parsed = ast.parse(f"f'''{body} '''", mode="eval").body
    except (SyntaxError, ValueError):
        return False
    fields = [part.value for part in getattr(parsed, "values", ()) if isinstance(part, ast.FormattedValue)]
    return bool(fields) and not any(isinstance(field, ast.Constant) for field in fields)


def with_block(text: str, examples: Sequence[Example], syntax: Syntax, *, at_end: bool = False) -> str:
    """Put examples in place of the old block, or else before a last paragraph that takes the input, or at the end."""
    entries = (f"Input: {_escaped(e.as_case().text, syntax)}\nReply: {_escaped(e.reply, syntax)}\n" for e in examples)
    block = "<examples>\n" + "\n".join(entries) + "</examples>"
    if old := _BLOCK.search(text):
        return text[: old.start()] + block + text[old.start() + len(old[0].rstrip("\n")) :]
    head, gap, last = text.rstrip().rpartition("\n\n")
    inside_tag = len(re.findall(r"\{%-?\s*(?:if|for|macro|raw)\b", head)) > len(
        re.findall(r"\{%-?\s*end(?:if|for|macro|raw)", head)
    )
    if syntax != "plain" and _SLOT.search(last) and not (inside_tag or at_end):
        return f"{head}{gap}{block}\n\n{text[len(head + gap) :]}"
    return f"{text.rstrip()}\n\n{block}\n"


def prompt_for(system: System, settings: AppExamples, case: Case, model: Model) -> dict[str, bytes]:
    """Return the prompt file if this case gets other examples than it holds: the nearest, or all but its own."""
    if settings.nearest:
        text = system.text(settings.into)
        text = with_block(text, examples_for(system, settings, case, model), syntax_of(settings.into, text))
        return {settings.into: respelt(system.read(settings.into), text)}
    if (scored := scored_as(case)) is None:
        return {}
    made = [example.as_case().text for example in own_examples(system, settings.file, scored)]
    own = set(_identities([scored.text, *made]))
    text = system.text(settings.into)

    def keep(entry: re.Match[str]) -> str:
        return "" if own.intersection(_identities([entry[1]])) else entry[0]

    kept = _BLOCK.sub(lambda block: block[0].replace(block[1], _ENTRY.sub(keep, block[1]), 1), text)
    return {} if kept == text else {settings.into: respelt(system.read(settings.into), kept)}


def respelt(original: bytes, text: str) -> bytes:
    """Encode `text` with the original file's encoding and line ends."""
    lines = text.replace("\n", "\r\n") if b"\r\n" in original.replace(b"\0", b"") else text
    return lines.encode(encoding_of(original), errors="replace")


def _identities(texts: Iterable[str]) -> Iterable[str]:
    """Reduce inputs to what is left of them whichever way they were escaped."""
    return (re.sub(r"[\s{}$]", "", fold(text)) for text in texts)


def _escaped(text: str, syntax: Syntax) -> str:
    text = _MARKS.sub(" ", text.strip().replace("\r\n", "\n").replace("\r", "\n"))
    if syntax == "format":
        return text.replace("{", "{{").replace("}", "}}")
    if syntax in _DOUBLED:
        return text.replace(_DOUBLED[syntax], _DOUBLED[syntax] * 2)
    if syntax == "template":
        return text.replace("${", "$ {")
    # A space ends what would open a tag, in Jinja and in every engine that looks like it.
    return re.sub(r"\{(?=[{%#])", "{ ", text) if syntax == "jinja" else text
