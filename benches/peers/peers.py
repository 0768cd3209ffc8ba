"""Run one peer on one workload: `peers.py PEER < job.json` prints its seconds and score as JSON.

Imports and file reading are not timed. Every peer gets every core.
"""

import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Job = dict[str, Any]
Predict = Callable[[np.ndarray], np.ndarray]
Fit = Callable[[np.ndarray, np.ndarray], Predict]

CORES = len(os.sched_getaffinity(0))
NEEDS_PROBABILITIES = {"auc", "log_loss"}
SKLEARN_NAMES = {
    "k": "n_neighbors", "c": "C", "trees": "n_estimators", "rounds": "n_estimators", "epochs": "max_iter",
    "hidden": "hidden_layer_sizes", "batch": "batch_size", "optimizer": "solver", "min_leaf": "min_samples_leaf",
    "l2": "alpha",
}  # fmt: skip


def sklearn_settings(settings: Job) -> Job:
    names = SKLEARN_NAMES | {"learning_rate": "learning_rate_init"}
    settings = settings | ({"kernel": "poly"} if settings.get("kernel") == "polynomial" else {})
    return {names.get(k, k): v for k, v in settings.items() if k not in ("learner", "scale", "grid")}


def sklearn_estimator(job: Job) -> Any:
    from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree

    model, regression = job["model"], job["metric"] == "r2"

    def member(table: Job) -> Any:
        return sklearn_estimator(job | {"model": table})

    if "resample" in model:
        from imblearn import over_sampling, pipeline

        sampler = {"smote": over_sampling.SMOTE, "over": over_sampling.RandomOverSampler}[model["resample"]]
        return pipeline.make_pipeline(
            sampler(random_state=0), member({k: model[k] for k in model.keys() - {"resample"}})
        )
    if model["learner"] == "gradient_boosting":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(reg_lambda=1, n_jobs=1, verbose=-1)  # a member, whose ensemble spreads its fits
    if model["learner"] == "bagging":
        return ensemble.BaggingClassifier(member(model["base"]), model["models"], n_jobs=-1, random_state=0)
    if model["learner"] == "stacking":
        members = [(table["learner"], member(table)) for table in model["members"]]
        return ensemble.StackingClassifier(members, member(model["combiner"]), cv=model["folds"], n_jobs=-1)
    calibrated = {"probability": True} if job["metric"] == "log_loss" else {}
    forest = ensemble.RandomForestRegressor if regression else ensemble.RandomForestClassifier
    known: dict[str, tuple[Any, dict[str, Any]]] = {
        "knn": (neighbors.KNeighborsClassifier, {"n_jobs": -1}),
        "svm": (svm.SVR if regression else svm.SVC, {"cache_size": 2000} | calibrated),
        "logistic": (linear_model.LogisticRegression, {"max_iter": 2000}),
        "linear": (linear_model.Ridge, {}),
        "perceptron": (linear_model.Perceptron, {"tol": None, "n_jobs": -1}),
        "naive_bayes": (naive_bayes.GaussianNB, {}),
        "tree": (tree.DecisionTreeClassifier, {"random_state": 0}),
        "forest": (forest, {"n_jobs": -1, "random_state": 0}),
        "adaboost": (ensemble.AdaBoostClassifier, {"random_state": 0}),
        "mlp": (neural_network.MLPClassifier, {"n_iter_no_change": 10**6, "alpha": 0, "random_state": 0}),
    }
    make, fixed = known[model["learner"]]
    return make(**fixed, **sklearn_settings(model))


def as_fit(estimator: Any, job: Job) -> Fit:
    method = "predict_proba" if job["metric"] in NEEDS_PROBABILITIES else "predict"
    return lambda x, y: getattr(estimator.fit(x, y), method)


def faiss_knn(job: Job) -> Fit:
    import faiss

    def fit(x: np.ndarray, y: np.ndarray) -> Predict:
        return lambda queries: vote(y[faiss.knn(queries, x, job["model"]["k"])[1]], y.max() + 1)

    return fit


def vote(labels: np.ndarray, classes: int) -> np.ndarray:
    return np.asarray(np.eye(classes, dtype=np.float32)[labels].mean(1))


