"""PyTorch's objects, handed to our layers, optimizers and loaders, raise and say who made them."""

import pytest
import torch

import workbench as wb
from workbench import distributions, nn, optim
from workbench.utils.data import DataLoader, random_split

THEIRS, OURS, LAYER = torch.ones(2, 2), wb.ones(2, 2), torch.nn.Linear(2, 2)


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter([1])


def stepped():
    optimizer = torch.optim.Adam(LAYER.parameters())
    LAYER(THEIRS).sum().backward()
    optimizer.step()
    return optimizer


@pytest.mark.parametrize(
    "use",
    [
        lambda: setattr(nn.Module(), "backbone", LAYER),
        lambda: setattr(nn.Module(), "weight", LAYER.weight),
        lambda: setattr(nn.Linear(2, 2), "weight", THEIRS),
        lambda: nn.Module().register_buffer("a", THEIRS),
        lambda: nn.Module().set_submodule("a", LAYER),
        lambda: nn.Sequential(LAYER),
        lambda: nn.Sequential() + torch.nn.Sequential(),
        lambda: nn.ModuleList().append(LAYER),
        lambda: nn.ModuleDict({"a": LAYER}),
        lambda: nn.ParameterList(LAYER.parameters()),
        lambda: nn.ParameterDict({"a": THEIRS}),
        lambda: nn.Parameter(THEIRS),
        lambda: nn.Linear(2, 2, dtype=torch.float64),
        lambda: nn.CrossEntropyLoss(THEIRS[0]),
        lambda: nn.Linear(2, 2).load_state_dict(LAYER.state_dict()),
        lambda: nn.LazyLinear(2).load_state_dict(LAYER.state_dict()),
        lambda: nn.Linear(2, 2).load_state_dict(LAYER),
        lambda: nn.Sequential(nn.Linear(2, 2))(THEIRS),
        lambda: nn.Flatten()(THEIRS),
        lambda: nn.Unflatten(1, (2, 1))(THEIRS),
        lambda: nn.MSELoss()(OURS, target=THEIRS),
        lambda: nn.utils.clip_grad_norm_(LAYER.parameters(), 1),
        lambda: nn.utils.weight_norm(LAYER),
        lambda: nn.utils.parameters_to_vector(LAYER.parameters()),
        lambda: nn.utils.rnn.pad_sequence([THEIRS]),
        lambda: optim.SGD(LAYER.parameters()),
        lambda: optim.SGD(LAYER.weight),
        lambda: optim.SGD(OURS, lr=THEIRS[0, 0]),
        lambda: optim.Adam(nn.Linear(2, 2).parameters()).load_state_dict(stepped().state_dict()),
        lambda: optim.lr_scheduler.StepLR(stepped(), 1),
        lambda: list(DataLoader(torch.utils.data.TensorDataset(THEIRS))),
        lambda: list(DataLoader([THEIRS], batch_size=None)),
        lambda: DataLoader(Stream()),
        lambda: DataLoader([OURS], generator=torch.Generator()),
        lambda: random_split([1, 2], [1, 1], torch.Generator()),
        lambda: distributions.Normal(THEIRS, 1),
        lambda: distributions.Normal(OURS, 1).log_prob(THEIRS),
        lambda: distributions.MultivariateNormal(THEIRS[0], wb.eye(2)),
        lambda: distributions.Independent(torch.distributions.Normal(THEIRS, 1), 1),
    ],
)
def test_it_is_refused(use):
    with pytest.raises(TypeError, match="made by PyTorch"):
        use()


@pytest.mark.parametrize("name", [name for name in nn.init.__all__ if name.endswith("_")])
def test_their_weight_is_not_initialised(name):
    weight = torch.ones(2, 2, 2) if name == "dirac_" else torch.ones(2, 2)
    with pytest.raises(TypeError, match="made by PyTorch"):
        getattr(nn.init, name)(weight, *[0.5] * (name in ("constant_", "sparse_")))


def test_their_data_set_of_plain_numbers_loads():
    (batch,) = DataLoader(torch.utils.data.Subset([5, 6, 7], [2, 0]), batch_size=2)
    assert batch.tolist() == [7, 5]
