import asyncio
import logging
import os
import shutil
import signal
import socket
import tempfile
from contextlib import AsyncExitStack, suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from urllib.parse import urlsplit

import click

from backfold.cli import proxy_options
from backfold.core.errors import SettingsError
from backfold.proxy.clients import Launch, redirected
from backfold.proxy.guard import Guard
from backfold.proxy.routes import VERSION, checked_upstream
from backfold.proxy.server import Proxy, listen, url_of
from backfold.proxy.service import Service

MAX_WARNINGS = 100


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("arguments", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option("--upstream", metavar="URL", help="By default, wherever COMMAND would have gone.")
@proxy_options.timeout
@proxy_options.service
def command(
    service: Service, arguments: tuple[str, ...], upstream: str | None, timeout: float
) -> None:
    """Run COMMAND with its model requests going through a proxy, then say what was saved."""
    if (program := shutil.which(arguments[0])) is None:
        raise SettingsError(f"There is no command {arguments[0]!r}. Check its name and the PATH.")
    upstream = upstream and checked_upstream(upstream)
    listeners: dict[str, socket.socket] = {}

    def via(base: str, *, configured: bool = False) -> str | None:
        """The URL to give the client in place of `base`."""
        if upstream and configured and urlsplit(base)[:2] != urlsplit(upstream)[:2]:
            return None  # Its key is not meant for that upstream.
        try:
            target = upstream or checked_upstream(base)
        except SettingsError:
            return None
        if target not in listeners:
            listeners[target] = listen(Guard().host, 0)
        version = VERSION.search(urlsplit(base).path.rstrip("/"))
        return url_of(listeners[target]) + (version[0] if version else "")

    # The command owns the terminal while it runs.
    warnings = BufferingHandler(MAX_WARNINGS)
    proxy_options.log_to(warnings, logging.WARNING)
    click.echo(proxy_options.whereabouts(service), err=True)
    with tempfile.TemporaryDirectory(prefix="backfold-") as folder:
        launch = redirected(Launch([program, *arguments[1:]], dict(os.environ)), via, Path(folder))
        proxies = {Proxy(service, url, Guard(), timeout): end for url, end in listeners.items()}
        status = asyncio.run(_run(launch, proxies))
    for line in dict.fromkeys(record.getMessage() for record in warnings.buffer):
        click.echo(line, err=True)
    unused = "No model request came through Backfold. Try `backfold serve` and set the base URL."
    click.echo(proxy_options.savings(service) if service.tally.requests else unused, err=True)
    raise SystemExit(status if status >= 0 else 128 - status)


async def _run(launch: Launch, proxies: dict[Proxy, socket.socket]) -> int:
    async with AsyncExitStack() as stack:
        for proxy, listener in proxies.items():
            await stack.enter_async_context(proxy.serving(listener))
        try:
            child = await asyncio.create_subprocess_exec(*launch.arguments, env=launch.environment)
        except OSError as error:
            raise SettingsError(f"Cannot run the command: {error.strerror}. Check it.") from None

        def pass_on(*_: object) -> None:
            with suppress(ProcessLookupError):
                child.terminate()

        signal.signal(signal.SIGTERM, pass_on)
        signal.signal(signal.SIGINT, lambda *_: None)  # The terminal sends it to the child too.
        return await child.wait()
