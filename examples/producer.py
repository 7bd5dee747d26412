"""A stream of jobs in Python: a marked pixel moves away from the corner of an image."""

import numpy as np

import framering

masks = np.zeros((10, 48, 64), np.uint8)
for step, mask in enumerate(masks, start=1):
    mask[3 * step, 4 * step] = 1

with framering.local(), framering.open("distance", shape=(48, 64), dtype="uint8") as channel:
    for result in channel.map(masks):
        print(f"frame {result.tag}: the corner is {result.array[0, 0]:g} pixels away; {result.timing}")
