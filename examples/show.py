"""Draws the pictures that acquire.cpp publishes, in the terminal. Usage: show.py [PICTURES]"""

import itertools
import sys

import numpy as np

import framering

SHADES = np.array([2 * shade for shade in "#*+=-:. "])

with framering.subscribe("field") as subscription:
    for result in itertools.islice(subscription, int(sys.argv[1]) if len(sys.argv) > 1 else None):
        picture = SHADES[np.digitize(result.array, np.arange(0, 14, 2))]
        print(f"\033[H\033[Jframe {result.tag}, {result.missed} missed", *map("".join, picture), sep="\n")
