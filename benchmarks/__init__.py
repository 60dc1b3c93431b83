"""Louver's figures beside its peers' and its targets: `python -m benchmarks [NAME] [--quick]`.

A benchmark is a module or package here, named as on the command line, with a function
`run(quick: bool) -> Iterable[Figure]`. With `quick` it takes under 45 seconds.
"""
