"""The mock's cuBLASLt, by cublasLt.h. An algorithm is the alignment that it relies on."""

import ctypes
from ctypes import c_int, c_uint64
from types import SimpleNamespace

from workbench.kernels.cuda.biased import Choice

PRODUCT_SIZES = {3: 4, 4: 4, 7: 4, 8: 8}
PREFERENCE_SIZES = {1: 8, 3: 4, 5: 4, 6: 4, 7: 4, 8: 4}


class MockCublasLt:
    least_alignment = 1

    def cublasLtCreate(self, handle):
        self._new(handle, self.descriptions, self.thread.device)

    def cublasLtMatmulDescCreate(self, product, compute_type, scale_type):
        assert (compute_type, scale_type) == (68, 0)
        self._new(product, self.descriptions, {"sizes": PRODUCT_SIZES})

    def cublasLtMatmulPreferenceCreate(self, preference):
        defaults = {1: 0, 3: 7, 5: 256, 6: 256, 7: 256, 8: 256}
        self._new(preference, self.descriptions, {"sizes": PREFERENCE_SIZES, **defaults})

    def cublasLtMatrixLayoutCreate(self, layout, type, rows, columns, leading):
        made = SimpleNamespace(type=type, shape=(rows, columns), leading=leading)
        self._new(layout, self.descriptions, made)

    def _set_attribute(self, handle, attribute, value, size):
        assert self.descriptions[handle]["sizes"][attribute] == size
        number = int.from_bytes(ctypes.string_at(value, size), "little")
        self.descriptions[handle][attribute] = number

    def _forget(self, handle):
        del self.descriptions[handle]

    cublasLtMatmulDescSetAttribute = cublasLtMatmulPreferenceSetAttribute = _set_attribute
    cublasLtMatmulDescDestroy = cublasLtMatmulPreferenceDestroy = _forget
    cublasLtMatrixLayoutDestroy = _forget

    def cublasLtMatmulAlgoGetHeuristic(self, handle, product, *rest):
        preference, wanted, choices, count = rest[4:]
        wishes, bias = self.descriptions[preference], self.descriptions[product][8]
        assert wanted == 1 and wishes[3] == 2, "partial sums may be rounded to the result's type"
        alignment = min(wishes[5], wishes[6], wishes[7], wishes[8], bias & -bias)
        Choice.from_address(choices).algo[0] = alignment
        c_int.from_address(count).value = alignment >= self.least_alignment

    def cublasLtMatmul(self, handle, product, alpha, a, of_a, b, of_b, beta, c, of_c, *rest):
        d, of_d, algorithm, workspace, workspace_size, stream = rest
        settings, layouts = (
            self.descriptions[product],
            [self.descriptions[x] for x in (of_a, of_b, of_c)],
        )
        assert (d, of_d, settings[7]) == (c, of_c, 4)
        assert self.descriptions[handle] == self.thread.device and workspace % 256 == 0
        assert (a | b | c | settings[8]) % c_uint64.from_address(algorithm).value == 0
        (m, k), (depth, n) = (
            x.shape[:: -1 if settings[flip] else 1]
            for x, flip in zip(layouts, (3, 4), strict=False)
        )
        assert (depth, (m, n)) == (k, layouts[2].shape)
        a, b, c = ((at, x.type, x.leading, 0) for at, x in zip((a, b, c), layouts, strict=True))
        place = SimpleNamespace(
            device=self.thread.device, stream=stream, workspace=(workspace, workspace_size)
        )
        flips = settings[3], settings[4]
        return self._gemm(place, *flips, m, n, k, alpha, a, b, beta, c, 1, bias=settings[8])
