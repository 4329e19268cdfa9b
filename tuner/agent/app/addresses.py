"""A provider's address that an application has in its own files, where the proxy's variables would not replace it."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from io import StringIO
from pathlib import Path

from tuner.agent.app.upstream import exported_origins
from tuner.core.config.programs import App
from tuner.core.places import JAVASCRIPT, PYTHON, SOURCES
from tuner.core.text import decode
from tuner.systems.prompts import project_files, source_files

_VARIABLES = {"openai": "OPENAI_BASE_URL", "anthropic": "ANTHROPIC_BASE_URL"}
_URL = r"https?://[^\s\"'`{}$@?]+"
_CLIENT = re.compile(
    r"(?<!Azure)(?<!AzureChat)(OpenAI|Anthropic)\w*\((?:[^()]|\([^()]*\))*?"
    r"(?:base_url|baseURL|api_base)\s*[=:]\s*((?:[^,()\n]|\([^()]*\))+)"
)
_KEY = re.compile(r"\b(?:api_key|apiKey)\s*[=:]([^,\n]*)")
_FALLBACK = re.compile(rf"\b(OPENAI|ANTHROPIC)_BASE_URL[\"']?\)?\s*(?:,|or|\|\||\?\?)\s*[\"']({_URL})[\"']")
_ENDPOINT = re.compile(rf"[\"']({_URL})/(chat/completions|v1/messages)[\"']")
_IS_SETTINGS = re.compile(r"\.env(?!.*(?:example|sample|template|test))(?:\..*)?").fullmatch
_TESTS = re.compile(r"(?:^|[/._])(?:tests?|spec|examples?)[/._]")


def own_addresses(root: Path) -> dict[str, str]:
    """Find the providers that the application's files name, each under the variable that the proxy reads."""
    code = code_files(root)
    folders = dict.fromkeys([root, *((root / path).parent for path in code)])
    variables = {name: value for folder in folders for name, value in _settings_in(folder)} | dict(os.environ)
    found: dict[str, set[str]] = {name: set() for name in _VARIABLES.values()}
    for text in (decode((root / path).read_bytes()) for path in code):
        for maker, given in _CLIENT.findall(text):
            found[_VARIABLES[maker.lower()]].update(_resolve(given, variables, root))
        for url, path in _ENDPOINT.findall(text):
            found[_VARIABLES["anthropic" if "messages" in path else "openai"]].add(url)
        for maker, url in _FALLBACK.findall(text):
            found[name := _VARIABLES[maker.lower()]].add(variables.get(name) or url)
    # With two addresses for one API, a guess could send one provider's key to the other.
    urls = {name: {url.rstrip("/") for url in urls or {variables.get(name, "")}} for name, urls in found.items()}
    chosen = {name: each.pop() for name, each in urls.items() if len(each) == 1}
    return {name: url for name, url in chosen.items() if url and (found[name] or name not in os.environ)}


def own_key_variable(root: Path, usual: str) -> str:
    """Name the variable whose key the application gives its client, or nothing if that is not plain to see."""
    given = [key for path in code_files(root) for key in _KEY.findall(decode((root / path).read_bytes()))]
    names = {name for key in given for name in re.findall(r"\w*(?:KEY|TOKEN)\w*", key) if name in os.environ}
    return names.pop() if len(names) == 1 else usual if not given and usual in os.environ else ""


def code_files(root: Path) -> list[str]:
    """List the application's Python and JavaScript files, without its tests and examples."""
    return [path for path in project_files(root) if path.endswith((*PYTHON, *JAVASCRIPT)) and not _TESTS.search(path)]


def _settings_in(folder: Path) -> Iterator[tuple[str, str]]:
    from dotenv import dotenv_values

    for file in sorted(folder.glob(".env*")):
        if _IS_SETTINGS(file.name) and file.is_file():
            values = dotenv_values(stream=StringIO(decode(file.read_bytes())))
            yield from ((name, value) for name, value in values.items() if value)


def _resolve(expression: str, variables: Mapping[str, str], root: Path) -> list[str]:
    """Work out an address that is given as a variable of the environment, a string, or the name of either."""
    names = re.findall(r"\w+", re.sub(_URL, "", expression))
    values = [variables.get(name) or variables.get(name.upper(), "") for name in names]
    if urls := [*filter(re.compile(_URL).fullmatch, values), *re.findall(f"[\"'`]({_URL})[\"'`]", expression)]:
        return urls[:1]
    constants = (
        literal.text.strip()
        for path, source in source_files(root)
        for name, literal in source.literals.items()
        if names and names[-1] in name.split(".") and not _TESTS.search(path)
    )
    return list(filter(re.compile(_URL).fullmatch, constants))


def redirect_files(folder: Path, paths: Iterable[str], app: App, proxy: Mapping[str, str]) -> None:
    """In a copy of the application, put the proxy's addresses, which `proxy` has by family, in place of the providers'.

    A `.env` file may be loaded over the environment. Source and config change only for an address under `app.env`.
    """
    own, exported = _declared(app, proxy), {url: proxy[family] for family, url in exported_origins(app).items()}
    for path in paths:
        addresses = exported if Path(path).name.startswith(".env") else own if path.endswith(SOURCES) else {}
        if addresses and (file := folder / path).is_file():
            data = new = file.read_bytes()
            for url, stand_in in addresses.items():
                whole = rf"([\"'`]|[=:] *){re.escape(url)}(?=/?[\"'`\s]|/?\Z|/chat/completions|/v1/messages)"
                new = re.sub(whole.encode(), rf"\g<1>{stand_in}".encode(), new)
            if new != data:
                file.chmod(file.stat().st_mode | stat.S_IWUSR)
                file.write_bytes(new)


def redirect_variables(env: Mapping[str, str], app: App, proxy: Mapping[str, str]) -> dict[str, str]:
    """Return the proxy's address for each variable, of whatever name, that holds an address under `app.env`."""
    own = _declared(app, proxy)
    return {name: own[url] for name, value in env.items() if (url := value.strip().rstrip("/")) in own}


def _declared(app: App, proxy: Mapping[str, str]) -> dict[str, str]:
    return {app.env[name].rstrip("/"): proxy[family] for family, name in _VARIABLES.items() if app.env.get(name)}
