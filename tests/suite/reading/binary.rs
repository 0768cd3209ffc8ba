//! NPY, NPZ, IDX, Parquet, workbooks and images.

use bakeoff::data::ImageShape;
use parquet::file::properties::{WriterProperties, WriterVersion};
use zip::CompressionMethod::{Deflated, Stored};

use super::writers::{gzip, npy, npy_f64, parquet, parquet_of_integers, parquet_with, xlsx, zip};
use super::*;

#[test]
fn every_dtype_and_order_gives_the_same_rows() {
    let values = [1_i8, -2, 0, 4, 5, 1];
    let bytes = |of: fn(i8) -> Vec<u8>| values.map(of).concat();
    let files = [
        npy("|i1", false, &[2, 3], bytes(|value| vec![value as u8])),
        npy("|i1", true, &[2, 3], [1, 4, 254, 5, 0, 1]),
        npy(">i2", false, &[2, 3], bytes(|value| i16::from(value).to_be_bytes().into())),
        npy("<i4", false, &[2, 3], bytes(|value| i32::from(value).to_le_bytes().into())),
        npy("<i8", false, &[2, 3], bytes(|value| i64::from(value).to_le_bytes().into())),
        npy("<f2", false, &[2, 3], bytes(|value| half::f16::from(value).to_le_bytes().into())),
        npy("<f4", false, &[2, 3], bytes(|value| f32::from(value).to_le_bytes().into())),
        npy(">f8", false, &[2, 3], bytes(|value| f64::from(value).to_be_bytes().into())),
    ];
    for file in files {
        assert_eq!(rows(&load("a.npy", file, "").unwrap()), ["1|-2>0", "4|5>1"]);
    }
}

#[test]
fn an_archive_has_images_labels_and_folds() {
    let labels: Vec<u8> =
        "caté\0\0".chars().flat_map(|letter| u32::from(letter).to_le_bytes()).collect();
    let members = [
        ("y.npy", npy("<U3", false, &[2], labels)),
        ("X.npy", npy("|u1", true, &[2, 2, 3], [0, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11])),
        ("part.npy", npy_f64(&[2, 1], &[5.0, 3.0])),
        ("notes.npy", npy("|O", false, &[], "pickle")),
    ];
    for method in [Stored, Deflated] {
        let dataset = load("a.npz", zip(&members, method), "fold = 'part'").unwrap();
        assert_eq!(rows(&dataset), ["0|1|2|3|4|5>cat", "6|7|8|9|10|11>é"]);
        assert_eq!(dataset.schema.image, Some(ImageShape { height: 2, width: 3, channels: 1 }));
        assert_eq!(dataset.folds, Some(vec![1, 0]));
    }
    refused(load("a.npz", zip(&members, Stored), "target = 'notes'"), &["pickled"]);
    refused(load("a.npz", zip(&members[1..], Stored), ""), &["no array named y"]);
    refused(load("a.npz", zip(&members[..1], Stored), ""), &["no array named x"]);
}

#[test]
fn codes_keep_more_digits_than_a_float_holds() {
    let (ids, y) = ([0, 1, 1, 2].map(|it: i64| (1 << 60) + it), [0, 1, 0, 1]);
    let longs = |shape: &[usize], all: &[i64]| {
        npy("<i8", true, shape, Vec::from_iter(all.iter().flat_map(|it| it.to_le_bytes())))
    };
    let arrays = [("x.npy", &y), ("y.npy", &y), ("id.npy", &ids)]
        .map(|(name, all)| (name, longs(&[4], all)));
    let table = parquet_of_integers([&ids, &[-3, -2, -2, -1], &y]);
    for (name, file, keys) in [
        ("a.npz", zip(&arrays, Stored), "group = 'id'"),
        ("a.npy", longs(&[4, 3], &[y, ids, y].concat()), "group = 2"),
        ("a.parquet", table.clone(), "group = 'x'"),
        ("a.parquet", table.clone(), "group = 'id'"),
    ] {
        let groups = load(name, file, keys).unwrap().rows.groups;
        assert_eq!(groups.as_deref(), Some(&[0, 1, 1, 2][..]), "{name}, {keys}");
    }
    let nominal = load("a.parquet", table, "nominal = ['x', 'id']").unwrap();
    assert_eq!(rows(&nominal)[3], "1152921504606846978|18446744073709551615>1");
}

