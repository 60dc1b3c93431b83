"""Runs in dpmm's environment: its MST, on columns that are binned already, which costs it nothing."""

import json
import resource
import sys

import pandas as pd
from dpmm.pipelines import MSTPipeline


def seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def answer(job):
    frame, start = pd.read_csv(job["table"]), seconds()
    # Its default of 5,000 steps takes minutes, which would flatter Louver.
    model = MSTPipeline(1.0, 1e-6, n_jobs=1, gen_kwargs={"n_iters": 1000}, disable_processing=True)
    model.fit(frame, {name: int(frame[name].max()) + 1 for name in frame})
    model.generate(n_records=len(frame)).to_csv(job["theirs"], index=False)
    return seconds() - start


if __name__ == "__main__":
    print(json.dumps([answer(job) for job in json.load(sys.stdin)]))
