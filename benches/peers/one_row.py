"""Time the peers' answers to one row at a time, on a table like that of benches/library.rs."""

import time

import numpy as np
import peers

ROWS, COLUMNS, SINGLE_ROWS = 5000, 20, 500
LEARNERS = ["linear", "logistic", "perceptron", "naive_bayes", "knn", "svm", "tree", "forest", "adaboost", "mlp"]
BOOSTING = {"rounds": 100, "learning_rate": 0.1, "max_leaves": 31, "min_leaf": 20, "l2": 1}


def main() -> None:
    x = np.random.default_rng(1).uniform(-1, 1, (ROWS, COLUMNS)).astype(np.float32)
    values = x[:, 0] * x[:, 1] + x[:, 2]
    fits = {}
    for learner in LEARNERS:
        job = {"model": {"learner": learner}, "metric": "r2" if learner == "linear" else "accuracy"}
        estimator = peers.sklearn_estimator(job)
        # Threads would only slow a peer down on one row.
        estimator.set_params(**{"n_jobs": 1} if "n_jobs" in estimator.get_params() else {})
        fits[learner, "sklearn"] = peers.as_fit(estimator, job)
    for peer in ("lightgbm", "lightgbm_onedal", "xgboost"):
        fits["gradient_boosting", peer] = peers.booster({"model": BOOSTING, "metric": "accuracy"}, peer)
    for (learner, peer), fit in fits.items():
        predict = fit(x, values if learner == "linear" else (values > 0).astype(int))
        start = time.perf_counter()
        for row in range(SINGLE_ROWS):
            predict(x[row : row + 1])
        print(f"{learner:18} {peer:16} {1e6 * (time.perf_counter() - start) / SINGLE_ROWS:8.1f} µs")


if __name__ == "__main__":
    main()
