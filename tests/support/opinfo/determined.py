"""What can be compared where an op has more than one right answer."""

import numpy as np

from support.opinfo.conversion import to_numpy

UNINITIALISED = frozenset(
    {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
)

# For huge arguments PyTorch's series meets 0 * inf, where the true value is 0.
NAN_FOR_ZERO = frozenset({"polygamma", "special.polygamma", "special.zeta"})


def _argument(call, position, name, default):
    return call.args[position] if len(call.args) > position else call.kwargs.get(name, default)


def _selected(dim_position):
    """Among ties any index will do, so look up what the indices point at."""

    def restate(call, result):
        if not isinstance(result, tuple) or not call.args[0].ndim or not call.args[0].numel():
            return result
        (values, indices), input = result, call.args[0]
        dim = _argument(call, dim_position, "dim", -1)
        kept = indices if indices.ndim == input.ndim else indices.unsqueeze(dim)
        return values, input.detach().gather(dim, kept)

    return restate


def _rerouted(values, input, dim, indices, canonical):
    """`values`, with the gradient that went to `indices` sent to their equals at `canonical`."""
    if not input.requires_grad:
        return values
    nothing = (input.gather(dim, canonical) - input.gather(dim, indices)).reshape(values.shape)
    return values + nothing.nan_to_num()


def _most_frequent(call, result):
    input, dim = call.args[0], _argument(call, 1, "dim", -1)
    values, found = _selected(1)(call, result)
    if not input.ndim or not input.numel():
        return values, found
    first = (input == found).long().argmax(dim, keepdim=True)
    return _rerouted(values, input, dim, result[1].reshape(first.shape), first), found


def _sorted(call, result):
    """Only a stable sort has to keep equal elements in their order."""
    input, dim = call.args[0], _argument(call, 1, "dim", -1)
    if call.kwargs.get("stable") or not input.ndim or not input.numel():
        return result
    if not isinstance(result, tuple):
        return input.detach().gather(dim, result), result.sort(dim)[0]
    descending = _argument(call, 2, "descending", False)
    stable = input.argsort(dim=dim, descending=descending, stable=True)
    return _rerouted(result[0], input, dim, result[1], stable), *_sorted(call, result[1])


def _top(call, result):
    values, found = _selected(2)(call, result)
    if not values.ndim or not values.numel():
        return values, found
    input, dim = call.args[0], _argument(call, 2, "dim", -1)
    largest, indices = _argument(call, 3, "largest", True), result[1]
    if not _argument(call, 4, "sorted", True):
        values, order = values.sort(dim=dim, descending=largest, stable=True)
        found, indices = found.gather(dim, order), indices.gather(dim, order)
    stable = input.argsort(dim=dim, descending=largest, stable=True)
    return _rerouted(values, input, dim, indices, stable.narrow(dim, 0, values.shape[dim])), found


def _adjoint(matrix):
    return matrix.transpose(-1, -2).conj()


def _singular(call, result):
    """Singular vectors are free up to sign, but they are orthonormal and rebuild the matrix."""
    u, s, vh = result
    k = s.shape[-1]
    rebuilt = (u[..., :k] * s.unsqueeze(-2)) @ vh[..., :k, :]
    return s, rebuilt, (_adjoint(u) @ u).detach(), (vh @ _adjoint(vh)).detach()


def _singular_with_v(call, result):
    return _singular(call, (result[0], result[1], _adjoint(result[2])))


def _eigen(call, result):
    return result[0], result[1].abs()


def _resized(call, result):
    """Elements beyond the old ones are uninitialised."""
    return result.reshape(-1)[: call.args[0].numel()]


# Each takes the call and its result, in either library, and gives the part that is determined.
RESTATEMENTS = {
    "kthvalue": _selected(2),
    "median": _selected(1),
    "nanmedian": _selected(1),
    "mode": _most_frequent,
    "sort": _sorted,
    "argsort": _sorted,
    "topk": _top,
    "svd": _singular_with_v,
    "linalg.svd": _singular,
    "linalg.eig": _eigen,
    "linalg.eigh": _eigen,
    "resize_": _resized,
    "resize_as_": _resized,
}


def _whole_numbers(values, low, high):
    return (values == np.floor(values)) & (low <= values) & (values < high)


def _random_integers(skipped):
    def rule(call, values):
        bounds = [each for each in call.args[skipped:] if isinstance(each, int)]
        bounds += [call.kwargs["high"]] if "high" in call.kwargs else []
        return _whole_numbers(values, *[call.kwargs.get("low", 0), *bounds][-2:])

    return rule


def _uniform(call, values):
    return (_argument(call, 1, "from", 0) <= values) & (values <= _argument(call, 2, "to", 1))


def _dropped(call, values):
    scaled = to_numpy(call.args[0]) / (1 - _argument(call, 1, "p", 0.5))
    return (values == 0) | np.isclose(values, scaled, rtol=1e-2)


def _leaky(call, values):
    input = to_numpy(call.args[0])
    leaked = np.where(input >= 0, values == input, (input <= values) & (values <= 0))
    return np.where(np.isnan(input), np.isnan(values), leaked)


# Each says which elements of a random result are possible. Without a rule, any finite one is.
RANGES = {
    "bernoulli": lambda call, values: _whole_numbers(values, 0, 2),
    "exponential": lambda call, values: values >= 0,
    "geometric": lambda call, values: _whole_numbers(values, 1, np.inf),
    "log_normal": lambda call, values: values >= 0,
    "multinomial": lambda call, values: _whole_numbers(values, 0, call.args[0].shape[-1]),
    "rand_like": lambda call, values: (values.real >= 0) & (values.real < 1),
    "randint": _random_integers(0),
    "randint_like": _random_integers(1),
    "uniform": _uniform,
    "nn.functional.dropout": _dropped,
    "nn.functional.dropout2d": _dropped,
    "nn.functional.dropout3d": _dropped,
    "nn.functional.rrelu": _leaky,
}
