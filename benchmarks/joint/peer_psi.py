"""openmined-psi finds the size of an intersection of COUNT ids a side, and prints the seconds that took.

Both sides run in this process, so it pays nothing for a network or for reading the ids.
"""

import sys
import time

import private_set_intersection.python as psi

count = int(sys.argv[1])
own, other = ([f"person{n}@example.org" for n in range(start, start + count)] for start in (0, count // 2))
began = time.perf_counter()
client, server = psi.client.CreateWithNewKey(False), psi.server.CreateWithNewKey(False)
setup = server.CreateSetupMessage(1e-9, count, other, psi.DataStructure.RAW)
size = client.GetIntersectionSize(setup, server.ProcessRequest(client.CreateRequest(own)))
if size != count - count // 2:
    sys.exit(f"the intersection has {size} ids")
print(time.perf_counter() - began)
