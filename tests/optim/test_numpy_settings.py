"""A setting taken from a NumPy array acts, and is saved, as the Python number of that value."""

import numpy as np
import pytest

import workbench as wb
from workbench.optim import lr_scheduler
from workbench.utils import data

SCHEDULES = {
    "StepLR": lambda i, f: (i(2), f(0.75)),
    "MultiStepLR": lambda i, f: ([i(1), i(3)], f(0.75)),
    "CosineAnnealingWarmRestarts": lambda i, f: (i(2), i(2), f(0.125)),
    "OneCycleLR": lambda i, f: (f(0.75), None, i(2), i(5)),
    "CyclicLR": lambda i, f: (f(0.25), f(0.75), i(3)),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_optimizers_and_schedulers(schedule):
    def states(i, f):
        x = wb.ones(1, requires_grad=True)
        optimizer = wb.optim.Adam([{"params": x, "eps": f(0.5)}], f(0.25), (f(0.5), f(0.75)))
        scheduler = getattr(lr_scheduler, schedule)(optimizer, *SCHEDULES[schedule](i, f))
        for _ in range(4):
            x.sum().backward()
            optimizer.step()
            scheduler.step()
        return repr((x, optimizer.state_dict(), scheduler.state_dict()))

    assert states(np.int64, np.float32) == states(int, float)


def test_loaders_and_distributions():
    two = np.int64(2)
    loader = data.DataLoader(range(5), batch_size=two, drop_last=np.True_)
    assert [each.tolist() for each in loader] == [[0, 1], [2, 3]]
    assert len(list(data.RandomSampler(range(5), np.True_, two))) == 2
    assert list(data.WeightedRandomSampler([0, 1], two)) == [1, 1]
    assert wb.distributions.Multinomial(two, wb.ones(1)).sample().tolist() == [2]
    assert wb.distributions.Bernoulli(np.True_).mean.item() == 1


def test_masked_samples_do_not_become_numbers():
    with pytest.raises(ValueError, match="masked"):
        data.default_collate([np.ones(2), np.ma.masked_array([1.0, 2], [False, True])])
