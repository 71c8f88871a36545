"""Lightning: fit with callbacks and a logger, resume, test and predict; then Fabric."""

import contextlib
import io

import lightning as L
import torch
import torchmetrics
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from showing import show
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(L.LightningModule):
    def __init__(self, width=16, rate=0.01):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(
            nn.Linear(4, width), nn.ReLU(), nn.Dropout(0.1), nn.Linear(width, 2)
        )
        self.accuracy = torchmetrics.Accuracy(task="multiclass", num_classes=2)
        self.example_input_array = torch.zeros(1, 4)

    def forward(self, x):
        return self.layers(x)

    def training_step(self, batch, index):
        loss = nn.functional.cross_entropy(self(batch[0]), batch[1])
        self.log("loss", loss, on_epoch=True, prog_bar=True)
        return loss

    def validation_step(self, batch, index):
        self.accuracy(self(batch[0]), batch[1])
        self.log_dict({"accuracy": self.accuracy})

    test_step = validation_step

    def predict_step(self, batch, index):
        return self(batch[0])

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), self.hparams.rate)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.8)]


def trainer(epochs, **options):
    watchers = [
        ModelCheckpoint(save_last=True),
        EarlyStopping("accuracy", mode="max"),
        LearningRateMonitor(),
    ]
    return L.Trainer(
        max_epochs=epochs, callbacks=watchers,
        logger=[CSVLogger("logs"), TensorBoardLogger("board")],
        gradient_clip_val=1.0,
        log_every_n_steps=2, enable_progress_bar=False, enable_model_summary=False, **options,
    )  # fmt: skip


L.seed_everything(0, workers=True)
points = torch.randn(64, 4)
data = TensorDataset(points, (points.sum(1) > 0).long())
train, held_out = DataLoader(data, 16, shuffle=True, num_workers=1), DataLoader(data, 32)
first = trainer(2, deterministic=True)
first.fit(Classifier(), train, held_out)
show("fit", first.callback_metrics["loss_epoch"], first.callback_metrics["accuracy"])
print(L.pytorch.utilities.model_summary.ModelSummary(first.model, max_depth=2))
last = first.checkpoint_callback.last_model_path
second = trainer(4)
second.fit(Classifier(), train, held_out, ckpt_path=last)
show("resumed", second.global_step, second.callback_metrics["loss_epoch"])
model = Classifier.load_from_checkpoint(last)
print(second.test(model, held_out, verbose=False))
show("predicted", torch.cat(second.predict(model, held_out)))
usual = L.Trainer(max_epochs=1)  # With the summary and the progress bar, whose times differ.
with contextlib.redirect_stdout(io.StringIO()):
    usual.fit(model, train, held_out)
show("usual", usual.callback_metrics["loss_epoch"])
mixed = trainer(1, precision="bf16-mixed")
mixed.fit(model, train, held_out)
show("mixed", round(mixed.callback_metrics["loss_epoch"].item(), 1))

fabric = L.Fabric(accelerator="cpu")
layer = nn.Linear(4, 2)
layer, optimizer = fabric.setup(layer, torch.optim.SGD(layer.parameters(), 0.1))
for x, y in fabric.setup_dataloaders(held_out):
    fabric.backward(nn.functional.cross_entropy(layer(x), y))
    optimizer.step()
show("fabric", layer.weight)
