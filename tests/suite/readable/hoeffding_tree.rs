use std::fmt::Write;

use super::drawn;
use crate::fitted::{accuracy, classes, csv, fact, fit, rules};
use crate::support::Sandbox;

fn corner(seed: u64, rows: usize) -> String {
    drawn(seed, rows, |x, _| (x[0] > 0.5 && x[1] < 0.7).to_string())
}

#[test]
fn it_splits_on_the_columns_that_matter_once_the_rows_are_enough() {
    assert_eq!(fact(&fit("hoeffding_tree", "", &classes(&corner(1, 150))), "Size", "leaves"), 1.0);
    let model = fit("hoeffding_tree", "", &classes(&corner(1, 20_000)));
    assert!(accuracy(&model, &classes(&corner(2, 2000))) > 0.98);
    assert!(rules(&model).starts_with("IF a ") && rules(&model).contains(" AND b "));
}

/// A gain of one bit against none passes the bound √(ln(1/δ) / 2n) from n = 9 on.
#[test]
fn a_split_waits_for_the_hoeffding_bound() {
    let leaves = |rows| {
        let data = classes(&csv("kind,y", rows, |row| format!("k{0},c{0}", row % 2)));
        fact(&fit("hoeffding_tree", "grace = 1", &data), "Size", "leaves")
    };
    assert_eq!([leaves(8), leaves(9)], [1.0, 2.0]);
}

#[test]
fn an_update_goes_on_as_if_the_stream_had_never_stopped() {
    let (all, stepwise, at_once) = (corner(1, 6000), Sandbox::new(), Sandbox::new());
    let lines: Vec<&str> = all.lines().collect();
    stepwise.train(&lines[..2345].join("\n"), "hoeffding_tree", "");
    stepwise.update(&[&lines[..1], &lines[2345..]].concat().join("\n")).succeeded();
    at_once.train(&all, "hoeffding_tree", "");
    let [found, expected] = [stepwise, at_once].map(|it| it.ask(&corner(2, 300), &["--proba"]));
    assert_eq!(found, expected);
}

/// The file is longer than the start that settles its columns.
#[test]
fn train_streams_a_long_file_and_learns_classes_and_levels_that_come_late() {
    let (columns, rows) = (1000, 21_000);
    let mut text: String =
        (0..columns).map(|it| format!("x{it},")).chain(["kind,y\n".into()]).collect();
    let zeros = "0,".repeat(columns - 1);
    for row in 0..rows {
        let kind = if row < 20_000 { row % 2 } else { row % 3 };
        writeln!(text, "{},{zeros}k{kind},c{kind}", row % 7).unwrap();
    }
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", &text);
    let said =
        sandbox.bakeoff(&["train", "d.csv", "-l", "hoeffding_tree", "-o", "m"]).succeeded().stderr;
    assert!(
        said.contains("These classes are new: \"c2\"") && said.contains("21000 rows"),
        "{said}"
    );
    let query = format!("{}\n1,{zeros}k2,\n1,{zeros}k0,\n", text.lines().next().unwrap());
    assert_eq!(sandbox.ask(&query, &[]), "prediction\nc2\nc0\n");
}
