"""timm: a pretrained network, its features, and training with timm's own tools."""

import timm
import timm.loss
import timm.optim
import timm.scheduler
import torch
from PIL import Image
from showing import show

model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
image = transform(Image.effect_mandelbrot((300, 260), (-2, -1, 1, 1), 50).convert("RGB"))
with torch.no_grad():
    show("top", *model(image[None]).softmax(1).topk(5))

torch.manual_seed(0)
images = torch.randn(4, 3, 32, 32)
show("features", *timm.create_model("resnet10t", features_only=True)(images))
for name in ("adamw", "lamb", "lion"):
    model = timm.create_model("test_vit", num_classes=3, img_size=32, drop_path_rate=0.1)
    average = timm.utils.ModelEmaV3(model, decay=0.5)
    optimizer = timm.optim.create_optimizer_v2(model, name, lr=1e-3, weight_decay=0.05)
    schedule = timm.scheduler.CosineLRScheduler(optimizer, t_initial=3)
    for step in range(3):
        loss = timm.loss.LabelSmoothingCrossEntropy()(model(images), torch.tensor([0, 1, 2, 0]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step(step + 1)
        average.update(model)
    show(name, loss, average.module(images))
