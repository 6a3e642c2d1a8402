"""Written by `benchmarks/fit.py`. `need.py` defines the features, in this order."""

SOURCE = {
    "base": -8.0,
    "age_steps": -0.24,
    "age_chars": -0.13,
    "this_turn": 0.06,
    "size": 0.1,
    "written": 0.84,
    "attempt": 2.48,
    "call": 1.05,
    "search": -0.9,
    "output": -0.84,
    "said": -0.18,
    "told": 0.14,
    "file_idle": -0.34,
    "file_touches": 0.12,
    "file_edited": -0.61,
    "file_edit_age": 0.14,
    "file_named": 0.2,
    "prose_file": 0.58,
    "loose_age": -0.16,
    "altered": -2.09,
}

CHUNK = {
    "lines": 0.88,
    "names": 0.43,
    "hottest": -0.35,
    "hot": 0.9,
    "used_names": 1.11,
    "quoted": -0.49,
    "requoted": -0.48,
    "beside_edit": -0.17,
    "first": -0.1,
    "top_of_file": 0.41,
    "size": -0.23,
}

NAME = {
    "base": -7.21,
    "mass": 1.24,
    "places": -0.66,
    "used": 1.06,
    "use_age": -0.28,
    "uses": 0.39,
    "length": 0.15,
    "digit": 0.04,
    "dash": 0.07,
}
