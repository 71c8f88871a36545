"""torchvision's models: a training step of some, and a prediction of others."""

import torch
from showing import show
from torch import nn
from torchvision import models, ops

torch.manual_seed(0)
images = torch.randn(4, 3, 64, 64)
for name in ("resnet18", "mobilenet_v3_small", "efficientnet_b0", "shufflenet_v2_x0_5"):
    model = models.get_model(name, num_classes=5)
    loss = nn.functional.cross_entropy(model(images), torch.arange(4))
    loss.backward()
    show(name, loss, list(model.parameters())[-2].grad)
for name in ("alexnet", "densenet121", "convnext_tiny", "swin_t", "squeezenet1_1"):
    with torch.inference_mode():
        show(name, models.get_model(name, num_classes=5).eval()(images[:1]))
transformer = models.VisionTransformer(64, 16, 2, 2, 32, 64, num_classes=5)
nn.init.normal_(transformer.heads.head.weight)
show("vit", transformer(images))
segmenter = models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=3)
show("segments", segmenter(images)["out"])
show("preset", models.ResNet18_Weights.DEFAULT.transforms()(images.sigmoid()))
corners = torch.rand(5, 2, 2).cumsum(1).flatten(1)
show("boxes", ops.box_iou(corners, corners), ops.generalized_box_iou_loss(corners, corners.flip(0)))
