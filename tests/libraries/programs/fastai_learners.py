"""fastai's learners for images, tables and ratings, as its course starts with them."""

import numpy as np
import pandas as pd
from fastai.collab import CollabDataLoaders, collab_learner
from fastai.tabular import all as tabular
from fastai.vision import all as vision
from showing import show


def fit(label, learner):
    with learner.no_bar(), learner.no_logging():
        learner.fit_one_cycle(2, 1e-3)
        show(label, np.round(learner.recorder.values, 4).tolist(), *learner.get_preds())


vision.set_seed(0)
draw = np.random.default_rng(0)
for number in range(20):
    (folder := vision.Path("images", "ab"[number % 2])).mkdir(parents=True, exist_ok=True)
    pixels = draw.integers(120 + 120 * (number % 2), size=(20, 24, 3), dtype=np.uint8)
    vision.Image.fromarray(pixels).save(folder / f"{number}.png")
for workers in (0, 2):
    images = vision.DataBlock(
        (vision.ImageBlock, vision.CategoryBlock),
        get_items=lambda folder: vision.get_image_files(folder).sorted(),
        get_y=vision.parent_label,
        item_tfms=vision.Resize(16),
        batch_tfms=vision.aug_transforms(),
    ).dataloaders("images", bs=4, num_workers=workers)
    show("batch", *images.one_batch())
    learner = vision.Learner(images, vision.SimpleCNN([3, 4, 2]), metrics=vision.accuracy)
    fit("images", learner)
learner.save("weights")
with learner.load("weights").no_bar():
    show("predict", *learner.predict("images/a/0.png"))

table = pd.DataFrame({"kind": draw.integers(4, size=40), "size": draw.normal(size=40)})
table["user"], table["big"] = draw.integers(5, size=40), table["size"] > 0
rows = tabular.TabularDataLoaders.from_df(
    table,
    procs=[tabular.Categorify, tabular.Normalize],
    cat_names=["kind"],
    cont_names=["size"],
    y_names="big",
    y_block=tabular.CategoryBlock(),
    bs=8,
)
fit("table", tabular.tabular_learner(rows, layers=[8], metrics=tabular.accuracy))
ratings = CollabDataLoaders.from_df(table[["user", "kind", "size"]], bs=8)
fit("ratings", collab_learner(ratings, n_factors=3, y_range=(-3, 3)))
