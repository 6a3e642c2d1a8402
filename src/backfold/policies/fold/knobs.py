import json, os  # noqa

K = dict(
    chars=12,
    blank=1,
    novel=0.0,
    c=1.5,
    V=10000,
    g=1,
    tail=0.035,
    ledger=0.08,
    standing=0.07,
    index=0.05,
    rent=3,
    rg=0,
    most=0.6,
    approx=0,
    lmin=900,
)
