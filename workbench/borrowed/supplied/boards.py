"""The private parts of `SummaryWriter` through which Lightning logs hyperparameters."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from workbench.utils import tensorboard


class SummaryWriter(tensorboard.SummaryWriter):
    def _get_file_writer(self) -> SimpleNamespace:
        def add_summary(summary: Any, global_step: Any = None) -> None:
            self._write(global_step, None, summary=summary)

        return SimpleNamespace(add_summary=add_summary)


def hparams(hparam_dict: Mapping[str, Any], metric_dict: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """The summaries of an experiment, and of a run's start and end. TensorBoard needs no end."""
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.plugins.hparams import summary_v2 as hp

    settings = {
        hp.HParam(name): value.item() if hasattr(value, "item") else value
        for name, value in hparam_dict.items()
        if value is not None
    }
    experiment = hp.hparams_config_pb(settings, list(map(hp.Metric, metric_dict)))
    return experiment, hp.hparams_pb(settings), Summary()
