"""Every transform of torchvision's that needs few arguments, on tensors."""

import torch
from showing import show
from torchvision import transforms
from torchvision.transforms import v2

ARGUMENTS = {
    "AugMix": (), "AutoAugment": (), "CenterCrop": (20,), "ColorJitter": (0.4, 0.4, 0.4, 0.2),
    "ElasticTransform": (), "GaussianBlur": (5,), "Grayscale": (), "Pad": (3, 0, "reflect"),
    "RandAugment": (), "RandomAdjustSharpness": (2, 1), "RandomAffine": (20, (0.1, 0.1)),
    "RandomAutocontrast": (1,), "RandomCrop": (20, 4), "RandomEqualize": (1,),
    "RandomErasing": (1,), "RandomInvert": (1,), "RandomPerspective": (0.5, 1),
    "RandomPosterize": (3, 1), "RandomResizedCrop": (20,), "RandomRotation": (30,),
    "RandomSolarize": (0.5, 1), "RandomVerticalFlip": (1,), "Resize": (17,),
    "TrivialAugmentWide": (),
}  # fmt: skip
ONLY_BYTES = (
    "AugMix",
    "AutoAugment",
    "RandAugment",
    "RandomEqualize",
    "RandomPosterize",
    "Trivial",
)

torch.manual_seed(0)
floats = torch.nn.functional.interpolate(torch.rand(1, 3, 6, 8), (32, 40), mode="bilinear")[0]
for kind in (transforms, v2):
    for name, arguments in ARGUMENTS.items():
        image = (floats * 255).byte() if name.startswith(ONLY_BYTES) else floats
        result = getattr(kind, name)(*arguments)(image)
        # This one truncates floats twice, so a last bit moves some pixels by one.
        show(f"{kind.__name__}.{name}", result.double().mean() if name == "RandAugment" else result)
    show("ten crops", torch.stack(kind.TenCrop(8)(floats)))
    show("through Pillow", kind.PILToTensor()(kind.ToPILImage()(floats)))
