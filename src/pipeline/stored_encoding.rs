//! The schema and encoding of a model file, checked so that no later step can trip over them.

use crate::base::{Archive, Encoding, Error, Indicators, Result};
use crate::data::{ColumnKind, Outcome, Schema};

pub(super) fn check_schema(schema: &Schema) -> Result<()> {
    let has_sound_units = schema.columns.iter().all(|column| match column.kind {
        ColumnKind::Numeric(units) | ColumnKind::Date(units) => {
            units.origin.is_finite() && units.unit.is_normal() && units.unit > 0.0
        }
        ColumnKind::Nominal(_) => true,
    });
    let has_sound_shape = schema.image.is_none_or(|image| {
        let pixels = image.height.checked_mul(image.width);
        pixels.and_then(|pixels| pixels.checked_mul(image.channels)) == Some(schema.columns.len())
    });
    let has_sound_target = match &schema.outcome {
        Outcome::Classes { names, positive } => (*positive as usize) < names.len(),
        Outcome::Values => true,
    };
    match !schema.columns.is_empty() && has_sound_units && has_sound_shape && has_sound_target {
        true => Ok(()),
        false => Err(Error::input("its schema contradicts itself")),
    }
}

pub(super) fn save_encoding(encoding: &Encoding, archive: &mut Archive) {
    archive.put("encoding.fill", encoding.fill.clone());
    archive.put("encoding.shift", encoding.shift.clone());
    archive.put("encoding.scale", encoding.scale.clone());
    archive.put("encoding.reach", encoding.reach.clone());
    let levels = encoding.nominal.iter().flat_map(|column| column.of_level.iter().copied());
    archive.put("encoding.indicators", levels.collect());
}

pub(super) fn load_encoding(archive: &mut Archive, schema: &Schema) -> Result<Encoding> {
    let width = schema.columns.len();
    let fill = archive.take("encoding.fill", |fill: &[f32]| {
        fill.len() == width && fill.iter().all(|value| value.is_finite())
    })?;
    let mut per_column = |name, least: f64| {
        archive.take(name, |values: &[f64]| {
            values.len() == width && values.iter().all(|value| (least..=f64::MAX).contains(value))
        })
    };
    let shift = per_column("encoding.shift", f64::MIN)?;
    let scale = per_column("encoding.scale", 0.0)?;
    let reach = per_column("encoding.reach", 0.0)?;
    let levels = archive.take("encoding.indicators", |_: &[u32]| true)?;
    let nominal = indicators(schema, &levels)
        .filter(|nominal| nominal.iter().all(|indicators| scale[indicators.column] == 0.0))
        .ok_or_else(|| Error::input("its encoding contradicts its schema"))?;
    Ok(Encoding { fill, shift, scale, reach, nominal })
}

/// Parts the indicators of all levels among the nominal columns.
fn indicators(schema: &Schema, mut levels: &[u32]) -> Option<Vec<Indicators>> {
    let mut nominal = Vec::new();
    for (column, described) in schema.columns.iter().enumerate() {
        let ColumnKind::Nominal(names) = &described.kind else { continue };
        let of_level = levels.split_off(..names.len())?.to_vec();
        let mut used: Vec<u32> =
            of_level.iter().copied().filter(|&it| it != Indicators::NONE).collect();
        used.sort_unstable();
        if !used.iter().copied().eq(0..used.len() as u32) {
            return None;
        }
        if !names.is_empty() {
            nominal.push(Indicators { column, of_level, count: used.len() });
        }
    }
    levels.is_empty().then_some(nominal)
}
