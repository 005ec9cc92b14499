"""Running loops on a Dask cluster.

States come back after every slice, and the scheduler holds the rest. So a lost worker takes with
it only the slices that it was in the middle of, and Dask gives those to another.
"""

from __future__ import annotations

import contextlib
import time
import uuid
import warnings
from collections.abc import Iterator
from importlib import metadata
from typing import Any

import jax

from handrail.errors import FitError, HandrailError, InputError
from handrail.methods.runtime.workers import Advance, Loop

_CONNECTING_SECONDS = 10
_SECONDS_WITHOUT_WORKERS = 60.0
_opened: dict[str, Loop] = {}  # on a worker: the latest loop, unpickled


def _versions() -> str:
    return ", ".join(f"{name} {metadata.version(name)}" for name in ("handrail", "jax", "jaxlib"))


def _advance_there(
    name: str, versions: str, pickled: bytes, position: int, state: bytes, *span: int
) -> Any:
    import cloudpickle

    if (loop := _opened.get(name)) is None:
        if versions != _versions():
            raise InputError(
                f"A worker has {_versions()}, but this machine has {versions}. Install the same "
                "on both."
            )
        loop = cloudpickle.loads(pickled).on_device()
        _opened.clear()
        _opened[name] = loop
    return jax.device_get(loop.advance(position, cloudpickle.loads(state), *span))


class Cluster:
    """Implements `Workers` with a `distributed.Client`."""

    slice_seconds = 3.0

    def __init__(self, client: Any) -> None:
        self._client = client

    @contextlib.contextmanager
    def running(self, loop: Loop) -> Iterator[Advance]:
        """Send a loop's data once, and withdraw it afterwards."""
        import cloudpickle

        name, versions, submit = f"handrail-{uuid.uuid4().hex}", _versions(), self._client.submit
        with warnings.catch_warnings():
            # Dask advises `scatter`, but what is scattered is lost with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            pickled = submit(bytes, cloudpickle.dumps(loop), key=f"{name}-data")
        jobs: list[Any] = []

        def advance(states: list[Any], start: int, stop: int) -> list[Any]:
            jobs[:] = (
                submit(
                    _advance_there,
                    *(name, versions, pickled, position, cloudpickle.dumps(state), start, stop),
                    key=f"{name}-{position}-{start}",
                )
                for position, state in enumerate(jax.device_get(states))
            )
            return [self._result(job) for job in jobs]

        try:
            yield advance
        finally:
            for job in (*jobs, pickled):
                job.release()

    def _result(self, job: Any) -> Any:
        last_seen = time.monotonic()
        try:
            while time.monotonic() - last_seen < _SECONDS_WITHOUT_WORKERS:
                with contextlib.suppress(TimeoutError):
                    job.exception(timeout=1)  # it waits for the job to end, and fetches no state
                    return job.result()  # with no limit, which would cancel a long download
                if self._client.nthreads():
                    last_seen = time.monotonic()
        except HandrailError:
            raise
        except Exception as error:
            raise FitError(
                f"The cluster could not run the fit ({type(error).__name__}: {str(error)[:300]}). "
                "See that the scheduler is up, and that handrail is installed on it and on every "
                "worker."
            ) from error
        raise FitError(
            f"The cluster has had no worker for {_SECONDS_WITHOUT_WORKERS:g} seconds. Start some, "
            "and fit again."
        )


@contextlib.contextmanager
def connected(scheduler: Any) -> Iterator[Cluster]:
    """`scheduler` is an address, a cluster object, or a client, which is then left open."""
    try:
        import distributed
    except ImportError:
        raise InputError(
            'A scheduler needs Dask. In handrail\'s folder, run: pip install ".[cluster]"'
        ) from None
    if isinstance(scheduler, distributed.Client):
        yield Cluster(scheduler)
        return
    # Given nothing, Dask would start a cluster of its own.
    if not (scheduler and isinstance(scheduler, str)) and not hasattr(
        scheduler, "scheduler_address"
    ):
        raise InputError(
            f"scheduler must be an address such as 'tls://host:8786', or a Dask client, not "
            f"{scheduler!r}."
        )
    try:
        client = distributed.Client(scheduler, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler!r} ({str(error)[:200]}). Check the "
            "address, and that it is running."
        ) from error
    try:
        yield Cluster(client)
    finally:
        client.close()