#[test]
fn damaged_arrays_are_refused() {
    let promise = npy("<f4", false, &[1 << 40, 1000], [0; 8]);
    refused(load("a.npy", &promise, ""), &["header promises"]);
    refused(load("a.npy.gz", gzip(&promise), ""), &["header promises"]);
    let infinite = npy("<f4", false, &[2, 1], [1.0, f32::INFINITY].map(f32::to_le_bytes).concat());
    let y = ("y.npy", npy_f64(&[2], &[0.0, 1.0]));
    refused(
        load("a.npz", zip(&[("x.npy", infinite), y.clone()], Stored), ""),
        &["row 2", "\"x1\"", "infinite"],
    );
    let mut archive = zip(&[("x.npy", npy("|u1", false, &[2, 2], "WXYZ")), y], Stored);
    let cell = archive.windows(4).position(|bytes| bytes == b"WXYZ").unwrap();
    archive[cell] = 0;
    refused(load("a.npz", archive, ""), &["checksum"]);
}

#[test]
fn a_long_archive_is_read_in_order_and_checked_throughout() {
    const ROWS: usize = 50_000;
    let cells = Vec::from_iter((0..2 * ROWS).map(|cell| cell as f32));
    let y = npy_f64(&[ROWS], &Vec::from_iter((0..ROWS).map(|row| (row % 7) as f64 + 0.5)));
    for (dtype, spell) in [("<f4", f32::to_le_bytes as fn(_) -> _), (">f4", f32::to_be_bytes)] {
        let x =
            npy(dtype, false, &[ROWS, 2], Vec::from_iter(cells.iter().flat_map(|&it| spell(it))));
        let members = [("x.npy", x), ("y.npy", y.clone())];
        for method in [Stored, Deflated] {
            let read = load("a.npz", zip(&members, method), "").unwrap().rows;
            assert!((0..ROWS).flat_map(|row| read.x.row(row).values()).eq(&cells));
            assert!((0..ROWS).all(|row| read.y.get(row) == (row % 7) as f64 + 0.5));
        }
        for cell in [3, ROWS, 2 * ROWS - 1] {
            let mut archive = zip(&members, Stored);
            let at = memchr::memmem::find(&archive, &spell(cells[cell])).unwrap();
            archive[at + 2] ^= 1;
            refused(load("a.npz", archive, ""), &["checksum"]);
        }
    }
}

#[test]
fn idx_takes_its_labels_from_a_second_file() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "images-ubyte.gz",
        gzip([0, 0, 8, 3, 0, 0, 0, 3, 0, 0, 0, 1, 0, 0, 0, 2, 1, 2, 3, 4, 5, 255]),
    );
    sandbox.write("labels", [0, 0, 8, 1, 0, 0, 0, 3, 7, 9, 8]);
    sandbox.write("short", [0, 0, 8, 1, 0, 0, 0, 1, 7]);
    let load = |keys| data::load(&source(&sandbox, "images-ubyte.gz", keys), None, 1);
    let dataset =
        load("labels = 'labels'\ntest = 'images-ubyte.gz'\ntest_labels = 'labels'").unwrap();
    assert_eq!(rows(&dataset), ["1|2>7", "3|4>9", "5|255>8"]);
    assert_eq!(labelled_rows(&dataset.schema, dataset.test.as_ref().unwrap()), rows(&dataset));
    assert_eq!(classes(&dataset), ["7", "8", "9"]);
    refused(load(""), &["`labels`"]);
    refused(load("labels = 'short'"), &["`labels`: ", "1 label", "3 rows"]);
}

#[test]
fn parquet_rows_stay_in_order_across_groups() {
    let written: Vec<_> = (0..150_000)
        .map(|row| ((row % 5 > 0).then_some(row as f64), ["a", "b", "c"][row % 3]))
        .collect();
    let expected =
        written.iter().map(|(x, y)| format!("{}>{y}", x.map_or("?".into(), |x| x.to_string())));
    assert!(
        rows(&load("a.parquet", parquet(&written, 70_001), "").unwrap()).into_iter().eq(expected)
    );
}

