//! `logistic` and `linear`. The long lists of numbers are those of scikit-learn 1.9.1.

mod optimum;

use std::fmt::Write;

use bakeoff::base::random::stream;
use rand::RngExt;

use crate::shown::{Shown, assert_near};
use crate::support::{Sandbox, repository};
use crate::uci;

const COEFFICIENT: usize = 1;
const ERROR: usize = 2;

fn example(name: &str, learner: &str, flags: &str) -> Shown {
    let path = repository(&format!("configs/data/{name}.csv"));
    Shown::of_file(path.to_str().unwrap(), learner, &format!("--set scale=none {flags}"))
}

/// Rows of `cells,y`, with so many of each class.
fn counted(header: &str, groups: &[(&str, [usize; 2])]) -> String {
    let rows = |(cells, [no, yes]): &(&str, [usize; 2])| {
        format!("{cells},no\n").repeat(*no) + &format!("{cells},yes\n").repeat(*yes)
    };
    format!("{header}\n{}", groups.iter().map(rows).collect::<String>())
}

#[test]
fn the_penalty_is_scikit_learns_and_spares_the_intercept() {
    let csv = "x,y\n0,a\n0,a\n0,a\n2,b\n2,b\n2,b\n";
    let shown = Shown::of_csv(csv, "logistic", "--set scale=none --positive b");
    let expected = "Log odds of b against a\nterm coefficient odds ratio\n\
                    (intercept) -1.29254\nx 1.29254 3.64202\n";
    assert!(shown.text().ends_with(expected), "{}", shown.text());
    let flipped = Shown::of_csv(csv, "logistic", "--set scale=none --positive a");
    assert_near(&flipped.column(COEFFICIENT), &[1.29254, -1.29254], 1e-5);

    let expected = [
        [9.849568, -0.42351, 0.967351, -2.517152, -1.079337],
        [2.237206, 0.534462, -0.321588, -0.206392, -0.944298],
        [-12.086774, -0.110952, -0.645763, 2.723544, 2.023635],
    ];
    assert_near(&example("iris", "logistic", "").column(COEFFICIENT), &expected.concat(), 1e-5);
}

#[test]
fn probabilities_follow_from_the_coefficients() {
    // Weights that make these the coefficients of the best fit.
    let coefficients = [-0.83338, 0.03707, -0.13133];
    let mut csv = String::from("age,education,w,y\n");
    for (age, education) in [(20.0, 0.0), (40.0, 3.0), (60.0, 1.0), (70.0, 2.0)] {
        let margin: f64 = coefficients[0] + coefficients[1] * age + coefficients[2] * education;
        writeln!(csv, "{age},{education},1,no\n{age},{education},{},yes", margin.exp()).unwrap();
    }
    let shown = Shown::of_csv(&csv, "logistic", "--set c=inf --weight w --positive yes");
    assert_near(&shown.column(COEFFICIENT), &coefficients, 1e-6);
    assert_near(&shown.predict("age,education\n51,1\n").0, &[0.284, 0.716], 5e-4);
}

#[test]
fn a_two_by_two_table_gives_its_odds_ratio_and_woolfs_standard_error() {
    let csv = counted("smokes,y", &[("never", [40, 10]), ("daily", [12, 18])]);
    let shown = Shown::of_csv(&csv, "logistic", "--set c=inf --positive yes");
    let errors = [0.125_f64.sqrt(), (0.125_f64 + 1.0 / 12.0 + 1.0 / 18.0).sqrt()];
    assert_near(&shown.column(COEFFICIENT), &[0.25_f64.ln(), 6_f64.ln()], 1e-7);
    assert_near(&shown.column(ERROR), &errors, 1e-6);
    assert_near(&shown.column(3), &[6.0], 1e-6);
    assert!(shown.text().contains("smokes = never baseline\n"), "{}", shown.text());
}

