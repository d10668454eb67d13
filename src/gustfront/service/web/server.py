"""The HTTP server and the webhook, each in a thread."""

import os
import socket
import sys
import threading
from contextlib import AbstractContextManager
from ipaddress import ip_address
from typing import Any

import uvicorn
from fastapi.middleware.trustedhost import TrustedHostMiddleware

from gustfront.alerts.webhook import Webhook
from gustfront.service.loop import in_background
from gustfront.service.state import ServiceState
from gustfront.service.web.routes import make_app

_HEADERS = [("X-Content-Type-Options", "nosniff")]
_NICENESS = 5
"""When the cores are all busy, the next forecast matters more than a fast answer."""


def running(state: ServiceState, listener: socket.socket) -> AbstractContextManager[None]:
    app, address = make_app(state), listener.getsockname()[0]
    if ip_address(address).is_loopback:
        # Otherwise any web page could read the sites, by pointing its own name at this address.
        own = [f"[{address}]" if ":" in address else address, "localhost"]
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=own)
    options = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        headers=_HEADERS,
        ws="none",
        timeout_graceful_shutdown=2,
    )
    server, ending = uvicorn.Server(options), threading.Event()

    def answer() -> None:
        if sys.platform == "linux":  # elsewhere this would lower the whole process and its child
            os.nice(_NICENESS)
        server.run([listener])

    calls: list[tuple[Any, ...]] = [(answer,)]
    if state.config.webhook:
        state.webhook = Webhook(state.config.webhook, state.warning_log.path)
        calls.append((state.webhook.run, ending))

    def end() -> None:
        server.should_exit = True
        ending.set()

    return in_background(calls, end)
