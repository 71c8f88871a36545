"""`SummaryWriter`, on the event files of the tensorboard package."""

from __future__ import annotations

import io
import os
import socket
import time
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from workbench.core.call_sites import ipython_shell
from workbench.core.grad_mode import no_grad
from workbench.tensor import Tensor
from workbench.utils.tensorboard import summaries
from workbench.utils.tensorboard.embeddings import write_embedding


class SummaryWriter:
    """Write event files to `log_dir`, by default a new folder under `runs`. Needs tensorboard.

    A notebook's cell that adds scalars also draws their curves, unless `inline` is false.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        *,
        inline: bool = True,
    ) -> None:
        new_folder = f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        self.log_dir = os.fspath(log_dir or Path("runs", new_folder))
        if "://" in self.log_dir:
            raise ValueError(f"log_dir must be a local folder, not {self.log_dir!r}")
        self._settings = max_queue, flush_secs, filename_suffix
        self._files: dict[str, Any] = {}  # By run: TensorBoard takes each folder for one.
        # A program that never calls `close` must not lose its last events.
        weakref.finalize(self, _close_all, self._files, os.getpid())
        self._file("")
        if purge_step is not None:
            self._write(purge_step, None, session_log={"status": "START"})
        self._monitor = None
        if inline and hasattr(ipython_shell(), "kernel"):
            from workbench.widgets.monitor import Monitor

            self._monitor = Monitor(title="SummaryWriter")

    def get_logdir(self) -> str:
        """The folder that the files go to."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Add a point to the curve `tag`. `new_style` stores a tensor, which may be double."""
        value = summaries.number(tag, scalar_value)
        if new_style:
            stored = np.array(value, np.float64 if double_precision else np.float32)
            made = summaries.plugin_summary(
                tag, stored, {"plugin_data": {"plugin_name": "scalars"}}
            )
        else:
            made = summaries.summary(tag, simple_value=value)
        self._write(global_step, walltime, summary=made)
        self._draw(tag, global_step, value)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Add a point to each of several curves that TensorBoard draws together."""
        for tag, scalar in tag_scalar_dict.items():
            value = summaries.number(tag, scalar)
            made = summaries.summary(main_tag, simple_value=value)
            self._write(global_step, walltime, f"{main_tag.replace('/', '_')}_{tag}", summary=made)
            self._draw(f"{main_tag}/{tag}", global_step, value)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Add the distribution of the finite `values`. `bins` may be as for `np.histogram`."""
        self._write(global_step, walltime, summary=summaries.histogram(tag, values, bins, max_bins))

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Add an image of bytes, or of floats from 0 to 1."""
        made = summaries.image(tag, summaries.pixels(img_tensor, dataformats))
        self._write(global_step, walltime, summary=made)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Add a batch of images as one grid."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: Any = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """Add a matplotlib figure, or a list of equal ones, as an image."""
        from matplotlib import pyplot
        from PIL import Image

        images = []
        for each in figure if isinstance(figure, list) else [figure]:
            each.savefig(encoded := io.BytesIO(), format="png")
            images.append(np.asarray(Image.open(encoded).convert("RGB")))
            if close:
                pyplot.close(each)
        self.add_image(tag, np.stack(images), global_step, walltime, "NHWC")

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: Any = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        """Add a sound of samples from -1 to 1."""
        self._write(global_step, walltime, summary=summaries.audio(tag, snd_tensor, sample_rate))

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Add Markdown text."""
        text, metadata = np.array([text_string], object), {"plugin_data": {"plugin_name": "text"}}
        made = summaries.plugin_summary(f"{tag}/text_summary", text, metadata)
        self._write(global_step, walltime, summary=made)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Add precision against recall, given labels of 0 and 1 and the probabilities of 1."""
        made = summaries.pr_curve(tag, labels, predictions, num_thresholds, weights)
        self._write(global_step, walltime, summary=made)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        """Add a run's settings and results, in a folder of their own."""
        from tensorboard.plugins.hparams import summary_v2 as hp

        run, domains = run_name or str(time.time()), hparam_domain_discrete or {}
        settings = {
            hp.HParam(name, hp.Discrete(domains[name]) if name in domains else None): (
                value.item() if isinstance(value, Tensor | np.generic) else value
            )
            for name, value in hparam_dict.items()
            if value is not None
        }
        results = {name: summaries.number(name, value) for name, value in metric_dict.items()}
        for made in (
            hp.hparams_config_pb(settings, list(map(hp.Metric, results))),
            hp.hparams_pb(settings, trial_id=run),
            *(summaries.summary(name, simple_value=value) for name, value in results.items()),
        ):
            self._write(global_step, None, run, summary=made)
        if run in self._files:
            self._files.pop(run).close()

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: Any = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Add the rows of `mat` to the projector, with a label or an image for each."""
        folder, step = Path(self.log_dir), _step(global_step)
        write_embedding(folder, tag, step, mat, metadata, metadata_header, label_img)

    def add_graph(
        self,
        model: Any,
        input_to_model: Any = None,
        verbose: bool = False,
        use_strict_trace: bool = True,
    ) -> None:
        """Add the ops that a copy of `model` runs on one input, or on a tuple or list of them."""
        from tensorboard.compat.proto.graph_pb2 import GraphDef

        from workbench.debug.model_run import ModelRun

        is_several = isinstance(input_to_model, tuple | list)
        with no_grad():
            run = ModelRun(
                model, tuple(input_to_model) if is_several else (input_to_model,), {}, None
            )
        if run.error is not None:
            raise run.error
        graph = GraphDef(node=summaries.graph_nodes(run.top), versions={"producer": 22})
        if verbose:
            print(graph)
        self._write(None, None, graph_def=graph.SerializeToString())

    def flush(self) -> None:
        """Write all that has been added."""
        for file in self._files.values():
            file.flush()

    def close(self) -> None:
        """Write all that has been added, and close the files. Adding more opens new ones."""
        _close_all(self._files, os.getpid())
        if self._monitor is not None:
            self._monitor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _file(self, run: str) -> Any:
        if run not in self._files:
            try:
                from tensorboard.summary.writer.event_file_writer import EventFileWriter
            except ImportError as error:
                raise ImportError("SummaryWriter needs: pip install tensorboard") from error
            self._files[run] = EventFileWriter(f"{self.log_dir}/{run}", *self._settings)
        return self._files[run]

    def _write(self, step: Any, walltime: float | None, run: str = "", **content: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        walltime = time.time() if walltime is None else walltime
        self._file(run).add_event(Event(wall_time=walltime, step=_step(step), **content))

    def _draw(self, tag: str, step: Any, value: float) -> None:
        if self._monitor is not None:
            self._monitor._log_at(_step(step), tag, value)


def _step(global_step: Any) -> int:
    return 0 if global_step is None else int(global_step)


def _close_all(files: dict[str, Any], process: int) -> None:
    # A forked worker has the files, but not the threads that write them.
    while files and os.getpid() == process:
        files.popitem()[1].close()
