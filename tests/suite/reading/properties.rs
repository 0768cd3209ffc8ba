//! Any table survives each text format, and no bytes panic a reader.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::writers::{gzip, npy, npy_f64, parquet, xlsx, zip};
use super::*;
use crate::support::seeded;

/// Some numbers, a word and a class. Any but the class may be missing.
type Row = (Vec<Option<f32>>, Option<String>, bool);

/// Its first two rows are whole and have both classes, so that every column is kept.
fn table() -> impl Strategy<Value = Vec<Row>> {
    let number = || {
        prop_oneof![
            Just(0.0),
            (-999..999).prop_map(|whole| whole as f32),
            -1e4_f32..1e4,
            -1e-9_f32..1e-9
        ]
    };
    let word = "w[a-c ,;|\t\n\"'%#{}\\\\é]{0,4}z";
    (1..4_usize).prop_flat_map(move |width| {
        let row = (
            vec(prop::option::weighted(0.9, number()), width),
            prop::option::weighted(0.9, word),
            any::<bool>(),
        );
        vec(row, 0..15).prop_map(move |rows| {
            let whole = |value, class| (vec![Some(value); width], Some("wz".to_owned()), class);
            [vec![whole(0.5, false), whole(-70.25, true)], rows].concat()
        })
    })
}

/// Each row's cells as text.
fn spelled(
    table: &[Row],
    number: impl Fn(f32) -> String,
    word: impl Fn(&str) -> String,
    missing: &str,
) -> Vec<Vec<String>> {
    let cells = |(numbers, text, class): &Row| {
        let cells =
            numbers.iter().map(|cell| cell.map(&number)).chain([text.as_deref().map(&word)]);
        cells
            .map(|cell| cell.unwrap_or(missing.into()))
            .chain([u8::from(*class).to_string()])
            .collect()
    };
    table.iter().map(cells).collect()
}

fn expected(table: &[Row]) -> Vec<String> {
    let rows = spelled(table, |number| number.to_string(), str::to_owned, "?").into_iter();
    rows.map(|cells| format!("{}>{}", cells[..cells.len() - 1].join("|"), cells[cells.len() - 1]))
        .collect()
}

fn samples() -> Vec<(&'static str, Vec<u8>)> {
    let csv = "Title\n\nid;x;day;note;y\n1;1,5;25/03/2024 10:00;\"a\n\"\"é\";yes\n2;NA;01/04/2024;b;no\r\n";
    let arff = "@relation r\n@attribute x real\n@attribute d date 'yyyy-MM'\n@attribute y {a,'b\\'é'}\n@data\n{0 1,2 a},{2}\n2,2024-01,'b\\'é'\n";
    let arrays =
        [("x.npy", npy("<f4", true, &[2, 1, 2], [1; 16])), ("y.npy", npy_f64(&[2], &[0.0, 1.0]))];
    vec![
        ("a.csv", csv.into()),
        ("a.txt", "x  y\n1  \"a b\"\n 2\tc \n".into()),
        ("a.csv.gz", gzip(csv)),
        ("a.arff", arff.into()),
        ("a.svm", "1 qid:1 1:0.5 3:2e3 # é\n-1 2:1\n".into()),
        ("a.npy", npy_f64(&[2, 2], &[1.0, 0.0, 2.0, 1.0])),
        ("a.npz", zip(&arrays, zip::CompressionMethod::Stored)),
        ("a.idx", vec![0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 2, 5, 0, 6, 1]),
        ("a.parquet", parquet(&[(Some(1.0), "a"), (None, "b"), (Some(2.0), "a")], 2)),
        ("a.xlsx", xlsx(&[("s", "x|y\n1|a\n2|b")])),
    ]
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_table_survives_csv(table in table(), separator in prop::sample::select(&b",;\t|"[..]), commas: bool, crlf: bool) {
        let terminator = if crlf { ::csv::Terminator::CRLF } else { ::csv::Terminator::Any(b'\n') };
        let mut writer = ::csv::WriterBuilder::new().delimiter(separator).terminator(terminator).from_writer(Vec::new());
        writer.write_record((0..table[0].0.len() + 2).map(|column| format!("c{column}"))).unwrap();
        let number = |number: f32| number.to_string().replace('.', if commas { "," } else { "." });
        for row in spelled(&table, number, str::to_owned, "") {
            writer.write_record(row).unwrap();
        }
        let dataset = load("a.txt", writer.into_inner().unwrap(), "task = 'classification'").unwrap();
        prop_assert_eq!(rows(&dataset), expected(&table));
    }

    #[test]
    fn a_table_survives_arff(table in table(), is_sparse: bool) {
        let quoted = |word: &str| format!("'{}'", word.replace('\\', "\\\\").replace('\'', "\\'").replace('\n', "\\n"));
        let words: std::collections::BTreeSet<_> = table.iter().filter_map(|row| row.1.as_deref().map(quoted)).collect();
        let mut text = lines("@relation r", table[0].0.len(), |column| format!("@attribute c{column} real"));
        text += &format!("@attribute k {{{}}}\n@attribute y {{0,1}}\n@data\n", Vec::from_iter(words).join(","));
        for row in spelled(&table, |number| format!("{number:e}"), quoted, "?") {
            let given = row.iter().enumerate().filter(|(_, cell)| !["0e0", "0"].contains(&cell.as_str()));
            let sparse: Vec<_> = given.map(|(index, cell)| format!("{index} {cell}")).collect();
            text += &if is_sparse { format!("{{{}}}\n", sparse.join(", ")) } else { row.join(",") + "\n" };
        }
        prop_assert_eq!(rows(&load("a.arff", text, "").unwrap()), expected(&table));
    }

    #[test]
    fn a_table_survives_libsvm(table in table(), base in 0..2_usize) {
        let text = lines("# no header", table.len(), |row| {
            let cells = (base..).zip(&table[row].0).filter(|(_, cell)| **cell != Some(0.0));
            let pairs: String = cells.map(|(index, cell)| format!(" {index}:{}", cell.unwrap_or(f32::NAN))).collect();
            format!("{}{pairs}", u8::from(table[row].2))
        });
        let wordless: Vec<Row> = table.iter().map(|row| (row.0.clone(), Some("word".into()), row.2)).collect();
        let expected: Vec<_> = expected(&wordless).iter().map(|row| row.replace("|word", "")).collect();
        prop_assert_eq!(rows(&load("a.txt", text, "").unwrap()), expected);
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn mangled_bytes_give_rows_or_a_message(
        sample: Index,
        edits in vec((any::<Index>(), 0..4_u8, prop_oneof![any::<u8>(), prop::sample::select(&b"\n\r\t \"',;:{}#%0919-"[..])]), 1..5),
    ) {
        let (name, clean) = sample.get(&samples()).clone();
        let mut bytes = clean.clone();
        for (place, edit, byte) in edits {
            let place = place.index(bytes.len());
            match edit {
                0 => bytes.insert(place, byte),
                1 => bytes.truncate(place + 1),
                _ => bytes[place] = byte,
            }
        }
        let schema = load(name, clean, "").unwrap().schema;
        let results = [load(name, &bytes, "").map(|dataset| rows(&dataset)), reread(&schema, name, &bytes)];
        for error in results.into_iter().filter_map(Result::err) {
            prop_assert!(error.to_string().contains(name), "{}", error);
        }
    }
}
