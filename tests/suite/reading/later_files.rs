//! Test files and files to predict, which are read under the training schema.

use super::writers::{npy, npy_f64, parquet, xlsx};
use super::*;

fn schema(training: &str) -> Schema {
    serde_json::from_str(&serde_json::to_string(&csv(training).schema).unwrap()).unwrap()
}

#[test]
fn columns_are_matched_by_name() {
    let schema = schema("u,v,y\n1,2,12.5\n2,1,21\n");
    assert_eq!(reread(&schema, "a.csv", "v,u\n2,5\n").unwrap(), ["5|2"]);
    assert_eq!(
        reread(&schema, "a.csv", "y;V;note;U\n;2,5;oops;5\n1;?;2;?\n").unwrap(),
        ["5|2.5", "?|?"]
    );
    refused(reread(&schema, "a.csv", "u,w\n1,2\n"), &["a.csv", "no column \"v\""]);
    refused(reread(&schema, "a.csv", "u,v\n1,2\n3,four\n"), &["line 3", "\"four\""]);
}

#[test]
fn columns_without_names_are_matched_by_position() {
    let named = schema("id,u,v,y\n1,1,2,a\n2,2,1,b\n");
    for text in ["9,5,2,a\n", "9,5,2\n", "5,2\n"] {
        assert_eq!(reread(&named, "a.csv", text).unwrap(), ["5|2"], "{text}");
    }
    assert_eq!(reread(&named, "a.npy", npy_f64(&[1, 2], &[5.0, 2.0])).unwrap(), ["5|2"]);
    let numbered = schema("1,2,a\n2,1,b\n");
    assert_eq!(reread(&numbered, "a.csv", ",u,v\n0,5,2\n").unwrap(), ["5|2"]);
    refused(reread(&named, "a.csv", "5\n"), &["1 column", "4"]);
    let unnamed = schema("red,big,a\nblue,big,b\nred,small,a\n");
    assert_eq!(reread(&unnamed, "a.csv", "blue,small\n").unwrap(), ["blue|small"]);
}

#[test]
fn training_settles_what_a_short_file_leaves_open() {
    let schema = schema("x;day;y\n1,5;25/03/2024;a\n2;01/04/2024;b\n");
    assert_eq!(
        reread(&schema, "a.csv", "x;day\n1,234;01/04/2024\n").unwrap(),
        ["1.234|2024-04-01"]
    );
    assert_eq!(
        reread(&schema, "a.csv", "x,day\n1.234,2024-04-01\n").unwrap(),
        ["1.234|2024-04-01"]
    );
    let lone = self::schema("x,y\n1,a\n2,b\n");
    assert_eq!(reread(&lone, "a.csv", "x\n1,5\n\"\"\n2,5\n").unwrap(), ["1.5", "?", "2.5"]);
    assert_eq!(reread(&lone, "a.parquet", parquet(&[(Some(4.0), "")], 1)).unwrap(), ["4"]);
}

#[test]
fn a_mark_means_thousands_only_where_training_had_them() {
    let (plain, grouped) = (schema("x,y\n1.5,a\n2,b\n"), schema("x,y\n\"1,000.5\",a\n2,b\n"));
    for schema in [&plain, &grouped] {
        refused(reread(schema, "a.csv", "x;z\n1,234;p\n"), &["line 2", "`decimal`"]);
    }
    assert_eq!(reread(&grouped, "a.csv", "x,z\n\"1,234\",p\n").unwrap(), ["1234"]);
    let german = schema("x\ty\n1.000,5\ta\n2\tb\n");
    refused(reread(&german, "a.csv", "x\tz\n1.234\tp\n"), &["`decimal`"]);
    assert_eq!(reread(&german, "a.csv", "x;z\n1.234;p\n").unwrap(), ["1234"]);
}

#[test]
fn what_gets_no_answer_or_has_no_effect_is_told() {
    let notices = |schema: &Schema, name: &str, content: &str| {
        let sandbox = Sandbox::new();
        sandbox.write(name, content);
        let mut batches = Batches::open(&source(&sandbox, name, ""), schema, false).unwrap();
        assert!(batches.all(|batch| batch.is_ok()));
        batches.notices().join(" ")
    };
    let dense = schema("u,v,y\n1,2,a\n2,1,b\n");
    assert!(notices(&dense, "a.csv", "u,v\n1,2\n\n3,4\n").contains("line 3, get no prediction"));
    assert!(notices(&dense, "a.csv", "u,v\n1,2\n,\n,\n").contains("at the end, from line 3"));
    assert_eq!(notices(&dense, "a.csv", "u,v\n1,2\n,\n3,4\n\n"), "");
    let sparse = load("a.svm", "1 1:1\n0 2:1\n", "").unwrap().schema;
    assert!(notices(&sparse, "a.svm", "1 1:1\n1 0:1\n").contains("line 2 has index 0"));
    let other_class = Source { positive: Some("a".into()), ..Source::file("a.csv") };
    refused(Batches::open(&other_class, &dense, true), &["`positive`"]);
}

