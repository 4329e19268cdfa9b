"""`prove`: makes the proof of a continuous run as it stands, whether it is running or paused."""

from tuner.core.errors import InputError, TunerError
from tuner.evaluation.proof import Proof
from tuner.loop.continuous import asker_lock, proof_request
from tuner.loop.engine import Engine
from tuner.loop.proving import prove_run
from tuner.loop.runs import Run
from tuner.loop.train_queue import TrainQueue
from tuner.loop.workspace import Workspace
from tuner.storage import durable
from tuner.storage.locks import locked

_POLL = 0.1


def prove(workspace: Workspace, engine: Engine) -> Proof:
    """Ask the live run for a proof, or make one here if the run is paused."""
    _continuous_run(workspace)
    if workspace.running and _is_answered(workspace):
        if (proof := _continuous_run(workspace).proof) is None:
            raise TunerError("The run could not finish the proof.", "See the output of `tuner start` for the reason.")
        return Proof.model_validate(proof)
    with workspace.writing(), workspace.stop.watching(workspace.layout.stop):
        engine.target.check(workspace.versions.working(engine.roots))
        run = _continuous_run(workspace)
        pools = TrainQueue(engine, run, workspace.runs, workspace.rounds).pools
        return prove_run(engine, run, workspace.runs, pools, workspace.versions.snapshot(engine.roots))


def _is_answered(workspace: Workspace) -> bool:
    """Ask the run, and wait. It may stop before it answers."""
    request = proof_request(workspace.layout)
    with locked(asker_lock(workspace.layout), wait=1, busy="Another `tuner prove` is waiting for the run."):
        try:
            durable.write_atomic(request, b"")
            while request.exists() and workspace.running:
                workspace.stop.sleep(_POLL)
            return not request.exists()
        finally:
            request.unlink(missing_ok=True)


def _continuous_run(workspace: Workspace) -> Run:
    run = workspace.runs.latest()
    if run is None or run.ended or not run.continuous:
        raise InputError(
            "`tuner prove` needs a continuous run, and there is none. Other runs end with a proof of their own.",
            "Start one with `tuner start --continuous`, or use `tuner compare A B --split test`.",
        )
    return run
