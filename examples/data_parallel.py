"""Train a digit classifier on any number of processes. Each way ends with the same weights.

python examples/data_parallel.py
mpiexec -n 2 python examples/data_parallel.py
%px %run examples/data_parallel.py        (in a notebook, on ipyparallel's MPI engines)
"""

import argparse

from sklearn import datasets

import workbench as wb
import workbench.distributed as dist
import workbench.nn.functional as F
from workbench import nn
from workbench.nn.parallel import DistributedDataParallel
from workbench.utils.data import DataLoader, DistributedSampler, TensorDataset

BATCH = 120  # Over all ranks together.


def load_digits():
    """1,440 digits to train on and 357 to test on, the same ones on every rank."""
    pixels, labels = datasets.load_digits(return_X_y=True)
    order = wb.randperm(len(labels), generator=wb.Generator().manual_seed(0))
    images = wb.tensor(pixels, dtype=wb.float32)[order] / 16
    labels = wb.tensor(labels)[order]
    return TensorDataset(images[:1440], labels[:1440]), (images[1440:], labels[1440:])


def train(epochs):
    """The trained network. Every rank returns an equal one."""
    if BATCH % dist.get_world_size():
        raise ValueError(f"{dist.get_world_size()} ranks cannot share {BATCH} samples equally")
    digits, (test_images, test_labels) = load_digits()
    sampler = DistributedSampler(digits)
    loader = DataLoader(digits, BATCH // dist.get_world_size(), sampler=sampler)

    wb.manual_seed(0)
    network = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 10))
    model = DistributedDataParallel(network)
    optimizer = wb.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    for epoch in range(epochs):
        sampler.set_epoch(epoch)
        mean_loss = wb.tensor(0.0)
        for images, labels in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            mean_loss += loss.detach() / len(loader)
        dist.all_reduce(mean_loss, dist.ReduceOp.AVG)
        if dist.get_rank() == 0:
            with wb.no_grad():
                accuracy = (network(test_images).argmax(1) == test_labels).float().mean()
            print(f"epoch {epoch}: loss {mean_loss.item():.2f}, accuracy {accuracy.item():.0%}")
    return network


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--save", metavar="PATH", help="where rank 0 writes the weights")
    options = parser.parse_args()

    dist.init_process_group()
    try:
        network = train(options.epochs)
        if options.save and dist.get_rank() == 0:
            wb.save(network.state_dict(), options.save)
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
