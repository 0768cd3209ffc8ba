//! Bagging, voting, stacking and cascades.

use bakeoff::base::Task;
use bakeoff::base::random::stream;
use bakeoff::data::{self, Generate, Source};
use bakeoff::learners::Cell;
use bakeoff::{Device, Trainer};
use rand::RngExt;

use crate::fitted::{accuracy, answers, classes, csv, fact, fit, read, shares, table};
use crate::run::{example, prepared};
use crate::shown::{Shown, assert_near, number};
use crate::uci;

const AVERAGED: &str = "Members, whose answers are averaged";

/// Labels that have nothing to do with the columns. Each row comes `copies` times, as one group.
fn noise(rows: usize, copies: usize) -> String {
    csv("g,a,b,c,d,kind,y", rows * copies, |row| {
        let random = &mut stream(1, "noise", (row / copies) as u64);
        let [a, b, c, d]: [f32; 4] = random.random();
        let (kind, y) =
            (random.random_range(0..4), ["no", "yes"][usize::from(random.random_bool(0.3))]);
        format!("{},{a},{b},{c},{d},k{kind},{y}", row / copies)
    })
}

#[test]
fn a_vote_is_the_weighted_mean_of_its_members_fitted_alone() {
    let data = classes(&example("iris"));
    let alone = ["naive_bayes", "knn", "logistic"].map(|learner| fit(learner, "", &data));
    let settings = "members = ['naive_bayes', 'knn', 'logistic']\nweights = [1, 2, 5]";
    let mean = |of: [Vec<f64>; 3]| -> Vec<f64> {
        (0..150).map(|row| (of[0][row] + 2.0 * of[1][row] + 5.0 * of[2][row]) / 8.0).collect()
    };
    let soft = mean(alone.each_ref().map(|model| shares(model, &data, 1)));
    assert_near(&shares(&fit("voting", settings, &data), &data, 1), &soft, 1e-9);
    let votes = |model| answers(model, &data).iter().map(|&it| f64::from(it == 1.0)).collect();
    let hard = fit("voting", &format!("{settings}\nvote = 'hard'"), &data);
    assert_near(&shares(&hard, &data, 1), &mean(alone.each_ref().map(votes)), 1e-12);
}

#[test]
fn a_member_that_only_memorises_earns_no_weight_even_where_rows_repeat_in_groups() {
    let sandbox = prepared(noise(150, 3), "");
    let source = Source { group: Some("g".into()), ..Source::file(sandbox.path("d.csv")) };
    let members = "members = [{ learner = 'knn', k = 1 }, { learner = 'knn', k = 'all' }]";
    let model = fit("stacking", members, &data::load(&source, None, 1).unwrap());
    let memoriser: Vec<f64> = table(&model, AVERAGED)[0].iter().filter_map(number).collect();
    assert!(memoriser[0] < 0.25 && memoriser[1] < 0.7, "weight and accuracy: {memoriser:?}");
}

#[test]
fn stacking_finds_the_member_that_is_right_and_keeps_the_digits_of_large_targets() {
    let data =
        read(&csv("x,y", 200, |x| format!("{x},{}", 1_700_000_000 + 3 * x)), Task::Regression);
    let members = "members = [{ learner = 'tree', max_depth = 1 }, 'linear']";
    let truth: Vec<f64> = (0..200).map(|x| f64::from(1_700_000_000 + 3 * x)).collect();
    assert_near(&answers(&fit("stacking", members, &data), &data), &truth, 1e-11);
    let combined = fit("stacking", &format!("{members}\ncombiner = 'linear'"), &data);
    assert_near(&answers(&combined, &data), &truth, 1e-11);
    assert_near(
        &[fact(&combined, "Combiner > Coefficients of y", "(member 2 linear - 1700000300)")],
        &[1.0],
        1e-4,
    );
}

