use std::collections::BTreeSet;

use bakeoff::TrainedModel;
use bakeoff::base::random::stream;
use bakeoff::data::Dataset;
use bakeoff::learners::{Body, Cell};
use bakeoff::solvers::xcs::{Gene, GeneKind, Population, Rule};
use rand::RngExt;

use super::{drawn, lines};
use crate::fitted::{accuracy, classes, csv, fit};
use crate::shown::Shown;
use crate::support::{Sandbox, repository};
use crate::uci;

/// The first `address` bits choose which of the others is the class.
fn multiplexer(address: usize, rows: usize, mut pattern: impl FnMut(usize) -> usize) -> Dataset {
    let bits = address + (1 << address);
    let header: String = (0..bits).map(|bit| format!("b{bit},")).collect();
    classes(&csv(&(header + "y"), rows, |row| {
        let pattern = pattern(row);
        let cells: Vec<usize> = (0..bits).map(|bit| pattern >> bit & 1).collect();
        let chosen = cells[..address].iter().fold(0, |number, bit| 2 * number + bit);
        cells
            .iter()
            .chain([&cells[address + chosen]])
            .map(usize::to_string)
            .collect::<Vec<_>>()
            .join(",")
    }))
}

/// Each compacted rule's bit string and prediction.
fn bit_strings(model: &TrainedModel) -> Vec<(String, f64)> {
    let Some(Body::Table { rows, .. }) = model.explain().pop().map(|it| it.body) else { panic!() };
    let pair = |row: Vec<Cell>| match &row[..] {
        [Cell::Text(bits), Cell::Number(prediction), ..] => (bits.clone(), *prediction),
        other => panic!("{other:?}"),
    };
    rows.into_iter().map(pair).collect()
}

#[test]
fn the_six_bit_multiplexer_compacts_to_its_maximally_general_rules() {
    let data = multiplexer(2, 64, |row| row);
    let expected = [
        "000### 10",
        "001### 01",
        "01#0## 10",
        "01#1## 01",
        "10##0# 10",
        "10##1# 01",
        "11###0 10",
        "11###1 01",
    ];
    for settings in ["", "feedback = 'label'", "population = 400"] {
        let model = fit("xcs", settings, &data);
        assert_eq!(accuracy(&model, &data), 1.0);
        let rules = bit_strings(&model);
        assert_eq!(
            BTreeSet::from_iter(rules.iter().map(|it| &*it.0)),
            expected.into(),
            "{settings}"
        );
        assert!(rules.iter().all(|rule| rule.1 > 999.0), "a right action earns 1000: {rules:?}");
    }
}

#[test]
fn subsumption_in_the_action_set_leaves_fewer_rules() {
    let data = multiplexer(2, 64, |row| row);
    let [with, without] = ["action_set_subsumption = true", ""].map(|it| fit("xcs", it, &data));
    let rules = |model| crate::fitted::fact(model, "Population", "different rules");
    assert!(accuracy(&with, &data) > 0.9 && rules(&with) < rules(&without));
}

#[test]
fn it_solves_the_larger_multiplexers() {
    let eleven = multiplexer(3, 2048, |row| row);
    assert_eq!(accuracy(&fit("xcs", "trials = 40000", &eleven), &eleven), 1.0);
    let mut random = stream(1, "multiplexer", 0);
    let [train, test] =
        [20_000, 5000].map(|rows| multiplexer(4, rows, |_| random.random_range(0..1 << 20)));
    assert_eq!(accuracy(&fit("xcs", "trials = 150000", &train), &test), 1.0);
}

#[test]
fn ternary_conditions_match_as_in_the_textbook() {
    let genes = (0..4).map(|column| Gene { column, kind: GeneKind::Ternary, marks: vec![0.5] });
    let mut population = Population::new(genes.collect(), 70);
    for condition in ["#10#", "##01", "10##", "1#0#", "#01#", "10#1"] {
        let words: Vec<u64> =
            condition.chars().map(|it| it.to_digit(2).map_or(3, |bit| 1 << bit)).collect();
        population.insert(&words, Rule { numerosity: 1, ..Rule::default() });
    }
    let mut found = Vec::new();
    population.matching(&[1, 1, 0, 1], &mut Vec::new(), &mut found);
    assert_eq!(found, [0, 1, 3]);
    population.matching(&[1, 0, 1, 1], &mut Vec::new(), &mut found);
    assert_eq!(found, [2, 4, 5]);
}

#[test]
fn nominal_columns_are_written_with_a_bit_for_each_level() {
    let levels = [
        &["'<=30'", "31..40", "'>40'"][..],
        &["low", "medium", "high"],
        &["no", "yes"],
        &["fair", "excellent"],
    ];
    let mut arff = "@relation buyers\n".to_owned();
    for (name, levels) in ["age", "income", "student", "credit"].iter().zip(levels) {
        arff += &format!("@attribute {name} {{{}}}\n", levels.join(","));
    }
    arff += "@attribute buys {no,yes}\n@data\n";
    for row in 0..36 {
        let places = [row % 3, row / 3 % 3, row / 9 % 2, row / 18];
        arff.extend(levels.iter().zip(places).map(|(levels, place)| format!("{},", levels[place])));
        arff += if places == [2, 2, 0, 1] { "no\n" } else { "yes\n" };
    }
    let sandbox = Sandbox::new();
    sandbox.write("d.arff", arff);
    let shown =
        Shown::of_file(sandbox.path("d.arff").to_str().unwrap(), "xcs", "--set feedback=label");
    assert!(bit_strings(&shown.model).iter().any(|it| it.0 == "0010011001 10"), "{}", shown.text());
    let sentence =
        "IF age = >40 AND income = high AND student = no AND credit = excellent THEN buys = no";
    assert!(lines(&shown.model).contains(&sentence.into()));
}

#[test]
fn numbers_get_intervals_and_predicting_changes_nothing() {
    let band = |seed| drawn(seed, 500, |x, _| (0.3..0.7).contains(&x[0]).to_string());
    let shown = Shown::of_csv(&band(1), "xcs", "");
    assert!(accuracy(&shown.model, &classes(&band(2))) > 0.95);
    assert!(lines(&shown.model).iter().any(|it| it.starts_with("IF a in (0.")), "{}", shown.text());
    let before = shown.model.to_bytes().unwrap();
    let shares =
        shown.model.probabilities(&ndarray::array![[0.5; 4], [99.0; 4], [0.5; 4]]).unwrap();
    assert!(shares.row(0) == shares.row(2) && shown.model.to_bytes().unwrap() == before);
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn it_keeps_up_with_j48() {
    assert!(uci::mean_accuracy("learner = 'xcs'") >= 75.0);
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn the_uci_example_runs_on_a_folder_of_arff_files() {
    let sandbox = Sandbox::new();
    sandbox.write("e.toml", std::fs::read(repository("configs/uci-classifiers.toml")).unwrap());
    for name in ["iris", "lymph"] {
        sandbox.write(&format!("data/uci/{name}.arff"), std::fs::read(uci::path(name)).unwrap());
    }
    assert!(sandbox.run(&[]).succeeded().stdout.contains("Overall:"));
}
