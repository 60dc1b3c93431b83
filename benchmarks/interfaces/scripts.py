"""What someone would write for each of Louver's jobs with pandas, scikit-learn and the store's driver.

None has a policy, a privacy guarantee, a report or an audit record. Each loads only what it needs.

python scripts.py JOB ARGUMENT...
"""

import json
import pickle
import sys
from pathlib import Path
from typing import Any

from bare import Bare

QUASI = ["age", "country", "plan"]
FEATURES = ["age", "balance", "country"]


def _frame(url: str, rows: str) -> Any:
    sql = f"SELECT age - age % 10 AS age, balance, country, plan FROM members WHERE id < {rows}"
    return Bare(url, Path(), lasting=False).table(sql).to_pandas().astype({"balance": float})


def copy(url: str, out: str, members: str, orders: str, notes: str) -> None:
    import pyarrow.parquet as pq

    store = Bare(url, Path(), lasting=False)
    Path(out).mkdir()
    for name, sql, mask in ("members", members, "token"), ("orders", orders, ""), ("notes", notes, ""):
        pq.write_table(store.table(sql, mask), f"{out}/{name}.parquet")


def anonymize(url: str, rows: str, out: str) -> None:
    """Mondrian: halves a class at the median of a column while both halves have ten people."""
    import numpy as np

    frame = _frame(url, rows)[QUASI]
    codes = frame.apply(lambda column: column.factorize(sort=True)[0]).to_numpy()
    classes, parts = np.zeros(len(frame), int), [np.arange(len(frame))]
    while parts:
        own = codes[part := parts.pop()]
        cuts = (
            own[:, c] <= min(np.median(own[:, c]), own[:, c].max() - 1) for c in np.argsort(-np.ptp(own, 0))
        )
        if (low := next((cut for cut in cuts if 10 <= cut.sum() <= len(part) - 10), None)) is None:
            classes[part] = part[0]
        else:
            parts += part[low], part[~low]
    cells = frame.groupby(classes).agg(lambda column: "|".join(map(str, column.unique())))
    cells.loc[classes].to_csv(out, index=False)


def synthesize(url: str, rows: str, out: str) -> None:
    """A Gaussian copula."""
    import numpy as np
    import pandas as pd
    from scipy.special import ndtr, ndtri

    frame = _frame(url, rows)
    scores = ndtri(frame.rank() / (len(frame) + 1))
    drawn = np.random.default_rng().multivariate_normal(scores.mean(), scores.cov(), len(frame))
    places = (ndtr(drawn) * len(frame)).astype(int).T
    columns = {name: np.sort(frame[name])[own] for name, own in zip(frame, places, strict=True)}
    pd.DataFrame(columns).to_csv(out, index=False)


def risk(url: str, rows: str) -> None:
    sizes = _frame(url, rows).groupby(QUASI).size()
    print(json.dumps({"people": int(sizes.sum()), "alone": int((sizes == 1).sum()), "k": int(sizes.min())}))


def train(url: str, rows: str, out: str, method: str) -> None:
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import BaggingClassifier
    from sklearn.linear_model import LinearRegression, LogisticRegression
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    model = {
        "logistic": LogisticRegression(),
        "linear": LinearRegression(),
        "network": MLPClassifier([16], early_stopping=True),
        "pate": BaggingClassifier(LogisticRegression(), 20, max_samples=0.05),
    }[method]
    frame, target = _frame(url, rows), "balance" if method == "linear" else "plan"
    encoder = make_column_transformer((OneHotEncoder(), ["country"]), remainder=StandardScaler())
    features = frame[[name for name in FEATURES if name != target]]
    Path(out).write_bytes(pickle.dumps(make_pipeline(encoder, model).fit(features, frame[target])))


def predict(model: str, file: str) -> None:
    import pandas as pd

    print(*pickle.loads(Path(model).read_bytes()).predict(pd.read_csv(file)[FEATURES]), sep="\n")


def assess(model: str, members: str, others: str) -> None:
    """Each row's confidence, less that of the shadow models, of 16, that were fitted without it."""
    import numpy as np
    import pandas as pd
    from sklearn.base import clone
    from sklearn.metrics import roc_auc_score

    fitted, frame = pickle.loads(Path(model).read_bytes()), pd.concat(map(pd.read_csv, (members, others)))
    rows, labels = frame[FEATURES], frame["plan"].to_numpy()

    def confidence(model: Any) -> Any:
        return model.predict_proba(rows)[np.arange(len(rows)), np.searchsorted(model.classes_, labels)]

    inside = np.random.default_rng().permuted(np.tile(np.arange(16)[:, None] < 8, len(rows)), axis=0)
    shadows = np.array([confidence(clone(fitted).fit(rows[own], labels[own])) for own in inside])
    scores = confidence(fitted) - shadows.mean(0, where=~inside)
    print(json.dumps({"auc": roc_auc_score(np.arange(len(rows)) < len(rows) / 2, scores)}))