def torch_peer(job: Job) -> Fit:
    import torch
    from torch import nn

    device = "cuda" if job["device"] == "gpu" and torch.cuda.is_available() else "cpu"
    model = job["model"]
    torch.manual_seed(0)
    torch.optim.Adam([torch.zeros(1, device=device, requires_grad=True)], fused=True)  # loads lazy modules

    def knn(x: np.ndarray, y: np.ndarray) -> Predict:
        train = torch.from_numpy(x).to(device)
        norms = (train * train).sum(1)

        def predict(queries: np.ndarray) -> np.ndarray:
            blocks = torch.from_numpy(queries).to(device).split(2048)
            near = [torch.addmm(norms, b, train.T, alpha=-2).topk(model["k"], largest=False).indices for b in blocks]
            return vote(y[torch.cat(near).cpu().numpy()], y.max() + 1)

        return predict

    def tensor(x: np.ndarray) -> "torch.Tensor":
        return torch.from_numpy(x).to(device).view(len(x), *([1, 28, 28] if "conv" in model else [-1]))

    def network(x: np.ndarray, y: np.ndarray) -> Predict:
        inputs, labels = tensor(x), torch.from_numpy(y).to(device)
        layers: list[nn.Module] = []
        for width in model.get("conv", []):
            layers += [nn.LazyConv2d(width, model["filter"], padding="same"), nn.MaxPool2d(model["pool"]), nn.ReLU()]
        layers.append(nn.Flatten())
        for width in model["hidden"]:
            layers += [nn.LazyLinear(width), nn.ReLU()]
        net = nn.Sequential(*layers, nn.LazyLinear(int(y.max()) + 1)).to(device)
        net(inputs[:1])
        net.to(memory_format=torch.channels_last)
        optimizer = torch.optim.Adam(net.parameters(), model["learning_rate"], fused=True)
        for _ in range(model["epochs"]):
            for rows in torch.randperm(len(x), device=device).split(model["batch"]):
                optimizer.zero_grad()
                nn.functional.cross_entropy(net(inputs[rows]), labels[rows]).backward()
                optimizer.step()
        net.requires_grad_(False)
        return lambda test: torch.cat([net(b) for b in tensor(test).split(512)]).softmax(1).cpu().numpy()

    return knn if model["learner"] == "knn" else network


def booster(job: Job, peer: str) -> Fit:
    model = job["model"]
    common = {"n_estimators": model["rounds"], "learning_rate": model["learning_rate"], "reg_lambda": model["l2"]}
    levels = list(range(6)) if job.get("data") == "levels" else []
    if peer == "xgboost":
        from xgboost import XGBClassifier

        leafwise = {"max_leaves": model["max_leaves"], "max_depth": 0, "grow_policy": "lossguide"}
        nominal = {"feature_types": ["c"] * len(levels), "enable_categorical": True} if levels else {}
        return as_fit(XGBClassifier(**common, **leafwise, **nominal, n_jobs=CORES), job)
    from lightgbm import LGBMClassifier

    shape = {"num_leaves": model["max_leaves"], "min_child_samples": model["min_leaf"]}
    estimator = LGBMClassifier(**common, **shape, n_jobs=CORES, verbose=-1)
    if levels:
        return lambda x, y: estimator.fit(x, y, categorical_feature=levels).predict
    if peer == "lightgbm":
        return as_fit(estimator, job)
    from daal4py.mb import convert_model

    return lambda x, y: convert_model(estimator.fit(x, y).booster_).predict_proba


def xcsf_peer(job: Job) -> Fit:
    """XCS from rewards on ternary conditions, under Wilson's usual parameters."""
    import xcsf

    def fit(x: np.ndarray, y: np.ndarray) -> Predict:
        system = xcsf.XCS(
            x_dim=x.shape[1], y_dim=1, n_actions=2, omp_num_threads=1, random_state=1, pop_init=False,
            pop_size=job["model"]["population"], e0=0.01, alpha=0.1, nu=5, beta=0.2, theta_del=20, theta_sub=20,
            set_subsumption=False, ea={"theta_ea": 25, "p_crossover": 0.8, "subsumption": True},
            action={"type": "integer"}, prediction={"type": "constant"},
            condition={"type": "ternary", "args": {"bits": 1, "p_dontcare": 0.5}},
        )  # fmt: skip
        rows = x.astype(np.float64)
        for trial, action in enumerate(np.random.default_rng(0).integers(0, 2, job["model"]["trials"])):
            system.fit(rows[trial % len(y)], int(action), float(action == y[trial % len(y)]))

        def decide(row: np.ndarray) -> int:
            system.init_trial()
            system.init_step()
            action = int(system.decision(row, False))
            system.end_step()
            system.end_trial()
            return action

        return lambda test: np.array([decide(row) for row in test.astype(np.float64)])

    return fit


def cubist_peer(job: Job) -> Fit:
    from cubist import Cubist

    return as_fit(Cubist(n_committees=1), job)


