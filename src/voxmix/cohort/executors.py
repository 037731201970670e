"""Where scans are processed: in processes on this machine, or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Protocol, TypeVar

from voxmix.core.errors import InputError

Item = TypeVar("Item")
Value = TypeVar("Value")


class Executor(Protocol):
    def map(
        self, function: Callable[[int, Item], Value], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Value | str]]:
        """Each item with `function(threads, item)` as it finishes, or with why it was lost."""


@dataclass(frozen=True)
class LocalWorkers:
    """Processes fed through pipes. Unlike the standard pools, it outlives the death of one."""

    cores: int
    workers: int

    def map(
        self, function: Callable[[int, Item], Value], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Value | str]]:
        count = min(self.workers, len(items))
        threads = max(self.cores // count, 1)
        waiting = deque(items)
        processes: dict[Any, BaseProcess] = {}
        running: dict[Any, Item] = {}

        def feed(pipe: Connection | None) -> None:
            if pipe is None:
                pipe, far_end = multiprocessing.Pipe()
                processes[pipe] = multiprocessing.get_context("spawn").Process(
                    target=_serve, args=(far_end, function, threads), daemon=True
                )
                processes[pipe].start()
                far_end.close()
            running[pipe] = waiting.popleft()
            with suppress(OSError):  # its death shows when the answer is read
                pipe.send(running[pipe])

        try:
            for _ in range(count):
                feed(None)
            while running:
                pipe: Any = wait(running)[0]
                item = running.pop(pipe)
                try:
                    outcome = pipe.recv()
                except (EOFError, OSError):
                    outcome = _cause_of_death(processes.pop(pipe))
                    pipe.close()
                if waiting:
                    feed(pipe if pipe in processes else None)
                yield item, outcome
        finally:
            for pipe, process in processes.items():
                pipe.close()  # ends a worker even if a finaliser swallows the signal's exception
                process.terminate()
            for process in processes.values():
                process.join()


def _serve(pipe: Connection, function: Callable[[int, Any], Any], threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C stops
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # clears files away
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(function(threads, pipe.recv()))


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _cause_of_death(process: BaseProcess) -> str:
    process.join()
    status = process.exitcode or 0
    if status == -9:
        return (
            "The worker was killed, perhaps for lack of memory. Allow more, or use fewer workers."
        )
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return f"The worker died ({cause})."


@dataclass(frozen=True)
class DaskCluster:
    """The workers of a running scheduler. Paths travel to them, images do not."""

    scheduler: str  # an address, or the file that `dask scheduler --scheduler-file` wrote
    threads: int

    def map(
        self, function: Callable[[int, Item], Value], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Value | str]]:
        with self._connect() as client:
            from distributed import KilledWorker

            if not client.nthreads():
                logging.getLogger("voxmix").warning("The scheduler has no workers yet; waiting.")
            suspects = []
            for item, outcome in self._outcomes(client, function, items):
                if isinstance(outcome, KilledWorker):
                    suspects.append(item)
                else:
                    yield item, _explained(outcome)
            # Dask blames all tasks that wait on a dying worker, so each gets a try on its own.
            for suspect in suspects:
                for item, outcome in self._outcomes(client, function, [suspect]):
                    yield item, _explained(outcome)

    def _connect(self) -> Any:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                "--scheduler needs Dask: install voxmix with its extra 'dask'."
            ) from None
        kind = "scheduler_file" if Path(self.scheduler).is_file() else "address"
        try:
            return Client(**{kind: self.scheduler}, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"{self.scheduler}: no Dask scheduler answers there ({error}). "
                "Give the address that 'dask scheduler' printed."
            ) from None

    def _outcomes(
        self, client: Any, function: Callable[[int, Item], Value], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Value | BaseException]]:
        from distributed import as_completed

        futures = client.map(function, [self.threads] * len(items), items, pure=False)
        pending = dict(zip(futures, items, strict=True))
        for future in as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except Exception as error:
                outcome = error
            yield pending.pop(future), outcome


def _explained(outcome: Value | BaseException) -> Value | str:
    from distributed import KilledWorker

    if isinstance(outcome, KilledWorker):
        return "Each worker that took this scan died, perhaps for lack of memory. Allow more."
    if isinstance(outcome, BaseException):
        return f"The cluster lost this scan: {type(outcome).__name__}: {outcome}"
    return outcome
