//! Memory budgets.

use crate::run::all_scores;
use crate::support::Sandbox;

fn generated(rows: usize, models: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let data = format!("data.generate = {{ rows = {rows}, columns = 50, classes = 3 }}");
    sandbox.write("e.toml", format!("{data}\nevaluation.folds = 3\nmodel = [{models}]"));
    sandbox
}

#[test]
fn a_job_that_cannot_fit_is_refused_with_the_estimate_before_it_starts() {
    let sandbox =
        generated(20_000, "{ learner = 'logistic' }, { learner = 'forest', trees = 9000 }");
    let plan = sandbox.run(&["--dry-run"]).succeeded().stdout;
    assert!(
        plan.contains("The least memory is about") && plan.contains("one fit of forest"),
        "{plan}"
    );
    let parts = ["MiB for the data", "one fit of forest", "`--memory` allows 20.0 MiB"];
    sandbox.run(&["--memory", "20MiB"]).refused(&parts);
    assert!(!sandbox.path("out").exists());

    let huge = generated(2_000_000_000, "{ learner = 'logistic' }");
    huge.run(&["--memory", "1GiB"]).refused(&["its table alone needs", "allows 1.0 GiB"]);
}

#[test]
fn the_default_budget_is_what_a_slurm_job_was_granted() {
    let sandbox = generated(100_000, "{ learner = 'logistic' }");
    let output =
        sandbox.command(&["run", "e.toml"]).env("SLURM_MEM_PER_NODE", "10").output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("`--memory` allows 10.0 MiB"));
}

#[test]
fn a_tight_budget_changes_no_score() {
    let models = "{ learner = 'logistic' }, { learner = 'svm' }, { learner = 'knn' }, \
                  { learner = 'mlp', epochs = 2 }, { learner = 'bagging', models = 3, base = 'logistic' }";
    let sandbox = generated(3000, models);
    let roomy = all_scores(&sandbox.results());
    sandbox.run(&["--fresh", "--memory", "3MB"]).succeeded();
    assert_eq!(all_scores(&sandbox.summary()), roomy);
}

/// The forest grows on the cores while the others use the GPU.
#[test]
fn data_that_is_larger_than_the_gpu_streams_through_with_the_same_scores() {
    let Some(_) = bakeoff::device::for_tests() else { return };
    let models = "{ learner = 'knn' }, { learner = 'forest', trees = 5 }, { learner = 'mlp', epochs = 1, hidden = [8] }";
    let sandbox = generated(6000, models);
    let [whole, streamed] = ["1GB", "1MB"].map(|memory| {
        sandbox.run(&["--fresh", "--device", "gpu", "--gpu-memory", memory]).succeeded();
        sandbox.summary()
    });
    assert!(streamed.gpu.bytes_uploaded > whole.gpu.bytes_uploaded);
    assert_eq!(all_scores(&streamed), all_scores(&whole));
}
