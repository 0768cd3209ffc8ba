//! Bad experiment files get one message that shows the line.

use std::fs;

use crate::support::{Ended, Sandbox, repository};

const DATA: &str = "[[data]]\npath = 'iris.csv'\n";
const MODEL: &str = "[[model]]\nlearner = 'knn'\n";

fn plan(text: impl AsRef<[u8]>) -> Ended {
    let sandbox = Sandbox::new();
    sandbox.write("iris.csv", fs::read(repository("configs/data/iris.csv")).unwrap());
    sandbox.write("e.toml", text);
    let ended = sandbox.bakeoff(&["run", "e.toml", "--dry-run"]);
    assert!(!sandbox.path("results").exists());
    ended
}

#[test]
fn faults_in_a_model_point_at_their_line() {
    for (lines, place, message) in [
        ("wieghts = 'distance'", "5:1", "unknown key `wieghts`; did you mean `weights`?"),
        ("gird = { k = [1] }", "5:1", "did you mean `grid`?"),
        ("neighbours = 3", "5:1", "the choices are `k`, `metric`"),
        (
            "metric = 'manhatan'",
            "5:1",
            "`metric`: unknown value `manhatan`; did you mean `manhattan`?",
        ),
        ("scale = true", "5:1", "`scale`: expected a string, found"),
        ("k = 0", "5:1", "`k`: expected a whole number from 1"),
        ("k = [1, 3]", "5:1", "write grid = { k = [1, 3] }"),
        ("p = 3", "5:1", "no effect"),
        ("class_weight = 'even'", "5:1", "\"balanced\""),
        ("class_weight = { setosa = -1 }", "5:1", "not negative"),
        ("grid = { k = [1,\n 0] }", "6:2", "`k`: expected"),
        ("grid = { scal = ['none'] }", "5:10", "did you mean `scale`?"),
        ("grid = { k = 3 }", "5:10", "a list of values"),
        ("grid = { k = [] }", "5:10", "a list of values"),
        ("k = 1\n[model.grid]\nk = [3]", "7:1", "both in `grid` and outside"),
        ("[[model]]\nlearner = 'kNN'", "6:1", "unknown learner `kNN`; did you mean `knn`?"),
        ("[[model]]\nlerner = 'knn'", "6:1", "did you mean `learner`?"),
        ("[[model]]\nk = 3", "5:1", "needs a `learner`"),
        ("k = ", "5:5", "string values must be quoted"),
    ] {
        plan(format!("{DATA}{MODEL}{lines}\n")).refused(&[&format!("e.toml:{place}"), message]);
    }
}

#[test]
fn faults_in_data_and_evaluation_point_at_their_line() {
    for (lines, line, message) in [
        ("traget = 'species'", 3, "did you mean `target`?"),
        ("target = 'specie'", 3, "species"),
        ("[[data]]\npath = 'absent.csv'", 4, "absent.csv"),
        ("[[data]]\npath = 'C:\\x'\nname = \"C:\\Users\"", 5, "single quotes"),
        ("[evalution]", 3, "did you mean `evaluation`?"),
        ("[evaluation]\nmetrics = ['auc', 'acuracy']", 4, "did you mean `accuracy`?"),
        ("[evaluation]\nmetrics = ['rmse']", 4, "none of them scores classification"),
        ("[evaluation]\nmetrics = []", 4, "empty"),
        ("[evaluation]\nfolds = 1", 4, "the least is 2"),
        ("[evaluation]\nfolds = 151", 4, "151 folds need at least 151 rows, but the data has 150"),
        (
            "[[data]]\ngenerate = { rows = 100001, columns = 1 }\n[evaluation]\nrepeats = 10000",
            6,
            "at most",
        ),
        ("[evaluation]\nrepeats = 0", 4, "a whole number from 1"),
        ("[evaluation]\ntest_fraction = 30", 4, "below 1"),
        ("[evaluation]\nmethod = 'holdout'\nfolds = 5", 5, "no effect on the method `holdout`"),
    ] {
        plan(format!("{DATA}{lines}\n{MODEL}")).refused(&[&format!("e.toml:{line}:"), message]);
    }
}

#[test]
fn missing_parts_are_named() {
    plan(DATA).refused(&["[[model]]"]);
    plan(MODEL).refused(&["[[data]]"]);
    plan(b"\xff\x00\xc3").refused(&["e.toml"]);
    Sandbox::new().bakeoff(&["run", "absent.toml"]).refused(&["absent.toml"]);
}

#[test]
fn a_huge_grid_is_refused_before_it_is_built() {
    let values: Vec<u32> = (1..=1000).collect();
    plan(format!("{DATA}{MODEL}grid = {{ k = {values:?}, p = {values:?} }}"))
        .refused(&["the most"]);
}

#[test]
fn a_setting_may_be_idle_in_part_of_a_grid() {
    let text = format!("{DATA}{MODEL}p = 3\ngrid.metric = ['euclidean', 'minkowski']");
    assert!(plan(text).succeeded().stdout.contains("2 candidates"));
}

#[test]
fn files_as_people_save_them_give_the_same_plan() {
    let clean = format!("{DATA}{MODEL}grid = {{ k = [1, 3], metric = ['euclidean', 'cosine'] }}\n");
    let expected = plan(&clean).succeeded().stdout;
    assert!(expected.contains("4 candidates on 10 folds make 40 fits, in 20 pieces"), "{expected}");
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let lone_tables = clean.replace("[[", "[").replace("]]", "]");
    for text in [windows.into_bytes(), utf16, lone_tables.into_bytes()] {
        assert_eq!(plan(text).succeeded().stdout, expected);
    }
}
