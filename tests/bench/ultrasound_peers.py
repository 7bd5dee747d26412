"""Times delay and sum as a sparse matrix product in CuPy on the disk's grid, and prints one JSON object.

That is how the MUST toolbox beamforms. Building the matrix is not timed. Without CuPy and a card, the object is empty.
"""

import importlib
import json
import math
import statistics
from types import ModuleType
from typing import Any

ELEMENTS = 128
SAMPLES = 334
SIDE = 251
FS = 20e6 / 3
FC = 5e6
C = 1480
T0 = 9.95e-6
PITCH = 0.298e-3


def delay_and_sum_matrix(cupy: ModuleType) -> Any:
    """[pixels, elements * samples], for f-number 1 and linear interpolation."""
    sparse = importlib.import_module("cupyx.scipy.sparse")
    x = cupy.tile(cupy.linspace(-0.0125, 0.0125, SIDE), SIDE)
    z = cupy.repeat(cupy.linspace(0.010, 0.035, SIDE), SIDE)
    across = x[:, None] - (cupy.arange(ELEMENTS) - (ELEMENTS - 1) / 2) * PITCH
    pixel, element = cupy.nonzero(2 * abs(across) <= z[:, None] * (1 + 1e-5))
    tau = (z[pixel] + cupy.hypot(across[pixel, element], z[pixel])) / C
    position = (tau - T0) * FS
    below = position.astype("int32")
    fraction = position - below
    rotation = cupy.exp(2j * math.pi * FC * tau)
    weights = cupy.stack([(1 - fraction) * rotation, fraction * rotation], axis=1).astype("complex64")
    columns = ((element * SAMPLES + below)[:, None] + cupy.arange(2)).astype("int32")
    starts = (2 * cupy.searchsorted(pixel, cupy.arange(SIDE * SIDE + 1))).astype("int32")
    return sparse.csr_matrix((weights.ravel(), columns.ravel(), starts), shape=(SIDE * SIDE, ELEMENTS * SAMPLES))


def median_us(cupy: ModuleType, matrix: Any, frames: int) -> float:
    shape = (ELEMENTS * SAMPLES,) if frames == 1 else (ELEMENTS * SAMPLES, frames)
    iq = cupy.asfortranarray(cupy.exp(2j * math.pi * cupy.random.random(shape)).astype("complex64"))
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    times = []
    for _ in range(6):
        start.record()
        matrix.dot(iq)
        end.record()
        end.synchronize()
        times.append(float(cupy.cuda.get_elapsed_time(start, end)) * 1e3)
    return statistics.median(times[1:])


def time_cupy() -> dict[str, dict[str, str | float]]:
    try:
        cupy = importlib.import_module("cupy")
    except ImportError:
        return {}
    if not cupy.is_available():
        return {}
    matrix = delay_and_sum_matrix(cupy)
    peer = f"CuPy {cupy.__version__}, sparse matrix"
    return {
        f"ultrasound/beamform_disk/{frames}": {"peer": peer, "us": median_us(cupy, matrix, frames)}
        for frames in (1, 32, 128)
    }


if __name__ == "__main__":
    print(json.dumps(time_cupy()))
