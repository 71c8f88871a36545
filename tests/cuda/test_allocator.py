"""The pool, on a device that has addresses and no memory."""

import random

import pytest

from support.interrupts import interrupt, moments
from workbench.kernels.cuda.memory import SMALL_SEGMENT, Pool

MIB = 1 << 20


class Addresses:
    """It puts each segment right after the last, as a driver may."""

    def __init__(self):
        self.segments, self.end, self.most_reserved, self.mallocs = {}, 1 << 40, 0, 0

    def malloc(self, nbytes):
        self.segments[self.end] = nbytes
        self.end, self.mallocs = self.end + nbytes, self.mallocs + 1
        self.most_reserved = max(self.most_reserved, sum(self.segments.values()))
        return self.end - nbytes

    def free(self, address):
        del self.segments[address]

    def synchronize(self):
        pass

    release_graphs = synchronize


@pytest.fixture
def pool():
    return Pool(Addresses())


def layers(new, length):
    """A transformer's step: each layer keeps some results for the backward pass."""
    kept = []
    for _ in range(6):
        scores = new(64 * length**2)
        kept += [new(64 * length**2), new(16384 * length), new(65536 * length), new(4 * length)]
        del scores
    while kept:
        gradient = new(kept.pop().nbytes)
    return gradient


def longer_sequences(new):
    for length in range(64, 1500, 7):
        layers(new, length)
        yield


def any_lengths(new):
    generator = random.Random(0)
    for _ in range(300):
        layers(new, generator.randrange(64, 1500))
        yield


def growing_cache(new):
    caches = [None] * 24
    for length in range(1, 2000, 5):
        for layer in range(24):
            caches[layer] = new(65536 * length)
        yield


def kept_results(new):
    results = []
    for length in range(64, 1500, 7):
        layers(new, length)
        results += [new(4), new(4096 * length)]
        yield


def one_tensor(new):
    for size in range(20, 3000, 13):
        new(size * MIB)
        yield


@pytest.mark.parametrize(
    "program", [longer_sequences, any_lengths, growing_cache, kept_results, one_tensor]
)
def test_growing_shapes_reserve_little_more_than_they_use(pool, program):
    for _ in program(lambda nbytes: pool.allocator(nbytes)()):
        assert pool.gpu.most_reserved <= 1.5 * pool.peak + 2 * SMALL_SEGMENT


def test_a_loop_settles_and_asks_the_driver_for_nothing(pool):
    def step():
        for length in (300, 1000, 64):
            layers(lambda nbytes: pool.allocator(nbytes)(), length)

    for _ in range(3):
        step()
    mallocs = pool.gpu.mallocs
    for _ in range(10):
        step()
    assert pool.gpu.mallocs == mallocs


def test_a_free_block_is_split_and_merged_again(pool):
    pool.allocator(64 * MIB)()
    parts = [pool.allocator(16 * MIB)() for _ in range(4)]
    del parts
    pool.allocator(64 * MIB)()
    assert pool.gpu.mallocs == 1


def test_any_gap_serves_when_memory_is_short(pool, monkeypatch):
    pool.allocator(64 * MIB)()
    half = pool.allocator(32 * MIB)()
    monkeypatch.setattr(pool.gpu, "malloc", lambda nbytes: None)
    assert pool.allocator(2 * MIB)().address == half.address + 32 * MIB


def test_blocks_never_overlap_and_all_come_back(pool):
    generator, living = random.Random(0), []
    for _ in range(1500):
        if living and generator.random() < 0.48:
            living.pop(generator.randrange(len(living)))
        else:
            living.append(pool.allocator(int(2 ** generator.uniform(0, 26)))())
            start, size = living[-1].address, living[-1].nbytes
            assert start % 256 == 0
            assert any(at <= start <= at + n - size for at, n in pool.gpu.segments.items())
            assert all(
                x.address + x.nbytes <= start or start + size <= x.address for x in living[:-1]
            )
    living.clear()
    pool.release_spare_blocks()
    assert (pool.allocated, pool.reserved, pool.gpu.segments) == (0, 0, {})


def test_an_interrupt_spoils_no_count(pool):
    def allocate():
        pool.allocator(4096)()
        pool.release_spare_blocks()

    allocate()
    for moment in moments(allocate, 1000, "kernels/cuda"):
        interrupt(allocate, moment, "kernels/cuda")
    assert pool.allocated == 0 and pool.reserved == sum(pool.gpu.segments.values())
