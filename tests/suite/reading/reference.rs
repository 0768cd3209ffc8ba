//! Public test files, against what SciPy, scikit-learn, PyArrow and Weka read from them.
//!
//! `BAKEOFF_REFERENCE_DATA` names the folder that holds them.

use std::fs;
use std::path::{Path, PathBuf};

use bakeoff::data::{ColumnType, Reading, Units, inspect};
use serde_json::{Value, json};

use super::*;

fn folder(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("BAKEOFF_REFERENCE_DATA").expect("BAKEOFF_REFERENCE_DATA is set"))
        .join(name)
}

fn files(name: &str, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder(name)).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect();
    assert!(!paths.is_empty());
    paths
}

fn read_json(path: PathBuf) -> Option<Value> {
    Some(serde_json::from_slice(&fs::read(path).ok()?).unwrap())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => {
            Some(text.clone()).filter(|text| !["", "NaN"].contains(&text.as_str()))
        }
        other => Some(other.to_string()),
    }
}

/// An ISO 8601 date that may stop after any part.
fn seconds(text: &str) -> f64 {
    let whole = format!("{text}{}", &"0000-01-01T00:00:00"[text.len()..]);
    format!("{whole}Z").parse::<jiff::Timestamp>().unwrap().as_second() as f64
}

/// Checks every cell of a column, read under a schema that can hold just the expected values.
fn check_column(source: &Source, name: &str, kind: ColumnType, expected: &[Option<String>]) {
    let number = |text: &String| {
        if kind == ColumnType::Date { seconds(text) } else { text.parse().unwrap() }
    };
    let mut levels: Vec<String> = expected.iter().flatten().cloned().collect();
    levels.sort();
    levels.dedup();
    let units =
        || Units { origin: expected.iter().flatten().next().map_or(0.0, number), unit: 1.0 };
    let kind = match kind {
        ColumnType::Numeric => ColumnKind::Numeric(units()),
        ColumnType::Date => ColumnKind::Date(units()),
        ColumnType::Nominal | ColumnType::Text => ColumnKind::Nominal(levels),
    };
    let stored = |text: &String| match &kind {
        ColumnKind::Numeric(units) | ColumnKind::Date(units) => {
            (number(text) - units.origin) as f32
        }
        ColumnKind::Nominal(levels) => levels.binary_search(text).unwrap() as f32,
    };
    let columns = vec![Column { name: name.into(), kind: kind.clone() }];
    let schema = Schema {
        columns,
        image: None,
        target: String::new(),
        outcome: Outcome::Values,
        reading: Reading::default(),
    };
    let mut cells = Vec::new();
    for batch in Batches::open(source, &schema, false).unwrap().map(Result::unwrap) {
        cells.extend(
            (0..batch.x.rows())
                .map(|row| Some(batch.x.row(row).get(0)).filter(|cell| !cell.is_nan())),
        );
    }
    let expected: Vec<_> = expected.iter().map(|cell| cell.as_ref().map(stored)).collect();
    assert_eq!(cells, expected, "column {name} of {:?}", source.path);
}

/// Checks a file's columns in order. Each is given as its type, where one is known, and its cells.
fn check_file(source: &Source, expected: &[(&str, Vec<Value>)]) {
    let inspection = inspect(source).unwrap();
    assert_eq!(
        (inspection.rows, inspection.columns.len()),
        (expected[0].1.len(), expected.len()),
        "{source:?}"
    );
    for (column, (declared, values)) in inspection.columns.iter().zip(expected) {
        let cells: Vec<_> = values.iter().map(text).collect();
        let is = |names: &[&str]| names.iter().any(|name| declared.starts_with(name));
        if is(&["int", "float", "double", "half", "decimal", "numeric"]) {
            assert_eq!(column.kind, ColumnType::Numeric, "{column:?}");
        } else if is(&["date", "timestamp"]) {
            assert_eq!(column.kind, ColumnType::Date, "{column:?}");
        }
        assert_eq!(
            column.missing,
            cells.iter().filter(|cell| cell.is_none()).count(),
            "{column:?}"
        );
        check_column(
            source,
            &column.name,
            if is(&["binary", "string"]) { ColumnType::Text } else { column.kind },
            &cells,
        );
    }
}

#[test]
#[ignore = "needs the reference data"]
fn arff_files() {
    for path in files("formats/arff/scipy", "arff") {
        let source = Source::file(&path);
        match path.file_stem().unwrap().to_str().unwrap() {
            "test2" => refused(inspect(&source), &["line 12", "declared twice"]),
            "test3" => refused(inspect(&source), &["line 3", "not a type"]),
            "test9" | "test10" => refused(inspect(&source), &["relational"]),
            "test8" => {
                let utc = [
                    "1999-01-31T00:01",
                    "2004-12-01T23:59",
                    "1817-04-28T13:00",
                    "2100-09-10T12:00",
                    "2013-11-30T04:55",
                    "1631-10-15T20:04",
                ];
                let zoned = [
                    "1999-01-30T19:31:08",
                    "2004-12-02T07:59:59",
                    "2017-04-28T03:00:33",
                    "2021-09-10T15:00:21",
                    "2013-11-30T15:55:48",
                    "2031-10-15T20:04:10",
                ];
                check_file(
                    &source,
                    &[utc, zoned].map(|dates| ("date", dates.map(Value::from).to_vec())),
                );
            }
            _ => {
                let expected = read_json(path.with_extension("expected.json")).unwrap();
                let columns =
                    list(&expected["attributes"]).iter().enumerate().map(|(index, attribute)| {
                        (
                            attribute["type"].as_str().unwrap(),
                            list(&expected["rows"]).iter().map(|row| row[index].clone()).collect(),
                        )
                    });
                check_file(&source, &columns.collect::<Vec<_>>());
            }
        }
    }
    let nested_quotes =
        data::load(&Source::file(folder("formats/arff/liac-arff/issue69.arff")), None, 1);
    assert_eq!(
        rows(&nested_quotes.unwrap())[2],
        r#"most_frequent|\"most_frequent\"|"most_frequent">1"#
    );
}

