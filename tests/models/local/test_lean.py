import pytest
import torch

from tuner.models.local.lean import LeanLora, lean
from tuner.models.local.lora import build_lora


def layers(backend, **config):
    config = {"r": 4, "lora_alpha": 12, "target_modules": ["up_proj"], "init_lora_weights": False} | config
    return list(build_lora(backend.base.model, config).layers.values())


@pytest.mark.parametrize("config", [{}, {"use_rslora": True}])
def test_the_lean_layer_gives_the_output_and_the_gradients_of_pefts(backend, config):
    plain = layers(backend, **config)[0]
    generator = torch.Generator().manual_seed(0)
    rows, pull = (torch.randn(2, 5, size, generator=generator) for size in (plain.in_features, plain.out_features))
    inputs = [tensor.requires_grad_() for tensor in (rows, *plain.lora_A.parameters(), *plain.lora_B.parameters())]
    assert isinstance(lean(plain), LeanLora) and lean(plain).weight is plain.weight
    ours, theirs = lean(plain)(rows), plain(rows)
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(output, inputs, pull) for output in (ours, theirs))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
    with torch.no_grad():
        assert torch.equal(lean(plain)(rows), ours)


@pytest.mark.parametrize("config", [{"use_dora": True}, {"target_modules": ["embed_tokens"]}])
def test_other_kinds_of_layer_stay_pefts(backend, config):
    assert all(lean(layer) is layer for layer in layers(backend, **config))
