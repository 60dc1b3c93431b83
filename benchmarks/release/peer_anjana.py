"""Runs in anjana's environment: anonymises with anjana, and has pycanon measure Louver's release."""

import json
import sys
import time

import pandas as pd
from anjana import anonymity
from pycanon import anonymity as canon


def answer(job):
    quasi, secret = list(job["hierarchies"]), job["sensitive"]
    frame, ours = (pd.read_csv(job[name], dtype=str, keep_default_na=False) for name in ("table", "ours"))
    hierarchies = {
        name: dict(pd.read_csv(path, header=None, dtype=str)) for name, path in job["hierarchies"].items()
    }
    found = {"seconds": [], "k": int(canon.k_anonymity(ours, quasi))}
    for limit in job["limits"]:
        start, given = time.process_time(), (limit, dict(hierarchies))
        if "l" in job:
            theirs = anonymity.l_diversity(frame, [], quasi, secret, job["k"], job["l"], *given)
        elif "t" in job:
            theirs = anonymity.t_closeness(frame, [], quasi, secret, job["k"], job["t"], *given)
        else:
            theirs = anonymity.k_anonymity(frame, [], quasi, job["k"], *given)
        found["seconds"].append(time.process_time() - start)
        theirs.to_csv(f"{job['theirs']}.{limit}", index=False)
    if "l" in job:
        found["l"] = int(canon.l_diversity(ours, quasi, [secret]))
    if "t" in job:
        found["t"] = float(canon.t_closeness(ours, quasi, [secret]))
    return found


print(json.dumps([answer(job) for job in json.load(sys.stdin)]))
