"""A large tensor's card is reduced on its device, and says what the host's would."""

from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from support.markup import visible_text
from workbench.display import summary
from workbench.display.layout import plan
from workbench.inspection import device_scan
from workbench.inspection.snapshots import snapshot_of

NOISE = np.random.default_rng(0).normal(size=(3, 250, 10))
RIDDLED = NOISE.astype(np.float32)
RIDDLED[0, :130], RIDDLED[2, 240:, 9] = -np.inf, np.inf
RIDDLED[1, 7, 3], RIDDLED[2, 0, 0] = np.nan, 0
CASES = {
    "riddled": lambda: wb.tensor(RIDDLED),
    "permuted": lambda: wb.tensor(RIDDLED).permute(2, 0, 1).refine_names("a", "b", "c"),
    "expanded": lambda: wb.tensor(RIDDLED[1]).expand(4, 250, 10),
    "vector": lambda: wb.tensor(RIDDLED.ravel()),
    "all NaN": lambda: wb.tensor(RIDDLED * np.nan),
    "float16": lambda: wb.tensor(RIDDLED.astype(np.float16)),
    "huge": lambda: wb.tensor(NOISE * 1e307),
    "int64": lambda: wb.tensor((NOISE * 10).astype(np.int64) + 2**62),
    "bool": lambda: wb.tensor(NOISE > 1),
    "complex": lambda: wb.tensor(RIDDLED + np.complex64(1e-4j)),
    "quantized": lambda: wb.quantize_per_tensor(wb.tensor(NOISE).float(), 0.1, 0, wb.qint8),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(summary, "SAMPLE_SIZE", 50)
    monkeypatch.setattr(device_scan, "BLOCK_SIZE", 1100)


def assert_same_summary(expected, snapshot):
    pooling = plan(expected, "heatmap").pooling
    theirs, ours = summary.summarize(expected, pooling), summary.summarize(snapshot, pooling)
    assert ours.non_finite == theirs.non_finite
    for cells in ("low", "high", "flags"):
        np.testing.assert_allclose(getattr(ours, cells), getattr(theirs, cells), rtol=1e-6)
    assert (ours.statistics is None) == (theirs.statistics is None)
    if theirs.statistics is not None:
        a, b = ours.statistics, theirs.statistics
        assert (a.minimum.index, a.maximum.index) == (b.minimum.index, b.maximum.index)
        assert a.zeros == b.zeros
        assert (a.mean, a.std, a.maximum.number) == pytest.approx((b.mean, b.std, b.maximum.number))


@pytest.mark.parametrize("case", CASES)
def test_the_ops_give_the_summary_that_the_host_does(case):
    tensor = CASES[case]()
    snapshot = snapshot_of(tensor)
    assert_same_summary(snapshot, replace(snapshot, read=device_scan.DeviceReader(tensor)))


def test_a_card_on_the_device_transfers_less_than_the_tensor(cuda, monkeypatch):
    on_host = wb.tensor(RIDDLED[1:, 2:252:5]).requires_grad_()
    on_device = on_host.cuda()
    assert_same_summary(snapshot_of(on_host), snapshot_of(on_device))

    sizes, to_array = [], device_scan.to_array
    monkeypatch.setattr(device_scan, "to_array", lambda x: sizes.append(x.numel()) or to_array(x))
    text = visible_text(on_device.show(n=1, kind="histogram"))
    assert "1 NaN" in text and "at [0, 1, 3]" in text
    assert sum(sizes) < on_device.numel() / 4
