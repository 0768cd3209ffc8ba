//! A table as people save it gives the same result as a clean one, or a message that says why not.

use std::io::Write;
use std::process::Stdio;

use super::writers::gzip;
use super::*;

const CLEAN: &str =
    "size,day,kind,paid\n1.5,2024-03-25,a b,yes\n,2024-04-02,c,no\n-1234.25,2024-04-13,c,no\n";
const ROWS: [&str; 3] = ["1.5|2024-03-25|a b>yes", "?|2024-04-02|c>no", "-1234.25|2024-04-13|c>no"];

#[test]
fn every_way_of_saving_gives_the_same_rows() {
    let with_dates = |dates: [&str; 3]| {
        CLEAN
            .replace("2024-03-25", dates[0])
            .replace("2024-04-02", dates[1])
            .replace("2024-04-13", dates[2])
    };
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let texts = [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n\n,,,\n"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', ";").replace('.', ",").replace("1234", "1.234"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        CLEAN.replace("-1234.25", "\"-$1,234.25\""),
        CLEAN.replace("\n,", "\nNA,"),
        CLEAN.replace("\n,", "\n#N/A,"),
        CLEAN.replace("\n,", "\n?,").replace("a b", "\"a b\"").replace(',', " "),
        CLEAN.replace("c,no\n-", "\"c\",no\n# checked\n-"),
        format!("Sales in 2024\n\n{CLEAN}"),
        format!("Sales,,,\nMade on,2024-05-01,,\n,,,\n{CLEAN}"),
        format!("# made by a script, today\n{CLEAN}"),
        format!("# {CLEAN}"),
        format!("# {CLEAN}").replace("\n,", "\nnan,").replace("a b", "\"a b\"").replace(',', " "),
        format!("{CLEAN}Total,,,\n").replace("Total,", "-1232.75,Total"),
        CLEAN.replace("paid\n", "paid\nkg,[UTC],-,\n"),
        CLEAN.replace("c,no\n-", "c,no\n\u{feff}size,day,kind,paid\n-"),
        CLEAN.replace("-1234.25", "1234.25-"),
        CLEAN.replace("c,no\n-", "c\0,no\n-"),
        with_dates(["25/03/2024", "02/04/2024", "13/04/2024"]),
        with_dates(["3/25/24", "4/2/24", "4/13/24"]),
        with_dates(["25.03.2024", "2 Apr 2024", "2024-04-13T00:00:00Z"]),
    ];
    let packed = [
        utf16(format!("\u{feff}{}", CLEAN.replace(',', "\t"))),
        gzip(CLEAN),
        zstd::encode_all(CLEAN.as_bytes(), 1).unwrap(),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(packed) {
        let shown = String::from_utf8_lossy(&bytes);
        let dataset = load("data.csv", &bytes, "target = 'PAID'")
            .unwrap_or_else(|error| panic!("{error}\n{shown}"));
        assert_eq!(rows(&dataset), ROWS, "{shown}");
        assert_eq!(names(&dataset), ["size", "day", "kind"], "{shown}");
        assert_eq!(rows(&load("data", &bytes, "").unwrap()), ROWS, "{shown}");
    }
}

#[test]
fn a_header_is_not_a_row_and_a_row_is_not_a_header() {
    assert_eq!(rows(&csv("x,y\n1,12\n2,14\n3,16\n")), ["1>12", "2>14", "3>16"]);
    assert_eq!(rows(&csv("1,12\n2,14\n3,16\n")), ["1>12", "2>14", "3>16"]);
    assert_eq!(rows(&csv(CLEAN.split_once('\n').unwrap().1)), ROWS);
    assert_eq!(rows(&csv("red,a\nblue,b\nred,a\n")).len(), 3);
    assert_eq!(rows(&csv("colour,y\nblue,b\nred,a\n")).len(), 2);
    assert_eq!(names(&csv("0,1,2\n0.5,1.5,1\n0.25,2.5,0\n")), ["0", "1"]);
    assert_eq!(names(&csv("2019,2020,2021,y\n5,3,4,0.5\n7,1,2,1.5\n")), ["2019", "2020", "2021"]);
    refused(load("a.csv", "0,1,2\n4,1,1\n3,2,0\n", ""), &["line 1", "`header`"]);
    assert_eq!(rows(&load("a.csv", "0,1,2\n4,1,1\n3,2,0\n", "header = true").unwrap()).len(), 2);
}

#[test]
fn a_sparse_first_row_is_not_a_title() {
    assert_eq!(rows(&csv("a,b,c,y\nred,,,p\nblue,1,2,q\n")), ["red|?|?>p", "blue|1|2>q"]);
    assert_eq!(rows(&csv("1,,,p\n2,5,6,q\n4,7,9,q\n")).len(), 3);
    assert_eq!(rows(&csv("a,y\n\n1,p\n\n2,q\n")).len(), 2);
}

