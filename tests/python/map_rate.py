"""Compares `Channel.map` with a C++ producer that also copies each frame in. Put the build's bin folder on PATH."""

import itertools
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import framering

ROUNDS = 5
SECONDS_PER_RUN = 0.1
CONFIG = """
[pipeline.disk]
stages = ["demodulate", "beamform", "bmode"]
[pipeline.disk.params]
fs = 6.667e6
fc = 5e6
bandwidth = 0.15
pitch = 0.298e-3
t0 = 9.95e-6
x = [-0.0125, 0.0125, 251]
z = [0.01, 0.035, 251]
f_number = 1
[pipeline.clinical]
stages = ["demodulate", "beamform", "bmode"]
params = {fs = 20e6, fc = 5e6, pitch = 0.3e-3, x = [-0.019, 0.019, 256], z = [0.005, 0.04, 512], f_number = 1.5}
"""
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
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "rates.toml")
        config.write_text(CONFIG)
        with framering.local(config=config):
            print(framering.query("describe")["device"])
            for case in CASES:
                jobs = int(python_rate(*case, 8 * case[-1]) * SECONDS_PER_RUN) + 1
                runs = [(cpp_rate(*case, jobs), python_rate(*case, jobs)) for _ in range(ROUNDS)]
                cpp, python = (statistics.median(rates) for rates in zip(*runs, strict=True))
                print(f"{case}: C++ {cpp:,.0f} jobs/s, Python {python:,.0f} ({python / cpp:.0%})", flush=True)


if __name__ == "__main__":
    main()