def draft(url: str, out: str, *tables: str) -> None:
    """Tags each column by its name and a sample of its values."""
    import yaml

    store, drafted = Bare(url, Path(), lasting=False), {}
    for table in tables:
        names, rows = store.fetch(f"SELECT * FROM {table} LIMIT 1000")
        emails = [any("@" in str(row[at]) for row in rows) for at in range(len(names))]
        tags = [
            "personal" if e or n in ("name", "phone") else "public"
            for n, e in zip(names, emails, strict=True)
        ]
        drafted[table] = {"person": names[0], "columns": dict(zip(names, tags, strict=True))}
    Path(out).write_text(yaml.dump({"sources": {"shop": {"tables": drafted}}}, Dumper=yaml.CSafeDumper))


def _policy(file: str) -> Any:
    import yaml

    return yaml.load(Path(file).read_text(), yaml.CSafeLoader)


def check(url: str, policy: str) -> None:
    store = Bare(url, Path(), lasting=False)
    for source in _policy(policy)["sources"].values():
        for name, table in source["tables"].items():
            store.fetch(f"SELECT {', '.join(table['columns'])} FROM {name} LIMIT 0")
    print("The policy fits")


def diff(old: str, new: str) -> None:
    import difflib

    print(
        *difflib.unified_diff(*(json.dumps(_policy(f), indent=1).splitlines() for f in (old, new))), sep="\n"
    )


def _lines(state: str) -> list[bytes]:
    return [line for file in Path(state, "audit").iterdir() for line in file.read_bytes().splitlines()]


def verify(state: str) -> None:
    """It does not have Louver's key, so it works out a chain of keyed hashes and only prints the last."""
    from hashlib import blake2b

    mac = b""
    for line in (lines := _lines(state)):
        mac = blake2b(mac + line[: line.rindex(b',"mac"')], key=b"+" * 32, digest_size=16).digest()
    print(f"{len(lines):,} records", mac.hex())


def show(state: str) -> None:
    sys.stdout.buffer.write(
        b"\n".join(sorted(_lines(state), key=lambda line: json.loads(line)["at"])) + b"\n"
    )


def rotate(folder: str) -> None:
    """Wraps twenty keys under a new one."""
    import os
    import sqlite3

    from cryptography.hazmat.primitives.keywrap import aes_key_unwrap, aes_key_wrap

    file, new = Path(folder, "plain.key"), os.urandom(32)
    with sqlite3.connect(Path(folder, "plain.sqlite")) as keys, file.with_suffix(".new").open("wb") as out:
        keys.execute("CREATE TABLE IF NOT EXISTS keys (wrapped)")
        known = [
            aes_key_unwrap(file.read_bytes(), key) for (key,) in keys.execute("DELETE FROM keys RETURNING *")
        ]
        keys.executemany("INSERT INTO keys VALUES (?)", [[aes_key_wrap(new, k)] for k in known or [new] * 20])
        out.write(new), out.flush(), os.fsync(out.fileno())
    Path(out.name).replace(file)
    print("Rotated")


def issue(file: str) -> None:
    """Makes a random key, and keeps its hash in a database that is made if need be."""
    import hashlib
    import secrets
    import sqlite3

    with sqlite3.connect(file) as keys:
        keys.execute("CREATE TABLE IF NOT EXISTS keys (hash)")
        keys.execute("INSERT INTO keys VALUES (?)", [hashlib.sha256(key := secrets.token_bytes()).digest()])
    print(key.hex())


def backup(state: str, out: str) -> None:
    import hashlib
    import os
    import sqlite3
    import tarfile

    [database] = Path(state).glob("*.db")
    sqlite3.connect(database).execute("VACUUM INTO ?", [f"{out}.db"])
    with tarfile.open(out, "w") as archive:
        archive.add(f"{out}.db", "state.db"), archive.add(f"{state}/audit", "audit")
    with Path(out).open("rb") as file:
        os.fsync(file.fileno())
        Path(f"{out}.sha256").write_text(hashlib.file_digest(file, "sha256").hexdigest())


def restore(archive: str, out: str) -> None:
    import hashlib
    import os
    import tarfile

    with Path(archive).open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != Path(f"{archive}.sha256").read_text():
            sys.exit("the backup is damaged")
    with tarfile.open(archive) as opened:
        opened.extractall(out, filter="data")
    for file in Path(out).rglob("*"):
        os.fsync(os.open(file, os.O_RDONLY))


def help() -> None:
    import click

    click.Group(commands=[click.Command(f"job{n}", help="Does a job.") for n in range(22)])(["--help"])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
