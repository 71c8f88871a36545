import os
import subprocess
import sys
import time

import pytest

import workbench as wb
import workbench.multiprocessing as mp

PROGRAM = """
import workbench as wb
import workbench.multiprocessing as mp

def work(index, layer, view, plain, queue):
    with wb.no_grad():
        layer.weight[index] = index + 1
    view[index] = plain[index] = 7
    queue.get().add_(1)

if __name__ == "__main__":
    layer, plain = wb.nn.Linear(1, 2), wb.zeros(2)
    table = wb.zeros(2, 2).share_memory_()
    queue, sent = mp.get_context("spawn").Queue(), wb.zeros(2).share_memory_()
    queue.put(sent[0]), queue.put(sent[1])
    mp.spawn(work, (layer, table[:, 1], plain, queue), nprocs=2)
    print(layer.weight.tolist(), table.tolist(), plain.tolist(), sent.tolist())
"""


def test_new_processes_write_to_shared_tensors(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    output = subprocess.check_output(
        [sys.executable, tmp_path / "program.py"], text=True, timeout=120
    )
    assert output.strip() == "[[1.0], [2.0]] [[0.0, 7.0], [0.0, 7.0]] [7.0, 7.0] [1.0, 1.0]"


SCRIPT = """
import torch
from torch.utils.data import DataLoader
print("imported", flush=True)
SCALE = 2

class Doubles:
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return torch.tensor(index * globals()["SCALE"] if IS_GUARDED else index * SCALE)

IS_GUARDED = {is_guarded}
if {condition}:
    shift = 10
    def collate(samples):
        return torch.stack(samples) + shift

    options = dict(num_workers=1, collate_fn=collate, multiprocessing_context="spawn")
    print([batch.tolist() for batch in DataLoader(Doubles(), 2, **options)])
"""


@pytest.mark.parametrize("is_guarded", [False, True])
def test_workers_import_only_a_script_that_has_a_guard(tmp_path, is_guarded):
    script, condition = tmp_path / "mon élève.py", '__name__ == "__main__"' if is_guarded else True
    script.write_text(SCRIPT.format(is_guarded=is_guarded, condition=condition))
    command = [sys.executable, "-m", "workbench", "run", script]
    lines = subprocess.check_output(command, text=True, timeout=600).splitlines()
    assert lines == ["imported"] * (1 + is_guarded) + ["[[10, 12], [14]]"]


def test_a_shared_tensor_outlives_its_senders_copy():
    ours, theirs = mp.Pipe()
    with ours, theirs:
        ours.send(wb.arange(3).share_memory_())
        received = theirs.recv()
    assert received.is_shared() and received.tolist() == [0, 1, 2]


def fail(index, is_abrupt):
    if index == 0:
        time.sleep(60)
    elif is_abrupt:
        os._exit(3)
    raise ValueError("a long message " * 10_000)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks, to be quick")
@pytest.mark.parametrize(
    ("is_abrupt", "error", "message"),
    [
        (False, mp.ProcessRaisedException, "ValueError: a long"),
        (True, mp.ProcessExitedException, "code 3"),
    ],
)
def test_one_failure_ends_all(is_abrupt, error, message):
    group = mp.start_processes(fail, (is_abrupt,), 2, join=False, start_method="fork")
    with pytest.raises(error, match=message) as caught:
        group.join()
    assert caught.value.error_index == 1 and not any(each.is_alive() for each in group.processes)


def test_many_shared_tensors_fit_under_a_low_limit_of_open_files():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
        tensors = [wb.full((1,), number).share_memory_() for number in range(100)]
        assert [each.item() for each in tensors] == list(range(100))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
