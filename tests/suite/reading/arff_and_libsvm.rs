//! The text formats that declare their columns or leave out their zeros.

use super::*;

fn arff(attributes: &[&str], data: &str) -> String {
    let attributes: String = attributes.iter().map(|line| format!("@attribute {line}\n")).collect();
    format!("% a comment\n@relation 'r s'\n{attributes}@DATA\n{data}")
}

#[test]
fn arff_quoting_gives_clean_levels() {
    let text = arff(
        &["'part name' {'nut, hex',\"o'ring\" , bolt}", "y {z,'?',a}"],
        "'nut, hex', a\n'o\\'ring',z % note\n?,'?'\nbolt,a",
    );
    let dataset = load("a.arff", text, "").unwrap();
    let levels = ["nut, hex", "o'ring", "bolt"].map(String::from).to_vec();
    assert_eq!(
        dataset.schema.columns,
        [Column { name: "part name".into(), kind: ColumnKind::Nominal(levels) }]
    );
    assert_eq!(rows(&dataset), ["nut, hex>a", "o'ring>z", "?>?", "bolt>a"]);
    assert_eq!(classes(&dataset), ["z", "?", "a"]);
}

#[test]
fn sparse_arff_implies_zero_and_the_first_level() {
    let attributes = ["x numeric", "k {'x y','p,q'}", "y {a,b}"];
    let dataset =
        load("a.arff", arff(&attributes, "{1 'p,q'}\n{0 3, 2 b}, {2.5}\n{}\n1,'x y',b\n"), "")
            .unwrap();
    assert_eq!(rows(&dataset), ["0|p,q>a", "3|x y>b", "0|x y>a", "1|x y>b"]);
    assert_eq!((dataset.rows.x.is_sparse(), dataset.rows.x.stored_cells()), (true, 3));
    assert_eq!(dataset.rows.weights.as_deref(), Some(&[1.0, 2.5, 1.0, 1.0][..]));

    let as_target = load("a.arff", arff(&attributes[..2], "{1 'p,q'}\n{0 3}\n"), "").unwrap();
    assert_eq!(rows(&as_target), ["0>p,q", "3>x y"]);
    let reordered = arff(&["k {'p,q','x y'}", "x numeric"], "{1 4}\n{0 'x y'}\n");
    assert_eq!(reread(&dataset.schema, "b.arff", reordered).unwrap(), ["4|p,q", "0|x y"]);
}

#[test]
fn arff_has_dates_and_strings() {
    let attributes = ["day date 'dd/MM/yyyy'", "at DATE", "s string", "y real"];
    let dataset = load(
        "a.txt",
        arff(&attributes, "01/02/2024,2024-01-01T10:00:00,007,1.5\n?,2024-01-01T10:00:01,007,2\n"),
        "",
    )
    .unwrap();
    assert_eq!(
        rows(&dataset),
        ["2024-02-01|2024-01-01T10:00:00|007>1.5", "?|2024-01-01T10:00:01|007>2"]
    );
    assert!(dataset.rows.weights.is_none());
}

#[test]
fn arff_faults_name_their_line() {
    let load = |data| load("a.arff", arff(&["x real", "y {a,b}"], data), "");
    refused(load("1,a\n2,c\n"), &["line 7", "\"c\" is not a declared value"]);
    refused(load("1,a\ntwo,b\n"), &["line 7", "\"two\" is not a number"]);
    refused(load("1,a\n2,b,3\n"), &["line 7", "3 values"]);
    refused(load("1,a\n2,'b\n"), &["line 7", "quote"]);
    refused(load("{1 a, 0 2}\n"), &["line 6", "must rise"]);
}

#[test]
fn a_libsvm_test_file_has_the_training_base_and_width() {
    let sandbox = Sandbox::new();
    sandbox.write("train", "+1 0:1 2:3\n-1 qid:4 1:1e-50 # note\n");
    sandbox.write("test", "1 2:5 9:1\n");
    let dataset = data::load(&source(&sandbox, "train", "test = 'test'"), None, 1).unwrap();
    assert_eq!(rows(&dataset)[0], "1|0|3>+1");
    let ColumnKind::Numeric(units) = dataset.schema.columns[1].kind else { panic!() };
    assert!((units.restore(dataset.rows.x.row(1).get(1)) / 1e-50 - 1.0).abs() < 1e-7);
    assert_eq!(labelled_rows(&dataset.schema, dataset.test.as_ref().unwrap()), ["0|0|5>+1"]);
    assert!(dataset.test.unwrap().x.is_sparse());
}

#[test]
fn a_wide_sparse_file_stays_small() {
    let dataset = load("a.svm", "1 1:1 1000000:2\n0 5:1\n", "ignore = 'x7'").unwrap();
    assert_eq!((dataset.rows.x.columns(), dataset.rows.x.stored_cells()), (999_999, 3));
    assert_eq!(dataset.rows.x.row(0).get(999_998), 2.0);
    let json = serde_json::to_string(&dataset.schema).unwrap();
    assert!(json.len() < 1000);
    assert!(serde_json::from_str::<Schema>(&json).unwrap() == *dataset.schema);
}