#[test]
fn more_classes_are_set_against_the_first() {
    let csv = counted("x,y", &[("0", [8, 4]), ("1", [3, 9])]) + "0,ask\n0,ask\n1,ask\n";
    let shown = Shown::of_csv(&csv, "logistic", "--set c=inf");
    assert!(shown.text().contains("Log odds of yes against ask"), "{}", shown.text());
    assert_near(&shown.column(COEFFICIENT), &[4.0, 0.75, 2.0, 4.5].map(f64::ln), 1e-6);
    let variances = [0.625, 0.625 + 4.0 / 3.0, 0.75, 0.75 + 10.0 / 9.0];
    assert_near(&shown.column(ERROR), &variances.map(f64::sqrt), 1e-6);
}

#[test]
fn separable_classes_are_reported_unless_there_is_a_penalty() {
    let wholly = counted("x,y", &[("1", [2, 0]), ("2", [1, 0]), ("8", [0, 3])]);
    let partly = counted("x,y", &[("a", [5, 7]), ("b", [4, 3]), ("c", [0, 2])]);
    for csv in [wholly, partly] {
        let shown = Shown::of_csv(&csv, "logistic", "--set c=inf");
        assert!(shown.notices.contains("separable"), "{}", shown.notices);
        assert!(shown.text().contains("separable") && !shown.text().contains("standard error"));
        assert_eq!(Shown::of_csv(&csv, "logistic", "--set c=1e6").model.unconverged(), None);
    }
    for name in ["iris", "wine", "breast_cancer"] {
        let reason = example(name, "logistic", "--set c=inf").model.unconverged();
        assert!(reason.is_some_and(|it| it.contains("separable")), "{name}");
    }
}

#[test]
fn least_squares_ridge_and_lasso_are_scikit_learns() {
    let plain = example("diabetes", "linear", "");
    let expected = [
        -334.567139,
        -0.036361,
        -22.859648,
        5.602962,
        1.116808,
        -1.089996,
        0.74645,
        0.372005,
        6.533832,
        68.483125,
        0.280117,
    ];
    assert_near(&plain.column(COEFFICIENT), &expected, 1e-5);
    let expected = [
        67.454621, 0.217041, 5.835821, 0.717106, 0.225238, 0.573332, 0.530834, 0.782464, 5.958638,
        15.669719, 0.273314,
    ];
    assert_near(&plain.column(ERROR), &expected, 1e-5);

    let expected = [
        -128.523479,
        -0.030149,
        -10.63838,
        6.108309,
        1.07792,
        0.999196,
        -1.154463,
        -1.885109,
        1.615314,
        7.439472,
        0.346714,
    ];
    assert_near(
        &example("diabetes", "linear", "--set l2=100").column(COEFFICIENT),
        &expected,
        1e-5,
    );

    let lasso = example("diabetes", "linear", "--set l1=20");
    let expected = [-96.874081, 5.428197, 1.055106, 1.039763, -1.089964, -1.916789, 0.334969];
    assert_near(&lasso.column(COEFFICIENT), &expected, 1e-5);
    assert!(lasso.text().contains("4 of 10 terms are zero") && lasso.column(ERROR).is_empty());
}

#[test]
fn lines_are_found_in_the_users_names_and_units() {
    let fit = |csv: &str| Shown::of_csv(csv, "linear", "--task regression");
    assert_near(&fit("x,y\n1,12\n2,14\n3,16\n").column(COEFFICIENT), &[10.0, 2.0], 1e-9);
    let plane = fit("u,v,y\n1,0,10\n0,1,1\n2,2,22\n3,1,31\n");
    assert_near(&plane.predict("v,u\n2,5\n").0, &[52.0], 1e-9);

    let timestamps = fit("t,y\n1700000001,5\n1700000002,8\n1700000004,14\n");
    assert_near(&timestamps.column(COEFFICIENT), &[8.0, 3.0], 1e-6);
    assert!(timestamps.text().contains("\n(t - 1700000002) 3"), "{}", timestamps.text());
    assert_near(&timestamps.predict("t\n1700000003\n").0, &[11.0], 1e-6);
    let tiny = fit("x,y\n1e-50,1e30\n2e-50,3e30\n4e-50,7e30\n");
    assert_near(&tiny.column(COEFFICIENT), &[-1e30, 2e80], 1e-6);
    let dates = fit("day,y\n2024-03-01,1\n2024-03-02,3\n2024-03-05,9\n");
    let expected = "(intercept) 5\nday (per day since 2024-03-03) 2 ";
    assert!(dates.text().contains(expected), "{}", dates.text());
}

