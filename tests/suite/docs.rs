//! The examples run, and the generated page is current.

use std::fs;

use bakeoff::experiment::Summary;

use crate::support::{Sandbox, is_updating, repository};

#[test]
fn the_learners_page_is_current() {
    let (path, page) = (repository("docs/learners.md"), bakeoff::report::learners::markdown());
    if is_updating() {
        fs::write(&path, &page).unwrap();
    }
    let written = fs::read_to_string(path).unwrap();
    assert!(written.lines().eq(page.lines()), "run: BAKEOFF_UPDATE=1 cargo test docs");
}

#[test]
fn every_config_runs_and_beats_the_baseline() {
    let paths = fs::read_dir(repository("configs")).unwrap().map(|entry| entry.unwrap().path());
    let configs: Vec<_> = paths.filter(|path| path.extension() == Some("toml".as_ref())).collect();
    assert!(!configs.is_empty());
    for config in configs {
        let sandbox = Sandbox::new();
        let needs_other_data = ["fashion-cnn.toml", "imbalanced.toml", "uci-classifiers.toml"];
        if needs_other_data.iter().any(|name| config.ends_with(name)) {
            continue;
        }
        sandbox.bakeoff(&["run", config.to_str().unwrap()]).succeeded();
        let name = config.file_stem().unwrap().display();
        let summary = sandbox.read(&format!("results/{name}/summary.json"));
        let summary: Summary = serde_json::from_str(&summary).unwrap();
        for data in &summary.data {
            assert_eq!(data.verdict.ranking.last().unwrap().model, "baseline", "{name}");
        }
    }
}

#[test]
fn learners_lists_settings_with_their_defaults() {
    let sandbox = Sandbox::new();
    assert!(sandbox.bakeoff(&["learners"]).succeeded().stdout.contains("knn"));
    let help = sandbox.bakeoff(&["learners", "knn"]).succeeded().stdout;
    for part in
        ["k = 5", "metric = \"euclidean\"", "\"cosine\": ", "scale = \"auto\"", "\"balanced\": "]
    {
        assert!(help.contains(part), "no {part} in:\n{help}");
    }
    sandbox.bakeoff(&["learners", "kn"]).refused(&["did you mean `knn`?"]);
}
