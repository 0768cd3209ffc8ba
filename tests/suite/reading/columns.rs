//! What is made of a table's columns: types, roles, the task, and what is left out.

use bakeoff::base::Task;
use bakeoff::data::{Generate, Units};
use ndarray::array;

use super::*;

#[test]
fn a_category_is_not_taken_for_missing() {
    let dataset = csv("region,cover,x,y\nNA,None,NA,a\nEU,Full,1,b\n,Full,2,a\n");
    assert_eq!(rows(&dataset), ["NA|None|?>a", "EU|Full|1>b", "?|Full|2>a"]);
    let from_r = csv("\"kind\",\"y\"\n\"1\",\"NA\",\"a\"\n\"2\",NA,\"b\"\n\"3\",\"EU\",\"b\"\n");
    assert_eq!(rows(&from_r), ["NA>a", "?>b", "EU>b"]);
    assert_eq!(rows(&csv("name,y\nNull,a\nNULL,b\nLee,b\n")), ["Null>a", "?>b", "Lee>b"]);
}

#[test]
fn the_user_may_name_missing_values() {
    let dataset = load(
        "a.csv",
        "x,k,y\n-999.0,unknown,a\n1,p,b\nunknown,p,b\n",
        "missing = [-999, 'unknown']",
    );
    assert_eq!(rows(&dataset.unwrap()), ["?|?>a", "1|p>b", "?|p>b"]);
}

#[test]
fn stray_words_are_an_error_until_the_user_decides() {
    let text = "rooms,y\n1,a\n2,b\n3+,a\n10,b\n";
    refused(load("a.csv", text, ""), &["line 4", "\"rooms\"", "\"3+\"", "`nominal`"]);
    assert_eq!(rows(&load("a.csv", text, "nominal = 'rooms'").unwrap())[2], "3+>a");
    refused(load("a.csv", "x,y\n1,0.5\n2,oops\n3,1.5\n", ""), &["line 3", "\"oops\""]);
    let mostly_dressed =
        lines("x,y", 60, |row| format!("{row}{},{}", ["", "k", "k"][row % 3], row % 2));
    refused(load("a.csv", mostly_dressed, ""), &["line 3", "\"1k\""]);
    assert!(has_notice(&csv(lines("x,y", 60, |row| format!("{} kg,{}", row % 15, row % 2))), "kg"));
    refused(load("a.csv", "x,y\n5%,a\n7%,b\n6,a\n", ""), &["line 4"]);
}

#[test]
fn numbers_out_of_range_are_named() {
    refused(load("a.csv", "x,y\n1,a\n\n-inf,b\n", ""), &["line 4", "\"x\"", "infinite"]);
    refused(load("a.csv", "x,y\n1,a\n2e100,b\n", ""), &["line 3", "2e100"]);
    refused(load("a.csv", "x,y\n1,0.5\n2,1e999\n", ""), &["line 3", "\"y\"", "infinite"]);
}

#[test]
fn digits_survive_and_every_format_stores_them_alike() {
    let values = [
        [1_700_050_000.0, 1e-50, 0.1],
        [1_700_050_003.0, 3e-50, 0.2],
        [1_700_050_002.0, 2e-50, 7.0],
    ];
    let text = csv(lines("a,b,c,y", 3, |row| {
        format!("{:e},{:e},{},{}", values[row][0], values[row][1], values[row][2], row % 2)
    }));
    let arrays = Dataset::from_classes(ndarray::arr2(&values).view(), [0, 1, 0]).unwrap();
    for (column, (one, other)) in text.schema.columns.iter().zip(&arrays.schema.columns).enumerate()
    {
        assert_eq!(one.kind, other.kind);
        let ColumnKind::Numeric(units) = one.kind else { panic!("{one:?}") };
        assert_eq!(units == Units::PLAIN, column == 2);
        for (row, values) in values.iter().enumerate() {
            let cell = text.rows.x.row(row).get(column);
            assert_eq!(cell, arrays.rows.x.row(row).get(column));
            assert!(
                (units.restore(cell) / values[column] - 1.0).abs()
                    < if column == 0 { 1e-15 } else { 1e-7 }
            );
        }
    }
    let queries = arrays.schema.table(array![[1_700_050_001.0, f64::NAN, 1.0]].view()).unwrap();
    assert_eq!(table_rows(&arrays.schema.columns, &queries), ["1700050001|?|1"]);
    refused(arrays.schema.table(array![[1.0_f32]].view()), &["1 column", "3"]);
    refused(Dataset::from_values(array![[1.0_f32]].view(), [1.0, 2.0]), &["2 targets for 1 row"]);
}