#[test]
fn a_later_stage_learns_from_the_one_before_and_chooses_among_its_classes() {
    let line = |row: usize| format!("{},{},c{}", row % 20, row / 20, u8::from(row % 20 > row / 20));
    let diagonal = classes(&csv("u,v,y", 400, line));
    let stump = "{ learner = 'tree', max_depth = 1 }";
    assert!(accuracy(&fit("tree", "max_depth = 1", &diagonal), &diagonal) < 0.8);
    let cascade = fit("cascade", &format!("members = ['logistic', {stump}]"), &diagonal);
    assert!(accuracy(&cascade, &diagonal) > 0.97);

    let iris = classes(&example("iris"));
    let first = answers(&fit("naive_bayes", "", &iris), &iris);
    let members = format!("members = ['naive_bayes', {stump}]");
    assert_ne!(answers(&fit("cascade", &members, &iris), &iris), first);
    assert_eq!(answers(&fit("cascade", &format!("{members}\nkeep = 1"), &iris), &iris), first);
}

#[test]
fn bagged_trees_are_a_forest_that_searches_every_column() {
    let data = classes(&example("wine"));
    let forest = fit("forest", "trees = 30\nmax_features = 'all'\nmin_leaf = 2", &data);
    let bagged = fit("bagging", "models = 30\nbase.min_leaf = 2", &data);
    assert_eq!(shares(&bagged, &data, 0), shares(&forest, &data, 0));
}

#[test]
fn each_bagged_model_sees_only_its_share_of_the_columns() {
    let data = classes(&csv("x,blank,y", 100, |x| format!("{x},{},c{}", x % 2, x / 50)));
    for base in ["{ learner = 'tree' }", "{ learner = 'tree', algorithm = 'c45' }", "'knn'"] {
        let sureness = |columns: f64| {
            let model = fit("bagging", &format!("base = {base}\ncolumns = {columns:?}"), &data);
            shares(&model, &data, 1)[70..].iter().sum::<f64>() / 30.0
        };
        let (all, half) = (sureness(1.0), sureness(0.5));
        assert!(all > 0.99 && (0.4..0.9).contains(&half), "{base}: {all}, {half}");
    }
}

#[test]
fn bagged_models_disagree_on_noise_and_agree_on_a_plain_rule() {
    let plain = classes(&csv("x,y", 200, |x| format!("{},c{}", x + x / 100 * 50, x / 100)));
    for base in ["'tree'", "{ learner = 'knn', k = 1 }"] {
        let disagreement = |data| {
            let model = fit("bagging", &format!("base = {base}\nmodels = 20"), data);
            let rows = table(&model, "Disagreement on rows that neither was fitted on");
            number(&rows[0][1]).unwrap()
        };
        assert!(disagreement(&plain) < 0.03);
        assert!(disagreement(&classes(&noise(200, 1))) > 0.1);
    }
}

#[test]
fn bagged_networks_share_their_launches() {
    let Some(gpu) = bakeoff::device::for_tests() else { return };
    let generate =
        Generate { rows: 100, columns: Some(4), classes: Some(2), ..Generate::default() };
    let data =
        data::load(&Source { generate: Some(generate), ..Source::default() }, None, 1).unwrap();
    let launches = |models: i64, device: &Device| {
        let before = device.counters().dispatches;
        let base = toml::toml! { learner = "mlp" hidden = [8] epochs = 40 batch = 16 };
        Trainer::new("bagging")
            .set("base", base)
            .set("models", models)
            .on(device)
            .fit_dataset(&data)
            .unwrap();
        device.counters().dispatches - before
    };
    let (one, eight) = (launches(1, &gpu), launches(8, &gpu));
    assert!(one > 0 && eight < 2 * one, "{one} launches for one, and {eight} for eight");
}

