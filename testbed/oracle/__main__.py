"""Compares Louver with the masked copy on generated queries, and prints each difference on a small query.

Query N is the same in every run. A refusal counts as a difference. Exits 1 if there is any.
"""

import argparse
import sys
from collections import Counter
from contextlib import ExitStack

from testbed import stores
from testbed.oracle.comparison import trial


def main() -> int:
    parser = argparse.ArgumentParser("python -m testbed.oracle", description=__doc__)
    parser.add_argument("--store", choices=stores.KINDS, default="postgres")
    parser.add_argument("--queries", type=int, default=5000, help="how many (default: %(default)s)")
    parser.add_argument("--first", type=int, default=0, metavar="N", help="the first query's number")
    parser.add_argument("--stop", type=int, default=20, metavar="N", help="stop after N differences")
    parser.add_argument("--twins", action="store_true", help="compare with Louver on a twin database instead")
    parser.add_argument("--sql", action="append", help="compare on this query instead; may be repeated")
    arguments = parser.parse_args()
    kinds: Counter[str] = Counter()
    with ExitStack() as stack:
        postgres = stack.enter_context(stores.server("postgres"))
        store = (
            postgres if arguments.store == "postgres" else stack.enter_context(stores.server(arguments.store))
        )
        on = stack.enter_context(trial(store, postgres))
        compare = on.against_twin if arguments.twins else on.against_copy
        if arguments.sql:
            found = [compare(sql) for sql in arguments.sql]
            print("\n".join(str(each or "the same") for each in found))
            return any(found)
        numbers = range(arguments.first, arguments.first + arguments.queries)
        for number, difference in on.differences(numbers, twins=arguments.twins):
            print(f"[{number}] {difference}", flush=True)
            kinds[difference.kind] += 1
            if kinds.total() >= arguments.stop:
                numbers = range(arguments.first, number + 1)
                break
    print(f"{arguments.store}: {len(numbers)} queries, {kinds.total()} differences", dict(kinds) or "")
    return bool(kinds)


if __name__ == "__main__":
    sys.exit(main())
