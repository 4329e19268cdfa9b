"""Says before a run whether its model will fit in memory, and what to change if not."""

from tuner.core.config.models import Route
from tuner.core.config.weights import WeightsSettings
from tuner.core.events import Event
from tuner.models.local.backend import LocalBackend
from tuner.models.local.hardware import ROUNDINGS
from tuner.models.local.source import locate


def forecast_memory(route: Route, prompt: int, reply: int, settings: WeightsSettings | None) -> Event:
    """Return a notice if the longest case fits, or else a warning. `settings` are given if the run will train."""
    backend = LocalBackend(route)
    from tuner.models.local.base import is_loaded
    from tuner.models.local.memory import Footprint, footprint, free_bytes
    from tuner.models.training.packing import ROOM

    def needs(size: Footprint, *, recompute: bool = True) -> float:
        if settings is None:
            return size.generating(prompt + reply)
        tokens = min(prompt + reply, settings.max_length) + ROOM
        learnt = min(reply * settings.batch_size, reply + ROOM)
        return size.training(tokens, learnt, settings.rank, recompute=recompute or settings.gradient_checkpointing)

    source, placement = locate(route.model.name, route.model.revision, weights=False), backend.placement
    size = footprint(source, placement)
    free = free_bytes(placement) + (size.weights if is_loaded(source, placement) else 0)
    recompute = needs(size, recompute=False) > free
    wanted = needs(size, recompute=recompute)
    said = (
        f"{'Training' if settings else 'Running'} {source.name} takes about {wanted / 1e9:.1f} GB"
        f"{' with gradient checkpointing' if settings and recompute else ''}, "
        f"and {free / 1e9:.1f} GB are free on {placement.device}"
    )
    if wanted <= free:
        return Event("notice", f"{said}, so it should fit.")
    fitting = (name for name in ROUNDINGS if needs(size.rounded(name)) <= free)
    changes = [f"set `dtype: {name}` on its provider" for name in fitting if name != size.rounding][-1:]
    if placement.device.startswith("cuda") and not placement.spreading:
        changes.append("spread it with `device_map: auto`")
    if size.weights < free:
        changes.append("shorten the prompts" + (" or lower `weights.max_length`" if settings else ""))
    advice = ", or ".join([*changes, "use a smaller model"])
    return Event("warning", f"{said}, so it is unlikely to fit. {advice[0].upper()}{advice[1:]}.")
