//! A folder of PNG and JPEG images, with one subfolder for each class.

use std::fs;
use std::path::{Path, PathBuf};

use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageError, ImageReader, Limits};
use rayon::prelude::*;

use crate::base::{Error, Result, counted};
use crate::data::scan::{Chunk, Declared, Field, Layout, Reader};
use crate::data::spelling::quoted;
use crate::data::{ImageShape, Schema, limits};

/// Images of mixed sizes are scaled to the usual one, but no side to more than this.
const LONGEST_COMMON_SIDE: usize = 256;
const DEEPEST_FOLDER: usize = 8;
const READ_ENDINGS: [&str; 4] = ["png", "jpg", "jpeg", "jfif"];
const OTHER_IMAGE_ENDINGS: [&str; 9] =
    ["avif", "bmp", "gif", "heic", "pgm", "ppm", "tif", "tiff", "webp"];
const SPLIT_NAMES: [&str; 7] =
    ["train", "training", "test", "testing", "val", "valid", "validation"];

struct Entry {
    path: PathBuf,
    /// Empty for an image that lies in no subfolder.
    class: String,
}

pub(super) fn open(root: &Path, schema: Option<&Schema>) -> Result<Reader<'static>> {
    let (entries, others): (Vec<_>, Vec<_>) = if root.is_dir() {
        let mut all = Vec::new();
        list(root, "", 0, &mut all)?;
        all.into_iter().partition(|entry| has_ending(&entry.path, &READ_ENDINGS))
    } else {
        (vec![Entry { path: root.to_owned(), class: String::new() }], Vec::new())
    };
    if entries.is_empty() {
        return Err(Error::input(
            "it is a folder with no PNG or JPEG images; a table must be one file",
        ));
    }
    let is_split = |entry: &Entry| SPLIT_NAMES.contains(&entry.class.to_lowercase().as_str());
    if schema.is_none() && entries.iter().all(is_split) {
        return Err(Error::input(
            "its subfolders are splits, not classes; give the training one, and the other in `test`",
        ));
    }
    let (shape, mut notices) = match schema.map(|schema| schema.image) {
        Some(Some(shape @ ImageShape { channels: 1 | 3, .. })) => (shape, Vec::new()),
        Some(_) => {
            return Err(Error::input(
                "it holds images, but the model was not trained on grey or colour images",
            ));
        }
        None => common_shape(&entries)?,
    };
    notices.extend(others.first().map(|Entry { path, .. }| {
        let (count, name) = (counted(others.len(), "image"), path.file_name().unwrap_or_default());
        let name = quoted(&name.to_string_lossy());
        format!("Only PNG and JPEG are read, which leaves out {count}, such as {name}.")
    }));
    let columns = shape.height.saturating_mul(shape.width).saturating_mul(shape.channels);
    limits::at_most(columns, limits::COLUMNS, "values in one image")?;
    let layout = Layout {
        matrix: columns,
        named: vec![Field::aside("class", Declared::Strings)],
        image: Some(shape),
        target: Some(columns),
        has_classes: true,
        expected_rows: entries.len(),
        notices,
        ..Layout::default()
    };
    Ok(Reader::of_ranges(layout, Chunk::rows_of(columns).min(32), move |rows, block| {
        for row in rows {
            let Entry { path, class } = &entries[row];
            let pixels = pixels(path, shape).map_err(|cause| Error::reading(path, cause))?;
            block.begin_row(row as u64 + 1);
            block.narrow_matrix(pixels.iter().copied());
            block.text(columns, class);
            block.end_row()?;
        }
        Ok(())
    }))
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| endings.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
}

/// Adds the images under a folder, in order of their paths.
fn list(folder: &Path, class: &str, depth: usize, entries: &mut Vec<Entry>) -> Result<()> {
    limits::at_most(depth, DEEPEST_FOLDER, "nested folders")?;
    let mut paths: Vec<PathBuf> = fs::read_dir(folder)
        .and_then(|listing| listing.map(|entry| Ok(entry?.path())).collect())
        .map_err(|cause| Error::reading(folder, cause))?;
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_image = has_ending(&path, &READ_ENDINGS) || has_ending(&path, &OTHER_IMAGE_ENDINGS);
        if name.starts_with('.') || name == "__MACOSX" {
            continue;
        } else if path.is_dir() {
            list(&path, if depth == 0 { &name } else { class }, depth + 1, entries)?;
        } else if is_image {
            entries.push(Entry { path, class: class.to_owned() });
        }
    }
    Ok(())
}

fn decoder(path: &Path) -> Result<impl ImageDecoder, ImageError> {
    let mut limits = Limits::default();
    (limits.max_image_width, limits.max_image_height) =
        (Some(limits::IMAGE_SIDE), Some(limits::IMAGE_SIDE));
    let mut reader = ImageReader::open(path)?.with_guessed_format()?;
    reader.limits(limits);
    reader.into_decoder()
}

fn common_shape(entries: &[Entry]) -> Result<(ImageShape, Vec<String>)> {
    let measure = |Entry { path, .. }: &Entry| {
        let mut decoder = decoder(path).map_err(|cause| Error::reading(path, cause))?;
        let (width, height) = decoder.dimensions();
        // The orientations from 5 on turn the image by a quarter.
        let is_turned = decoder.orientation().is_ok_and(|orientation| orientation.to_exif() >= 5);
        let size = if is_turned {
            (width as usize, height as usize)
        } else {
            (height as usize, width as usize)
        };
        Ok((size, decoder.color_type().has_color()))
    };
    let measured: Vec<Result<_>> = entries.par_iter().map(measure).collect();
    let (mut sizes, has_colour): (Vec<_>, Vec<bool>) =
        measured.into_iter().collect::<Result<_>>()?;
    sizes.sort_unstable();
    let usual =
        sizes.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).expect("there are images");
    let (mut height, mut width) = usual[0];
    let mut notices = Vec::new();
    if usual.len() < sizes.len() {
        let longest = height.max(width).max(LONGEST_COMMON_SIDE);
        [height, width] = [height, width].map(|side| (side * LONGEST_COMMON_SIDE / longest).max(1));
        let others =
            counted(sizes.iter().filter(|&&size| size != (height, width)).count(), "image");
        notices.push(format!(
            "Sizes differ, so {others} had to be scaled to {height} pixels high and {width} wide."
        ));
    }
    Ok((
        ImageShape { height, width, channels: if has_colour.contains(&true) { 3 } else { 1 } },
        notices,
    ))
}

/// An image's values from 0 to 255. What is transparent is shown on white.
fn pixels(path: &Path, shape: ImageShape) -> Result<Vec<f32>, ImageError> {
    let mut decoder = decoder(path)?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    let (width, height) = (shape.width as u32, shape.height as u32);
    if (image.width(), image.height()) != (width, height) {
        image = image.resize_exact(width, height, FilterType::Triangle);
    }
    let samples = if shape.channels == 1 {
        image.into_luma_alpha16().into_raw()
    } else {
        image.into_rgba16().into_raw()
    };
    let pixels = samples.chunks_exact(shape.channels + 1).flat_map(|pixel| {
        let opacity = f32::from(pixel[shape.channels]) / 65535.0;
        pixel[..shape.channels]
            .iter()
            .map(move |&sample| f32::from(sample) / 257.0 * opacity + 255.0 * (1.0 - opacity))
    });
    Ok(pixels.collect())
}
