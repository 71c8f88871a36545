"""`nms`, `roi_align` and the image readers, against torchvision's Python code and Pillow.

PyPI's torchvision cannot run its own beside a CPU build of PyTorch.
"""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import io, models, ops
from torchvision.ops.roi_align import _roi_align

torch.manual_seed(0)
boxes, scores = (torch.rand(60, 2, 2) * 8).cumsum(1).flatten(1), torch.rand(60)
overlaps, kept = ops.box_iou(boxes, boxes).tolist(), []
for box in scores.argsort(descending=True).tolist():
    if all(overlaps[box][other] <= 0.3 for other in kept):
        kept.append(box)
assert ops.nms(boxes, scores, 0.3).tolist() == kept
assert ops.nms(boxes[:0], scores[:0], 0.3).shape == (0,)

images = torch.randn(2, 3, 20, 24, requires_grad=True)
regions = torch.cat([torch.arange(8)[:, None] % 2, boxes[:8] * 2 + 1], 1)
for ratio, aligned in ((2, True), (-1, False)):
    got = ops.roi_align(images, regions, (3, 2), 0.5, ratio, aligned)
    wanted = _roi_align.__wrapped__(images, regions, 0.5, 3, 2, ratio, aligned)
    torch.testing.assert_close(got, wanted)
    grads = [torch.autograd.grad(each.square().sum(), images)[0] for each in (got, wanted)]
    torch.testing.assert_close(*grads, atol=1e-4, rtol=1e-4)
outside = torch.tensor([[0, -9.0, -9, -3, -3]])
assert not ops.roi_align(images, outside, 2).any()
with pytest.raises(NotImplementedError, match="deform_conv2d"):
    ops.deform_conv2d(images, torch.zeros(2, 2, 20, 24), torch.zeros(1, 3, 1, 1))

picture = Image.fromarray(torch.randint(256, (9, 7, 3), dtype=torch.uint8).numpy())
for name in ("a.png", "a.jpg", "a.gif", "a.webp"):
    picture.save(name)
    wanted = np.array(Image.open(name).convert("RGB"))
    assert np.array_equal(io.decode_image(name).permute(1, 2, 0), wanted)
for mode, channels in (("GRAY", 1), ("GRAY_ALPHA", 2), ("RGB", 3), ("RGBA", 4)):
    assert io.decode_image("a.png", mode).shape == (channels, 9, 7)
exif = Image.Exif()
exif[0x0112] = 6  # Taken on its side.
picture.save("turned.jpg", exif=exif)
assert io.read_image("turned.jpg", apply_exif_orientation=True).shape == (3, 7, 9)
pixels = io.read_image("a.png")
io.write_png(pixels, "b.png")
assert torch.equal(io.read_image("b.png"), pixels)
assert io.decode_jpeg(io.encode_jpeg(pixels[:1])).shape == (1, 9, 7)
with pytest.raises(RuntimeError, match="not a whole"):
    io.decode_image(io.read_file("a.png")[:60])

detector = models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
    weights_backbone=None, num_classes=3, min_size=64, box_score_thresh=0, box_detections_per_img=4
)
with torch.no_grad():
    assert detector.eval()([torch.rand(3, 64, 64)])[0]["boxes"].shape == (4, 4)
model = torch.hub.load("pytorch/vision:v0.10.0", "squeezenet1_1", num_classes=3, verbose=False)
assert (type(model).__name__, model.num_classes) == ("SqueezeNet", 3)

print("All agree.")
