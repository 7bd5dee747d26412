#!/usr/bin/env python3
"""Seeded trials of `register` on a real head: any rotation, slabs, shading, stripped or not, other contrasts, and
volumes that cannot be aligned. Prints how many were solved, and fails if a wrong answer was delivered.

Usage: trials.py [--backend cpu] [--first 0] [--count 200] [--model affine]. Needs scipy, nibabel and FRAMERING_DATA.
"""

import argparse
import collections
import dataclasses
import functools
import multiprocessing
import os
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import framering

FOLDER = Path(os.environ["FRAMERING_DATA"]) / "head"
IMAGES = [nib.Nifti1Image.from_filename(FOLDER / f"{name}_2mm.nii.gz") for name in ("ch2", "ch2bet")]
HEAD, BRAIN = (image.get_fdata(dtype="f4") for image in IMAGES)
GRID = IMAGES[0].affine
RIGHT_MM = 1


@dataclasses.dataclass
class Trial:
    kind: str
    # The reference and the moving one, each as voxels [x, y, z] and their matrix.
    volumes: list[tuple[np.ndarray, np.ndarray]]
    truth: np.ndarray | None
    points: np.ndarray


def pose(rotation=None, shift=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = np.eye(3) if rotation is None else rotation.as_matrix(), shift
    return matrix


def t2_like():
    return np.where(BRAIN > 5, np.interp(BRAIN, [5, 35, 85, 112, 130], [200, 250, 120, 70, 60]), HEAD / 2)


def unrelated(random, kind):
    """Noise, texture, a ball of texture, or texture within the brain's own outline."""
    if kind == 0:
        return 255 * random.random(HEAD.shape)
    texture = ndimage.gaussian_filter(random.normal(size=HEAD.shape).astype("f4"), random.uniform(1, 4))
    texture = 90 + 30 * texture / texture.std()
    if kind == 1:
        return texture
    x, y, z = np.ogrid[-1:1:90j, -1:1:108j, -1:1:90j]
    return texture * ndimage.gaussian_filter(1.0 * (x * x + y * y + z * z < 0.7 if kind == 2 else BRAIN > 5), 0.7)


def degraded(voxels, random):
    ramps = np.ix_(*(np.linspace(-1, 1, side) * random.uniform(-0.25, 0.25) for side in voxels.shape))
    noise = random.uniform(0, 4) * random.standard_normal(voxels.shape, dtype="f4")
    return (voxels * (1 + sum(ramps)) + noise).astype("f4")


def make(seed, model="rigid"):
    random = np.random.default_rng(seed)
    kind = ("head", "slab", "brain", "brain slab", "t2", "slab", "t2 slab", "unrelated")[seed % 8]
    if kind == "unrelated":
        sort = random.integers(4)
        # The brain's outline has a true pose. It may be refused, but if it passes it must lie there.
        voxels, has_pose = unrelated(random, sort), sort == 3
    else:
        voxels, has_pose = BRAIN if "brain" in kind else t2_like() if "t2" in kind else HEAD, True
    # The subject lies askew in its grid, so that no sample falls on a voxel's centre.
    middle = pose(shift=(np.array(HEAD.shape) - 1) / 2)
    askew = middle @ pose(Rotation.from_rotvec(random.uniform(-0.25, 0.25, 3)), random.uniform(-2, 2, 3))
    askew, shape = askew @ np.linalg.inv(middle), list(HEAD.shape)
    if "slab" in kind:
        axis = random.integers(3)
        shape[axis] = random.integers(12, 26)
        askew = askew @ pose(shift=np.eye(3)[axis] * random.uniform(15, HEAD.shape[axis] - shape[axis] - 15))
    voxels = ndimage.affine_transform(voxels.astype("f4"), askew, output_shape=shape, order=1)
    rotation = Rotation.random(random_state=random) if random.random() < 0.75 else None
    truth = pose(rotation, random.uniform(-30, 30, 3))
    if model == "affine":
        truth = truth @ np.diag([*random.uniform(0.9, 1.1, 3), 1])
    points = nib.affines.apply_affine(GRID @ askew, np.argwhere(voxels > voxels.mean())[::29])
    volumes = [(degraded(HEAD, random), GRID), (degraded(voxels, random), truth @ GRID @ askew)]
    if random.random() < 0.3:
        volumes, points, truth = volumes[::-1], nib.affines.apply_affine(truth, points), np.linalg.inv(truth)
    return Trial(kind, volumes, truth if has_pose else None, points)


def register(trial, **params):
    """Returns the matrix and the output `check`."""
    (reference, reference_grid), (moving, moving_grid) = trial.volumes
    with framering.open(
        "register",
        inputs=[framering.Input(moving.T.shape, "float32", geometry=moving_grid)],
        resources={"reference": framering.Resource(np.ascontiguousarray(reference.T), geometry=reference_grid)},
        outputs=["matrix", "check"],
        slots=1,
        **params,
    ) as channel:
        return [np.array(output) for output in channel.run(np.ascontiguousarray(moving.T))]


def run(model, seed):
    trial = make(seed, model)
    start = time.perf_counter()
    matrix, (agreement, rival, starts, passed) = register(trial, check=False, model=model)
    error = np.inf
    if trial.truth is not None:
        error = np.linalg.norm(nib.affines.apply_affine(matrix - trial.truth, trial.points), axis=1).mean()
    outcome = ("solved" if error <= RIGHT_MM else "WRONG") if passed else "refused"
    figures = f"{error:7.2f} mm, agreement {agreement:.2f}, rival {rival:.2f}, {starts:5.0f} starts"
    return trial.kind, outcome, f"{seed:4} {trial.kind:10} {outcome:7} {figures}, {time.perf_counter() - start:.2f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--model", choices=["rigid", "affine"], default="rigid")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    counts = collections.Counter()
    with framering.local(backend=options.backend), multiprocessing.Pool(options.processes) as pool:
        seeds = range(options.first, options.first + options.count)
        for kind, outcome, line in pool.imap(functools.partial(run, options.model), seeds):
            counts["unrelated" if kind == "unrelated" else "solvable", outcome] += 1
            print(line, flush=True)
    print("; ".join(f"{kind} {outcome}: {count}" for (kind, outcome), count in sorted(counts.items())))
    sys.exit(any(outcome == "WRONG" for _, outcome in counts))


if __name__ == "__main__":
    main()
