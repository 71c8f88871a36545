"""Pretrained models through their own libraries, unedited. `make bench-libraries` runs these."""

import functools
from typing import Any

from benchmarks.context import Context, Tensor
from benchmarks.workloads import Builder, Workload, training_step

PROMPT = "The best way to learn how a neural network works is to"


@functools.cache
def _prepare(library: Any) -> None:
    if library.__name__ == "workbench":
        library.as_torch()
    elif not library.backends.cuda.is_built():
        # PyPI's torchvision is compiled for CUDA, and needs these to import beside a CPU build.
        for name in ("nms", "qnms"):
            library.library.define(
                f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor"
            )


def _generating(context: Context, name: str, dtype: str) -> Workload:
    _prepare(context.library)
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype).to(context.device)
    prompt = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")
    count, prompt = context.size(32), prompt.to(context.device)

    def run() -> Tensor:
        options = {"min_new_tokens": count, "max_new_tokens": count, "do_sample": False}
        tokens = model.generate(**prompt, **options)
        # In a half type, rounding soon tips the choice between two likely tokens.
        return tokens.float() if dtype == "float32" else tokens[:, : 2 - count].float()

    return Workload(f"generate {count} tokens, {dtype}", run)


def distilgpt2(context: Context) -> Workload:
    return _generating(context, "distilbert/distilgpt2", "float32")


def smollm2(context: Context) -> Workload:
    return _generating(context, "HuggingFaceTB/SmolLM2-135M-Instruct", "bfloat16")


def fine_tuning(context: Context) -> Workload:
    _prepare(context.library)
    import timm

    batch, side = context.size(8), context.size(224)
    context.library.manual_seed(0)
    return training_step(
        context,
        f"step, timm's ResNet-18, {batch} x 3 x {side} x {side}",
        timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10),
        lambda: (context.normal(batch, 3, side, side), context.labels(batch, classes=10)),
        is_pretrained=True,
    )


_ALL: list[Builder] = [distilgpt2, smollm2, fine_tuning]
LIBRARIES = {build.__name__: build for build in _ALL}
