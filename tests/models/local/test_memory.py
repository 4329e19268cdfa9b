import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

from tests.models.local.harness import ask, request, route
from tests.tiny_model import build_tiny_model
from tuner.core.config.weights import WeightsSettings
from tuner.core.errors import TunerError
from tuner.models.local import memory
from tuner.models.local.backend import LocalBackend
from tuner.models.training.forecast import forecast_memory


class Largest(TorchDispatchMode):
    """Notes the size of the largest tensor that is made."""

    size = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.untyped_storage().nbytes())
        return result


def test_memory_grows_in_line_with_the_prompt(tmp_path):
    backend, sizes = LocalBackend(route(build_tiny_model(tmp_path, max_position_embeddings=4096))), []
    for words in (750, 1500):
        with Largest() as largest:
            ask(backend, [request(f"{word} " * words, max_tokens=2) for word in ("cat", "dog")])
        sizes.append(largest.size)
    assert sizes[1] < 2.3 * sizes[0]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """The config of a model with 6.7 billion weights, and no weights."""
    folder = tmp_path_factory.mktemp("large")
    transformers.LlamaConfig().save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("free", "dtype", "kind", "said"),
    [
        (80e9, "bfloat16", "notice", "GB, and 80.0 GB are free on cpu, so it should fit"),
        (16e9, "bfloat16", "notice", "with gradient checkpointing"),
        (12e9, "bfloat16", "warning", "Set `dtype: nf4`"),
        (12e9, "nf4", "notice", "should fit"),
        (2e9, "nf4", "warning", "unlikely to fit. Use a smaller model."),
    ],
)
def test_the_forecast_says_whether_a_training_fits_and_what_to_change(large, monkeypatch, free, dtype, kind, said):
    monkeypatch.setattr(memory, "free_bytes", lambda placement: free)
    event = forecast_memory(route(large, dtype=dtype), prompt=1000, reply=10, settings=WeightsSettings())
    assert (event.kind, said in event.text) == (kind, True), event.text


def test_a_model_that_does_not_fit_on_mps_is_a_message(tmp_path, monkeypatch):
    def full(*_, **__):
        raise RuntimeError("MPS backend out of memory (MPS allocated: 17.9 GiB, max allowed: 18.1 GiB).")

    backend = LocalBackend(route(build_tiny_model(tmp_path)))
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", full)
    with pytest.raises(TunerError, match=r"ran out of memory.*`dtype: nf4`"):
        ask(backend, [request("a cat")])
