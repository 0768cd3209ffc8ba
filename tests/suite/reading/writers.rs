//! Writes small files in the binary formats.

use std::io::{Cursor, Write};
use std::sync::Arc;

use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}

pub fn npy(dtype: &str, is_fortran: bool, shape: &[usize], bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let shape: String = shape.iter().map(|axis| format!("{axis}, ")).collect();
    let order = if is_fortran { "True" } else { "False" };
    let header =
        format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    let length = (header.len() as u16).to_le_bytes();
    [&b"\x93NUMPY\x01\x00"[..], &length, header.as_bytes(), bytes.as_ref()].concat()
}

pub fn npy_f64(shape: &[usize], values: &[f64]) -> Vec<u8> {
    npy(
        "<f8",
        false,
        shape,
        values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>(),
    )
}

pub fn zip(members: &[(&str, Vec<u8>)], method: CompressionMethod) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A column `x` of numbers and a column `y` of strings, in row groups of `group_rows`.
pub fn parquet(rows: &[(Option<f64>, &str)], group_rows: usize) -> Vec<u8> {
    parquet_with(rows, group_rows, WriterProperties::default())
}

pub fn parquet_with(
    rows: &[(Option<f64>, &str)],
    group_rows: usize,
    settings: WriterProperties,
) -> Vec<u8> {
    let schema = parse_message_type("message m { optional double x; required binary y (UTF8); }");
    let mut file =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema.unwrap()), settings.into()).unwrap();
    for rows in rows.chunks(group_rows) {
        let mut group = file.next_row_group().unwrap();
        let x: Vec<f64> = rows.iter().filter_map(|row| row.0).collect();
        let presence: Vec<i16> = rows.iter().map(|row| row.0.is_some().into()).collect();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<DoubleType>().write_batch(&x, Some(&presence), None).unwrap();
        column.close().unwrap();
        let y: Vec<ByteArray> = rows.iter().map(|row| row.1.into()).collect();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&y, None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

/// Three columns of 64-bit integers: `x`, the unsigned `id`, and `y`.
pub fn parquet_of_integers(columns: [&[i64]; 3]) -> Vec<u8> {
    let schema = "message m { required int64 x; required int64 id (UINT_64); required int64 y; }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    for values in columns {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int64Type>().write_batch(values, None, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

/// A workbook. In a sheet's text, `|` parts the cells, and `@` marks a serial number as a date.
pub fn xlsx(sheets: &[(&str, &str)]) -> Vec<u8> {
    const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let cell = |row: usize, (column, text): (char, &str)| match (
        text.strip_prefix('@'),
        text.parse::<f64>(),
    ) {
        _ if text.is_empty() => String::new(),
        (Some(serial), _) => format!(r#"<c r="{column}{row}" s="1"><v>{serial}</v></c>"#),
        (_, Ok(_)) => format!(r#"<c r="{column}{row}"><v>{text}</v></c>"#),
        _ => format!(r#"<c r="{column}{row}" t="inlineStr"><is><t>{text}</t></is></c>"#),
    };
    let (mut listed, mut related, mut members) = (String::new(), String::new(), Vec::new());
    for (number, (name, text)) in (1..).zip(sheets) {
        let rows = (1..).zip(text.lines()).map(|(row, line)| {
            let cells: String = ('A'..).zip(line.split('|')).map(|text| cell(row, text)).collect();
            format!(r#"<row r="{row}">{cells}</row>"#)
        });
        let sheet =
            format!("<worksheet><sheetData>{}</sheetData></worksheet>", rows.collect::<String>());
        members.push((format!("xl/worksheets/sheet{number}.xml"), sheet));
        listed += &format!(r#"<sheet name="{name}" sheetId="{number}" r:id="r{number}"/>"#);
        related += &format!(
            r#"<Relationship Id="r{number}" Type="{RELATIONS}/worksheet" Target="worksheets/sheet{number}.xml"/>"#
        );
    }
    let root = format!(
        r#"<Relationship Id="r" Type="{RELATIONS}/officeDocument" Target="xl/workbook.xml"/>"#
    );
    let styles =
        r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#;
    members.extend([
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        (
            "xl/workbook.xml".into(),
            format!(r#"<workbook xmlns:r="{RELATIONS}"><sheets>{listed}</sheets></workbook>"#),
        ),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{related}</Relationships>")),
        ("xl/styles.xml".into(), styles.into()),
    ]);
    let members: Vec<_> =
        members.iter().map(|(name, xml)| (name.as_str(), xml.clone().into_bytes())).collect();
    zip(&members, CompressionMethod::Stored)
}
