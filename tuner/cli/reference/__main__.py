from pathlib import Path

import click

from tuner.cli.reference import PAGES


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path), required=False)
def write(folder: Path | None) -> None:
    """Write commands.md, settings.md and api.md into FOLDER. Without FOLDER, print commands.md."""
    if folder is None:
        click.echo(PAGES["commands.md"](), nl=False)
        return
    for name, page in PAGES.items():
        (folder / name).write_text(page(), encoding="utf-8", newline="\n")


write()
