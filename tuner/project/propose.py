"""`propose`: puts a person's patch, hunks or folder through the same checks and gate as a lever's draft."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tuner.agent.app.blocks import respelt
from tuner.core.case import Case
from tuner.core.errors import InputError
from tuner.core.hunks import HunkError, apply_hunks, parse_hunks
from tuner.core.layout import AGENTS_FILES, SETTINGS_FILES
from tuner.core.patches import parse_patch
from tuner.core.places import file_of, is_place
from tuner.core.protocols import Draft
from tuner.core.system import System
from tuner.core.text import clip, decode, decode_strictly
from tuner.levers.prose.checks import Checks
from tuner.levers.prose.editable import EditableProse, size
from tuner.levers.race import Race, sample_of_passes
from tuner.loop.deciding import Decider
from tuner.loop.engine import Engine
from tuner.loop.pools import select
from tuner.loop.proposing import as_candidates
from tuner.loop.runs import BY_HAND, Run, Selection
from tuner.loop.step import check_drafts
from tuner.loop.train_queue import TrainQueue
from tuner.loop.workspace import Workspace
from tuner.project.show import CandidateStory, candidate_story
from tuner.storage.objects import LARGE
from tuner.systems.bounds import require_unlinked
from tuner.systems.keys import refuse_keys
from tuner.systems.prompts import Prompts
from tuner.systems.secrets import OUTSIDE, SECRET_LINK, left_out
from tuner.systems.tracking import covers, tracked_files

LEVER = "propose"
_LONGEST_PATCH = 4 << 20

Files = dict[str, bytes | None]


def propose(workspace: Workspace, engine: Engine, source: Path, message: str, ids: Sequence[str]) -> CandidateStory:
    """Gate an edit, and keep it if it passes. It belongs to no run; an unfinished one goes on from what it leaves."""
    versions, runs = workspace.versions, workspace.runs
    with workspace.writing(), workspace.stop.watching(workspace.layout.stop):
        engine.target.check(versions.working(engine.roots))
        snapshot = partial(versions.snapshot, engine.roots)
        earlier = runs.by_hand()
        run = Run(number=BY_HAND, first=snapshot().id, seed=engine.settings.seed, step=earlier.step if earlier else [])
        queue, decider = TrainQueue(engine, run, runs, workspace.rounds), Decider(engine, run, runs, snapshot)
        decider.cut_short(queue.pools, "it was interrupted")
        parent = versions.system(snapshot().hash)
        root = workspace.layout.root
        files = _admitted(_read_edit(source, parent, root, engine.roots), parent, root, engine.roots)
        if not files:
            hint = "If your files already have this edit, undo it with `tuner restore`, then propose it."
            raise InputError(f"{source} changes nothing.", hint)
        engine.grading.check([*queue.cases, *queue.pools.dev])
        draft = Draft(parent.changed(files), message or clip(f"edit {', '.join(sorted(files))}", 120))
        aims = select(queue.pools.train, Selection(ids=list(ids))) if ids else None
        (draft,) = check_drafts(engine, parent, [draft], locks=False)
        draft = draft if draft.fault else _check_as_prose(engine, queue, parent, draft, aims)
        (candidate,) = as_candidates(runs, engine.evidence, parent, {LEVER: [draft]})
        run.step = [candidate.number]
        runs.put(run, [candidate])
        while run.step:
            decider.advance(queue.pools)
    return candidate_story(workspace, candidate.number)


def _check_as_prose(
    engine: Engine, queue: TrainQueue, parent: System, draft: Draft, aims: Sequence[Case] | None
) -> Draft:
    """Check an edit for broken templates and copied cases, and race it on train cases."""
    pools = queue.pools
    # A person may have read any case, so none may be copied.
    checks = Checks(EditableProse(parent), [*pools.train, *pools.dev, *pools.test])
    before, after = checks.editable.prose, checks.editable.read(draft.system)
    if fault := checks.template_fault(after) or next(map(str, checks.copies(after)), ""):
        return replace(draft, fault=fault)
    cases = pools.train[: engine.settings.gate.max_cases]
    cases += [case for case in aims or () if case not in cases]
    run = partial(queue.tries, LEVER)
    tries = [(case, last) for case, last in zip(cases, run(parent, cases), strict=True) if not last.failed]
    misses = [case for case, last in tries if not last.passed and case in (aims or cases)]
    if aims is None and (size(after) < size(before) or after == before):
        # It may be meant to save tokens rather than to mend a case, and that is for the gate to weigh.
        return replace(draft, role="trim" if size(after) < size(before) else "main")
    passes = sample_of_passes([case for case, last in tries if last.passed], engine.settings.prose.recheck)
    miss_rate = sum(not last.passed for _, last in tries) / (len(tries) or 1)
    (draft,) = Race(parent, run, misses, passes, miss_rate).rank([draft])
    return replace(draft, cases=draft.mended)


def _read_edit(source: Path, system: System, root: Path, roots: Sequence[str]) -> Files:
    """Return the files that an edit changes, with None for those that it removes. `-` is standard input."""
    prompts = Prompts(root)
    sources = prompts.written_in({place: system.read(place) for place in filter(is_place, system.files)})
    if source.is_dir():
        files = _from_folder(source, system, roots, sources)
    elif str(source) == "-":
        files = _from_text(sys.stdin.buffer.read(_LONGEST_PATCH + 1), "The input", system, roots, sources)
    elif source.exists():
        with source.open("rb") as file:
            files = _from_text(file.read(_LONGEST_PATCH + 1), str(source), system, roots, sources)
    else:
        raise InputError(f"There is no file or folder {source}.", "Give a patch, or a folder with the edited files.")
    for path in sources.keys() & files.keys():
        places, edited = [place for place in system.files if file_of(place) == path], files.pop(path) or b""
        if prompts.surroundings(places, edited) != prompts.surroundings(places, sources[path]):
            raise InputError(
                f"The edit changes more of {path} than the text of its prompts.",
                "Propose only the change to the prompts, and edit the code yourself.",
            )
        files |= {place: prompts.read(place, edited) for place in places}
    return {path: data for path, data in files.items() if data != (system.read(path) if path in system.files else None)}


def _admitted(files: Files, system: System, root: Path, roots: Sequence[str]) -> Files:
    """Return the changes less the files that no version may hold. Refuses a key, and a change to a linked file."""

    def read(path: str, most: int) -> bytes:
        data = files.get(path) or (system.read(path) if path in AGENTS_FILES and path in system.files else b"")
        return data if len(data) <= most else b""

    secret = left_out(root, roots, {*system.files, *files}, read)
    files = {path: data for path, data in files.items() if path not in secret}
    refuse_keys(root, {path: read(path, LARGE) for path in files})
    require_unlinked(root, files, InputError)
    return files


def _from_folder(folder: Path, system: System, roots: Sequence[str], sources: Mapping[str, bytes]) -> Files:
    """Lay a folder's files over the system's. Only a copy of the whole project can also remove some."""
    paths = tracked_files(folder, roots) + [path for path in sources if (folder / path).is_file()]
    linked = {path for path, why in left_out(folder, roots, paths).items() if why in (OUTSIDE, SECRET_LINK)}
    files: Files = {path: (folder / path).read_bytes() for path in paths if path not in linked}
    if not files:
        raise InputError(f"{folder} holds no file of the system.", "Lay it out like the project, as in agents/main.md.")
    whole = any((folder / name).is_file() for name in SETTINGS_FILES) and system.document.name in files
    removable = (path for path in system.files if path not in linked and not is_place(path))
    return (dict.fromkeys(removable) if whole else {}) | files


def _from_text(data: bytes, name: str, system: System, roots: Sequence[str], sources: Mapping[str, bytes]) -> Files:
    """Apply a patch. `sources` are the files that have a prompt inside, which a patch from git names."""

    def read(path: str) -> bytes:
        return sources.get(path) or (system.read(path) if path in system.files else b"")

    roots = [*roots, *sources]
    if len(data) > _LONGEST_PATCH:
        raise InputError(f"{name} is over the limit of 4 MB for a patch.", "Give a folder instead.")
    text, texts = decode_strictly(name, data), dict[str, str | None]()
    for patch in parse_patch(text):
        patch.path = path = _inside(patch.path, system, roots)
        if patch.creates and path in system.files:
            raise InputError(f"The patch creates {path}, which exists.", "Make it from the files as they are now.")
        changed = patch.apply(texts.get(path) or decode(read(path)))
        texts[path] = None if patch.removes else changed
    try:
        hunks = [] if texts else parse_hunks(text)
        paths = [_inside(hunk.path, system, roots, exact=True) for hunk in hunks]
        texts |= apply_hunks({path: decode(read(path)) for path in paths if path in (*system.files, *sources)}, hunks)
    except HunkError as error:
        raise InputError(f"{name} does not apply. {error}") from None
    if not texts:
        raise InputError(f"{name} is not a patch.", "Make one with `git diff`, or give a folder with the edited files.")
    return {path: None if new is None else respelt(read(path), new) for path, new in texts.items()}


def _inside(name: str, system: System, roots: Sequence[str], *, exact: bool = False) -> str:
    """Return a path in the system, without the `b/`, the copy's folder or the repository's that a diff adds."""
    parts = name.split("/")
    tails = ["/".join(parts[n:]) for n in range(1 if exact else len(parts))]
    for path in [*(tail for tail in tails if tail in system.files), *(tail for tail in tails if covers(roots, tail))]:
        return path
    raise InputError(
        f"The patch edits {name.removeprefix('b/')}, which is outside the system.",
        "It may change agents.yaml, agents/, adapters/ and the paths under `track:`.",
    )
