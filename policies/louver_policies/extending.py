"""Works out what each role says once `extends` and `except` are applied.

A role has all that the roles it extends have, and its own word on a tag, table or limit replaces theirs.
Where those roles disagree and it says nothing, the policy fails: their order never decides.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from msgspec import Struct

from louver_policies.nodes import Fields, Node

MOST_STEPS = 32

LISTS = ("reveals", "looks_up", "models", "assesses", "workers")
_MAPPINGS = ("sees", "rows", "limits")
KEYS = ("extends", "reads", "except", "statistics", *_MAPPINGS, *LISTS, "guard")

# Each table, as `source.table`, with the narrowest name or pattern that brought it in.
Named = dict[str, Node]


class Terms(Struct, frozen=True):
    """`counted` are the tables of `statistics`, and `fields` has its `budget` beside the role's keys."""

    fields: Fields
    reads: Named
    counted: Named


def read_terms(roles: Mapping[str, Node], patterns: Mapping[str, Sequence[str]]) -> dict[str, Terms]:
    """`patterns` gives the tables that each name or pattern stands for."""
    own = {name: node.fields(*KEYS) for name, node in roles.items()}
    done: dict[str, Terms] = {}
    heights: dict[str, int] = {}

    def terms(chain: tuple[str, ...]) -> Terms:
        if (name := chain[-1]) not in done:
            parents = {}
            for parent, item in sorted(own[name].get("extends").each_of(roles, "role").items()):
                if parent in chain:
                    circle = (*chain[chain.index(parent) :], parent)
                    item.fail(f"extends goes round in a circle: {' -> '.join(circle)}")
                elif len(chain) + heights.get(parent, 0) > MOST_STEPS:
                    item.fail(f"roles extend one another more than {MOST_STEPS} deep")
                else:
                    parents[parent] = terms((*chain, parent))
            heights[name] = max((heights[parent] + 1 for parent in parents), default=0)
            done[name] = _terms(own[name], parents, patterns)
        return done[name]

    return {name: terms((name,)) for name in roles}


def _terms(own: Fields, parents: Mapping[str, Terms], patterns: Mapping[str, Sequence[str]]) -> Terms:
    def named(node: Node, inherited: Iterable[Named] = ()) -> Named:
        tables: Named = {}
        listed = (dict.fromkeys(patterns[key], item) for key, item in node.each_of(patterns, "table").items())
        for part in (*inherited, *listed):
            tables |= part | {
                t: max(tables[t], part[t], key=_narrowness) for t in tables.keys() & part.keys()
            }
        return tables

    statistics = own.get("statistics").fields("of", "budget", "except")
    known = dict(own.known)
    if "statistics" in own and not any("budget" in parent.fields for parent in parents.values()):
        known["budget"], of = statistics["budget"], statistics["of"]
    else:
        known |= {key: node for key, node in statistics.known.items() if key == "budget"}
        of = statistics.get("of")
    reads = named(own.get("reads"), (parent.reads for parent in parents.values()))
    counted = named(of, (parent.counted for parent in parents.values()))
    for table, item in named(own.get("except")).items():
        # "All but salaries, and of salaries statistics only" names the table on purpose.
        as_rows = reads.pop(table, None)
        if table in counted and not (as_rows and _narrowness(counted[table]) >= _narrowness(item)):
            del counted[table]
    for table in named(statistics.get("except")):
        counted.pop(table, None)
    fields = Fields(own.node, known)
    return Terms(_merged(fields, parents) if parents else fields, reads, counted)


def _narrowness(item: Node) -> tuple[bool, int]:
    """Orders the names and patterns that match one table."""
    text = item.name("a table")
    return not text.endswith("*"), len(text)


def _merged(own: Fields, parents: Mapping[str, Terms]) -> Fields:
    def agreed(
        said: Mapping[str, Mapping[str, Node]], mine: Mapping[str, Node], what: str
    ) -> dict[str, Node]:
        first: dict[str, str] = {}
        for parent, entries in said.items():
            for key in entries.keys() - mine.keys():
                if said[first.setdefault(key, parent)][key].plain() != entries[key].plain():
                    own["extends"].beside(None).fail(
                        f'{first[key]} and {parent} differ on {what}"{key}"; set it here to decide'
                    )
        return {**{key: said[parent][key] for key, parent in sorted(first.items())}, **mine}

    above = {name: parent.fields for name, parent in parents.items()}
    single = {name: {k: f[k] for k in ("guard", "budget") if k in f} for name, f in above.items()}
    known = agreed(single, own.known, "")
    for key in (*LISTS, *_MAPPINGS):
        mine, theirs = own.get(key), {name: fields.get(key) for name, fields in above.items()}
        value: list[Node] | dict[str, Node]
        if key in LISTS:
            value = list(dict.fromkeys(item for node in (*theirs.values(), mine) for item in node.items()))
        else:
            said = {name: node.entries() for name, node in theirs.items()}
            value = agreed(said, mine.entries(), f"{key} for ")
        known[key] = replace(mine, value=value, failed=any(node.failed for node in (mine, *theirs.values())))
    return Fields(own.node, known)
