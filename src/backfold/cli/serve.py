import asyncio
import logging
import signal
import socket
from contextlib import suppress

import click

from backfold.cli import proxy_options
from backfold.proxy.guard import Guard
from backfold.proxy.server import Proxy, listen, url_of
from backfold.proxy.service import Service


@click.command()
@click.option("--upstream", required=True, metavar="URL", help="The client's base URL until now.")
@click.option("--port", type=click.IntRange(0, 65_535), default=8787, show_default=True)
@click.option("--host", default=Guard().host, show_default=True, help="Where to listen.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A name that clients use for it.")
@click.option("--owner-by-key", is_flag=True, help="Give each API key an archive of its own.")
@click.option("--owner-header", metavar="NAME", help="A header by which a gateway names the owner.")
@proxy_options.timeout
@proxy_options.service
def command(
    service: Service,
    upstream: str,
    port: int,
    host: str,
    allow_host: tuple[str, ...],
    owner_by_key: bool,
    owner_header: str | None,
    timeout: float,
) -> None:
    """Compact every request that passes between a client and the upstream."""
    names = frozenset(name.lower() for name in allow_host)
    guard = Guard(host=host, names=names, owner_by_key=owner_by_key, owner_header=owner_header)
    proxy = Proxy(service, upstream, guard, timeout)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        proxy_options.log_to(handler, logging.INFO)
        asyncio.run(_serve(proxy, listener))
    click.echo(proxy_options.savings(service), err=True)


async def _serve(proxy: Proxy, listener: socket.socket) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(stop.set))
    async with proxy.serving(listener):
        click.echo(f"Backfold listens on {url_of(listener)} for {proxy.upstream}", err=True)
        click.echo(proxy_options.whereabouts(proxy.service), err=True)
        await stop.wait()
