"""torchvision's datasets, both kinds of transforms, image files and drawing."""

import struct
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from showing import show
from torch.utils.data import DataLoader, random_split
from torchvision import datasets, transforms, tv_tensors, utils
from torchvision.transforms import v2

rng = np.random.default_rng(0)
raw = Path("MNIST/raw")
raw.mkdir(parents=True)
for part in ("train", "t10k"):
    pixels = rng.integers(256, size=(20, 28, 28), dtype=np.uint8).tobytes()
    (raw / f"{part}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 2051, 20, 28, 28) + pixels)
    (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, 20) + bytes(range(20)))
for label in ("ants", "bees"):
    Path("photos", label).mkdir(parents=True)
    for number in range(4):
        small = Image.fromarray(rng.integers(256, size=(6, 8, 3), dtype=np.uint8))
        small.resize((64, 48), Image.BICUBIC).save(f"photos/{label}/{number}.png")

torch.manual_seed(0)
usual = transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.13,), (0.31,))])
train, _ = random_split(datasets.MNIST(".", download=True, transform=usual), [16, 4])
show("mnist", *next(iter(DataLoader(train, 8, shuffle=True))))

augment = transforms.Compose(
    [
        transforms.RandomResizedCrop(32),
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(0.3, 0.3, 0.3, 0.1),
        transforms.RandomRotation(20),
        transforms.ToTensor(),
        transforms.RandomErasing(),
    ]
)
folder = datasets.ImageFolder("photos", augment)
for images, labels in DataLoader(folder, 4, shuffle=True, num_workers=2):
    show("folder", images, labels)
grid = torchvision.utils.make_grid(images, nrow=2, normalize=True)
utils.save_image(grid, "grid.png")
show("grid", grid, transforms.functional.pil_to_tensor(Image.open("grid.png")))

photo = Image.open("photos/ants/0.png")
image = v2.functional.to_image(photo)
show("to uint8", v2.Resize((20, 30))(image), v2.Resize(70, v2.InterpolationMode.BICUBIC)(image))
boxes = tv_tensors.BoundingBoxes(
    [[5, 5, 30, 40], [20, 10, 60, 30]], format="XYXY", canvas_size=(48, 64)
)
mask = tv_tensors.Mask(image[0] > 128, dtype=torch.uint8)
together = v2.Compose(
    [
        v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
        v2.RandomHorizontalFlip(1),
        v2.RandomResizedCrop(24),
        v2.Normalize([0.5] * 3, [0.2] * 3),
    ]
)
show("together", *together(image, boxes, mask))
show("mixup", *v2.MixUp(num_classes=2)(images, labels), *v2.CutMix(num_classes=2)(images, labels))
show("drawn", utils.draw_bounding_boxes(image, boxes, colors="red"))
show("masked", utils.draw_segmentation_masks(image, mask.bool(), colors="blue"))
