"""Written by `benchmarks/fit.py`. `need.py` defines the features, in this order."""

SOURCE = {
    "base": -8.81,
    "age": -0.32,
    "written": 0.07,
    "attempt": 1.43,
    "call": 0.7,
    "search": -0.88,
    "output": -0.75,
    "prose": -0.01,
    "of_file": 0.94,
    "file_idle": -0.4,
    "outdated": -1.62,
    "repeats": 1.39,
    "file_in_request": 0.36,
}

CHUNK = {
    "lines": 0.86,
    "names": 0.28,
    "heat": 0.46,
    "source_heat": 0.92,
    "sought": 1.36,
    "depth": 0.25,
}

NAME = {
    "base": -7.29,
    "mass": 1.37,
    "places": -0.62,
    "written": 1.36,
    "written_age": -0.23,
    "hyphenated": 0.28,
}
