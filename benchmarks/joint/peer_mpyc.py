"""One of three parties that share their values and run `mpyc.statistics` on them, once connected.

It is given its values and the statistics' names as JSON, and prints its best time with the results.
"""

import functools
import json
import sys
import time

from mpyc.runtime import mpc


async def main() -> None:
    (own, names, rounds), number, results = json.loads(sys.argv[1]), mpc.SecFxp(64), []
    # mpyc would listen on every interface.
    mpc._loop.create_server = functools.partial(mpc._loop.create_server, host="127.0.0.1")
    await mpc.start()
    for _ in range(rounds):
        await mpc.transfer(None)
        began = time.perf_counter()
        shared = mpc.input([number(value, integral=False) for value in own])
        values = [value for each in shared for value in each]
        opened = await mpc.output([getattr(mpc.statistics, name)(values) for name in names])
        results.append((time.perf_counter() - began, opened))
    await mpc.shutdown()
    print(json.dumps(min(results)))


mpc.run(main())
