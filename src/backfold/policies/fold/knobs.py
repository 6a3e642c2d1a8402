K = dict(chars=12, c=1.5, V=10000, g=1, tail=0.035, ledger=0.04, standing=0.04, rent=3, rg=0, most=0.6, approx=1, lmin=900)  # fmt: skip # noqa
