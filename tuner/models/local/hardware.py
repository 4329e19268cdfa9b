"""The device and dtype for this machine. They follow from its capabilities, never from a timing, so they repeat."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from tuner.core.config.models import Provider
from tuner.core.errors import InputError, TunerError

ROUNDINGS = ("int8", "nf4")
"""The dtypes that bitsandbytes provides, from the larger to the smaller."""


class DeviceFullError(TunerError):
    """The device ran out of memory. Less work at a time may still fit."""


@dataclass(frozen=True)
class Placement:
    """The device and dtype that a model runs in."""

    device: str
    weights: str
    """The dtype that the model computes in, and that its weights have unless they are rounded."""
    rounding: str = ""
    """`int8` or `nf4`, if bitsandbytes rounds the linear layers."""
    spreading: dict[str, Any] = field(default_factory=dict, hash=False)
    """`device_map` and `max_memory`, for a model on several devices."""

    @property
    def dtype(self) -> str:
        return f"{self.rounding} with {self.weights}" if self.rounding else self.weights


def choose_placement(provider: Provider) -> Placement:
    device = _best_device() if provider.device == "auto" else _checked(provider.device)
    rounding = provider.dtype if provider.dtype in ROUNDINGS else ""
    if rounding and find_spec("bitsandbytes") is None:
        hint = "Install tuner's `local` extra again, or run `pip install bitsandbytes`."
        raise InputError(f"`dtype: {rounding}` needs bitsandbytes, which is not installed.", hint)
    limits = {int(name) if str(name).isdigit() else name: most for name, most in provider.max_memory.items()}
    spreading = {"device_map": provider.device_map, "max_memory": limits or None} if provider.device_map else {}
    weights = _best_dtype(device) if rounding or provider.dtype == "auto" else provider.dtype
    return Placement(device, weights, rounding, spreading)


def _best_device() -> str:
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _checked(device: str) -> str:
    if device == "cpu":
        return device
    import torch

    present = ["cpu"]
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        present.append("mps")
    if device not in present:
        raise InputError(f"This machine has no device '{device}'.", f"Set `device:` to auto, {' or '.join(present)}.")
    return device


def _best_dtype(device: str) -> str:
    """Choose bfloat16 only where the hardware has it: emulated, it is many times slower than float32."""
    import torch

    if device == "cpu":
        native = any(torch.cpu.get_capabilities().get(flag) for flag in ("avx512_bf16", "amx_bf16"))
    else:
        native = device.startswith("cuda") and torch.cuda.get_device_capability(device)[0] >= 8
    return "bfloat16" if native else "float32"
