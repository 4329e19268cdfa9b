"""Skills: Markdown files whose description an agent always sees, and whose text it loads when it needs it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath

from tuner.core.config.agents import Agent
from tuner.core.config.document import Document
from tuner.core.errors import InputError, suggest
from tuner.core.system import System

FOLDER = "agents/skills"
_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    """Instructions that an agent can load, with the description that it chooses them by."""

    name: str
    description: str
    body: str
    path: str
    files: Mapping[str, str]
    """The other files in its folder: each one's path from that folder, with its path in the system."""


def skill_folder(paths: Collection[str], path: str) -> str | None:
    """Find the folder of the skill that a path lies in, or would: the nearest one that has a SKILL.md in `paths`."""
    folders = {folder for folder, _, name in (each.rpartition("/") for each in paths) if name.lower() == "skill.md"}
    parents = () if ".." in path.split("/") else map(str, PurePosixPath(path).parents)
    return next((parent for parent in parents if parent in folders - {FOLDER}), None)


def skill_files(paths: Collection[str], folder: str) -> list[str]:
    """List what a skill's folder holds beside its SKILL.md: references, scripts, assets and anything else."""
    return sorted(p for p in paths if p.startswith(f"{folder}/") and p[len(folder) :].lower() != "/skill.md")


@lru_cache(maxsize=8)
def read_skills(system: System) -> dict[str, Skill]:
    """Read each `agents/skills/NAME.md` and `agents/skills/NAME/SKILL.md`, by name."""
    skills: dict[str, Skill] = {}
    for path in sorted(filter(_is_skill, system.under(FOLDER))):
        skill = _parse(system, path)
        if (other := skills.setdefault(skill.name, skill)) is not skill:
            raise InputError(f"{other.path} and {path} are both the skill '{skill.name}'.", "Rename one of them.")
    return skills


def skills_of(system: System, agent: Agent) -> dict[str, Skill]:
    if not agent.skills:
        return {}
    skills = read_skills(system)
    if agent.skills == "all":
        return skills
    for name in agent.skills:
        if name not in skills:
            raise InputError(f"There is no skill '{name}' under {FOLDER}/.", suggest(name, skills))
    return {name: skills[name] for name in agent.skills}


def _is_skill(path: str) -> bool:
    parts = path.removeprefix(FOLDER + "/").lower().split("/")
    return parts[1:] == ["skill.md"] or (len(parts) == 1 and parts[0].endswith(".md") and parts[0] != "readme.md")


def _parse(system: System, path: str) -> Skill:
    found = _FRONT_MATTER.match(text := system.text(path))
    front = Document(path, found[1].encode()).data if found else {}
    if not found or not isinstance(front.get("description"), str) or not front["description"].strip():
        raise InputError(
            f"The skill {path} has no description.",
            "Begin the file with a line `---`, a line `description: when to use it`, and a line `---`.",
        )
    file = PurePosixPath(path)
    name = str(front.get("name") or (file.stem if str(file.parent) == FOLDER else file.parent.name))
    others = [] if str(file.parent) == FOLDER else skill_files(system.files, str(file.parent))
    files = {other.removeprefix(f"{file.parent}/"): other for other in others}
    return Skill(name, " ".join(front["description"].split()), text[found.end() :].strip(), path, files)