#[test]
fn an_empty_row_before_the_last_value_is_a_row_to_predict() {
    let (two, one) = (schema("u,v,y\n1,2,a\n2,1,b\n"), schema("u,y\n1,a\n2,b\n"));
    let expected = ["1|1", "?|?", "9|9"];
    assert_eq!(reread(&two, "a.csv", "u,v\n1,1\n,\n\n9,9\n,\n").unwrap(), expected);
    assert_eq!(reread(&two, "a.xlsx", xlsx(&[("s", "\nu|v\n1|1\n\n9|9")])).unwrap(), expected);
    assert_eq!(reread(&two, "a.csv", ",\n9,9\n").unwrap(), expected[1..]);
    assert_eq!(reread(&two, "a.csv", "u,v\n,\n").unwrap(), ["?|?"]);
    assert_eq!(reread(&one, "a.csv", "u\n1\n\n9\n\n").unwrap(), ["1", "?", "9"]);

    let (start, gap) = (lines("u,v", 20, |_| "1,1".into()), ",\n".repeat(100_000));
    assert_eq!(reread(&two, "a.csv", format!("{start}{gap}9,9\n{gap}")).unwrap().len(), 100_021);
}

#[test]
fn a_test_file_may_bring_new_levels_and_classes() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "train.csv",
        "colour,ok,at,y\nred,TRUE,1700050000,b\nred,FALSE,1700050001,b\nblue,TRUE,1700050003,c\n",
    );
    sandbox.write(
        "test.csv",
        "y,at,ok,colour\na,1700050002,true,green\n,1,true,red\nc,1700050000,0,Blue\n",
    );
    let dataset = data::load(&source(&sandbox, "train.csv", "test = 'test.csv'"), None, 1).unwrap();
    let test = dataset.test.as_ref().unwrap();
    assert_eq!(
        labelled_rows(&dataset.schema, test),
        ["?|TRUE|1700050002>a", "blue|FALSE|1700050000>c"]
    );
    assert_eq!(classes(&dataset), ["b", "c", "a"]);
    for rows in [&dataset.rows, test] {
        assert!(matches!(rows.y, Target::Classes { count: 3, .. }));
    }
    for part in ["\"green\"", "not in training", "1 row has no target"] {
        assert!(has_notice(&dataset, part), "{:?}", dataset.notices);
    }
}

fn with_test_file(training: &str, test: &str, keys: &str) -> Dataset {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", training);
    sandbox.write("test.csv", test);
    let keys = format!("test = 'test.csv'\n{keys}");
    data::load(&source(&sandbox, "train.csv", &keys), None, 1).unwrap()
}

#[test]
fn a_test_file_has_the_weights_of_training_or_a_notice() {
    let training = "x,w,y\n1,1,a\n2,3,b\n";
    for keys in ["weight = 'w'", "weight = 2"] {
        let weighted = with_test_file(training, "w,x,y\n5,1,a\n7,2,b\n", keys);
        assert!(!has_notice(&weighted, "each counts once"));
        assert_eq!(weighted.test.unwrap().weights.as_deref(), Some(&[5.0, 7.0][..]));
        let plain = with_test_file(training, "x,y\n1,a\n2,b\n", keys);
        assert!(has_notice(&plain, "weighted by \"w\", which these rows lack"));
    }
}

#[test]
fn a_class_of_training_is_never_taken_for_missing() {
    let (training, test) = ("x,y\n1,-\n2,0\n3,+\n", "x,y\n1,-\n2,0\n3,?\n4,\n");
    let dataset = with_test_file(training, test, "task = 'classification'");
    assert_eq!(labelled_rows(&dataset.schema, dataset.test.as_ref().unwrap()), ["1>-", "2>0"]);
}

#[test]
fn the_start_of_a_file_that_is_sorted_by_class_reaches_the_second_one() {
    const ROWS: usize = 1_100_000;
    let cells = (0..ROWS).flat_map(|row| [(row % 7) as u8, u8::from(row >= ROWS - 100)]);
    let sandbox = Sandbox::new();
    sandbox.write("a.npy", npy("|u1", false, &[ROWS, 2], Vec::from_iter(cells)));
    let (start, _) = data::load_start(&source(&sandbox, "a.npy", ""), None, 1).unwrap();
    assert_eq!(classes(&start), ["0", "1"]);
}

#[test]
fn a_long_file_comes_in_bounded_batches() {
    const ROWS: usize = 1_000_000;
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", lines("x,y", ROWS, |row| format!("{row}.0,a")));
    let batches =
        Batches::open(&source(&sandbox, "a.csv", ""), &schema("x,y\n1,a\n2,b\n"), true).unwrap();
    let mut next = 0;
    for batch in batches.map(Result::unwrap) {
        assert!(batch.x.rows() < ROWS);
        assert_eq!((batch.x.row(0).get(0), batch.y.unwrap().rows()), (next as f32, batch.x.rows()));
        next += batch.x.rows();
    }
    assert_eq!(next, ROWS);
}
