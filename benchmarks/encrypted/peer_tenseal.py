"""TenSEAL's times, in its own environment: `python peer_tenseal.py INPUTS.npz ROUNDS`, which prints JSON.

A tuned form is the fastest of several settings that gives the right answer, with every saving that Louver
has: slots are added after decryption, and nothing is relinearised or rescaled. It also has one that Pyfhel
lacks, encryption under the secret key. Keys are made beforehand, on both sides.
"""

import json
import sys
import time

import numpy as np
import tenseal as ts

SYMMETRIC = {"encryption_type": ts.ENCRYPTION_TYPE.SYMMETRIC, "n_threads": 1}
PLAIN_MODULUS = 1073692673
SAMPLED_ROWS = 16


def ckks(degree, primes, scale_bits, rotates=False, **options):
    context = ts.context(
        ts.SCHEME_TYPE.CKKS, degree, coeff_mod_bit_sizes=primes, **{"n_threads": 1} | options
    )
    context.global_scale = 2.0**scale_bits
    if rotates:
        context.generate_galois_keys()
    else:
        context.auto_relin = context.auto_rescale = context.auto_mod_switch = False
    return context


def sum_in_chunks(values, degree, primes):
    context = ts.context(ts.SCHEME_TYPE.BFV, degree, PLAIN_MODULUS, primes, **SYMMETRIC)

    def work():
        chunks = np.pad(values, (0, -len(values) % degree)).reshape(-1, degree)
        total = ts.bfv_vector(context, chunks[0].tolist())
        for chunk in chunks[1:]:
            total += ts.bfv_vector(context, chunk.tolist())
        return sum(total.decrypt())

    return work


def sum_of_one_vector(values):
    context = ckks(8192, [60, 40, 40, 60], 40, rotates=True)
    return lambda: ts.ckks_vector(context, values.tolist()).sum().decrypt()[0]


def scores_by_column(features, weights, degree, primes, scale_bits):
    context = ckks(degree, primes, scale_bits, **SYMMETRIC)

    def work():
        scores = []
        for columns in features.T.reshape(len(weights), -1, degree // 2).swapaxes(0, 1):
            parts = [
                ts.ckks_vector(context, column.tolist()).mul_(weight)
                for column, weight in zip(columns, weights, strict=True)
            ]
            for part in parts[1:]:
                parts[0].add_(part)
            scores += parts[0].decrypt()
        return scores

    return work


def scores_by_row(features, weights):
    context = ckks(8192, [60, 40, 40, 60], 40, rotates=True)
    return lambda: [ts.ckks_vector(context, row.tolist()).dot(weights).decrypt()[0] for row in features]


def least_seconds(works, expected, tolerance, rounds):
    times = []
    for work in works * rounds:
        start = time.process_time()
        result = work()
        seconds = time.process_time() - start
        if np.abs(np.subtract(result, expected)).max() <= tolerance:
            times.append(seconds)
    return min(times)


def main(path, rounds):
    inputs = np.load(path)
    values, features, weights = inputs["values"], inputs["features"], inputs["weights"].tolist()
    total, scores, few = values.sum(), features @ weights, features[:SAMPLED_ROWS]
    exact = [sum_in_chunks(values, *setting) for setting in ((4096, [60, 49]), (8192, [60, 60]))]
    by_column = [
        scores_by_column(features, weights, *setting)
        for setting in (
            (4096, [60, 49], 26),
            (8192, [60, 60], 26),
            (4096, [40, 40, 29], 32),
            (8192, [60, 60, 60], 40),
        )
    ]
    per_row = least_seconds([scores_by_row(few, weights)], scores[:SAMPLED_ROWS], 1e-4, 2) / SAMPLED_ROWS
    times = {
        "sum": least_seconds(exact, total, 0, rounds),
        "sum, able to multiply": least_seconds(
            [sum_in_chunks(values, 8192, [60, 60, 60, 20])], total, 0, rounds
        ),
        "one vector": least_seconds([sum_of_one_vector(values)], total, total * 1e-6, 2),
        "scores": least_seconds(by_column, scores, 1e-4, rounds),
        "large scores": least_seconds(by_column[-1:], scores, 1e-4, rounds),
        "per row": per_row * len(features),
    }
    print(json.dumps(times))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