#[test]
fn doubt_names_the_key_that_settles_it() {
    let numbers = "x;y\n1.234;a\n2.500;b\n";
    refused(load("a.csv", numbers, ""), &["line 2", "\"1.234\"", "`decimal`"]);
    assert_eq!(rows(&load("a.csv", numbers, "decimal = ','").unwrap()), ["1234>a", "2500>b"]);
    assert_eq!(rows(&load("a.csv", numbers, "decimal = '.'").unwrap()), ["1.234>a", "2.5>b"]);
    assert_eq!(rows(&csv("x;z;y\n1.234;0,5;a\n2.500;1;b\n")), ["1234|0.5>a", "2500|1>b"]);

    refused(load("a.tsv", "x\ty\n12.500\ta\n850\tb\n", ""), &["line 2", "`decimal`"]);

    let dates = "x,y\n01/02/2024,a\n03/04/2024,b\n";
    refused(load("a.csv", dates, ""), &["line 2", "01/02/2024", "`date_order`"]);
    assert_eq!(rows(&load("a.csv", dates, "date_order = 'dmy'").unwrap())[0], "2024-02-01>a");
    refused(load("a.csv", "x,y\n13/02/2024,a\n02/13/2024,b\n", ""), &["line 2", "`date_order`"]);
    let both_marks = lines("x;y", 100, |row| format!("{row}{}5;{}", [".", ","][row % 2], row % 2));
    refused(load("a.csv", both_marks, ""), &["line 3", "`decimal`"]);

    let latin = b"x,y\n1,caf\xe9\n2,tea\n";
    refused(load("a.csv", latin, ""), &["line 2", "`encoding`"]);
    assert_eq!(classes(&load("a.csv", latin, "encoding = 'latin-1'").unwrap()), ["café", "tea"]);
}

#[test]
fn a_year_is_not_taken_for_a_day() {
    let dates = "x,y\n24-03-05,a\n24-04-28,b\n";
    refused(load("a.csv", dates, ""), &["line 2", "the year", "`date_order`"]);
    let dataset = load("a.csv", dates, "date_order = 'ymd'").unwrap();
    assert_eq!(rows(&dataset), ["2024-03-05>a", "2024-04-28>b"]);
    assert_eq!(reread(&dataset.schema, "a.csv", "x\n25-01-02\n").unwrap(), ["2025-01-02"]);
    refused(load("a.csv", "x,y\n99-12-31,a\n98-01-02,b\n", ""), &["the year"]);
    assert_eq!(rows(&csv("x,y\n05-03-24,a\n28-04-24,b\n"))[0], "2024-03-05>a");
}

#[test]
fn a_row_of_totals_is_no_example() {
    let sales = lines("shop,size,sales", 9, |row| format!("s{},{row},{}.5", row % 2, row % 3));
    let labelled = csv(format!("{sales}Total,36,13.5\n,,\n"));
    assert_eq!(rows(&labelled), rows(&csv(&sales)));
    assert!(has_notice(&labelled, "line 11, is taken for totals"));
    refused(load("a.csv", format!("{sales}合計,36,13.5\n"), ""), &["line 11", "sum of the rows"]);
    assert_eq!(rows(&csv("sex,x,y\nTotal,1,2.5\nMale,2,3\nTotal,3,1\n")).len(), 3);
}

#[test]
fn a_row_of_totals_is_found_wherever_the_file_is_cut() {
    // Rows take 8 bytes, and the first read takes 32 KiB.
    for count in 4092..4098 {
        let sales = lines("aaa,b,y", count, |row| format!("{},{},{}.5", row % 9, row % 7, row % 3));
        for empty_rows in [0, 60_000] {
            let dataset = csv(format!("{sales}Total,,7\n{}", ",,\n".repeat(empty_rows)));
            assert_eq!(dataset.rows.y.rows(), count);
        }
    }
}

#[test]
fn a_row_that_is_to_be_predicted_is_never_taken_for_totals() {
    let dataset = csv("kind,x,y\nTotal,1,a\nPart,2,b\nTotal,3,a\n");
    assert_eq!(
        reread(&dataset.schema, "a.csv", "kind,x\nPart,1\nTotal,2\n").unwrap(),
        ["Part|1", "Total|2"]
    );
}

#[test]
fn rows_between_two_stray_quotes_get_a_warning() {
    assert!(has_notice(
        &csv("x,y\n1,a\n2,\"a\n3,b\n4,b\"\n5,b\n"),
        "line 3 spans lines that look like rows"
    ));
    assert!(!has_notice(&csv("x,y\n1,a\n2,\"two\nlines\"\n5,a\n"), "spans lines"));
}

