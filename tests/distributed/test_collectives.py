"""Each collective, on real ranks. Every rank can work out what all the others hold."""

import contextlib
from datetime import timedelta
from unittest import mock

import numpy as np
import pytest

import workbench as wb
import workbench.distributed as dist
from support.ranks import Job
from workbench.distributed import ReduceOp, process_group
from workbench.testing import assert_close

job = Job(__file__)
INTEGERS = [wb.uint8, wb.int8, wb.int16, wb.int32, wb.int64]
FLOATS = [wb.float16, wb.bfloat16, wb.float32, wb.float64]
COMPLEX = [wb.complex64, wb.complex128]


def place():
    return dist.get_rank(), dist.get_world_size()


def sample(rank, dtype):
    values = np.array([[1, 2, 0], [3, 5, 0]]) + np.array([[1, 0, 1], [-1, 1, 0]]) * rank
    values = values * (1 + 1j) if dtype.is_complex else values
    return values.astype(dtype.numpy)


def tensor_of(array):
    return wb.from_numpy(array.copy())


@job.case
def ranks_form_one_world():
    from mpi4py import MPI

    assert place() == (MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size)
    assert dist.is_available() and dist.is_initialized() and dist.get_backend() == "mpi"
    assert dist.get_node_local_rank() == dist.get_rank(dist.group.WORLD)
    with pytest.raises(ValueError, match="twice"):
        dist.init_process_group()


@job.case
def every_op_on_every_dtype():
    rank, size = place()
    ordered = [wb.bool, *INTEGERS, *FLOATS]
    for op, combine, dtypes in [
        (ReduceOp.SUM, np.add, ordered + COMPLEX),
        (ReduceOp.PRODUCT, np.multiply, ordered),
        (ReduceOp.MIN, np.minimum, ordered),
        (ReduceOp.MAX, np.maximum, ordered),
        (ReduceOp.BAND, np.bitwise_and, [wb.bool, *INTEGERS]),
        (ReduceOp.BOR, np.bitwise_or, [wb.bool, *INTEGERS]),
        (ReduceOp.BXOR, np.bitwise_xor, [wb.bool, *INTEGERS]),
    ]:
        for dtype in dtypes:
            x = tensor_of(sample(rank, dtype))
            assert dist.all_reduce(x, op) is None
            expected = sample(0, dtype)
            for other in range(1, size):
                expected = combine(expected, sample(other, dtype))
            assert x.tolist() == expected.tolist(), (op, dtype)


@job.case
def edge_values():
    rank, size = place()
    x = wb.tensor([200 if rank else 100], dtype=wb.uint8)
    dist.all_reduce(x, ReduceOp.MAX)
    assert x.item() == 200
    for op in (ReduceOp.MIN, ReduceOp.MAX):
        x = wb.tensor([wb.nan if index == rank else 1.0 for index in range(size + 1)])
        dist.all_reduce(x, op)
        assert np.isnan(x.numpy()).tolist() == [True] * size + [False]
    x = wb.tensor(60000.0, dtype=wb.float16)
    dist.all_reduce(x, ReduceOp.AVG)
    assert x.item() == 60000
    for type in (wb.bfloat16, wb.float32):
        x = wb.tensor(2.0**127, dtype=type)
        dist.all_reduce(x, ReduceOp.AVG)
        assert x.item() == 2.0**127
    x = wb.tensor(2**60 + rank)
    dist.all_reduce(x)
    assert x.item() == size * 2**60 + sum(range(size))


@job.case
def layouts_may_differ_and_neighbours_are_untouched():
    rank, size = place()
    whole = wb.ones(4, 3)
    x = whole[::2] if rank else wb.ones(3, 2).T
    dist.all_reduce(x)
    assert x.tolist() == [[size] * 3] * 2 and whole[1::2].tolist() == [[1] * 3] * 2
    for shape in [(), (0, 3)]:
        x = wb.full(shape, float(rank))
        dist.broadcast(x, size - 1)
        dist.all_reduce(x, ReduceOp.MAX)
        assert wb.equal(x, wb.full(shape, size - 1.0))


@job.case
def a_large_tensor_travels_in_pieces():
    rank, size = place()
    with mock.patch.object(process_group, "BYTES_PER_PIECE", 300_000):
        x = wb.from_numpy(np.arange(200_001.0) * (rank + 1))
        dist.all_reduce(x)
        assert np.array_equal(x.numpy(), np.arange(200_001.0) * sum(range(size + 1)))
        x = wb.from_numpy(np.arange(200_001.0) + rank)
        dist.broadcast(x, 1)
        assert np.array_equal(x.numpy(), np.arange(200_001.0) + 1)


