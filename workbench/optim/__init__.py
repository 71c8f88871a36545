"""Optimizers, which turn gradients into changes of parameters, and learning-rate schedules."""

from workbench.optim import lr_scheduler
from workbench.optim.adam import Adam, AdamW
from workbench.optim.adaptive import Adadelta, Adagrad, RMSprop
from workbench.optim.lbfgs import LBFGS
from workbench.optim.optimizer import Optimizer
from workbench.optim.sgd import SGD

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "lr_scheduler",
]
