import pytest
import torch

from tests.models.local.harness import one_thread
from tuner.models.encoder import head as heads
from tuner.models.encoder.head import decide, fit_head, out_of_fold

__all__ = ["one_thread"]


def blobs(rows, noise, seed):
    """Four overlapping classes, of which the last is rare."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.multinomial(torch.tensor([5.0, 3, 2, 1]), rows, replacement=True, generator=generator)
    vectors = torch.eye(16)[labels] + noise * torch.randn(rows, 16, generator=generator)
    return torch.nn.functional.normalize(vectors), labels[:, None]


@pytest.mark.parametrize("noise", [0.3, 0.6, 2])
def test_confidence_is_about_the_share_of_new_rows_that_are_right(noise):
    (vectors, picks), (new, wanted) = blobs(300, noise, 0), blobs(3000, noise, 1)
    plain = fit_head(vectors, picks, [4])
    head = plain.calibrated(out_of_fold(vectors, picks, [4], range(300)), picks, [4])
    picked, confidence = decide(head(new), [4]), head.confidence(head(new), [4])
    assert confidence.mean().item() == pytest.approx((picked == wanted).float().mean().item(), abs=0.06)
    assert picked.equal(decide(plain(new), [4]))


def test_rows_that_were_all_right_leave_a_tie_in_doubt_and_an_only_option_certain():
    vectors, labels = blobs(60, 0.01, 0)
    picks, sizes = torch.cat([labels, 0 * labels], dim=1), [4, 1]
    head = fit_head(vectors, picks, sizes).calibrated(out_of_fold(vectors, picks, sizes, range(60)), picks, sizes)
    assert 0.9 < head.confidence(head(vectors), sizes).mean() < 0.995
    assert head.confidence(torch.tensor([[3.0, 3, 0, 0, 1]]), sizes).item() <= 0.5


def test_a_large_set_keeps_few_support_rows_and_still_learns_the_rare_class(monkeypatch):
    monkeypatch.setattr(heads, "_MOST_SUPPORT", 40)
    (vectors, picks), (new, wanted) = blobs(600, 0.2, 0), blobs(1000, 0.2, 1)
    head = fit_head(vectors, picks, [4])
    assert len(head.support) == 40
    assert (decide(head(new), [4]) == wanted)[wanted == 3].float().mean() > 0.9
