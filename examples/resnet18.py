"""Classify a photo with a pretrained ResNet-18: `python -m examples.resnet18 [photo]`.

The first run downloads 47 MB. Without a photo, it uses Matplotlib's portrait of Grace Hopper.
"""

import argparse
import json
from importlib.resources import files
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

import workbench as wb
import workbench.nn.functional as F
from workbench import nn

SAMPLE = files("matplotlib") / "mpl-data/sample_data/grace_hopper.jpg"


class Block(nn.Module):
    """Two convolutions that learn what to add to their input."""

    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if stride > 1:
            shrink = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shrink, nn.BatchNorm2d(outputs))

    def forward(self, x):
        change = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        return F.relu(self.downsample(x) + change)


class ResNet18(nn.Module):
    """Images `[batch, 3, height, width]` to logits `[batch, 1000]`, one for each ImageNet class."""

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64, 1), Block(64, 64, 1))
        self.layer2 = nn.Sequential(Block(64, 128, 2), Block(128, 128, 1))
        self.layer3 = nn.Sequential(Block(128, 256, 2), Block(256, 256, 1))
        self.layer4 = nn.Sequential(Block(256, 512, 2), Block(512, 512, 1))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, stride=2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3)))


def pretrained():
    model = ResNet18()
    model.load_state_dict(wb.load(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model.eval()


def read_photo(path=None):
    """A batch of one: the middle 95% of the photo at 224 × 224, normalised as in training."""
    with Image.open(path or SAMPLE) as photo:
        square = ImageOps.fit(ImageOps.exif_transpose(photo).convert("RGB"), (236, 236))
    pixels = wb.tensor(np.array(square))[6:-6, 6:-6] / 255
    pixels = (pixels - wb.tensor([0.485, 0.456, 0.406])) / wb.tensor([0.229, 0.224, 0.225])
    return pixels.permute(2, 0, 1).contiguous().unsqueeze(0)


def class_names():
    """The model's own files have no names, so these come from another ImageNet model's."""
    config = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())
    return {int(number): name for number, name in config["id2label"].items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?")
    image, names = read_photo(parser.parse_args().photo), class_names()
    with wb.no_grad():
        chances, classes = pretrained()(image)[0].softmax(0).topk(5)
    for chance, number in zip(chances.tolist(), classes.tolist(), strict=True):
        print(f"{chance:6.1%}  {names[number]}")


if __name__ == "__main__":
    main()
