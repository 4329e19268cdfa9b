"""Gathers all that a report shows, as plain data. It takes no writer's lock and runs none of the project's code."""

from datetime import UTC, datetime
from typing import Any, TypedDict

from tuner.core.keys import Mask
from tuner.evaluation.reading import in_agreement
from tuner.loop.workspace import Workspace
from tuner.project.outdated import Today
from tuner.project.overview.cases import CaseTable, EvidenceCopy, active_cases, case_table
from tuner.project.overview.curves import TrainingCurves, trainings
from tuner.project.overview.lineage import Changes, ShownCandidate, ShownVersion, lineage
from tuner.project.overview.masking import known_keys, report_mask
from tuner.project.overview.names import WITHOUT_EXAMPLES, bare_hashes
from tuner.project.overview.overall import Overall, overall
from tuner.project.overview.scores import SplitScores, score_splits
from tuner.project.overview.sections import Sources, gather_sections
from tuner.project.overview.tries import TryCache
from tuner.project.overview.weave import Weave, weave
from tuner.project.spend import spending
from tuner.project.status import read_status


class Overview(TypedDict):
    """All that the report's page draws."""

    name: str
    at: str
    running: bool
    state: str
    """Of the run, as `status` names it."""
    status: dict[str, Any]
    """As `status --json` gives it."""
    pass_at: float
    proofs: list[dict[str, Any]]
    """Oldest first."""
    overall: Overall | None
    weave: Weave
    versions: list[ShownVersion]
    candidates: list[ShownCandidate]
    scores: dict[str, SplitScores]
    outdated: list[str]
    """The splits whose cases or graders have changed since they were scored."""
    trainings: list[TrainingCurves]
    spending: dict[str, Any]
    cases: CaseTable
    sections: dict[str, Any]
    """What each module of `sections.SECTIONS` gathered."""


class OverviewReader:
    """Reads a project's overview again and again, remembering diffs and tries, which are slow and never change."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._diffs: dict[tuple[str, str], Changes] = {}
        self._tries = TryCache(Mask([]))
        self._bare: dict[str, str] = {}
        self._weave: tuple[list[str], Weave] | None = None
        self._stamp = ""

    def read(self) -> Overview:
        workspace = self._workspace
        # Asked first: if the run ends meanwhile, the page still looks for one more refresh.
        status, run = read_status(workspace), workspace.runs.latest()
        evidence, history = EvidenceCopy(workspace.layout), workspace.versions.history
        mask = report_mask(known_keys(workspace))
        self._forget_if_stale(mask)
        active = active_cases(workspace, None if status.unfinished else status.hash)
        versions, candidates = lineage(workspace, history, evidence, self._diffs, mask)
        labels, decisive = self._labels(versions, candidates), self._decisive(candidates)
        if not self._weave or self._weave[0] != [version.id for version in history.versions]:
            self._weave = [version.id for version in history.versions], weave(workspace, history, mask)
        today = Today(workspace, evidence)
        scores = score_splits(
            evidence, [version.hash for version in history.versions], active, workspace.settings.pass_at
        )
        outdated = list(filter(today.is_outdated, scores))
        # A run that changed nothing, or held nothing out, leaves no proof in the evidence.
        proofs = today.proofs() or (
            [run.proof | {"outdated": run.proof["split"] in outdated}] if run and run.proof else []
        )
        return Overview(
            name=mask(workspace.layout.root.name),
            at=datetime.now(UTC).isoformat(timespec="seconds"),
            running=status.running,
            state=status.state,
            status=mask.all(status.model_dump(mode="json")),
            pass_at=workspace.settings.pass_at,
            proofs=mask.all(list(map(in_agreement, proofs))),
            overall=overall(history, evidence, proofs, outdated),
            weave=self._weave[1],
            versions=versions,
            candidates=candidates,
            scores=mask.all(scores),
            outdated=outdated,
            trainings=mask.all(trainings(workspace.layout, evidence, labels, status.running)),
            spending=mask.all(spending(workspace, ("stage", "model"), None).model_dump()),
            cases=case_table(workspace, history, evidence, active, labels, self._tries, decisive),
            sections=mask.all(gather_sections(Sources(workspace, history, evidence, active))),
        )

    def _labels(self, versions: list[ShownVersion], candidates: list[ShownCandidate]) -> dict[str, str]:
        """Name each system that is a version or a candidate, or is one but for its examples."""
        labels = {c["hash"]: c["name"] for c in candidates} | {v["hash"]: v["name"] for v in reversed(versions)}
        prose = [c["hash"] for c in candidates if c["lever"] == "prose"]
        raced = [*prose, *(version["hash"] for version in reversed(versions))] if prose else []
        bare_hashes(self._workspace, raced, self._bare)
        return {self._bare[hash]: labels[hash] + WITHOUT_EXAMPLES for hash in raced} | labels

    def _decisive(self, candidates: list[ShownCandidate]) -> set[tuple[str, str]]:
        """Return the cases and systems of the tries that the history links to."""
        gated = {(id, c["hash"]) for c in candidates for id in (*c["gained"], *c["lost"])}
        raced = [(id, c["hash"]) for c in candidates for id in (*c["mended"], *c["broke"])]
        raced += [(id, c["hash"]) for c in candidates for reason in c["reasons"] for id in reason["cases"]]
        return {*gated, *raced, *((id, self._bare.get(hash, hash)) for id, hash in raced)}

    def _forget_if_stale(self, mask: Mask) -> None:
        """Empty the caches where they may hold a purged case or a newly known key, or would crowd out newer tries."""
        stamp = self._workspace.cases.stamp()
        if stamp != self._stamp or mask.keys != self._tries.texts.mask.keys:
            self._stamp, self._diffs, self._tries, self._weave = stamp, {}, TryCache(mask), None
        elif self._tries.full:
            self._tries = TryCache(mask)
