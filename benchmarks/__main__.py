"""Prints each figure as it is measured. Exits 1 if one falls short, or cannot be measured here."""

import argparse
import importlib
import pkgutil
import sys

import benchmarks
from testbed import Unavailable


def main() -> int:
    modules = {module.name for module in pkgutil.iter_modules(benchmarks.__path__)}
    names = sorted(modules - {"__main__", "figures", "peers"})
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("name", nargs="?", choices=names, help="one benchmark; all by default")
    parser.add_argument("--quick", action="store_true", help="smaller inputs: under 45 seconds a benchmark")
    arguments = parser.parse_args()
    all_met = True
    for name in [arguments.name] if arguments.name else names:
        print(name, flush=True)
        try:
            for figure in importlib.import_module(f"benchmarks.{name}").run(arguments.quick):
                print(f"  {figure}", flush=True)
                all_met &= figure.met
        except Unavailable as missing:
            print(f"{name} cannot run: {missing}", file=sys.stderr)
            all_met = False
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
