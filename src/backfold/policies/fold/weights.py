"""Written by `benchmarks/fit.py`. `need.py` defines the features, in this order."""

SOURCE = {
    "base": -8.81,
    "age": -0.31,
    "written": 0.05,
    "attempt": 1.42,
    "call": 0.66,
    "search": -0.86,
    "output": -0.74,
    "prose": -0.0,
    "of_file": 0.95,
    "file_idle": -0.4,
    "outdated": -1.57,
    "repeats": 1.4,
    "editing": -0.05,
    "file_in_request": 0.36,
}

CHUNK = {
    "lines": 0.86,
    "names": 0.28,
    "heat": 0.47,
    "source_heat": 0.94,
    "sought": 1.32,
    "opening": 0.12,
    "depth": 0.26,
}

NAME = {
    "base": -7.27,
    "mass": 1.34,
    "places": -0.57,
    "written": 1.36,
    "written_age": -0.21,
    "hyphenated": 0.29,
}
