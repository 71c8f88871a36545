"""Run the pretrained examples on workbench and on PyTorch: `python -m examples.compare`.

Each library has a process of its own, and they take turns. PyTorch runs the very same source
files, imported under workbench's name. Fails if any result differs by more than 1e-3.
"""

import argparse
import importlib
import multiprocessing
import statistics
import sys
import timeit
from concurrent.futures import ProcessPoolExecutor

import numpy as np

TOLERANCE = 1e-3
CALLS_PER_ROUND = 3

_tasks = {}  # In a library's process.


def prepare(library, device):
    wb = importlib.import_module(library)
    for part in ("", ".nn", ".nn.functional"):
        sys.modules[f"workbench{part}"] = importlib.import_module(library + part)
    from examples import gpt2, resnet18

    wb.set_grad_enabled(False)
    classifier, photo = resnet18.pretrained().to(device), resnet18.read_photo().to(device)
    photos = wb.cat([photo * (1 - step / 10) for step in range(8)])
    writer = gpt2.pretrained().to(device)
    prompt = wb.tensor([gpt2.tokenizer().encode(gpt2.PROMPT).ids], device=device)
    page = prompt.repeat(1, 128)[:, :128]
    _tasks["ResNet-18, one photo"] = lambda: classifier(photo)
    _tasks["ResNet-18, 8 photos"] = lambda: classifier(photos)
    _tasks["DistilGPT2, logits of 128 tokens"] = lambda: writer(page)[0]
    _tasks["DistilGPT2, writing 50 tokens"] = lambda: gpt2.generate(writer, prompt, 50)
    return list(_tasks)


def result(name):
    return _tasks[name]().cpu().numpy()


def seconds(name):
    return timeit.repeat(lambda: result(name), number=1, repeat=CALLS_PER_ROUND)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=5, help="of timing; 0 only checks results")
    options, context = parser.parse_args(), multiprocessing.get_context("spawn")
    errors = []
    with ProcessPoolExecutor(1, context) as ours, ProcessPoolExecutor(1, context) as theirs:
        names = ours.submit(prepare, "workbench", options.device).result()
        theirs.submit(prepare, "torch", options.device).result()
        print(
            "| Task | Largest difference | workbench | PyTorch | Speed-up |\n" + "| --- " * 5 + "|"
        )
        for name in names:
            first, second = (each.submit(result, name).result() for each in (ours, theirs))
            errors.append(np.abs(first - second).max())
            samples = {ours: [], theirs: []}
            for process in [ours, theirs] * options.rounds:
                samples[process] += process.submit(seconds, name).result()
            a, b = (1e3 * statistics.median(each or [np.nan]) for each in samples.values())
            print(f"| {name} | {errors[-1]:.1e} | {a:.0f} ms | {b:.0f} ms | {b / a:.2f} × |")
    if not np.max(errors) <= TOLERANCE:
        sys.exit(f"the results differ by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
