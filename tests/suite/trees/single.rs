//! One tree.

use bakeoff::base::random::stream;
use proptest::prelude::*;
use rand::RngExt;

use super::*;
use crate::support::seeded;

pub const PATIENTS: &str = "pain,temperature,go\nno,high,home\nno,high,home\nyes,low,home\nyes,low,home\nno,low,home\n\
                            yes,high,hospital\nyes,high,hospital\nyes,high,hospital\nyes,high,hospital\n";
const WEATHER: &str = "outlook,temperature,humidity,windy,play\n\
    sunny,85,85,false,no\nsunny,80,90,true,no\novercast,83,86,false,yes\nrainy,70,96,false,yes\n\
    rainy,68,80,false,yes\nrainy,65,70,true,no\novercast,64,65,true,yes\nsunny,72,95,false,no\n\
    sunny,69,70,false,yes\nrainy,75,80,false,yes\nsunny,75,70,true,yes\novercast,72,90,true,yes\n\
    overcast,81,75,false,yes\nrainy,71,91,true,no\n";

#[test]
fn hospital_is_exactly_pain_and_a_high_temperature() {
    for algorithm in ["cart", "c45", "id3"] {
        let rules = rules(&fit("tree", &format!("algorithm = '{algorithm}'"), &classes(PATIENTS)));
        let sent: Vec<&str> = rules.lines().filter(|rule| rule.contains("hospital")).collect();
        assert_eq!(
            sent,
            ["IF pain = yes AND temperature = high THEN go = hospital (4 rows, 100% pure)"]
        );
        assert_eq!(rules.lines().count(), 3);
    }
}

#[test]
fn a_line_at_depth_three_is_eight_steps() {
    let data = read(&csv("x,y", 100, |row| format!("{0},{0}", row + 1)), Task::Regression);
    let (answers, mut first) = (answers(&fit("tree", "max_depth = 3", &data), &data), 1.0);
    let steps: Vec<&[f64]> = answers.chunk_by(|a, b| a == b).collect();
    assert_eq!(steps.len(), 8);
    for step in steps {
        assert!(matches!(step.len(), 12 | 13));
        assert_eq!(step[0], first + (step.len() - 1) as f64 / 2.0);
        first += step.len() as f64;
    }
}

#[test]
fn no_learner_misses_tiny_differences_or_the_last_bin() {
    let tiny = "x,y\n1e-9,a\n2e-9,a\n8e-9,b\n9e-9,b\n".to_string();
    let late = "x,y\n1700000001,a\n1700000002,a\n1700000003,b\n1700000004,b\n".to_string();
    let last = csv("x,y", 10, |x| format!("{x},{}", if x == 9 { "b" } else { "a" }));
    let learners = [
        ("tree", ""),
        ("tree", "algorithm = 'id3'"),
        ("forest", "bootstrap = false"),
        ("adaboost", ""),
        ("gradient_boosting", ""),
    ];
    for (learner, settings) in learners {
        for data in [&tiny, &late, &last].map(|text| classes(text)) {
            assert_eq!(accuracy(&fit(learner, settings, &data), &data), 1.0, "{learner}");
        }
        let (model, near) =
            (fit(learner, settings, &classes(&last)), classes("x,y\n0,a\n8.49,a\n8.51,b\n"));
        assert_eq!(accuracy(&model, &near), 1.0, "{learner}");
    }
    for (text, threshold) in [(tiny, "5e-9"), (late, "1700000002.5"), (last, "8.5")] {
        let rules = rules(&fit("tree", "", &classes(&text)));
        assert!(rules.starts_with(&format!("IF x <= {threshold} THEN")), "{rules}");
    }
}

#[test]
fn c45_grows_quinlans_weather_tree() {
    let mut rules: Vec<String> = rules(&fit("tree", "algorithm = 'c45'", &classes(WEATHER)))
        .lines()
        .map(Into::into)
        .collect();
    rules.sort();
    let expected = [
        "IF outlook = overcast THEN play = yes (4 rows, 100% pure)",
        "IF outlook = rainy AND windy = false THEN play = yes (3 rows, 100% pure)",
        "IF outlook = rainy AND windy = true THEN play = no (2 rows, 100% pure)",
        "IF outlook = sunny AND humidity <= 75 THEN play = yes (2 rows, 100% pure)",
        "IF outlook = sunny AND humidity > 75 THEN play = no (3 rows, 100% pure)",
    ];
    assert_eq!(rules, expected);
}