#[test]
fn every_parquet_codec_gives_the_same_rows() {
    let written: Vec<_> =
        (0..3000).map(|row| ((row % 5 > 0).then_some(row as f64), ["a", "b"][row % 2])).collect();
    let expected = rows(&load("a.parquet", parquet(&written, 2000), "").unwrap());
    for codec in ["snappy", "gzip(1)", "brotli(1)", "lz4", "lz4_raw", "zstd(1)"] {
        for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
            let settings = WriterProperties::builder().set_compression(codec.parse().unwrap());
            let file = parquet_with(&written, 2000, settings.set_writer_version(version).build());
            assert_eq!(rows(&load("a.parquet", file, "").unwrap()), expected, "{codec}");
        }
    }
}

#[test]
fn a_parquet_page_cannot_claim_gigabytes() {
    let mut file = parquet(&[(Some(1.0), "a"), (Some(2.0), "b")], 2);
    // After the magic number and the page's type comes its unpacked size, as a zigzag varint.
    file[7..12].copy_from_slice(&[0xfe, 0xff, 0xff, 0xff, 0x0f]);
    refused(load("a.parquet", file, ""), &["column \"x\"", "a page is larger"]);
}

#[test]
fn a_workbook_is_read_as_its_table() {
    let table = "|Sales\n\n|size|day|y\n|1.234|@45376|a\n\n|n/a|@45384.5|b\n|2|@45395|a";
    let book = xlsx(&[("About", "Read me"), ("Data", table), ("Old", "x|y\n1|a\noops|b\n3|a")]);
    let dataset = load("a.xlsx", &book, "").unwrap();
    assert_eq!(rows(&dataset), ["1.234|2024-03-25>a", "?|2024-04-02T12:00:00>b", "2|2024-04-13>a"]);
    assert!(has_notice(&dataset, "Sheet \"Data\""));
    refused(load("a.xlsx", &book, "sheet = 'old'"), &["row 3", "\"oops\""]);
    refused(load("a.xlsx", &book, "sheet = 4"), &["`sheet`: ", "\"About\""]);
}

#[test]
fn a_folder_of_images_has_a_class_for_each_subfolder() {
    let sandbox = Sandbox::new();
    for name in ["pets/dog/Thumbs.db", "pets/cat/._a.png"] {
        sandbox.write(name, "not an image");
    }
    let path = |name| sandbox.path(&format!("pets/{name}"));
    image::RgbImage::from_raw(2, 1, vec![1, 2, 3, 4, 5, 6])
        .unwrap()
        .save(path("cat/a.png"))
        .unwrap();
    image::GrayImage::from_raw(2, 1, vec![7, 8]).unwrap().save(path("cat/b.PNG")).unwrap();
    image::GrayImage::from_pixel(16, 16, [128].into()).save(path("dog/c.jpg")).unwrap();
    let load = || data::load(&source(&sandbox, "pets", ""), None, 1);
    let dataset = load().unwrap();
    assert_eq!(
        rows(&dataset),
        ["1|2|3|4|5|6>cat", "7|7|7|8|8|8>cat", "128|128|128|128|128|128>dog"]
    );
    assert_eq!(dataset.schema.image, Some(ImageShape { height: 1, width: 2, channels: 3 }));
    assert!(has_notice(&dataset, "1 image had to be scaled"));
    sandbox.write("pets/dog/e.webp", "");
    assert!(has_notice(&load().unwrap(), "leaves out 1 image, such as \"e.webp\""));
    sandbox.write("split/train/cat/a.png", std::fs::read(path("cat/a.png")).unwrap());
    refused(data::load(&source(&sandbox, "split", ""), None, 1), &["splits", "`test`"]);
    image::GrayImage::new(10_001, 1).save(path("dog/d.png")).unwrap();
    refused(load(), &["d.png", "limit"]);
}
