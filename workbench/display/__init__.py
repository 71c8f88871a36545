"""Text, HTML and pictures of tensors, rendered from plain snapshots."""

from workbench.display.card import card_html
from workbench.display.options import set_printoptions
from workbench.display.snapshot import Snapshot
from workbench.display.text import tensor_repr
from workbench.display.view import TensorView, show

__all__ = ["Snapshot", "TensorView", "card_html", "set_printoptions", "show", "tensor_repr"]
