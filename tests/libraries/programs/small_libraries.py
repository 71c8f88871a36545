"""einops, torchinfo, torchmetrics, torcheval and safetensors."""

import einops
import safetensors.torch
import torch
import torcheval.metrics
import torchinfo
import torchmetrics
from einops.layers.torch import EinMix, Rearrange, Reduce
from showing import show
from torch import nn

torch.manual_seed(0)
images = torch.randn(6, 3, 8, 8)
model = nn.Sequential(
    Rearrange("b c (h p) (w q) -> b (h w) (p q c)", p=4, q=4),
    EinMix("b n i -> b n o", weight_shape="i o", bias_shape="o", i=48, o=16),
    nn.ReLU(),
    Reduce("b n d -> b d", "mean"),
    nn.Linear(16, 3),
)
logits, labels = model(images).detach(), torch.tensor([0, 1, 2, 2, 1, 0])
show(
    "einops",
    logits,
    einops.repeat(labels, "b -> b n", n=2),
    einops.pack([logits, labels], "b *")[0],
)
show("einsum", einops.einsum(logits, logits, "a class, b class -> a b"))
print(torchinfo.summary(model, input_size=(6, 3, 8, 8), verbose=0))
print(torchinfo.summary(nn.LSTM(4, 5), input_size=(2, 3, 4), verbose=0))

kinds = ("Accuracy", "F1Score", "AUROC", "ConfusionMatrix", "AveragePrecision", "CalibrationError")
metrics = torchmetrics.MetricCollection(
    [getattr(torchmetrics, kind)(task="multiclass", num_classes=3) for kind in kinds]
)
for part in (slice(3), slice(3, 6)):
    metrics(logits[part], labels[part])
for name, value in metrics.clone(prefix="val_").compute().items():
    show(name, value)
for kind in ("R2Score", "PearsonCorrCoef", "SpearmanCorrCoef", "MeanSquaredError"):
    show(kind, getattr(torchmetrics, kind)()(logits[:, 0], logits[:, 1]))
similarity = torchmetrics.image.StructuralSimilarityIndexMeasure(kernel_size=3, sigma=0.5)
show("ssim", similarity(images, images.tanh()))

for kind in ("Accuracy", "F1Score", "AUROC", "ConfusionMatrix"):
    metric = getattr(torcheval.metrics, f"Multiclass{kind}")(num_classes=3)
    show(kind, metric.update(logits, labels).compute())
show("r2", torcheval.metrics.functional.r2_score(logits[:, 0], logits[:, 1]))
show("auroc", torcheval.metrics.functional.binary_auroc(logits[:, 0], labels % 2))

tensors = {"half": images.bfloat16(), "labels": labels, "mask": labels > 0, "none": logits[:0]}
safetensors.torch.save_file(tensors, "tensors.safetensors")
show(
    "file",
    *(value for _, value in sorted(safetensors.torch.load_file("tensors.safetensors").items())),
)
show("bytes", safetensors.torch.load(safetensors.torch.save(tensors))["half"])
with safetensors.safe_open("tensors.safetensors", "pt") as file:
    show("slice", file.get_slice("half")[1:3, :, 2])
tied = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
tied[1].weight = tied[0].weight
safetensors.torch.save_model(tied, "tied.safetensors")
print(safetensors.torch.load_model(tied, "tied.safetensors"))