#[test]
fn identifiers_and_free_text_are_left_out() {
    let dataset = csv(lines(",CustomerId,block_id,acid,code,note,blank,y", 30, |row| {
        format!(
            "{row},{},{},{},c{row},it was day {row} of the trip,,{}",
            90 - row,
            row / 2,
            row * 7 % 30,
            row % 2
        )
    }));
    assert_eq!(names(&dataset), ["block_id", "acid"]);
    assert_eq!(rows(&dataset)[3], "1|21>1");
    for part in ["identifiers: \"x1\", \"CustomerId\", \"code\"", "free text", "empty: \"blank\""] {
        assert!(has_notice(&dataset, part), "{:?}", dataset.notices);
    }
}

#[test]
fn rows_without_a_target_are_dropped_and_counted() {
    let dataset = load("a.csv", "x,w,y\n1,2,a\n2,,\n3,,?\n4,0.5,b\n", "weight = 'w'").unwrap();
    assert_eq!(rows(&dataset), ["1>a", "4>b"]);
    assert_eq!(dataset.rows.source_rows.as_deref(), Some(&[0, 3][..]));
    assert_eq!(dataset.rows.weights.as_deref(), Some(&[2.0, 0.5][..]));
    assert!(has_notice(&dataset, "2 rows have no target"));
}

#[test]
fn a_column_that_gives_the_target_away_gets_a_warning() {
    let warned = |text: String| {
        let dataset = csv(text);
        let is_named =
            |name: &&str| has_notice(&dataset, &format!("column \"{name}\" alone gives"));
        names(&dataset).into_iter().filter(is_named).collect::<Vec<_>>().join(" ")
    };
    let classes = |row: usize| {
        format!("{},k{},{},k{},{}", row % 7, row % 4, row % 2 * 100 + row % 9, row % 3, row % 2)
    };
    assert_eq!(warned(lines("a,b,c,d,y", 1000, classes)), "b c");
    assert_eq!(warned(lines("a,b,y", 1000, |row| format!("{},{},{row}.5", row % 7, 3 * row))), "b");
}

fn task_of(targets: impl IntoIterator<Item = impl ToString>, hint: Option<Task>) -> Result<Task> {
    let targets: Vec<String> = targets.into_iter().map(|target| target.to_string()).collect();
    let sandbox = Sandbox::new();
    sandbox
        .write("a.csv", lines("x,y", targets.len(), |row| format!("{},{}", row % 3, targets[row])));
    Ok(data::load(&source(&sandbox, "a.csv", ""), hint, 1)?.rows.y.task())
}

#[test]
fn the_task_follows_from_the_target() {
    use Task::*;
    assert_eq!(task_of(["TRUE", "false"], Some(Regression)), Ok(Classification));
    assert_eq!(task_of([0.5, 1.0, 1.0], Some(Classification)), Ok(Regression));
    assert_eq!(task_of((0..40).map(|row| row % 20), None), Ok(Classification));
    assert_eq!(task_of((0..40).map(|row| row % 20), Some(Regression)), Ok(Regression));
    assert_eq!(task_of([0, 0, 0, 1], None), Ok(Classification));
    assert_eq!(task_of((0..100).map(|row| row * row), None), Ok(Regression));
    refused(task_of((0..260).map(|row| row % 26), None), &["26", "`task`"]);
    assert_eq!(task_of((0..260).map(|row| row % 26), Some(Classification)), Ok(Classification));
    refused(task_of(["a", "a"], None), &["only one class", "\"a\""]);
}

#[test]
fn classes_keep_their_spelling_and_have_a_fixed_order() {
    let of = |targets: &[&str], keys| {
        load("a.csv", lines("x,y", targets.len(), |row| format!("{row},{}", targets[row])), keys)
    };
    let outcome = |names: &[&str], positive| Outcome::Classes {
        names: names.iter().map(|&name| name.into()).collect(),
        positive,
    };
    assert_eq!(
        of(&["10", "09", "10", "09"], "").unwrap().schema.outcome,
        outcome(&["09", "10"], 1)
    );
    assert_eq!(of(&["+1", "-1", "+1"], "").unwrap().schema.outcome, outcome(&["-1", "+1"], 0));
    assert_eq!(
        of(&["1.0", "0", "1", "0.0"], "positive = 0").unwrap().schema.outcome,
        outcome(&["0", "1"], 0)
    );
    assert_eq!(
        of(&["True", "FALSE", "TRUE", "NA"], "").unwrap().schema.outcome,
        outcome(&["FALSE", "TRUE"], 0)
    );
    assert_eq!(of(&["-", "+", "-"], "").unwrap().schema.outcome, outcome(&["+", "-"], 0));
    refused(of(&["a", "b"], "positive = 'c'"), &["`positive`: ", "\"a\", \"b\""]);
}

