"""The map's colours stay apart, in both themes, for readers who lack any one kind of cone."""
import itertools
import math
import re

import pytest

from support import ROOT

KINDS = ["live", "pinned", "releasable", "resident", "committed", "reserved", "tracer", "free"]
# What each sees of linear RGB, in the model of Machado, Oliveira and Fernandes (2009).
VISIONS = {
    "typical": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
RGB_TO_WHITE_BALANCED_XYZ = [[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]]


def transformed(matrix, colour):
    return [min(max(sum(a * b for a, b in zip(line, colour)), 0), 1) for line in matrix]


def cielab(digits, vision):
    channels = [byte / 255 for byte in bytes.fromhex(digits)]
    linear = [each / 12.92 if each < 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in channels]
    x, y, z = (each ** (1 / 3) if each > 0.008856 else 7.787 * each + 16 / 116
               for each in transformed(RGB_TO_WHITE_BALANCED_XYZ, transformed(VISIONS[vision], linear)))
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


@pytest.mark.parametrize("vision", VISIONS)
def test_kinds_of_memory_look_different(vision):
    themes = (ROOT / "analyzer/web/css/colours.css").read_text().split(":root")[1:]
    assert len(themes) == 2
    for theme in themes:
        colours = {kind: cielab(re.search(rf"--{kind}: #(\w{{6}});", theme)[1], vision) for kind in KINDS}
        for first, second in itertools.combinations(KINDS, 2):
            assert math.dist(colours[first], colours[second]) > 15, (first, second)
