"""What `optimize` returns, as text, as a notebook's HTML, and as a project on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from html import escape
from os import PathLike
from pathlib import Path

from tuner.core.errors import InputError
from tuner.core.protocols import Candidate
from tuner.core.text import clip, count
from tuner.evaluation.proof import Proof
from tuner.project.optimize.files import Prompt
from tuner.project.start import Summary
from tuner.report.scores import interval, score, scores
from tuner.report.terminal import duration, printable
from tuner.storage import durable

_VERDICT_COLOURS = {"better": "#2da44e", "worse": "#e5534b"}
_LINE = "display:block;min-height:1.3em;text-decoration:none;padding:0 .5em;"


@dataclass(frozen=True, repr=False)
class Optimized:
    """The result of `optimize`: the tuned prompt, and the evidence that it's better."""

    prompt: Prompt
    """The tuned prompt, as a string or a dict like yours. If it tested worse, this is your original."""
    original: Prompt
    """The prompt that you gave."""
    proof: Proof | None
    """The comparison on the test cases. Its `verdict` is `better`, `unproven` or `worse`."""
    message: str
    """Why the run ended early, if `proof` is None."""
    warnings: list[str]
    """The run's warnings, such as that a limit cut the tuning short."""
    calls: dict[str, int]
    """How many times this call of `optimize` called the `task` and the `analyst`."""
    summary: Summary
    """What `Project.start` returns: the candidates, the cases that still miss or that failed, and more."""
    _files: dict[str, bytes]

    def save(self, folder: str | PathLike[str]) -> Path:
        """Save the run in a new folder, as a project that `tuner log`, `diff`, `show` and `report` can open.

        Your functions can't be saved. To run the project again, paste them into its task.py and metric.py.
        """
        root = Path(folder).expanduser()
        if root.exists() and (not root.is_dir() or any(root.iterdir())):
            raise InputError(f"{root} exists already.", "Name a new or an empty folder.")
        for path in sorted(self._files, key=lambda path: path == "tuner.yaml"):  # Without that, it is no project.
            durable.write_atomic(root / path, self._files[path])
        return root

    @property
    def headline(self) -> str:
        """The verdict and the scores, in one line."""
        if (proof := self.proof) is None:
            return f"unfinished: {self.message}"
        if proof.first == proof.last:
            cases = count(proof.cases, "test case" if proof.split == "test" else "case")
            passed = proof.passed.after if proof.passed else None
            return f"unchanged: the prompt scores {score(proof.after, cases, passed)}"
        return f"{proof.verdict}: {scores(proof.model_dump())}"

    def facts(self) -> Iterator[tuple[str, str]]:
        """Yield the summary as pairs of title and text. A line with an empty title continues the one before."""
        yield "Proof", self.headline
        if (proof := self.proof) and proof.first != proof.last:
            test = proof.note or f"p = {proof.p:.2g}"
            yield "", f"{interval(proof.model_dump())}; gained {len(proof.gained)}, lost {len(proof.lost)}; {test}"
        if proof and proof.verdict == "worse":
            yield "", "so the result is the original prompt"
        kept: list[Candidate] = [candidate for candidate in self.summary.candidates if candidate.version]
        for number, candidate in enumerate(kept):
            yield "" if number else "Kept", f"{candidate.version} {candidate.summary}"
        if not kept:
            tried = len(self.summary.candidates)
            yield "Kept", f"none of {count(tried, 'candidate')}" if tried else "nothing"
        if failed := self.summary.failed:
            yield "Failed", f"{count(len(failed), 'train case')}. {clip(failed[0].feedback, 200)}"
        calls = ", ".join(count(number, f"{name} call") for name, number in self.calls.items())
        yield "Spent", f"{calls or 'no calls'}, {duration(self.summary.seconds)}"

    def __repr__(self) -> str:
        lines = [*self.facts(), *(("Note", warning) for warning in self.warnings)]
        return "\n".join(f"{title:<7}{printable(text)}" for title, text in lines)

    def _repr_html_(self) -> str:
        colour = _VERDICT_COLOURS.get(self.proof.verdict if self.proof else "", "#c77c02")
        rows = "".join(
            f'<div style="opacity:.65">{title}</div>'
            f'<div style="{f"color:{colour};font-weight:600" * (title == "Proof")}">{_text(text)}</div>'
            for title, text in self.facts()
        )
        before, after = ({"prompt": p} if isinstance(p, str) else p for p in (self.original, self.prompt))
        prompts = "".join(
            f'<details open style="margin-top:.8em"><summary>{_text(name)}{" (unchanged)" * (text == before[name])}'
            f'</summary><pre style="white-space:pre-wrap;overflow:auto;max-height:30em">{_diff(before[name], text)}'
            "</pre></details>"
            for name, text in after.items()
        )
        # Jupyter would take the text between two dollar signs for a formula.
        grid = f'<div style="display:grid;grid-template-columns:max-content 1fr;gap:.2em 1em">{rows}</div>'
        return f'<div class="tex2jax_ignore mathjax_ignore">{grid}{prompts}</div>'


def _diff(before: str, after: str) -> str:
    """Show the whole new text, with the lines that were added and removed marked."""
    old, new, lines = before.splitlines(), after.splitlines(), []
    for change, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if change == "equal":
            lines += [f'<span style="{_LINE}">{_text(line)}</span>' for line in new[new_from:new_to]]
            continue
        removed = f"{_LINE}background:#e5534b30;text-decoration:line-through"
        lines += [f'<del style="{removed}">{_text(line)}</del>' for line in old[old_from:old_to]]
        lines += [f'<ins style="{_LINE}background:#2da44e30">{_text(line)}</ins>' for line in new[new_from:new_to]]
    return "".join(lines)


def _text(text: str) -> str:
    return escape(printable(text))
