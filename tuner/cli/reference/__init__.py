"""Generates the manual's reference pages from the code: the commands, the settings and the Python API."""

from tuner.cli.reference.api import api_page
from tuner.cli.reference.commands import commands_page
from tuner.cli.reference.settings import settings_page

REGENERATE = "python -m tuner.cli.reference docs"
PAGES = {"commands.md": commands_page, "settings.md": settings_page, "api.md": api_page}
