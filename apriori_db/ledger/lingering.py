"""Holding a lease beyond its task, since `--keep` deletes no run whose lease is held."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

_holder: ContextVar[ExitStack] = ContextVar("holder")


@contextmanager
def leases_lingering() -> Iterator[None]:
    """Hold every lease that is taken within the block until the block ends."""
    with ExitStack() as holder:
        holder.callback(_holder.reset, _holder.set(holder))
        yield


def lease_holder(own: ExitStack) -> ExitStack:
    """Give the stack that ends a new lease: the task's own, unless leases linger."""
    return _holder.get(own)
