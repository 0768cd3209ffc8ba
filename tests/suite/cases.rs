//! Prototypes, case-based reasoning, `predict --explain` and `update`.

use std::fs;

use bakeoff::base::Task;
use bakeoff::base::random::stream;
use rand::RngExt;

use crate::fitted::{accuracy, answers, classes, csv, fact, fit, read};
use crate::shown::assert_near;
use crate::support::{Ended, Sandbox};

impl Sandbox {
    /// Trains the model `m` on `csv`. `flags` are separated by spaces.
    pub fn train(&self, csv: &str, learner: &str, flags: &str) -> &Self {
        self.write("d.csv", csv);
        let mut train = vec!["train", "d.csv", "-l", learner, "-o", "m"];
        train.extend(flags.split_whitespace());
        self.bakeoff(&train).succeeded();
        self
    }

    pub fn update(&self, csv: &str) -> Ended {
        self.write("more.csv", csv);
        self.bakeoff(&["update", "m", "more.csv"])
    }

    pub fn ask(&self, csv: &str, flags: &[&str]) -> String {
        self.write("q.csv", csv);
        self.bakeoff(&[&["predict", "m", "q.csv"], flags].concat()).succeeded().stdout
    }
}

/// Rows in which a third class and a third colour turn up only from row 200 on.
fn drifting(rows: std::ops::Range<usize>) -> String {
    csv("u,colour,v,y", rows.len(), |row| {
        let random = &mut stream(1, "drifting", (rows.start + row) as u64);
        let kinds = if rows.start + row < 200 { 2 } else { 3 };
        let class = random.random_range(0..kinds);
        let colour = ["blue", "green", "red"][(class + random.random_range(0..5) / 4) % kinds];
        let u = class as f64 + random.random_range(0.0..2.0);
        format!("{u:.4},{colour},{:.4},c{class}", random.random_range(0.0..kinds as f64))
    })
}

#[test]
fn prototypes_are_few_and_get_every_training_row_right() {
    let mut random = stream(1, "ring", 0);
    let data = classes(&csv("u,v,y", 3000, |_| {
        let [u, v] = [(); 2].map(|()| random.random_range(-1.0..1.0_f64));
        format!("{u},{v},{}", u.hypot(v) < 0.7)
    }));
    for how in ["insertion", "elimination"] {
        let model = fit("knn", &format!("k = 1\nprototypes = '{how}'"), &data);
        assert!(fact(&model, "Nearest neighbours", "stored rows") < 300.0, "{how}");
        assert_eq!(accuracy(&model, &data), 1.0);
    }
}

#[test]
fn an_updated_model_is_the_model_of_all_the_rows() {
    for (learner, flags, tolerance) in [
        ("knn", "", 0.0),
        ("knn", "--set select=2 --set weights=distance", 1e-9),
        ("case_based", "--set retain=all", 1e-9),
        ("naive_bayes", "", 1e-9),
        ("naive_bayes", "--set numeric=multinomial --set class_weight.c0=3", 1e-9),
        ("naive_bayes", "--set numeric=kernel", 0.02),
    ] {
        let (stepwise, at_once) = (Sandbox::new(), Sandbox::new());
        let notices = stepwise.train(&drifting(0..200), learner, flags).update(&drifting(200..300));
        assert!(notices.succeeded().stderr.contains("These classes are new: \"c2\""));
        stepwise.update(&drifting(300..400)).succeeded();
        at_once.train(&drifting(0..400), learner, flags);
        let [found, expected] = [stepwise, at_once].map(|sandbox| {
            let text = sandbox.ask(&drifting(400..500), &["--proba"]);
            assert!(text.starts_with("prediction,p_c0,p_c1,p_c2\n"));
            Vec::from_iter(text.split([',', '\n']).filter_map(|cell| cell.parse::<f64>().ok()))
        });
        assert_near(&found, &expected, tolerance);
    }
}

#[test]
fn a_refused_update_leaves_the_model_as_it_was() {
    let sandbox = Sandbox::new();
    let refused = |learner, flags, more: &str, part| {
        let before = fs::read(sandbox.train(&drifting(0..50), learner, flags).path("m")).unwrap();
        sandbox.update(more).refused(&[part]);
        assert_eq!(fs::read(sandbox.path("m")).unwrap(), before);
    };
    refused("svm", "", &drifting(50..60), "svm model cannot be updated");
    refused("knn", "--set resample=over", &drifting(50..60), "balanced");
    refused("knn", "", "u,colour,v\n1,blue,2\n", "no column \"y\"");
    refused("knn", "", "u,colour,v,y\n", "no rows");
    refused("naive_bayes", "", &(drifting(50..60) + "oops,blue,1,c0\n"), "line 12");
}

#[test]
fn updates_at_the_same_time_all_last() {
    let sandbox = Sandbox::new();
    sandbox.train(&drifting(0..50), "knn", "").write("more.csv", drifting(50..2050));
    let start = |()| {
        sandbox
            .command(&["update", "m", "more.csv"])
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };
    [(); 4].map(start).iter_mut().for_each(|child| assert!(child.wait().unwrap().success()));
    assert!(sandbox.bakeoff(&["show", "m"]).succeeded().stdout.contains("8050"));
}

