"""`serve`: the HTTP server and the webhook in this process, and the cycle in a child process."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Unpack

import cv2

from gustfront.core.errors import GustfrontError, log, notify
from gustfront.core.times import TimeLike, parse_time
from gustfront.io.atomic import PathLike, exclusive
from gustfront.io.paths import Inputs
from gustfront.service.clocks import Clock, Replay
from gustfront.service.config import Settings, load_config, refuse_unused
from gustfront.service.cycle import Supervision
from gustfront.service.loop import run_cycles, started_cycle
from gustfront.service.processes.messages import NotTransferable
from gustfront.service.processes.supervisor import Supervisor
from gustfront.service.state import ServiceState

REPLAY_SPEED = 60.0


def serve(
    inputs: Inputs,
    out: PathLike,
    *,
    config: PathLike | None = None,
    sites: PathLike | None = None,
    replay: bool = False,
    speed: float | None = None,
    start: TimeLike | None = None,
    stop: threading.Event | None = None,
    **settings: Unpack[Settings],
) -> None:
    """Forecast, warn and answer HTTP requests until interrupted, or until `stop` is set.

    The forecasts are made in a child process, which gets a copy of a model object.

    Args:
        inputs: Folders, globs, stores or station tables. Name the forecast quantity's first.
        out: The folder for forecasts, warnings and the service's state.
        config: A TOML file of settings, sources and sites.
        sites: A list of sites in TOML, CSV or GeoJSON. It replaces those in the config file.
        replay: Play the inputs as if they arrived now.
        speed: How many times faster than real time a replay runs. By default 60.
        start: The time in UTC at which a replay starts.
        stop: An event that another thread sets to end the service.
        settings: Any key of the config, such as `model` or `port`, and the options of `open`.
    """
    for name, value in (("speed", speed), ("start", start)):
        if value is not None and not replay:
            raise GustfrontError(f"only a replay has a {name}", "give --replay too")
    chosen, folder = load_config(config, inputs, sites, **settings), Path(out).expanduser()
    refuse_unused(chosen, replay)
    if replay and chosen.webhook and not settings.get("webhook"):
        notify("a replay does not call the config file's webhook", "give --webhook to try one")
        chosen = chosen.model_copy(update={"webhook": None})
    first = None if start is None else parse_time(start, "start")
    clock = Replay(REPLAY_SPEED if speed is None else speed, first) if replay else Clock()
    if folder.exists() and not folder.is_dir():
        raise GustfrontError(f"{folder} is a file", "name a folder for the output")
    state, stop = ServiceState(chosen, folder, clock), stop or threading.Event()
    with _listening(chosen.host, chosen.port) as listener, exclusive(folder / "service"):
        if not stop.is_set():  # otherwise the settings are only checked, which needs no child
            try:
                return _serve_with_child(state, listener, stop)
            except NotTransferable as error:
                log.warning("forecasting in this process, since no other can be used: %s", error)
        supervision = Supervision(state.update, state.take_lead)
        with started_cycle(chosen, folder, clock, supervision) as cycle:
            _answer_during(partial(run_cycles, cycle, stop), state, listener)


def _serve_with_child(state: ServiceState, listener: socket.socket, stop: threading.Event) -> None:
    with closing(Supervisor(state)) as supervisor, ExitStack() as restore:
        import gustfront.service.web.server  # noqa: F401  # it loads while the child starts

        # On the map's small pictures, OpenCV's threads would only take cores from the forecast.
        restore.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        if supervisor.wait_for_start(stop):
            _answer_during(partial(supervisor.run, stop), state, listener)


def _answer_during(work: Callable[[], None], state: ServiceState, listener: socket.socket) -> None:
    from gustfront.service.web.server import running

    with running(state, listener):
        host, port = listener.getsockname()[:2]
        log.info("serving on http://%s:%d/", f"[{host}]" if ":" in host else host, port)
        work()


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=512)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise GustfrontError(
            f"cannot listen on {host}:{port}: {cause}", "give another --port or --host"
        ) from None
    # Otherwise each answer on a kept connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
