"""The files that TensorBoard's projector reads."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from workbench.utils.tensorboard.summaries import array_of, pixels, png


def write_embedding(
    log_dir: Path, tag: str, step: int, mat: Any, metadata: Any, header: Any, label_img: Any
) -> None:
    from google.protobuf import text_format
    from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig

    vectors = array_of(mat)
    if vectors.ndim != 2:
        raise ValueError(f"mat must be [points, features], not {list(vectors.shape)}")
    for name, each in (("metadata", metadata), ("label_img", label_img)):
        if each is not None and len(each) != len(vectors):
            raise ValueError(f"{name} has {len(each)} entries for {len(vectors)} points")
    config, config_file = ProjectorConfig(), log_dir / "projector_config.pbtxt"
    if config_file.exists():
        text_format.Parse(config_file.read_text("utf-8"), config)
    folder, name = f"{step:05}/{quote(tag, safe='').replace('.', '%2E')}", f"{tag}:{step:05}"
    (log_dir / folder).mkdir(parents=True, exist_ok=True)
    for earlier in [each for each in config.embeddings if each.tensor_name == name]:
        config.embeddings.remove(earlier)
    entry = config.embeddings.add(tensor_name=name, tensor_path=f"{folder}/tensors.tsv")
    np.savetxt(log_dir / entry.tensor_path, vectors, "%.9g", "\t")
    if metadata is not None:
        rows = metadata.tolist() if hasattr(metadata, "tolist") else metadata
        table = [[row] for row in rows] if header is None else [header, *rows]
        lines = ["\t".join(re.sub(r"[\t\r\n]", " ", str(cell)) for cell in row) for row in table]
        entry.metadata_path = f"{folder}/metadata.tsv"
        (log_dir / entry.metadata_path).write_text("\n".join(lines) + "\n", "utf-8")
    if label_img is not None:
        images, side = array_of(label_img), math.isqrt(len(vectors) - 1) + 1
        sheet = pixels(images, "NCHW", side)
        sheet = np.pad(sheet, [(0, side * images.shape[2] - len(sheet)), (0, 0), (0, 0)])
        entry.sprite.image_path = f"{folder}/sprite.png"
        entry.sprite.single_image_dim.extend([images.shape[3], images.shape[2]])
        (log_dir / entry.sprite.image_path).write_bytes(png(sheet))
    config_file.write_text(text_format.MessageToString(config), "utf-8")
