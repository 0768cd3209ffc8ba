"""Build tables that are unlike those of the race: `shapes.py OUT_DIR`.

Each becomes NAME.train.npz and NAME.test.npz, with classes in `y` and a number in `value`. A sparse
one is kept as `scipy.sparse` keeps it, with those two beside it.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

RANDOM = np.random.default_rng(0)


def outcomes(x: Any, classes: int) -> dict[str, np.ndarray]:
    """Noisy targets that follow a few hidden directions, not all of them in a straight line."""
    hidden = np.asarray(x @ RANDOM.normal(size=(x.shape[1], 8)))
    hidden = (hidden - hidden.mean(0)) / hidden.std(0)
    scores = np.c_[hidden, np.abs(hidden[:, :4])] @ RANDOM.normal(size=(12, classes))
    scores = (scores - scores.mean(0)) / scores.std(0) + RANDOM.normal(scale=0.2, size=scores.shape)
    return {"y": scores.argmax(1), "value": scores[:, 0]}


def save(out: Path, name: str, x: Any, targets: dict[str, np.ndarray]) -> None:
    cut = x.shape[0] * 4 // 5
    for part, rows in (("train", slice(cut)), ("test", slice(cut, None))):
        own = x[rows].astype(np.float32)
        cells = {"x": own}
        if sparse.issparse(own):
            cells = {"data": own.data, "indices": own.indices, "indptr": own.indptr, "shape": np.array(own.shape)}
        arrays: dict[str, Any] = cells | {key: target[rows] for key, target in targets.items()}
        np.savez(out / f"{name}.{part}.npz", **arrays)


def mixed(rows: int, columns: int) -> np.ndarray:
    """Columns that are correlated, as real ones are."""
    causes = RANDOM.normal(size=(rows, min(columns, 12)))
    x = causes @ RANDOM.normal(size=(causes.shape[1], columns)) + RANDOM.normal(size=(rows, columns))
    return np.asarray(x / x.std(0))


def main(out: Path) -> None:
    for name, rows, columns, classes in [
        ("tiny", 250, 10, 3), ("tall", 2_500_000, 3, 2), ("wide", 750, 5000, 2), ("classes", 25_000, 30, 200),
        ("plain", 25_000, 30, 3),
    ]:  # fmt: skip
        x = mixed(rows, columns)
        save(out, name, x, outcomes(x, classes))

    x = mixed(50_000, 30)
    save(out, "holes", np.where(RANDOM.random(x.shape) < 0.5, np.nan, x), outcomes(x, 2))
    x = RANDOM.integers(0, 3, (50_000, 8))
    save(out, "ties", x, outcomes(x, 2))
    save(out, "noise", RANDOM.normal(size=(15_000, 100)), outcomes(RANDOM.normal(size=(15_000, 8)), 2))

    levels = (RANDOM.random((30_000, 6)) ** 2 * [10, 30, 100, 300, 1000, 3000]).astype(int)
    save(out, "levels", levels, outcomes(RANDOM.normal(size=(3000, 6))[levels, np.arange(6)], 2))

    texts, words = np.repeat(np.arange(25_000), 40), (RANDOM.random(25_000 * 40) ** 3 * 30_000).astype(int)
    counts = sparse.csr_matrix((np.ones(len(words)), (texts, words)), shape=(25_000, 30_000))
    save(out, "sparse", counts, outcomes(counts, 2))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
