"""Event files, read back by TensorBoard's own reader."""

import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import workbench as wb
from workbench.utils.tensorboard import SummaryWriter

reading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")


def read(folder):
    return reading.EventAccumulator(str(folder)).Reload()


def test_scalars_are_on_disk_after_flush(tmp_path):
    writer = SummaryWriter(tmp_path)
    loss = wb.tensor(2.0, requires_grad=True)
    for step in range(50):
        writer.add_scalar("train/loss", (loss * step).bfloat16(), wb.tensor(step))
    writer.add_scalars("accuracy", {"train": 0.5, "test": wb.tensor([0.25])}, 7)
    writer.flush()
    points = [(each.step, each.value) for each in read(tmp_path).Scalars("train/loss")]
    assert points == [(step, 2 * step) for step in range(50)]
    assert read(tmp_path / "accuracy_test").Scalars("accuracy")[0].value == 0.25
    with pytest.raises(ValueError, match="'loss' must be one real number"):
        writer.add_scalar("loss", wb.ones(2))
    writer.close()


def test_a_program_that_never_closes_loses_nothing(tmp_path):
    program = (
        "import sys\nfrom workbench.utils.tensorboard import SummaryWriter\n"
        "writer = SummaryWriter(sys.argv[1])\n"
        "for step in range(30): writer.add_scalar('x', step, step)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    assert len(read(tmp_path).Scalars("x")) == 30


def test_purging_drops_the_steps_after_a_crash(tmp_path):
    for purge_step, steps in ((None, range(6)), (3, range(3, 5))):
        with SummaryWriter(tmp_path, purge_step=purge_step) as writer:
            for step in steps:
                writer.add_scalar("x", step, step)
    assert [each.step for each in read(tmp_path).Scalars("x")] == [0, 1, 2, 3, 4]


def test_the_other_kinds(tmp_path):
    images = wb.zeros(10, 1, 2, 3)
    images[9] = 1
    with SummaryWriter(tmp_path) as writer:
        writer.add_histogram("h", wb.tensor([1.0, 2, 2, 4, float("nan")]), 1, bins=3)
        writer.add_histogram("default", wb.arange(-5, 5), max_bins=4)
        writer.add_images("i", images)
        writer.add_text("t", "héllo")
        writer.add_audio("a", wb.zeros(1, 80), sample_rate=8000)
        writer.add_pr_curve("pr", wb.tensor([0, 1, 1]), wb.tensor([0.6, 0.4, 1]), num_thresholds=3)
        writer.add_hparams({"lr": 0.1, "kind": "a"}, {"score": 3}, {"kind": ["a", "b"]}, "trial")
        writer.add_embedding(wb.eye(10), wb.arange(10), images, tag="../e")
    events = read(tmp_path)
    counted = events.Histograms("h")[0].histogram_value
    assert (counted.bucket_limit, counted.bucket, counted.sum) == ([1, 2, 3, 4], [0, 1, 2, 1], 9)
    counted = events.Histograms("default")[0].histogram_value
    assert sum(counted.bucket) == 10 and len(counted.bucket) == 5
    grid = np.asarray(Image.open(io.BytesIO(events.Images("i")[0].encoded_image_string)))
    assert grid.shape == (4, 24, 3) and grid[2:, 3:6].min() == 255 and grid.sum() == 255 * 18
    assert events.Tensors("t/text_summary")[0].tensor_proto.string_val == ["héllo".encode()]
    assert events.Audio("a")[0].length_frames == 80
    curve = np.frombuffer(events.Tensors("pr")[0].tensor_proto.tensor_content, np.float32)
    np.testing.assert_allclose(curve.reshape(6, 3)[4:], [[2 / 3, 0.5, 1], [1, 0.5, 0.5]])
    assert read(tmp_path / "trial").Scalars("score")[0].value == 3
    (vectors,) = tmp_path.glob("00000/*/tensors.tsv")
    np.testing.assert_array_equal(np.loadtxt(vectors), np.eye(10))
    assert vectors.with_name("metadata.tsv").read_text().split() == list("0123456789")


def test_a_graph_nests_ops_in_their_layers(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_graph(wb.nn.Sequential(wb.nn.Linear(2, 3), wb.nn.ReLU()), wb.ones(4, 2))
    given, linear, relu = read(tmp_path).Graph().node
    assert (linear.name, linear.input) == ("Sequential/Linear[0]/linear", [given.name])
    assert relu.input == [linear.name]
    assert [dim.size for dim in relu.attr["_output_shapes"].list.shape[0].dim] == [4, 3]
