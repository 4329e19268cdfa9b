import re
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt

from tuner.cli.main import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BESIDE = [ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    targets = (child.attrs.get("href") or child.attrs.get("src") for child in inline)
    parts = (urlsplit(target) for target in targets if target)
    return [((page.parent / unquote(p.path)).resolve() if p.path else page, p.fragment) for p in parts if not p.scheme]


def anchors(page):
    """As GitHub makes them: a heading that comes again gets a number."""
    found, seen = set(), Counter()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            slug = re.sub(r"[^\w -]", "", "".join(child.content for child in heading.children).lower()).replace(
                " ", "-"
            )
            found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return found


def broken(page):
    return [(file, at) for file, at in links(page) if not file.exists() or (at and at not in anchors(file))]


def test_every_link_and_anchor_resolves():
    assert {str(page): lost for page in (*PAGES, *BESIDE) if (lost := broken(page))} == {}


def test_every_page_can_be_reached_from_the_readme():
    reached = [PAGES[0].resolve()]
    for page in reached:
        reached += [file for file in {file for file, _ in links(page)} if file in PAGES and file not in reached]
    assert set(PAGES) - set(reached) == set()


def test_a_missing_file_picture_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `gate`, again\n[a](#the-gate-again) [b](#gate) [c](gone.md) ![d](gone.png) `[e](code.md)`")
    assert [(file.name, at) for file, at in broken(page)] == [("page.md", "gate"), ("gone.md", ""), ("gone.png", "")]


def test_the_files_that_the_contributors_guide_names_exist():
    named = re.findall(r"`([\w/]+/\w+\.py)`", (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8"))
    assert (
        named and [name for name in named if not (ROOT / name).exists() and not (ROOT / "tuner" / name).exists()] == []
    )


def test_the_manual_stays_short_enough_to_finish():
    counted = [page for page in PAGES if page.name not in ("commands.md", "api.md")]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in counted) <= 25_000


def command_lines(page):
    """What follows `tuner` wherever it begins a command, in a block of code or in inline code."""
    every = (each for token in tokens(page) for each in (token, *(token.children or ())))
    code = (
        token.content.replace("\\\n", " ") for token in every if token.type in ("fence", "code_block", "code_inline")
    )
    start = r"(?:^ *|[$|&;] |run: |uvx |run |bin/|-m |`)"
    return [line for text in code for line in re.findall(rf"{start}tuner ([^\n`|&;#]+)", text, re.MULTILINE)]


def unknown_words(line):
    """The commands and flags in a command line that tuner does not have. A word in capitals stands for any."""
    command, words = cli, iter(re.sub(r"\"[^\"]*\"|'[^']*'", "TEXT", line).split())
    for word in words:
        if word.startswith("-") and word != "-":
            options = {name: param for param in command.params for name in (*param.opts, *param.secondary_opts)}
            if (option := options.get(word.partition("=")[0])) is None and word not in ("--help", "-h"):
                yield word
            elif option and not option.is_flag and "=" not in word:
                next(words, None)
        elif isinstance(command, click.Group):
            if word not in command.commands:
                yield from re.findall(r"^[a-z-]+$", word)  # Not a quoted error, such as "tuner can't …".
                return
            command = command.commands[word]


def test_every_command_line_names_real_commands_and_flags():
    pages = [page for page in (*PAGES, *BESIDE) if page.name != "commands.md"]  # See test_help.py.
    lines = [(page.name, line) for page in pages for line in command_lines(page)]
    assert len(lines) > 100
    assert [(name, line, wrong) for name, line in lines if (wrong := list(unknown_words(line)))] == []


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("Run `tuner strat`.", ["strat"]),
        ("```\n$ cd x && tuner -C demo dataset add a.csv \\\n  --inptu 'a --b'\n```", ["--inptu"]),
        ("```yaml\n- run: tuner judge aling\n```", ["aling"]),
        ("`tuner eval --against v01` and `tuner COMMAND --help`", ["--against"]),
    ],
)
def test_a_wrong_command_or_flag_is_noticed(tmp_path, text, wrong):
    (page := tmp_path / "page.md").write_text(text)
    assert [word for line in command_lines(page) for word in unknown_words(line)] == wrong
