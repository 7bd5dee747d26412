"""Compares `Channel.map` with a C++ producer that also copies each frame in. Put the build's bin folder on PATH."""

import itertools
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np

import framering

ROUNDS = 5
SECONDS_PER_RUN = 0.1
CONFIG = Path(__file__).parents[1] / "bench" / "pipelines.toml"
# A pipeline, the rows and columns of its int16 frames, and the slots.
CASES = [
    ("disk", 128, 334, 16),
    ("disk", 128, 334, 64),
    ("clinical", 128, 2048, 16),
    ("copy", 512, 1024, 16),
    ("copy", 32, 64, 16),
    ("copy", 32, 64, 64),
]


def python_rate(pipeline: str, rows: int, columns: int, slots: int, jobs: int) -> float:
    frame = (np.arange(1, rows * columns + 1) * 389 % 1000).astype(np.int16).reshape(rows, columns)
    with framering.open(pipeline, inputs=[frame], slots=slots) as channel:
        start = time.perf_counter()
        for result in channel.map(itertools.repeat(frame, jobs)):
            _ = result.array
        return jobs / (time.perf_counter() - start)


def cpp_rate(*case: object) -> float:
    return float(subprocess.check_output(["map_rate", *map(str, case)]))


def main() -> None:
    with framering.local(config=CONFIG):
        print(framering.query("describe")["device"])
        for case in CASES:
            jobs = int(python_rate(*case, 8 * case[-1]) * SECONDS_PER_RUN) + 1
            runs = [(cpp_rate(*case, jobs), python_rate(*case, jobs)) for _ in range(ROUNDS)]
            cpp, python = (statistics.median(rates) for rates in zip(*runs, strict=True))
            print(f"{case}: C++ {cpp:,.0f} jobs/s, Python {python:,.0f} ({python / cpp:.0%})", flush=True)


if __name__ == "__main__":
    main()
