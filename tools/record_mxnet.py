"""Record MXNet's answer to each case of `tests/support/mxnet_cases.py`.

Run it from the repository's root, in an environment with `mxnet==1.9.1` and `numpy==1.23.5`.
"""

import os
import sys

import numpy as np

# MXNet's plain CPU kernels define its behaviour.
os.environ.update(MXNET_MKLDNN_ENABLED="0", MXNET_SUBGRAPH_BACKEND="NONE", OMP_NUM_THREADS="1")
sys.path.insert(0, "tests")

import mxnet as mx

from support.mxnet_cases import CASES, run_case


def convert(array):
    return mx.nd.array(array, dtype=array.dtype)


def bind(net, args, states, learning):
    args, states = ({name: convert(x) for name, x in group.items()} for group in (args, states))
    grads = {name: mx.nd.zeros_like(args[name]) for name in learning} or None
    return net.bind(mx.cpu(), args, grads, aux_states=states), convert


if __name__ == "__main__":
    descriptions, values = [], []
    for key in CASES:
        with mx.name.NameManager():
            description, numbers = run_case(key, mx.sym, bind, mx.nd.NDArray.asnumpy)
        descriptions.append(description)
        values.append(numbers)
    np.savez_compressed(
        "tests/sym/mxnet_results.npz",
        keys=np.array(list(CASES), "S"),
        descriptions=np.array(descriptions, "S"),
        ends=np.cumsum([len(each) for each in values]),
        values=np.concatenate(values),
    )
