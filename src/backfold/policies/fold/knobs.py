import json, os  # noqa
K = dict(chars=16, blank=1, novel=0.0, depth=0.40, power=0.7, tail=0.15, ledger=0.12, standing=0.1, index=0.05, trigger=1.0, most=0.5)
K.update(json.loads(os.environ.get("K", "{}")))
