"""One child of a worker: `python -m louver.worker.child STATE MODELS`. It works until its input ends."""

import os
import sys
import threading
from pathlib import Path
from queue import SimpleQueue

import msgspec

from louver.encrypted.envelopes import seal
from louver.worker.children import LENGTH, Order, Result, framed
from louver.worker.failures import failure
from louver.worker.jobs import Job, job_named
from louver.worker.storage import Storage


def do(storage: Storage, models: Path, order: Order) -> Result:
    try:
        work, writes = job_named(order.job)
        with storage.transaction(writes) as database:
            return Result(200, seal(work(Job(database, models, order.user, order.name, order.body))))
    except Exception as error:
        return Result(*failure(error))


def _listen(orders: "SimpleQueue[bytes]") -> None:
    """Reads orders, and ends the process when they end. It has a thread, so a long job cannot delay that."""
    source = sys.stdin.buffer
    while len(head := source.read(LENGTH.size)) == LENGTH.size:
        (length,) = LENGTH.unpack(head)
        if len(order := source.read(length)) == length:
            orders.put(order)
    os._exit(0)


def _serve(state: Path, models: Path) -> None:
    # Whatever a library prints must not land among the results.
    results, orders = os.fdopen(os.dup(1), "wb"), SimpleQueue[bytes]()
    os.dup2(2, 1)
    storage = Storage(state)
    threading.Thread(target=_listen, args=[orders], daemon=True).start()
    while True:
        results.writelines(framed(do(storage, models, msgspec.msgpack.decode(orders.get(), type=Order))))
        results.flush()


if __name__ == "__main__":
    _serve(*map(Path, sys.argv[1:]))