#[test]
fn ensembles_nest_and_show_their_structure() {
    let inner = "{learner='cascade',members=['naive_bayes',{learner='bagging',models=5,select=2}]}";
    let flags =
        format!("--set members=[{inner},{{learner='knn',name='near'}}] --set weights=score");
    let text = Shown::of_csv(&example("iris"), "voting", &flags).text();
    for part in [
        "member weight held-out accuracy",
        "\n1 cascade 0.",
        "\n2 near 0.",
        "Disagreement on held-out rows",
        "Member 1 cascade > Member 2 bagging > Selected columns",
    ] {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
    let model = fit("voting", "members = ['knn', 'knn']", &classes(&example("iris")));
    assert_eq!(table(&model, AVERAGED)[1], ["2 knn".into(), Cell::Number(0.5)]);
}

#[test]
fn a_bagged_stack_shows_the_weights_of_its_first_model() {
    let data = read(&csv("x,y", 200, |x| format!("{x},{}", 3 * x)), Task::Regression);
    let stack =
        "{ learner = 'stacking', members = [{ learner = 'tree', max_depth = 1 }, 'linear'] }";
    let model = fit("bagging", &format!("base = {stack}\nmodels = 2"), &data);
    assert_near(&[fact(&model, &format!("First model > {AVERAGED}"), "2 linear")], &[1.0], 1e-6);
}

#[test]
fn bad_members_are_refused_by_their_place() {
    let refused = |settings: &str, parts: &[&str]| {
        prepared(example("iris"), &format!("[[model]]\n{settings}")).run(&[]).refused(parts);
    };
    refused("learner = 'voting'\nmembers = []", &["`members`", "1 to 100"]);
    refused(
        "learner = 'voting'\nmembers = ['knn', 'tree']\nweights = [1]",
        &["one number for each"],
    );
    refused("learner = 'stacking'\nmembers = ['knn', 'forrest']", &["did you mean `forest`?"]);
    refused("learner = 'cascade'\nmembers = ['linear', 'logistic']", &["only classes"]);
    refused("learner = 'bagging'\nrows = 0", &["`rows` must be above 0"]);
}

/// Each learner here can memorise its rows, so any leak would lift the score far above one half.
#[test]
fn with_labels_that_are_noise_every_combination_scores_at_chance() {
    let near = "{ learner = 'knn', k = 1 }";
    let learners = [
        "learner = 'knn'\nk = 1\nprototypes = 'insertion'".to_owned(),
        "learner = 'knn'\nk = 1\nprototypes = 'elimination'".into(),
        "learner = 'case_based'".into(),
        "learner = 'bagging'\nmodels = 5".into(),
        format!("learner = 'bagging'\nmodels = 3\nbase = {near}"),
        format!("learner = 'voting'\nmembers = [{near}, 'tree']\nweights = 'score'"),
        format!("learner = 'stacking'\nmembers = [{near}, 'tree']\ncombiner = 'tree'"),
        format!(
            "learner = 'cascade'\nmembers = [{near}, {{ learner = 'stacking', members = ['tree'], folds = 2 }}]\nfolds = 2"
        ),
    ];
    let grid = "grid = { resample = ['none', 'over', 'under', 'smote'], threshold = ['none', 'f1'], select = ['none', 2] }";
    let mut rest =
        "group = 'g'\n[evaluation]\nfolds = 3\nmetrics = ['balanced_accuracy']\n".to_owned();
    rest.extend(learners.iter().map(|learner| format!("[[model]]\n{learner}\n{grid}\n")));
    rest += "[[model]]\nlearner = 'knn'\nselect = 2\ngrid.select_by = ['correlation', 'genetic']";
    let sandbox = prepared(noise(400, 2), &rest);
    sandbox.run(&[]).succeeded();
    let summary: serde_json::Value =
        serde_json::from_str(&sandbox.read("out/summary.json")).unwrap();
    let results = summary["results"].as_array().unwrap();
    assert_eq!(results.len(), 130);
    for result in results {
        let score = result["metrics"]["balanced_accuracy"]["mean"].as_f64().unwrap();
        assert!(
            (0.4..0.6).contains(&score),
            "{score} for {} {}",
            result["model"],
            result["params"]
        );
    }
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn a_stack_of_four_reaches_78_percent() {
    let members = "members = ['forest', 'svm', 'logistic', 'naive_bayes']";
    assert!(uci::mean_accuracy(&format!("learner = 'stacking'\n{members}")) >= 78.0);
}

#[test]
fn a_threshold_that_averaging_would_ignore_is_refused() {
    let model = "[[model]]\nlearner = 'bagging'\nbase = { learner = 'logistic', threshold = 0.1 }";
    prepared(example("iris"), model).run(&[]).refused(&["`threshold` has no effect"]);
}
