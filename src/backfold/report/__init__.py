"""A session as one page that needs no network.

Transcript text reaches the page only as JSON, and its script sets it only as text. The page's
policy lets nothing else run or load.
"""

import json
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from backfold.core.quoting import well_formed
from backfold.inspection import wording
from backfold.inspection.timeline import Timeline
from backfold.report.records import records

SCRIPTS = ("session.js", "chart.js", "list.js", "page.js")


def page(timeline: Timeline) -> Iterator[str]:
    """The page in pieces, so that a large session is never held twice."""
    templates = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined
    )
    script = "".join(map(_asset, SCRIPTS))
    pieces = templates.get_template("page.html").generate(
        transcript=timeline.transcript,
        model=timeline.source.model,
        headline=wording.headline(timeline),
        style=_asset("page.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        # With no `<` left, nothing in the text can end the element that holds it.
        records=(json.dumps(record).replace("<", r"\u003c") for record in records(timeline)),
    )
    return map(well_formed, pieces)


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")