#[test]
#[ignore = "needs the reference data"]
fn csv_files() {
    for path in files("formats/csv-spectrum", "csv") {
        let mut expected = read_json(path.with_extension("json")).unwrap();
        if expected.is_object() {
            // This one disagrees with its CSV file at the origin.
            expected["Contact Phone Number"] = json!("2095257564");
            expected = json!([expected]);
        }
        let names: Vec<String> = expected[0].as_object().unwrap().keys().cloned().collect();
        let cells = |name: &String| {
            ("string", list(&expected).iter().map(|row| row[name].clone()).collect())
        };
        let source = Source { nominal: names.clone(), ..Source::file(path) };
        check_file(&source, &names.iter().map(cells).collect::<Vec<_>>());
    }
}

#[test]
#[ignore = "needs the reference data"]
fn libsvm_files() {
    let path = |name: &str| folder(&format!("formats/libsvm/svmlight_{name}.txt"));
    let load =
        |name| data::load(&Source::file(path(name)), Some(bakeoff::base::Task::Regression), 1);
    refused(load("invalid"), &["line 1", "\"python\" is not a number"]);
    refused(load("invalid_order"), &["line 1", "out of order"]);
    refused(load("multilabel"), &["line 2", "several labels"]);
    let expected = read_json(path("classification").with_extension("expected.json")).unwrap();
    let row = |(cells, label): (&Value, &Value)| {
        let cells: Vec<_> =
            list(cells).iter().map(|cell| (cell.as_f64().unwrap() as f32).to_string()).collect();
        format!("{}>{}", cells.join("|"), label.as_f64().unwrap())
    };
    let expected: Vec<_> =
        list(&expected["dense_rows"]).iter().zip(list(&expected["labels"])).map(row).collect();
    assert_eq!(rows(&load("classification").unwrap()), expected);
}

#[test]
#[ignore = "needs the reference data"]
fn parquet_files() {
    for path in files("formats/parquet", "parquet") {
        let mut source = Source::file(&path);
        let Some(expected) = read_json(path.with_extension("expected.json")) else {
            let mut reader = ::csv::Reader::from_path(format!(
                "{}_expect.csv",
                path.with_extension("").display()
            ))
            .unwrap();
            let records: Vec<_> = reader.records().map(|record| record.unwrap()).collect();
            let column = |index| ("", records.iter().map(|record| json!(record[index])).collect());
            check_file(&source, &(0..records[0].len()).map(column).collect::<Vec<_>>());
            continue;
        };
        let mut columns = Vec::new();
        for column in list(&expected["columns"]) {
            let [name, kind] = ["name", "type"].map(|key| column[key].as_str().unwrap());
            if kind.starts_with("list") {
                refused(inspect(&source), &[name, "lists", "`ignore`"]);
                source.ignore.push(name.into());
            } else {
                columns.push((kind, list(&column["values"]).to_vec()));
            }
        }
        // 03/01/09 could be either, as the message would say.
        source.date_order = Some(data::DateOrder::Mdy);
        if !columns.is_empty() {
            check_file(&source, &columns);
        }
    }
}

#[test]
#[ignore = "needs the reference data"]
fn uci_data_sets() {
    // Rows, inputs, and the classes that occur, which are none for a numeric target.
    let sets = [
        ("abalone.arff", 4177, 8, 0),
        ("adult.arff.gz", 48842, 14, 2),
        ("autoMpg.arff", 398, 7, 0),
        ("balance-scale.arff", 625, 4, 3),
        ("breast-cancer.arff", 286, 9, 2),
        ("breast-w.arff", 699, 9, 2),
        ("cmc.arff", 1473, 9, 3),
        ("cpu.arff", 209, 6, 0),
        ("credit-a.arff", 690, 15, 2),
        ("diabetes.arff", 768, 8, 2),
        ("heart-c.arff", 303, 13, 2),
        ("heart-statlog.arff", 270, 13, 2),
        ("ionosphere.arff", 351, 34, 2),
        ("iris.arff", 150, 4, 3),
        ("liver-disorders.arff", 345, 6, 2),
        ("lung-cancer.arff", 32, 56, 3),
        ("lymph.arff", 148, 18, 4),
        ("primary-tumor.arff", 339, 17, 21),
        ("vote.arff", 435, 16, 2),
    ];
    for (name, count, inputs, class_count) in sets {
        let dataset = data::load(&Source::file(folder("uci").join(name)), None, 1).unwrap();
        assert_eq!(
            (dataset.rows.x.rows(), dataset.rows.x.columns(), classes(&dataset).len()),
            (count, inputs, class_count),
            "{name}"
        );
        assert!(!has_notice(&dataset, "Warning"), "{name}: {:?}", dataset.notices);
        if name.starts_with("adult") {
            assert_eq!(rows(&dataset).iter().filter(|row| row.contains('?')).count(), 3620);
        }
    }
}
