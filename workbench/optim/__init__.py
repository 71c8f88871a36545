"""Optimizers, which turn gradients into changes of parameters, and learning-rate schedules."""

import typing as _typing

from workbench.core import namespaces as _namespaces
from workbench.optim import adam, adaptive, lr_scheduler as lr_scheduler, swa_utils as swa_utils
from workbench.optim.adam import Adam as Adam, AdamW as AdamW
from workbench.optim.adam_variants import (
    Adamax as Adamax,
    NAdam as NAdam,
    RAdam as RAdam,
    SparseAdam as SparseAdam,
)
from workbench.optim.adaptive import Adadelta as Adadelta, Adagrad as Adagrad, RMSprop as RMSprop
from workbench.optim.lbfgs import LBFGS as LBFGS
from workbench.optim.optimizer import Optimizer as Optimizer
from workbench.optim.plain import ASGD as ASGD, Adafactor as Adafactor, Muon as Muon
from workbench.optim.sgd import SGD as SGD, Rprop as Rprop

__all__ = [*_namespaces.exports(globals()), "lr_scheduler", "swa_utils"]

_namespaces.add_submodules(
    __name__, adadelta=adaptive, adagrad=adaptive, adamw=adam, rmsprop=adaptive
)

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        raise _namespaces.not_implemented(__name__, name)
