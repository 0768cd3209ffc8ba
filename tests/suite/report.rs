//! `report.html`, `bakeoff report`, and what is generated for editors and shells.

use std::collections::HashMap;
use std::process::Command;

use crate::run::{KNN, example, prepared};
use crate::support::Sandbox;

const HOSTILE: &str = "<img src=x onerror=alert(1)>";

/// A run with every kind of chart, and markup wherever a name can be.
fn with_every_chart() -> Sandbox {
    let csv = example("wine").replace("class_0", HOSTILE).replacen("alcohol", HOSTILE, 1);
    let models = format!(
        "{KNN}name = '{HOSTILE}'\ngrid.k = [1, 5, 900]\n[[model]]\nlearner = 'forest'\ntrees = 20\n\
         tune.max_depth = [1, 4]\n[[model]]\nlearner = 'mlp'\nepochs = 3"
    );
    let other = "[[data]]\ngenerate = { rows = 200, columns = 4 }";
    let evaluation = "[evaluation]\nfolds = 3\nmetrics = ['auc', 'rmse']";
    let sandbox =
        prepared(csv, &format!("name = '</pre>{HOSTILE}'\n{other}\n{evaluation}\n{models}"));
    assert_eq!(sandbox.run(&[]).status, 3);
    sandbox
}

#[track_caller]
fn assert_whole(html: &str) {
    for part in [
        "critical difference",
        "95% interval",
        "ROC",
        "Precision and recall",
        "Calibration",
        "Confusion",
        "Residuals",
        "forest: max_depth",
        "Loss by epoch",
        "Column importances",
        "k=900 failed",
        "[[model]]",
        "&lt;img src=x",
    ] {
        assert!(html.contains(part), "no {part}");
    }
    assert!(!html.contains("NaN"));
}

#[test]
fn the_report_has_every_part_and_keeps_names_as_text() {
    let html = with_every_chart().read("out/report.html");
    assert_whole(&html);
    assert!(["<img", "<script", "http://", "https://"].iter().all(|part| !html.contains(part)));
}

#[test]
#[ignore = "needs chromium"]
fn a_browser_lays_it_out_within_the_window() {
    let sandbox = with_every_chart();
    // The report has no script, so a page around it does the measuring.
    sandbox.write(
        "probe.html",
        r#"<iframe src="out/report.html" width="420" onload="const page = contentDocument, root = page.documentElement;
        const drawn = [...page.querySelectorAll('figure svg')].filter(it => it.getBBox().width > 100);
        document.body.textContent = `images ${page.images.length}, overflow ${root.scrollWidth - root.clientWidth}, ` +
        `charts ${drawn.length > 12} ${page.body.innerHTML.replaceAll('&amp;lt;', '<')}`"></iframe>"#,
    );
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    chromium.args(["--disable-component-update", "--allow-file-access-from-files", "--dump-dom"]);
    if Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n") {
        chromium.arg("--no-sandbox");
    }
    chromium.arg(format!("--user-data-dir={}", sandbox.path("profile").display()));
    let dom = String::from_utf8(chromium.arg(sandbox.path("probe.html")).output().unwrap().stdout)
        .unwrap();
    assert!(dom.contains("images 0, overflow 0, charts true"), "{dom:.300}");
    assert_whole(&dom);
}

#[test]
fn out_of_fold_predictions_come_as_csv() {
    let sandbox = prepared(
        example("iris").replace("setosa", "=1+1"),
        &format!("[evaluation]\nmetrics = ['accuracy', 'auc']\n{KNN}grid.k = [1, 9]"),
    );
    let summary = sandbox.results();
    let text = sandbox.bakeoff(&["report", "out", "--predictions"]).succeeded().stdout;
    let rows: Vec<HashMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    let hits = rows[150..].iter().filter(|row| row["truth"] == row["prediction"]).count();
    assert!((hits as f64 / 150.0 - summary.results[1].metrics[0].1.mean.unwrap()).abs() < 1e-12);
    let first = rows.iter().find(|row| row["row"] == "0").unwrap();
    assert_eq!((rows.len(), &*first["truth"], &*first["p_=1+1"]), (300, "'=1+1", "1.0"));
}

#[test]
fn the_schema_and_the_completions_follow_the_code() {
    let sandbox = Sandbox::new();
    let schema: serde_json::Value =
        serde_json::from_str(&sandbox.bakeoff(&["schema"]).succeeded().stdout).unwrap();
    let knn = &schema["definitions"]["model"]["allOf"][0]["then"]["properties"];
    assert_eq!(knn["k"]["default"], 5);
    assert!(knn["tune"]["properties"]["scale"].is_object() && knn["budget"].is_object());
    for shell in ["bash", "zsh", "fish"] {
        assert!(sandbox.bakeoff(&["completions", shell]).succeeded().stdout.contains("dry-run"));
    }
}
