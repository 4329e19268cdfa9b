import pytest
import torch

from tuner.core.config.models import Provider
from tuner.core.errors import InputError
from tuner.models.local.hardware import Placement, choose_placement


def pretend(monkeypatch, *, flags=(), cuda=None, mps=False):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(flags, True))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda is not None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({"flags": ["avx2"]}, Placement("cpu", "float32")),
        ({"flags": ["avx2", "avx512_bf16"]}, Placement("cpu", "bfloat16")),
        ({"cuda": (7, 5), "flags": ["avx512_bf16"]}, Placement("cuda", "float32")),
        ({"cuda": (9, 0)}, Placement("cuda", "bfloat16")),
        ({"mps": True}, Placement("mps", "float32")),
    ],
)
def test_device_and_dtype_follow_the_machine(monkeypatch, machine, expected):
    pretend(monkeypatch, **machine)
    assert choose_placement(Provider(type="local")) == expected


def test_a_device_that_is_not_there_is_an_error(monkeypatch):
    pretend(monkeypatch)
    with pytest.raises(InputError, match=r"no device 'cuda'.*cpu"):
        choose_placement(Provider(type="local", device="cuda"))