def earth(job: Job, x: np.ndarray, y: np.ndarray, test: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The seconds to fit and to predict, by R's own clock, and the predictions."""
    script = f"""suppressMessages(library(earth))
        read <- function(name, n) matrix(readBin(name, "double", file.size(name) / 8), nrow = n, byrow = TRUE)
        x <- read("x", {len(x)}); y <- read("y", {len(x)}); test <- read("test", {len(test)})
        fit <- system.time(m <- earth(x, y, degree = {job["model"]["degree"]}, nk = {job["model"]["max_terms"]}))
        use <- system.time(p <- predict(m, test))
        writeBin(c(fit[[3]], use[[3]], p), "out")"""
    with tempfile.TemporaryDirectory() as folder:
        for name, array in {"x": x, "y": y, "test": test}.items():
            array.astype(np.float64).tofile(f"{folder}/{name}")
        subprocess.run(["Rscript", "-"], input=script, text=True, cwd=folder, check=True)
        out = np.fromfile(f"{folder}/out")
    return out[0], out[1], out[2:]


def sklearn_variant(peer: str, job: Job) -> Any:
    if peer == "onedal":
        from sklearnex import patch_sklearn

        patch_sklearn(verbose=False)
    from sklearn import impute, pipeline, preprocessing

    estimator = sklearn_estimator(job)
    if job.get("data") == "levels":
        return pipeline.make_pipeline(preprocessing.OneHotEncoder(handle_unknown="ignore"), estimator)
    if job.get("data") == "holes" and job["model"]["learner"] not in ("tree", "forest"):
        return pipeline.make_pipeline(impute.SimpleImputer(), estimator)
    return estimator.set_params(solver="newton-cholesky") if peer == "sklearn_newton" else estimator


def logistic_path(job: Job, x: np.ndarray, y: np.ndarray) -> Job:
    """LogisticRegressionCV, which starts each penalty from the solution of the one before."""
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.model_selection import PredefinedSplit

    folds, grid = PredefinedSplit(np.arange(len(y)) % 5), job["model"]["grid"]["c"]
    search = LogisticRegressionCV(Cs=grid, cv=folds, scoring="neg_log_loss", max_iter=2000, refit=False, n_jobs=CORES)
    start = time.perf_counter()
    scores = search.fit(x, y).scores_
    seconds = time.perf_counter() - start
    by_fold = next(iter(scores.values())) if isinstance(scores, dict) else scores
    return {"fit": seconds, "predict": 0.0, "score": float(-by_fold.mean(0).max())}


def weka(job: Job, parts: list[tuple[np.ndarray, np.ndarray]]) -> Job:
    """J48 or JRip. The seconds are those that Weka reports for building the model."""
    learner = {"tree": "trees.J48", "rule_set": "rules.JRip"}[job["model"]["learner"]]
    head = [f"@attribute x{column} numeric" for column in range(parts[0][0].shape[1])]
    head = ["@relation race", *head, f"@attribute y {{{','.join(map(str, np.unique(parts[0][1])))}}}", "@data"]
    with tempfile.TemporaryDirectory() as folder:
        for name, (x, y) in zip(("train", "test"), parts, strict=True):
            rows = [",".join([*map(str, row), str(label)]).replace("nan", "?") for row, label in zip(x, y, strict=True)]
            Path(folder, f"{name}.arff").write_text("\n".join(head + rows))
        java = ["java", "-Xmx4g", "-cp", "/usr/share/java/weka.jar", f"weka.classifiers.{learner}"]
        said = subprocess.check_output([*java, "-t", "train.arff", "-T", "test.arff", "-o"], cwd=folder, text=True)
    seconds = float(re.findall(r"build model: ([\d.]+)", said)[0])
    right = float(re.findall(r"\nCorrectly Classified Instances +\d+ +([\d.]+)", said)[-1])
    return {"fit": seconds, "predict": 0.0, "score": right / 100}


def river_peer(job: Job) -> Fit:
    from river.tree import HoeffdingTreeClassifier

    def fit(x: np.ndarray, y: np.ndarray) -> Predict:
        tree = HoeffdingTreeClassifier()
        for row, label in zip(x.tolist(), y.tolist(), strict=True):
            tree.learn_one(dict(enumerate(row)), label)
        return lambda test: np.array([tree.predict_one(dict(enumerate(row))) for row in test.tolist()])

    return fit


def grid_search(peer: str, job: Job, x: np.ndarray, y: np.ndarray) -> Job:
    """GridSearchCV over five interleaved folds. oneDAL threads each fit; scikit-learn spreads the fits."""
    estimator = sklearn_variant(peer, job)
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler() if job["model"].get("scale") == "standard" else "passthrough"
    search = GridSearchCV(
        Pipeline([("scale", scaler), ("model", estimator)]),
        {f"model__{name}": values for name, values in sklearn_settings(job["model"]["grid"]).items()},
        scoring={"log_loss": "neg_log_loss"}.get(job["metric"], job["metric"]),
        cv=PredefinedSplit(np.arange(len(y)) % 5),
        n_jobs=1 if peer == "onedal" else CORES,
        refit=False,
    )
    start = time.perf_counter()
    search.fit(x, y)
    return {"fit": time.perf_counter() - start, "predict": 0.0, "score": abs(search.best_score_)}


def score(metric: str, truth: np.ndarray, predicted: np.ndarray) -> float:
    if metric == "r2":
        return float(1 - ((truth - predicted) ** 2).mean() / truth.var())
    if metric == "accuracy":
        return float((truth == (predicted.argmax(1) if predicted.ndim == 2 else predicted)).mean())
    from sklearn.metrics import log_loss, roc_auc_score

    # scikit-learn clips at the epsilon of the probabilities' type, and both sides must be clipped alike.
    predicted = predicted.astype(np.float64)
    return float(roc_auc_score(truth, predicted[:, 1]) if metric == "auc" else log_loss(truth, predicted))


def load(job: Job, part: str) -> tuple[Any, np.ndarray]:
    if job[part].endswith(".libsvm"):
        from sklearn.datasets import load_svmlight_file

        x, y = load_svmlight_file(job[part], n_features=job["columns"], dtype=np.float32)
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
        return x, y
    arrays = np.load(job[part])
    return arrays["x"].reshape(len(arrays["y"]), -1), arrays["y"]


def run_once(peer: str, job: Job) -> Job:
    (x, y), (test, truth) = load(job, "train"), load(job, "test")
    if "grid" in job["model"]:
        return logistic_path(job, x, y) if peer == "sklearn_path" else grid_search(peer, job, x, y)
    if peer == "weka":
        return weka(job, [(x, y), (test, truth)])
    if peer == "earth":
        fit_s, predict_s, predicted = earth(job, x, y, test)
        return {"fit": fit_s, "predict": predict_s, "score": score(job["metric"], truth, predicted)}
    own = {"faiss": faiss_knn, "torch": torch_peer, "xcsf": xcsf_peer, "cubist": cubist_peer, "river": river_peer}
    if job["model"]["learner"] == "gradient_boosting":
        fit = booster(job, peer)
    else:
        fit = own[peer](job) if peer in own else as_fit(sklearn_variant(peer, job), job)
    if job.get("commands"):
        return through_files(fit, job)
    if job["device"] == "gpu" and peer == "torch":
        fit(x[:4096], y[:4096])(test[:4096])  # CUDA starts and loads its kernels, as ours has
    start = time.perf_counter()
    predict = fit(x, y)
    fitted = time.perf_counter()
    predicted = predict(test)
    fit_s, predict_s = fitted - start, time.perf_counter() - fitted
    return {"fit": fit_s, "predict": predict_s, "score": score(job["metric"], truth, predicted)}


def through_files(fit: Fit, job: Job) -> Job:
    """What `train` and `predict` do: from a file to a saved model, and from that and a file to a CSV."""
    import polars

    model, start = Path(job["train"]).with_name("peer.pickle"), time.perf_counter()
    with model.open("wb") as file:
        pickle.dump(fit(*load(job, "train")), file, protocol=5)
    fitted = time.perf_counter()
    with model.open("rb") as file:
        predict, (test, truth) = pickle.load(file), load(job, "test")
    predicted = predict(test)
    polars.DataFrame(predicted).write_csv(model.with_name("peer.csv"))
    fit_s, predict_s = fitted - start, time.perf_counter() - fitted
    return {"fit": fit_s, "predict": predict_s, "score": score(job["metric"], truth, predicted)}


def run(peer: str, job: Job) -> Job:
    """The best of up to three runs, which end once they have taken two seconds."""
    runs = [run_once(peer, job)]
    while len(runs) < 3 and sum(run["fit"] + run["predict"] for run in runs) < 2:
        runs.append(run_once(peer, job))
    return runs[0] | {phase: min(run[phase] for run in runs) for phase in ("fit", "predict")}


if __name__ == "__main__":
    print("\n" + json.dumps(run(sys.argv[1], json.load(sys.stdin))))
