"""Commands that import and export cases."""

import codecs
import json
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tuner.cli.app import App, pass_app
from tuner.cli.commands.dataset.shared import CHECK_HELP, SPLIT, filters, parse_checks, vet
from tuner.cli.kinds import FILE
from tuner.core.errors import InputError

if TYPE_CHECKING:
    from tuner.dataset.queries import Filter

_SPLIT_OR_ALL = click.option(
    "--split",
    type=click.Choice([*SPLIT.choices, "all"], case_sensitive=False),
    help="Only this split (default: all, or train for the chat format).",
)
_ONLY_READ = (".xlsx", ".xls", ".parquet", ".tsv", ".yaml", ".yml", ".md", ".gz")


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option("--input", metavar="COL", multiple=True, help="The column of inputs. Repeat it to send more columns.")
@click.option("--expected", metavar="COL", help="The column of answers.")
@click.option("--class", "class_", metavar="COL", help="The column of classes.")
@click.option("--id", metavar="COL", help="The column of ids.")
@click.option("--group", metavar="COL", help="Keep cases with the same value in this column in the same split.")
@click.option("--rubric", metavar="COL", help="The column of rubric lines.")
@click.option("--image", metavar="COL", help="The column of image paths or URLs.")
@click.option("--calls", metavar="COL", help="The column of expected tool calls.")
@click.option(
    "--feedback",
    metavar="COL",
    help="The column that rates logged replies. A reply that was rated down isn't used as an answer.",
)
@click.option("--var", metavar="COL", multiple=True, help="Use this column only as a prompt variable.")
@click.option("--split", type=SPLIT, help="Put every case in this split.")
@click.option("--split-by", metavar="COL", help="Hold out the newest cases, by this column of dates.")
@click.option("--check", "checks", metavar="CHECK", multiple=True, help=CHECK_HELP)
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Add this tag to every case.")
@click.option("--id-prefix", metavar="TEXT", help="Put this before the file's own ids.")
@click.option("--sheet", metavar="NAME", help="Which sheet of the workbook to read.")
@click.option("--encoding", metavar="NAME", help="The file's encoding, if it isn't UTF-8, UTF-16 or Windows-1252.")
@click.option("--mask", is_flag=True, help="Replace names, addresses and other personal data with placeholders.")
@click.option("--overwrite", is_flag=True, help="Let the file overwrite corrections that you made in tuner.")
@click.option("--prune", is_flag=True, help="Retire the cases that the file no longer has.")
@click.option("--dry-run", is_flag=True, help="Show what would be imported, without changing anything.")
@pass_app
def add(app: App, paths: tuple[Path, ...], checks: tuple[str, ...], **options: Any) -> None:
    """Import cases from files or exported traces.

    It reads CSV, TSV, JSON, JSONL, YAML, xlsx, Parquet and Markdown files, and recognizes common column names. For COL,
    give a column's name, a.b for a nested field, or '' for none. tuner remembers these flags for the next time you
    import the file.

    It also reads traces from OpenTelemetry, Langfuse, LangSmith, MLflow and coding agents, as files or a folder. A
    logged reply is kept with its case, but it becomes the expected answer only if a person approved it.

    \b
    Examples:
      tuner dataset add tickets.csv
      tuner dataset add tickets.csv --input Message --expected Queue --dry-run
      tuner dataset add held-out.jsonl --split test
      tuner dataset add traces/ --mask
    """
    from tuner.dataset.importing import import_files
    from tuner.dataset.queries import split_sizes
    from tuner.report import dataset as views

    store = app.project.dataset
    result = import_files(store, paths, checks=parse_checks(checks), vet=vet, **options)
    app.show(result, lambda out, result: views.imported(out, result, split_sizes(store)))


@click.command()
@click.option(
    "--format",
    type=click.Choice(["jsonl", "csv", "chat"]),
    help="The format (default: csv for a .csv file, or else jsonl). chat is OpenAI's fine-tuning format.",
)
@click.option("--out", type=FILE, help="Write to this file instead of stdout.")
@partial(filters, split=_SPLIT_OR_ALL)
@pass_app
def export(app: App, wanted: "Filter", format: str | None, out: Path | None) -> None:
    """Export cases as JSONL, CSV or fine-tuning chats.

    \b
    Examples:
      tuner dataset export --out cases.csv
      tuner dataset export --format chat > train.jsonl
    """
    from tuner.core.text import count
    from tuner.dataset import exporting
    from tuner.dataset.queries import for_training, select
    from tuner.storage import durable

    store = app.project.dataset
    if out:
        _require_writable(out, store.files.folder)
    format = format or ("csv" if out and out.suffix.lower() == ".csv" else "jsonl")
    chosen = for_training if format == "chat" and wanted.split in (None, "train") else select
    if format == "chat":
        if wanted.split is None:
            app.err.line("Train cases only, so that dev and test stay held out. `--split all` writes every case.")
        for warning in exporting.chat_warnings(chosen(store, wanted)):
            app.err.line((warning, "yellow"))
    lines = exporting.FORMATS[format](chosen(store, wanted))
    if out:
        with durable.replacing(out.resolve()) as file:
            # Without the mark, Excel takes the text for Windows-1252.
            file.write(codecs.BOM_UTF8 if format == "csv" else b"")
            written = sum(bool(file.write(line)) for line in lines) - (format == "csv")
        app.show(
            {"cases": written, "out": str(out)}, lambda to, _: to.line(f"Wrote {count(written, 'case')} to {out}.")
        )
    elif app.as_json:
        app.show(b"".join(lines).decode() if format == "csv" else list(map(json.loads, lines)), lambda to, _: None)
    elif sys.stdout.isatty():
        for line in lines:
            app.out.line(line.decode().rstrip("\r\n"))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(lines)


def _require_writable(out: Path, store: Path) -> None:
    if out.resolve().parent == store.resolve():
        raise InputError("dataset/ holds the store's own files.", "Export to another folder.")
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is not a file.", "Name a file, or leave out --out to write to stdout.")
    if out.suffix.lower() in _ONLY_READ:
        raise InputError(
            f"tuner does not write {out.suffix} files.", "Name a .jsonl file, or a .csv for a spreadsheet."
        )


COMMANDS = [add, export]
