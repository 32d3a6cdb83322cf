"""Starting Ray, or joining a cluster. Ray is not imported before `on_ray` is entered."""

import logging
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from agents.collect.workers import placed
from agents.errors import UsageError, missing_extra
from agents.jobs.user_code import UserCode

_ANSWER_SECONDS = 5
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would ship the project and build its environment anew for each worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Despite its name, this holds on Linux too. A node that starts under it listens on loopback
    # alone, and no process looks for its own address by pointing a socket at a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@contextmanager
def on_ray(address: str = "local") -> Iterator[UserCode]:
    """In this block an agent's workers are Ray actors.

    `address` is 'local' for an instance of its own, 'auto' for the cluster that this machine is
    a node of, or that cluster's 'HOST:PORT'.
    """
    with ExitStack() as stack:
        ray = stack.enter_context(private_ray())
        if ray.is_initialized():
            raise UsageError("Ray is connected already. Call ray.shutdown() before on_ray().")
        stack.callback(ray.shutdown)
        if address == "local":
            code = UserCode.in_place()
            # Where Ray finds a TPU, it asks the cloud's metadata service about it.
            options = {"include_dashboard": False, "resources": {"TPU": 0}}
            ray.init("local", logging_level=logging.ERROR, **options)
        else:
            address = _reachable(ray, address)
            stage = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            code = UserCode.packed(stage)
            _join(ray, address, stage)
        from agents.jobs.ray_workers import RayWorkers

        with placed(RayWorkers(code)):
            yield code


@contextmanager
def private_ray() -> Iterator[Any]:
    """The module `ray`, set so that what it starts in this block speaks to no other machine."""
    with patch.dict(os.environ, _SETTINGS):
        try:
            import ray
        except ModuleNotFoundError:
            raise missing_extra("ray", "--ray") from None
        with (
            patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # read at import
            patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
            # Even with the dashboard and usage reports off, this process asks three clouds'
            # metadata services where it runs. Ray has no setting for it, and we need none of it.
            patch("ray._private.node.Node.start_api_server"),
        ):
            yield ray


def _reachable(ray: Any, address: str) -> str:
    """The address as HOST:PORT. Ray itself would try a dead one for many minutes."""
    try:
        if "://" in address:
            raise ValueError("Ray Client addresses do not work here")
        found = ray._private.services.canonicalize_bootstrap_address(address)
        host, _, port = found.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), _ANSWER_SECONDS).close()
    except (OSError, ValueError, OverflowError) as error:
        raise UsageError(
            f"No Ray cluster answers at {address!r} ({error}). Give the HOST:PORT that "
            "`ray start --head` printed, or no address for a local instance."
        ) from None
    return found


def _join(ray: Any, address: str, stage: Path) -> None:
    try:
        with patch("ray._private.ray_constants.NUM_REDIS_GET_RETRIES", 1):
            ray.init(address, logging_level=logging.ERROR, runtime_env={"working_dir": str(stage)})
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise UsageError(
            f"The Ray cluster at {address} cannot be joined ({error}). Run this on one of its "
            f"nodes: `ray start --address {address} --num-cpus 0` makes this machine one."
        ) from None