#[test]
fn c45_shares_a_missing_cell_among_the_branches() {
    let data = classes(&csv("x,y", 13, |row| {
        ["p,a", "p,a", "q,b", ",b"][if row == 12 { 3 } else { row % 3 }].into()
    }));
    let model = fit("tree", "algorithm = 'c45'", &data);
    // Two thirds of the last row join the eight of `p`, and one third the four of `q`.
    let (shares, in_p) = (shares(&model, &data, 1), (2.0 / 3.0) / (8.0 + 2.0 / 3.0));
    assert!(
        (shares[0] - in_p).abs() < 1e-12 && (shares[12] - 5.0 / 13.0).abs() < 1e-12,
        "{shares:?}"
    );
}

#[test]
fn c45_prunes_noise_and_is_not_fooled_by_an_identifier() {
    let random = &mut stream(1, "noise", 0);
    let data = classes(&csv("badge,x,noise,y", 400, |row| {
        let y = (row % 2 == 0) ^ random.random_bool(0.1);
        format!("b{},{},n{},{y}", row / 3, row % 2, random.random_range(0..9))
    }));
    let leaves = |settings| fact(&fit("tree", settings, &data), "Size", "leaves");
    assert_eq!(leaves("algorithm = 'c45'"), 2.0);
    assert!(leaves("algorithm = 'id3'") > 40.0);
}

#[test]
fn one_test_parts_any_set_of_levels() {
    for levels in [6, 200] {
        let data = classes(&csv("x,y", 30 * levels, |row| {
            format!("l{},{}", row % levels, row % levels % 3 == 1)
        }));
        for learner in ["tree", "forest", "gradient_boosting"] {
            assert_eq!(accuracy(&fit(learner, "max_depth = 1", &data), &data), 1.0, "{learner}");
        }
        assert_eq!(accuracy(&fit("adaboost", "rounds = 1", &data), &data), 1.0);
    }
}

#[test]
fn a_very_deep_tree_needs_no_deep_stack() {
    let data = classes(&csv("x,y", 3000, |row| format!("{row},{}", row % 2)));
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(2).stack_size(256 << 10).build().unwrap();
    pool.install(|| {
        let model = fit("tree", "", &data);
        assert_eq!((fact(&model, "Size", "depth"), accuracy(&model, &data)), (2999.0, 1.0));
        assert!(rules(&model).lines().all(|rule| rule.len() < 80));
    });
}

proptest! {
    #![proptest_config(seeded(48))]

    /// Wide rows of few stored cells take the sparse paths, and the others the dense ones.
    #[test]
    fn a_full_tree_fits_rows_that_agree(seed: u64, rows in 8..150_usize, is_wide: bool) {
        let (random, columns) = (&mut stream(seed, "rows", 0), if is_wide { 150 } else { 4 });
        let header = (0..columns).map(|column| format!("c{column},")).collect::<String>() + "y";
        let data = read(&csv(&header, rows, |_| {
            let mut cells = vec![Some(0); columns];
            for _ in 0..2 {
                cells[random.random_range(0..columns)] = Some(random.random_range(-3..40)).filter(|&it| it < 36);
            }
            let y = cells.iter().zip(1..).map(|(cell, place)| cell.unwrap_or(77) * place).sum::<i32>() % 5;
            cells.iter().map(|cell| cell.map_or(",".into(), |it| format!("{it},"))).collect::<String>() + &y.to_string()
        }), Task::Regression);
        let bakeoff::base::Target::Values(truth) = &data.rows.y else { unreachable!() };
        let learners = [
            ("tree", ""),
            ("forest", "trees = 2\nbootstrap = false"),
            ("gradient_boosting", "rounds = 6\nlearning_rate = 1\nmax_leaves = 'none'\nmin_leaf = 1\nl2 = 0"),
        ];
        for (learner, settings) in learners {
            for (answer, truth) in answers(&fit(learner, settings, &data), &data).iter().zip(truth.iter()) {
                prop_assert!((answer - truth).abs() < 1e-4, "{learner}: {answer} is not {truth}");
            }
        }
    }
}
