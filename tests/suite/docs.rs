//! The examples run, and the generated page is current.

use std::fs;

use bakeoff::experiment::{Experiment, Summary};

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

/// The contents of a page's fenced blocks in this `language`.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.filter(move |(tag, _)| tag.trim() == language).map(|(_, text)| text)
}

#[test]
fn the_manuals_commands_run_and_its_experiments_are_sound() {
    let files = |folder| fs::read_dir(repository(folder)).unwrap().map(|it| it.unwrap().path());
    let pages = files("docs").filter(|path| path.extension() == Some("md".as_ref()));
    let mut commands = 0;
    for path in pages.chain([repository("README.md")]) {
        let (page, sandbox) = (fs::read_to_string(&path).unwrap(), Sandbox::new());
        for file in files("configs")
            .chain(files("configs/data"))
            .filter(|it| it.is_file() && !it.is_symlink())
        {
            let name = file.strip_prefix(repository("")).unwrap();
            sandbox.write(name.to_str().unwrap(), fs::read(&file).unwrap());
        }
        for text in blocks(&page, "toml").filter(|text| text.contains("[[model]]")) {
            let data = if text.contains("[[data]]") { "" } else { "[[data]]\npath = 'd.csv'\n" };
            sandbox.write("mine.toml", format!("{data}{text}"));
            Experiment::read(&sandbox.path("mine.toml")).unwrap();
        }
        for line in
            blocks(&page, "sh").flat_map(str::lines).filter_map(|it| it.strip_prefix("bakeoff "))
        {
            let words = line.split_whitespace().take_while(|&word| word != "#" && word != ">");
            sandbox.bakeoff(&words.collect::<Vec<_>>()).succeeded();
            commands += 1;
        }
    }
    assert!(commands > 20, "only {commands} commands were found");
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