#[test]
fn a_column_far_from_zero_is_measured_from_its_middle() {
    let csv = counted("t,y", &[("1700000000", [3, 1]), ("1700000040", [1, 3])]);
    let shown = Shown::of_csv(&csv, "logistic", "--set c=inf --positive yes");
    assert!(shown.text().contains("\n(t - 1700000020) "), "{}", shown.text());
    assert_near(&shown.column(COEFFICIENT), &[0.0, 3_f64.ln() / 20.0], 1e-6);
}

#[test]
fn a_column_that_others_explain_is_named_redundant() {
    let csv = "a,b,sum,same,y\n0.1,0.7,0.8,3,1\n0.2,0.1,0.3,3,4\n0.7,0.4,1.1,3,2\n\
               0.9,0.8,1.7,3,7\n0.3,0.6,0.9,3,3\n0.5,0.2,0.7,3,5\n";
    let all = Shown::of_csv(csv, "linear", "--task regression");
    let needed = Shown::of_csv(csv, "linear", "--task regression --ignore sum --ignore same");
    assert!(all.text().ends_with("sum redundant\nsame redundant\n"), "{}", all.text());
    for column in [COEFFICIENT, ERROR] {
        assert_near(&all.column(column), &needed.column(column), 1e-9);
    }
}

#[test]
fn settings_out_of_range_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", "x,y\n1,0\n2,1\n");
    for (learner, key, value) in [
        ("logistic", "c", "0"),
        ("logistic", "c", "nan"),
        ("logistic", "l1_ratio", "1.5"),
        ("linear", "l1", "-1"),
        ("linear", "l2", "inf"),
        ("naive_bayes", "alpha", "-1"),
    ] {
        let setting = format!("{key}={value}");
        let ended =
            sandbox.bakeoff(&["train", "d.csv", "-l", learner, "--set", &setting, "-o", "m"]);
        ended.refused(&[&format!("`{key}` must be")]);
    }
}

