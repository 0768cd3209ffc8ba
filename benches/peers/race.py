"""Time bakeoff beside its peers on the same rows and settings. Exits 1 where a goal is missed."""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers

Job = dict[str, Any]
HERE = Path(__file__).resolve().parent
HOME = Path(os.environ.get("RACE_HOME", Path.home() / ".cache/bakeoff-race"))
DEFAULTS = {"metric": "accuracy", "slack": 0.005, "timed": ["all"], "goal": 2}
START_SECONDS = 3
SAVE_MODELS = {"sklearn", "sklearn_newton", "onedal", "lightgbm", "xgboost"}


def toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{k} = {toml_value(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    return json.dumps(value)


def prepare(job: Job, folder: Path) -> None:
    """Write the workload's rows, which both sides then read."""
    for part, count in (("train", job.get("rows")), ("test", job.get("test_rows"))):
        source = np.load(HOME / "data" / f"{job['data']}.{part}.npz")
        y = source["value" if job["metric"] == "r2" and "value" in source else "y"][:count]
        job[part] = str(folder / f"{part}.npz")
        if "x" not in source:
            job[part], job["columns"] = str(folder / f"{part}.libsvm"), int(source["shape"][1])
            write_sparse(source, y, job[part])
        elif "grid" in job["model"]:
            np.savez(job[part], x=source["x"][:count], y=y, fold=np.arange(len(y)) % 5)
        else:
            np.savez(job[part], x=source["x"][:count], y=y)


def write_sparse(source: Any, y: np.ndarray, path: str) -> None:
    from scipy.sparse import csr_matrix
    from sklearn.datasets import dump_svmlight_file

    x = csr_matrix((source["data"], source["indices"], source["indptr"]), shape=tuple(source["shape"]))
    dump_svmlight_file(x[: len(y)], y, path, zero_based=False)


def reading(job: Job) -> Job:
    """The [[data]] keys that say how the rows are read."""
    nominal = {"nominal": [f"x{column}" for column in range(1, 7)]} if job["data"] == "levels" else {}
    return {"task": "regression" if job["metric"] == "r2" else "classification"} | nominal


def experiment(job: Job) -> str:
    data = {"path": job["train"]} | reading(job)
    data |= {"fold": "fold"} if "grid" in job["model"] else {"test": job["test"]}
    tables = {
        "[[data]]": data,
        "[evaluation]": {"metrics": [job["metric"]]},
        "[[model]]": {"scale": "none"} | job["model"],
    }
    return "".join(
        header + "\n" + "".join(f"{k} = {toml_value(v)}\n" for k, v in table.items())
        for header, table in tables.items()
    )


def timed(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, text=True)
    return time.perf_counter() - start


def train_and_predict(job: Job, binary: str) -> Job:
    """The two commands, each timed as a whole process."""
    model, answers = (str(Path(job["train"]).with_name(name)) for name in ("ours.model", "ours.csv"))
    settings = {"scale": "none"} | job["model"]
    flags = [f"--{k}={','.join(v) if isinstance(v, list) else v}" for k, v in reading(job).items()]
    flags += [f"--learner={v}" if k == "learner" else f"--set={k}={toml_value(v)}" for k, v in settings.items()]
    device, proba = f"--device={job['device']}", ["--proba"] if job["metric"] in peers.NEEDS_PROBABILITIES else []
    fit = timed([binary, "train", job["train"], *flags, device, "-o", model])
    predict = timed([binary, "predict", model, job["test"], *proba, device, "-o", answers])
    table = np.loadtxt(answers, delimiter=",", skiprows=1, ndmin=2)
    score = peers.score(job["metric"], peers.load(job, "test")[1], table[:, 1:] if proba else table[:, 0])
    return {"fit": fit, "predict": predict, "score": score, "wall": fit + predict}


def run_ours(job: Job, binary: str) -> Job:
    if job["commands"]:
        return train_and_predict(job, binary)
    with tempfile.TemporaryDirectory() as folder:
        config, out = Path(folder, "experiment.toml"), Path(folder, "out")
        config.write_text(experiment(job))
        wall = timed([binary, "run", str(config), "--out", str(out), "--device", job["device"]])
        summary = json.loads((out / "summary.json").read_text())
    best = min if job["metric"] == "log_loss" else max
    score = best(row["metrics"][job["metric"]]["mean"] for row in summary["results"])
    if "grid" in job["model"]:
        return {"fit": wall, "predict": 0.0, "score": score, "wall": wall}
    return dict(summary["results"][0]["seconds"]) | {"score": score, "wall": wall}


def run_peer(job: Job, peer: str) -> Job:
    torch_python = HOME / "torch/bin/python"
    python = torch_python if peer == "torch" and torch_python.exists() else sys.executable
    # A pinned OpenBLAS kernel would slow the peers.
    env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    command = [str(python), "-B", str(HERE / "peers.py"), peer]
    text, limit = json.dumps(job), job["patience"]
    try:
        done = subprocess.run(command, input=text, check=True, capture_output=True, text=True, env=env, timeout=limit)
    except subprocess.TimeoutExpired:
        # Starting Python and reading the rows take less than the allowance, so this is a lower bound.
        return {"fit": limit - START_SECONDS, "predict": 0.0, "score": float("nan"), "stopped": True}
    return dict(json.loads(done.stdout.splitlines()[-1]))


def measure(name: str, run: Callable[[], Job]) -> Job | None:
    """The best of three runs, or of one when it takes over two seconds. A peer repeats by itself."""
    try:
        runs = [run()]
        if "wall" in runs[0] and runs[0]["fit"] + runs[0]["predict"] < 2:
            runs += [run(), run()]
    except subprocess.CalledProcessError as error:
        print(f"  {name:16} failed: {error.stderr.strip()[-200:]}")
        return None
    best = runs[0] | {phase: min(r[phase] for r in runs) for phase in ("fit", "predict")}
    best["all"] = best["fit"] + best["predict"]
    wall = f"  whole process {best['wall']:.2f} s" if "wall" in best else ""
    print(f"  {name:16} fit {best['fit']:8.3f} s  predict {best['predict']:7.3f} s  score {best['score']:.4f}{wall}")
    return best


def shortfalls(job: Job, ours: Job, theirs: dict[str, Job]) -> list[str]:
    found = []
    for phase in job["timed"]:
        timed_peers = [item for item in theirs.items() if phase != "predict" or "stopped" not in item[1]]
        if not timed_peers:
            continue
        name, fastest = min(timed_peers, key=lambda item: item[1][phase])
        ratio = fastest[phase] / ours[phase]
        print(f"  => {phase}: {ratio:.2f}x {name} (goal {job['goal']}x)")
        if ratio < job["goal"]:
            found.append(f"{phase} {ratio:.2f}x<{job['goal']}x")
        behind = (fastest["score"] - ours["score"]) * (-1 if job["metric"] == "log_loss" else 1)
        if behind > job["slack"]:
            found.append(f"{job['metric']} {behind:.4f} behind {name}")
    if ours["wall"] > 1.25 * ours["all"] + 1:
        found.append(f"{ours['wall'] - ours['all']:.1f} s spent outside fit and predict")
    return found


def read_workloads(path: Path) -> dict[str, Job]:
    tables = tomllib.loads(path.read_text())
    defaults = DEFAULTS | tables.pop("defaults", {})
    workloads: dict[str, Job] = {}
    for name, table in tables.items():
        names = (
            {f"{name}-{data}": data for data in table["data"]}
            if isinstance(table["data"], list)
            else {name: table["data"]}
        )
        workloads |= {own: defaults | table | {"data": data} for own, data in names.items()}
    return workloads


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="workload names or globs, such as 'knn-*'")
    parser.add_argument("--bin", default="target/release/bakeoff")
    parser.add_argument("--device", default="cpu", choices=["cpu", "gpu", "auto"])
    parser.add_argument("--workloads", type=Path, default=HERE / "workloads.toml")
    parser.add_argument("--only", choices=["ours", "peers"], help="time one side, and judge nothing")
    parser.add_argument("--patience", type=float, help="the seconds after which a peer is given up")
    parser.add_argument("--commands", action="store_true", help="time `train` and `predict`, from files to files")
    args = parser.parse_args()
    workloads = read_workloads(args.workloads)
    names = [name for name in workloads if any(fnmatch.fnmatch(name, p) for p in args.patterns)]
    if args.commands:
        for job in workloads.values():
            job |= {"peers": [p for p in job["peers"] if p in SAVE_MODELS], "timed": ["fit", "predict"]}
        names = [name for name in names if workloads[name]["peers"] and "grid" not in workloads[name]["model"]]
    if not names:
        parser.error(f"no such workload; choose from {', '.join(workloads)}")
    if args.only != "peers" and not Path(args.bin).exists():
        parser.error(f"{args.bin} is not built")

    missed = []
    for name in names:
        print(name)
        job = {"device": args.device, "patience": args.patience, "commands": args.commands} | workloads[name]
        with tempfile.TemporaryDirectory() as folder:
            prepare(job, Path(folder))
            ours = None if args.only == "peers" else measure("bakeoff", partial(run_ours, job, args.bin))
            wanted = [] if args.only == "ours" else job["peers"]
            theirs = {p: result for p in wanted if (result := measure(p, partial(run_peer, job, p)))}
        if not args.only:
            found = shortfalls(job, ours, theirs) if ours and len(theirs) == len(wanted) else ["a run failed"]
            missed += [f"{name}: {', '.join(found)}"] if found else []
    if not args.only:
        print(f"{len(names) - len(missed)}/{len(names)} goals met", *missed, sep="; ")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