@job.case
def broadcast_reduce_and_gather():
    rank, size = place()
    for dtype in (wb.bool, wb.bfloat16, wb.complex64):
        x = tensor_of(sample(rank, dtype))
        assert dist.broadcast(x, src=1, async_op=True).wait()
        assert x.tolist() == sample(1, dtype).tolist()
    x = wb.ones(2)
    dist.reduce(x, dst=1)
    assert x.tolist() == [size if rank == 1 else 1] * 2
    parts = [wb.empty(index, 2) for index in range(size)]
    dist.all_gather(parts, wb.full((rank, 2), float(rank)))
    assert [part.tolist() for part in parts] == [[[r, r]] * r for r in range(size)]
    assert dist.barrier(async_op=True).is_completed()


@job.case
def objects():
    rank, size = place()
    found = [None] * size
    dist.all_gather_object(found, {"text": "é" * 50_000 * rank, "tensor": wb.tensor(rank)})
    assert [(len(x["text"]), x["tensor"].item()) for x in found] == [
        (50_000 * r, r) for r in range(size)
    ]
    values = [rank, None]
    dist.broadcast_object_list(values, src=1)
    assert values == [1, None]


@job.case
def autograd_notices_the_write():
    weight = wb.ones(2, requires_grad=True)
    loss = (weight * weight).sum()
    dist.all_reduce(weight)
    assert weight.is_leaf and weight.tolist() == [dist.get_world_size()] * 2
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


@job.case
def names_are_kept():
    x = wb.ones(2, 2, names=("a", "b"))
    dist.all_reduce(x)
    assert x.names == ("a", "b")
    with pytest.raises(RuntimeError, match=r"a=2, b=2.*b=2, a=2"):
        dist.all_reduce(x.t() if dist.get_rank() else x)


@job.case
def calls_that_do_not_match_raise_everywhere_and_spoil_nothing():
    rank, size = place()
    x = wb.ones(2)
    for call, message in [
        (lambda: dist.all_reduce(wb.ones(2 + rank)), r"float32\[2\].*rank 1.*float32\[3\]"),
        (lambda: dist.all_reduce(x.int() if rank else x), "float32.*int32"),
        (lambda: dist.all_reduce(x, ReduceOp.MAX if rank else ReduceOp.SUM), "SUM.*MAX"),
        (lambda: dist.broadcast(x, rank), "src=0.*src=1"),
        (lambda: dist.barrier() if rank else dist.all_reduce(x), "all_reduce.*barrier"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            call()
    dist.all_reduce(x)
    assert_close(x, wb.full((2,), float(size)))


@job.case
def a_timeout_leaves_the_ranks_in_step():
    from mpi4py import MPI

    if dist.get_rank() == 0:
        for _ in range(5):
            with pytest.raises(RuntimeError, match="timed out"):
                dist.barrier(timeout=timedelta(milliseconds=5))
    MPI.COMM_WORLD.Barrier()
    x = wb.ones(1)
    dist.all_reduce(x)
    assert x.item() == dist.get_world_size()


@job.case
def dropping_out_of_a_transfer_needs_a_new_group():
    from mpi4py import MPI

    with contextlib.suppress(KeyboardInterrupt), dist.group.WORLD.rendezvous("transfer"):
        MPI.COMM_WORLD.Barrier()
        if dist.get_rank() == 0:
            raise KeyboardInterrupt
    with pytest.raises(RuntimeError, match="interrupted.*init_process_group"):
        dist.barrier()
    MPI.COMM_WORLD.Barrier()
    dist.destroy_process_group()
    dist.init_process_group()
    x = wb.ones(1)
    dist.all_reduce(x)
    assert x.item() == dist.get_world_size()


@job.case
def bad_arguments():
    x, size = wb.ones(2), dist.get_world_size()
    for call, error, message in [
        (lambda: dist.all_reduce([1.0]), TypeError, "must be Tensor"),
        (lambda: dist.all_reduce(x, "sum"), TypeError, "ReduceOp"),
        (lambda: dist.all_reduce(x, ReduceOp.BOR), ValueError, "not defined"),
        (lambda: dist.all_reduce(wb.tensor(1), ReduceOp.AVG), ValueError, "not defined"),
        (lambda: dist.all_reduce(wb.tensor(1j), ReduceOp.MAX), ValueError, "not defined"),
        (lambda: dist.all_reduce(x.expand(2, 2)), RuntimeError, "single memory location"),
        (lambda: dist.all_reduce(wb.frombuffer(b"ab", dtype=wb.uint8)), RuntimeError, "read-only"),
        (lambda: dist.all_reduce(x.to("meta")), RuntimeError, "no values"),
        (lambda: dist.all_reduce(x.to_sparse()), NotImplementedError, "sparse"),
        (lambda: dist.all_reduce(x, group="all"), ValueError, "group.WORLD"),
        (lambda: dist.broadcast(x, size), ValueError, "src must be a rank"),
        (lambda: dist.all_gather([x], x), ValueError, "one entry for each"),
        (lambda: dist.all_gather([wb.ones(3)] * size, x), RuntimeError, "this rank's tensor"),
        (lambda: dist.all_gather([wb.tensor([1, 2])] * size, x), ValueError, "cannot gather"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert x.tolist() == [1, 1]


test_on_every_rank = job.test(sizes=[2, 3])
