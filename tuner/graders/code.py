"""The code in the reply passes unit tests, or prints the right output for each input, in the sandbox."""

import ast
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from tuner.core.case import Case
from tuner.core.config.sandbox import Seconds
from tuner.core.errors import suggest
from tuner.core.protocols import Context, Model
from tuner.core.record import Record
from tuner.core.text import clip, count
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader
from tuner.sandbox.languages import LANGUAGES, Language, complete, find_code, placeholders
from tuner.sandbox.programs import Solution
from tuner.sandbox.sandbox import open_sandbox, sandbox_fingerprint


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Snippets = Annotated[list[Annotated[str, Field(pattern=r"\S")]], BeforeValidator(_listed)]
Command = Annotated[str, Field(pattern=r"\S")]


class Exchange(Record, coerce_numbers_to_str=True):
    """An input, and the output that the program must print for it."""

    input: str = ""
    """The program's standard input."""
    output: str
    """What it must print. Spaces at the ends of lines are ignored."""


class Code(BaseGrader):
    """Runs the code in the reply in the sandbox, against unit tests or pairs of input and output."""

    runs_code = True

    language: str = "python"
    """`python`, `javascript`, `c`, `cpp`, or any other name together with `run`."""
    tests: Snippets = []
    """Pieces of test code, each of which must run to its end."""
    setup: Snippets = []
    """Code that runs before the tests, such as imports."""
    stub: Command | None = None
    """Python that ends in an unfinished function, as in HumanEval. The reply may be that function or its body."""
    io: list[Exchange] = []
    """Pairs of input and output. The program must also exit with 0."""
    partial: bool = False
    """Score the share of tests that pass. Otherwise the score is 1 or 0."""
    seconds: Seconds | None = None
    """The time limit. The default is the sandbox's."""
    file: str | None = Field(None, pattern=r"^\w[\w.-]*$")
    """The name under which the solution is saved."""
    build: Command | None = None
    """The shell command that builds it."""
    run: Command | None = None
    """The shell command that runs it."""
    template: str | None = None
    """For `tests` in another language: a program with `{{code}}` and `{{tests}}` that prints `{{token}}` if all pass.
    """

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        language = self._language()
        if not self.tests and not self.io:
            raise ValueError("a code check needs `tests` or `io`")
        if self.stub and self.language != "python":
            raise ValueError("`stub` is for Python only")
        if not language.run:
            raise ValueError(
                f"the language '{self.language}' needs a `run` command. {suggest(self.language, LANGUAGES)}"
            )
        if self.language == "python" and not language.template:
            for source in [*self.tests, "\n".join(self.setup)]:
                _check_python(source)
        elif self.tests and not placeholders(language.template) >= {"code", "tests", "token"}:
            raise ValueError("`tests` need a `template` that holds {{code}}, runs {{tests}} and then prints {{token}}")
        return self

    def reads_expected(self, case: Case) -> bool:
        """Stand in for `expected`: it is a reference solution, and the tests say whether another is as good."""
        return not self.negate

    def check(self, context: Context) -> None:
        language = self._language()
        sandbox = open_sandbox(context.settings.sandbox, context.root)
        for command in filter(None, (language.build, language.run)):
            sandbox.require(command)

    def fingerprint(self, context: Context) -> str:
        return sandbox_fingerprint(context.settings.sandbox)

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        self.check(context)
        language = self._language()
        code = find_code(trajectory.text, language.tags, "\n".join(self.tests))
        if not code.strip():
            return Score(value=0, feedback="The reply holds no code.", parts={"tests": 0})
        code = complete(self.stub, code) if self.stub else code
        solution = Solution(code, language, open_sandbox(context.settings.sandbox, context.root), self.seconds)
        faults = solution.unit_tests("\n".join(self.setup), self.tests) if self.tests else []
        faults += solution.outputs([(pair.input, pair.output) for pair in self.io]) if self.io else []
        passed = faults.count(None)
        share = passed / len(faults)
        reasons = list(dict.fromkeys(filter(None, faults)))[:3]
        return Score(
            value=share if self.partial else float(share == 1),
            feedback=" ".join([f"{passed} of {count(len(faults), 'test')} passed.", *reasons]),
            parts={"tests": share},
        )

    def _language(self) -> Language:
        known = LANGUAGES.get(self.language, Language(tags=(self.language,)))
        own: dict[str, Any] = self.model_dump(include={"file", "build", "run", "template"}, exclude_none=True)
        return replace(known, **own)


def _check_python(source: str) -> None:
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"`{clip(source, 60)}` is not Python ({error})") from None
    if any(isinstance(node, ast.Expr) and isinstance(node.value, ast.Compare) for node in statements):
        raise ValueError(f"`{clip(source, 60)}` cannot fail. Put `assert` before the comparison")