#[test]
fn explain_lists_the_neighbours_by_their_rows_in_the_file() {
    let sandbox = Sandbox::new();
    let rows = "u,v,y\n2,2,Y\n9,9,\n3,4,N\n4,2,Y\n5,5,Y\n6,3,N\n";
    sandbox.train(rows, "knn", "--set k=3 --set metric=manhattan --set scale=none");
    let text = sandbox.ask("u,v\n3,2\n", &["--explain"]);
    assert!(text.starts_with(
        "prediction,case_1_row,case_1_distance,case_1_outcome,case_1_cells,case_2_row,"
    ));
    assert!(text.ends_with("\nY,1,1.0,Y,u=2; v=2,4,1.0,Y,u=4; v=2,3,2.0,N,u=3; v=4\n"), "{text}");
    sandbox.update("u,v,y\n3,2,N\n").succeeded();
    assert!(sandbox.ask("u,v\n3,2\n", &["--explain"]).contains("\nY,7,0.0,N,"));

    sandbox
        .train(rows, "tree", "")
        .bakeoff(&["predict", "m", "q.csv", "--explain"])
        .refused(&["only `knn`"]);
}

const LOANS: &str = "age,job,y\n20,clerk,no\n30,clerk,no\n60,chef,yes\n50,chef,yes\n";

#[test]
fn similarity_is_the_weighted_mean_over_mixed_columns() {
    let sandbox = Sandbox::new();
    let nearest = |importance: &str| {
        let flags = format!("--set adapt=nearest --set importance={importance}");
        let text =
            sandbox.train(LOANS, "case_based", &flags).ask("age,job\n22,chef\n", &["--explain"]);
        Vec::from_iter(text.split([',', '\n']).filter_map(|cell| cell.parse::<f64>().ok()))
    };
    assert_near(&nearest("{}"), &[4.0, (28.0 / 40.0) / 2.0], 1e-12);
    assert_near(&nearest("{age=3}"), &[1.0, (3.0 * 2.0 / 40.0 + 1.0) / 4.0], 1e-12);
    let train = ["train", "d.csv", "-l", "case_based", "--set", "importance.agee=2", "-o", "m"];
    sandbox.bakeoff(&train).refused(&["did you mean `age`?"]);
}

#[test]
fn linear_adaptation_reaches_beyond_the_cases() {
    let sandbox = Sandbox::new();
    let flats = csv("area,price", 30, |row| format!("{},{}", 20 + row, 100 * (20 + row) + 7));
    let price = |flags| {
        sandbox.train(&flats, "case_based", flags).ask("area\n100\n", &[])[11..]
            .trim()
            .parse::<f64>()
            .unwrap()
    };
    assert_eq!(price("--task regression --set adapt=nearest"), 4907.0);
    assert_near(&[price("--set adapt=linear")], &[10_007.0], 1e-3);
    let data = read(&flats, Task::Regression);
    assert_near(
        &answers(&fit("case_based", "adapt = 'linear'", &data), &data)[..1],
        &[2007.0],
        1e-9,
    );
}

#[test]
fn an_update_corrects_what_it_contradicts_and_stores_only_what_was_wrong() {
    let sandbox = Sandbox::new();
    let confirmed =
        "age,job,y\n30,clerk,yes\n58,chef,yes\n55,pilot,no\n55,pilot,maybe\n20,clerk,no\n";
    let said = sandbox.train(LOANS, "case_based", "").update(confirmed).succeeded().stderr;
    assert!(said.contains("5 rows given, 1 stored, 1 earlier corrected"), "{said}");
    assert_eq!(sandbox.ask(confirmed, &[]), "prediction\nyes\nyes\nmaybe\nmaybe\nno\n");
    let said =
        sandbox.train(LOANS, "case_based", "--set retain=all").update(confirmed).succeeded().stderr;
    assert!(said.contains("2 stored"), "{said}");
}

#[test]
fn an_update_corrects_no_case_that_agrees_only_in_the_selected_columns() {
    let (sandbox, rows) =
        (Sandbox::new(), "x,c,y\n1,red,a\n2,blue,b\n3,red,a\n4,blue,b\n5,red,a\n");
    let said = sandbox.train(rows, "case_based", "--set select=1").update("x,c,y\n9,red,b\n");
    assert!(said.succeeded().stderr.contains(" 0 earlier corrected"));
}

#[test]
fn an_update_takes_the_weights_of_training_and_tells_of_a_respelled_class() {
    let sandbox = Sandbox::new();
    sandbox.train("x,w,y\n1,100,b\n2,100,b\n9,100,a\n", "knn", "--weight w --set k=3");
    let said = sandbox.update("x,w,y\n1.5,1000,A\n").succeeded().stderr;
    assert!(said.contains("The class \"A\" is taken as \"a\""), "{said}");
    assert!(sandbox.ask("x\n1.5\n", &[]).ends_with("a\n"));
}
