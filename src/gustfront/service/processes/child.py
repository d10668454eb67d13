"""The child process. It runs the cycle, and it ends as soon as its parent does."""

import ctypes
import gc
import logging
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from gustfront.core.arrays import Field
from gustfront.core.errors import GustfrontError, log
from gustfront.service.cycle import Supervision
from gustfront.service.loop import run_cycles, started_cycle
from gustfront.service.processes.channel import Channel
from gustfront.service.processes.messages import (
    Changes,
    LeadArrays,
    Notice,
    NotTransferable,
    Running,
)
from gustfront.service.state import Report

_PR_SET_PDEATHSIG = 1


def main(connection: socket.socket) -> None:
    _end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with suppress(OSError):  # when memory runs out, Linux should end this process first
        Path("/proc/self/oom_score_adj").write_text("500")
    multiprocessing.current_process().daemon = False  # a user's model may start processes
    gc.freeze()
    channel = Channel(connection)
    log.addHandler(_ToParent(channel))
    log.setLevel(logging.INFO)
    log.propagate = False
    with suppress(EOFError, ConnectionError):
        try:
            _run(channel, *channel.receive())
        except (GustfrontError, NotTransferable, OSError) as error:
            channel.send(error)


def _run(channel: Channel, job: bytes, restarted: bool, paused: Mapping[str, float]) -> None:
    try:
        config, folder, clock = pickle.loads(job)
    except Exception as error:
        raise NotTransferable(repr(error)) from None
    sender = _Sender(channel)
    supervision = Supervision(sender.report, sender.lead, sender.running, restarted, paused)
    with started_cycle(config, folder, clock, supervision) as cycle:
        run_cycles(cycle, threading.Event())


class _Sender:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._thread = channel, ThreadPoolExecutor(1)
        self._sending: Future[None] = self._thread.submit(lambda: None)
        self._sent: Report | None = None

    def lead(self, index: int, arrays: dict[str, Field]) -> None:
        """The next lead is computed while this one travels."""
        self._sending.result()
        self._sending = self._thread.submit(self._channel.send, LeadArrays(index, arrays))

    def running(self, model: str | None) -> None:
        self._channel.send(Running(model))

    def report(self, report: Report) -> None:
        self._sending.result()
        self._channel.send(Changes.between(self._sent, report))
        self._sent = report


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    if sys.platform == "linux":  # this also ends a process that hangs inside a C library
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def wait() -> None:
        parent.join()
        os._exit(1)

    if not parent.is_alive():  # it died while this process started
        os._exit(1)
    threading.Thread(target=wait, daemon=True).start()


class _ToParent(logging.Handler):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            self._channel.send(Notice.of(record))