#[test]
fn keys_give_columns_their_roles() {
    let text = "y,x,site,part,w,junk\na,1,q,7,1,5\nb,2,p,3,2,x\na,3,q,7,3,6\n";
    let keys = "target = 1\ngroup = 'site'\nfold = 'part'\nweight = 'W'\nignore = ['junk']";
    let dataset = load("a.csv", text, keys).unwrap();
    assert_eq!(rows(&dataset), ["1>a", "2>b", "3>a"]);
    assert_eq!(dataset.rows.groups.as_deref(), Some(&[1, 0, 1][..]));
    assert_eq!(dataset.folds, Some(vec![1, 0, 1]));
    let error = load("a.csv", text, "target = 'sight'").unwrap_err().to_string();
    assert!(error.starts_with("`target`: ") && error.contains("\"site\""), "{error}");
    refused(load("a.csv", text.replace("3,2,x", "3,-2,x"), keys), &["line 3", "\"w\"", "negative"]);
    refused(load("a.csv", text.replace(",p,", ",,"), keys), &["line 3", "no group"]);
}

#[test]
fn a_glob_gives_one_source_for_each_file() {
    let sandbox = Sandbox::new();
    for name in ["[d]/b.train.csv.gz", "[d]/a.csv", "[d]/.a.csv"] {
        sandbox.write(name, "");
    }
    let sources = Source::file("*.csv*").resolve(&sandbox.path("[d]")).unwrap();
    assert_eq!(sources.iter().map(Source::name).collect::<Vec<_>>(), ["a", "b.train"]);
    refused(Source::file("*.arff").resolve(&sandbox.path("[d]")), &["`path`: no file matches"]);
}

#[test]
fn generated_data_depends_on_the_seed_alone() {
    let generated = |seed, threads| {
        let generate = Generate { rows: 9000, columns: Some(5), classes: Some(30), shape: None };
        let source = Source { generate: Some(generate), ..Source::default() };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        rows(&pool.install(|| data::load(&source, None, seed)).unwrap())
    };
    assert_eq!(generated(1, 1), generated(1, 3));
    assert_ne!(generated(1, 1), generated(2, 1));
}

#[test]
fn generated_data_can_be_learned_but_not_perfectly() {
    let sizes = [
        "columns = 2, classes = 2",
        "columns = 40, classes = 5",
        "shape = [12, 12, 3], classes = 10",
        "columns = 8",
        "shape = [12, 12]",
    ];
    for size in sizes {
        let metric = if size.contains("classes") { "kappa" } else { "r2" };
        let sandbox = Sandbox::new();
        let data = format!("[[data]]\ngenerate = {{ rows = 1500, {size} }}");
        sandbox.write("a.toml", format!("{data}\n[evaluation]\nfolds = 3\nmetrics = ['{metric}']\n[[model]]\nlearner = 'knn'"));
        sandbox.bakeoff(&["run", "a.toml", "--device", "cpu"]).succeeded();
        let summary: serde_json::Value =
            serde_json::from_str(&sandbox.read("results/a/summary.json")).unwrap();
        let score = summary["results"][0]["metrics"][metric]["mean"].as_f64().unwrap();
        assert!((0.3..0.95).contains(&score), "{size}: {score}");
    }
}

#[test]
fn a_name_loses_only_the_extensions_of_formats() {
    for (file, name) in [
        ("my.data.v2.csv", "my.data.v2"),
        ("sales.2023.CSV.gz", "sales.2023"),
        ("x.train.npz", "x.train"),
        ("my.data.csv", "my.data"),
        ("iris.data", "iris"),
        ("a.snappy.parquet", "a"),
        ("images.idx3-ubyte", "images"),
        ("pets.v2", "pets.v2"),
        ("..", "data"),
    ] {
        assert_eq!(Source::file(file).name(), name);
    }
}