#[test]
fn texts_that_look_alike_are_one_category() {
    let dataset =
        csv("city,ok,y\nSa\u{303}o\u{a0}Paulo,Y,a\nSão Paulo,yes,b\nOslo,FALSCH,a\nOslo,0,b\n");
    assert_eq!(rows(&dataset), ["São Paulo|Y>a", "São Paulo|Y>b", "Oslo|0>a", "Oslo|0>b"]);
    let later = reread(&dataset.schema, "a.csv", "city\u{a0},ok\nSA\u{303}O PAULO,T\noslo,f\n");
    assert_eq!(later.unwrap(), ["São Paulo|Y", "Oslo|0"]);
    let sexes = csv("sex,y\nF,a\nM,b\n");
    assert_eq!(reread(&sexes.schema, "a.csv", "sex\n0\n").unwrap(), ["?"]);
}

#[test]
fn late_rows_count_as_much_as_early_ones() {
    const LAST: usize = 19_999;
    let file = |usual: &'static str, last: &'static str| {
        lines("x;y", LAST + 1, move |row| {
            format!("{};{}", if row == LAST { last } else { usual }, row % 2)
        })
    };
    let ends = |dataset: Dataset| [0, LAST].map(|row| rows(&dataset).swap_remove(row));
    assert_eq!(ends(csv(file("7", "1,5"))), ["7>0", "1.5>1"]);
    assert_eq!(ends(csv(file("1.250", "1,5"))), ["1250>0", "1.5>1"]);
    assert_eq!(ends(csv(file("", "red"))), ["?>0", "red>1"]);
    assert_eq!(ends(csv(file("1/2/2024", "1/13/2024"))), ["2024-01-02>0", "2024-01-13>1"]);
    assert_eq!(ends(csv(file("1700050048", "1700050049"))), ["1700050048>0", "1700050049>1"]);
    refused(load("a.csv", file("7", "seven"), ""), &["line 20001", "\"seven\""]);
}

#[test]
fn quoted_line_breaks_survive_every_cut() {
    let text = lines("note,size,y", 30_000, |row| {
        format!("\"a,\n\"\"{}\"\"\",5\" nail,{}", row % 7, row % 2)
    });
    let expected: Vec<_> =
        (0..30_000).map(|row| format!("a,\n\"{}\"|5\" nail>{}", row % 7, row % 2)).collect();
    assert_eq!(rows(&csv(&text)), expected);
    refused(load("a.csv", text + "b,c\n", ""), &["line 60002 has 2 cells", "3 columns"]);
}

#[test]
fn broken_rows_are_named() {
    refused(load("a.csv", "x,z,y\n1,2,a\n3,4,b\n5,6,7,a\n", ""), &["a.csv", "line 4 has 4 cells"]);
    refused(load("a.csv", "x,y\n1,a\n2,\"b\n3,a\n", ""), &["line 3", "quote"]);
    refused(load("a.csv", "x,y\n1,a\n2,\"b\n3,\"a\"\n4,b\n", ""), &["line 3", "quote"]);
    refused(load("a.txt", "{\"x\":1,\"y\":2}\n{\"x\":3,\"y\":4}\n", ""), &["JSON"]);
    refused(load("a.xls", "<HTML>\n<table>\n", ""), &["HTML"]);
    refused(load("a.csv", "", ""), &["no rows"]);
    refused(load("a.csv", "x,y\n", ""), &["no rows"]);
    refused(data::load(&Source::file("absent.csv"), None, 1), &["absent.csv"]);
}

#[test]
fn limits_are_refused_by_name() {
    refused(
        load("a.csv", format!("x,y\n1,a\n2,{}\n", "b".repeat(2 << 20)), ""),
        &["line 3", "limit"],
    );
    refused(load("a.svm", "1 99999999999:1\n", ""), &["line 1", "limit"]);
    let blank_lines = zstd::encode_all(&vec![b' '; 1 << 20][..], 1).unwrap().repeat(1000);
    refused(load("a.csv.zst", blank_lines, ""), &["limit"]);
}

#[test]
fn inspect_reads_standard_input() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["inspect", "-", "--json"]);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&gzip(CLEAN)).unwrap();
    let json: serde_json::Value =
        serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(json["rows"], 3);
    let column = |column: &serde_json::Value| {
        format!("{} {} {}", column["name"], column["type"], column["missing"]).replace('"', "")
    };
    let columns: Vec<_> = json["columns"].as_array().unwrap().iter().map(column).collect();
    assert_eq!(columns, ["size numeric 1", "day date 0", "kind nominal 0", "paid nominal 0"]);
}

#[test]
fn inspect_shows_text_as_text() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "x\u{1b}[2J,y\n1,a\u{7}\n3,b\n");
    let ended = sandbox.bakeoff(&["inspect", "a.csv"]).succeeded();
    assert!(ended.stdout.contains("1 to 3, mean 2"), "{}", ended.stdout);
    assert!(!(ended.stdout + &ended.stderr).contains(['\u{1b}', '\u{7}']));
}
