K = dict(chars=12, c=1.5, V=10000, g=1, tail=0.035, ledger=0.03, standing=0.03, rent=3, rg=0, most=0.5, mg=0.5, approx=1, lmin=650)  # fmt: skip # noqa
