"""Where there is no `fork`, a loader's workers still take what a notebook's cells defined."""

import pytest

CELLS = [
    "%load_ext workbench",
    """
    import dataclasses, functools, os
    import torch
    import torch.nn.functional as F
    from torch.utils.data import DataLoader, Dataset

    def spawned(dataset, **options):
        return DataLoader(dataset, 2, num_workers=1, multiprocessing_context="spawn", **options)
    """,
    """
    @functools.lru_cache(maxsize=4)
    def square(number):
        return number * number

    @dataclasses.dataclass
    class Batch:
        values: torch.Tensor

        def scaled(self):
            return self.values * SCALE

    class Squares(Dataset):
        def __init__(self, transform):
            super().__init__()
            self.transform = transform

        def __len__(self):
            return 3

        def __getitem__(self, index):
            return self.transform(torch.tensor(square(index)) * SCALE)

    SCALE = 10
    """,
]


@pytest.fixture(scope="module")
def kernel(start_kernel):
    kernel = start_kernel()
    for cell in CELLS:
        kernel.run(cell)
    return kernel


def test_classes_functions_and_globals_go_out_and_come_back(kernel):
    kernel.run("""
        dataset = Squares(lambda x: F.relu(x - 5))
        loader = spawned(dataset, collate_fn=lambda samples: Batch(torch.stack(samples)))
        batches = list(loader)
        assert [each.values.tolist() for each in batches] == [[0, 5], [35]]
        SCALE = 2
        assert type(batches[1]) is Batch and batches[1].scaled().tolist() == [70]
        assert [each.values.tolist() for each in loader] == [[0, 0], [3]]
    """)


def test_a_traceback_shows_the_cells_line(kernel):
    kernel.run("""
        try:
            list(spawned(Squares(lambda x: x.no_such_method())))
        except AttributeError as error:
            notes = error.__notes__
        assert "x.no_such_method()" in notes[-1]
    """)


def test_the_stop_button_ends_a_wait_for_a_worker(kernel):
    kernel.send("""
        import time
        batches = iter(spawned(Squares(lambda x: time.sleep(3600))))
        print("waiting", flush=True)
        next(batches)
    """)
    kernel.wait_for_output("waiting")
    kernel.manager.interrupt_kernel()
    kernel.finish("KeyboardInterrupt")
    kernel.run("del batches; assert not torch.multiprocessing.active_children()")


def test_spawn_takes_a_cells_function(kernel):
    kernel.run("""
        def work(rank, shared):
            shared[rank] = square(rank + 2)

        shared = torch.zeros(2).share_memory_()
        torch.multiprocessing.spawn(work, (shared,), nprocs=2)
        assert shared.tolist() == [4, 9]
    """)