/// Dense, these rows would take 3 GB.
#[cfg(target_os = "linux")]
#[test]
fn sparse_rows_train_in_the_memory_of_their_entries() {
    let (mut random, mut text) = (stream(1, "words", 0), String::new());
    for row in 0..25_000 {
        write!(text, "{} {}:1", row % 2, 1 + 20 * (row % 2) + random.random_range(0..24)).unwrap();
        for band in 1..30 {
            write!(text, " {}:1", 1000 * band + random.random_range(1..=1000)).unwrap();
        }
        text.push('\n');
    }
    let sandbox = Sandbox::new();
    sandbox.write("d.libsvm", text);
    for model in ["logistic", "linear --set l2=10", "naive_bayes --set numeric=multinomial"] {
        let script = format!(
            "ulimit -d 300000 && exec \"$0\" train d.libsvm --threads 2 --device cpu -o m -l {model}"
        );
        let mut command = std::process::Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_bakeoff")]).current_dir(sandbox.path(""));
        let output = command.output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !stderr.contains("converge"), "{model}: {stderr}");
    }
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn heart_disease_has_the_textbook_coefficients() {
    let others = "sex chest resting_blood_pressure fasting_blood_sugar oldpeak slope thal \
                  resting_electrocardiographic_results maximum_heart_rate_achieved \
                  exercise_induced_angina number_of_major_vessels";
    let ignored: String = others.split(' ').map(|name| format!(" --ignore {name}")).collect();
    let fit = |flags: &str| {
        let flags = format!("--set c=inf --positive present{ignored} {flags}");
        Shown::of_file(&uci::path("heart-statlog"), "logistic", &flags)
    };
    let by_age = fit("--ignore serum_cholestoral");
    assert_near(&by_age.column(COEFFICIENT), &[-2.9031, 0.04902], 2e-5);
    assert_near(&by_age.predict("age\n72\n").0, &[0.3484, 0.6516], 1e-4);
    assert_near(&fit("").column(COEFFICIENT), &[-3.4851, 0.04546, 0.003103], 2e-5);
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn they_keep_up_with_weka() {
    assert!(uci::mean_accuracy("learner = 'logistic'") > 75.95 - 1.0);
    let errors = uci::scores("learner = 'linear'", &["cpu", "autoMpg", "abalone"], "rmse");
    assert!(errors.iter().zip([69.47, 3.0, 2.21]).all(|(ours, weka)| *ours < 1.05 * weka));
}

#[test]
fn seconds_between_two_timestamps_a_year_wide_are_not_redundant() {
    let row = |row: u64| {
        let (start, seconds) = (1_700_000_000 + row * 104_729, row * 37 % 59);
        format!("{start},{},{seconds}.5\n", start + seconds)
    };
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", "start,end,y\n".to_owned() + &(0..300).map(row).collect::<String>());
    sandbox.bakeoff(&["train", "d.csv", "-l", "linear", "-o", "m"]).succeeded();
    let scores = sandbox.bakeoff(&["evaluate", "m", "d.csv", "--json"]).succeeded().stdout;
    let scores: serde_json::Value = serde_json::from_str(&scores).unwrap();
    assert!(scores["rmse"].as_f64().unwrap() < 0.5, "{scores}");
}

#[test]
fn a_prediction_that_overflows_names_its_row() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", "x,y\n0.001,1.5\n0.002,2.5\n0.003,3.5\n");
    sandbox.write("new.csv", "x\n1\n1e39\n");
    sandbox.bakeoff(&["train", "d.csv", "-l", "linear", "-o", "m"]).succeeded();
    sandbox.bakeoff(&["predict", "m", "new.csv"]).refused(&["row 2"]);
}

#[test]
fn ridge_on_more_columns_than_rows_meets_its_optimality_conditions() {
    let mut random = bakeoff::base::random::stream(1, "wide", 0);
    let mut draw = |_| f64::from(rand::RngExt::random_range(&mut random, 0..64)) / 8.0;
    let x = ndarray::Array2::from_shape_fn((30, 90), &mut draw);
    let header: String = (0..89).map(|column| format!("x{column},")).collect();
    let line = |row| x.row(row).iter().map(f64::to_string).collect::<Vec<_>>().join(",");
    let text = crate::fitted::csv(&(header + "y"), 30, line);
    let mut data = crate::fitted::read(&text, bakeoff::base::Task::Regression);
    let weights = ndarray::Array1::from_shape_fn(30, |row| 1.0 + (row % 3) as f64);
    data.rows.weights = Some(weights.to_vec().into());
    let model = crate::fitted::fit("linear", "l2 = 40\nscale = 'none'", &data);
    let said = ndarray::Array1::from(crate::fitted::answers(&model, &data));

    let (inputs, pulls) = (x.slice(ndarray::s![.., ..89]), (&x.column(89) - &said) * weights);
    let intercepts = &said - inputs.dot(&inputs.t().dot(&pulls)) / 40.0;
    assert!(pulls.sum().abs() < 1e-8);
    assert!(intercepts.iter().all(|it| (it - intercepts[0]).abs() < 1e-7), "{intercepts}");
}
