import pytest
import torch

from tabpfn_ext.backbone.classes import ClassSlots, passes_needed


@pytest.mark.parametrize("classes", [2, 10, 11, 19, 100])
def test_a_perfect_backbone_gives_back_the_true_probabilities(classes):
    generator = torch.Generator().manual_seed(classes)
    present = torch.randperm(classes + 3, generator=generator)[None] < classes
    truth = torch.rand(present.shape, generator=generator, dtype=torch.float64) * present
    truth /= truth.sum()
    order = torch.randperm(classes + 3, generator=generator)
    total = 0
    for slots in ClassSlots.assign(present, order, passes_needed(classes, 10)):
        used = slots.slot[present].unique()
        assert used.tolist() == list(range(len(used)))
        mass = torch.zeros(1, 10, dtype=torch.float64).scatter_add(1, slots.slot, truth)
        logits = mass.log().where(mass > 0, 99)  # unused outputs must be ignored
        total = total + slots.probabilities(logits[:, None])[:, 0]
    torch.testing.assert_close(total, truth)
