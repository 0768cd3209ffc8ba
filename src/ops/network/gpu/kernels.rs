//! One launch of a network kernel. Its constants and immediates are written from the lists that
//! fill them, so no layout is matched by hand.

use std::fmt::Write;

use super::plan::{EXAMPLE_WORDS, STEP_WORDS};
use crate::base::Result;
use crate::device::{Cost, Gpu, Kernel};
use crate::ops::network::Activation;
use crate::ops::tile::{Combine, TILES, Tile, best_tile, tiled};

/// The threads of a workgroup under each.wgsl.
const EACH_THREADS: usize = 128;
/// The threads of a workgroup under reduce.wgsl.
pub const ROW_THREADS: usize = 32;

/// The immediates that every kernel has first, which change from launch to launch.
pub const FRAME: [&str; 5] = ["first_group", "groups", "step", "cells", "weights"];

macro_rules! shader {
    ($($name:literal),+) => {
        concat!($(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/network/", $name, ".wgsl"))),+)
    };
}
pub(super) use shader;

/// Names with their values.
pub type Named = Vec<(&'static str, usize)>;

/// How a kernel's work for one network is dealt out.
#[derive(Clone, Copy)]
pub enum Threads {
    /// This many threads, under each.wgsl.
    Each(usize),
    /// This many workgroups, under reduce.wgsl.
    Groups(usize),
    /// Tiles of `[rows, columns]`, this many times over, under tile.wgsl.
    Tiles([usize; 2], usize),
}

/// What a kernel binds after the buffers of common.wgsl.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extra {
    Nothing,
    Results,
    /// One chunk of the table, and the features.
    Chunk(usize),
}

/// A launch before it is compiled.
#[derive(Clone)]
pub struct Draft {
    pub name: &'static str,
    pub source: &'static str,
    pub constants: Named,
    pub fields: Named,
    pub threads: Threads,
    pub extra: Extra,
    /// For one network.
    pub cost: Cost,
    /// The values of scratch that each network needs.
    pub scratch: usize,
}

/// A compiled launch.
pub struct Dispatch {
    pub kernel: Kernel,
    /// The immediates, with [`FRAME`] left blank.
    pub immediates: Vec<u32>,
    /// For one network.
    pub groups: usize,
    pub extra: Extra,
    pub cost: Cost,
}

impl Draft {
    /// A kernel that streams `values` values, with no constants or fields yet.
    pub fn new(name: &'static str, source: &'static str, threads: Threads, values: usize) -> Self {
        let cost = Cost { operations: 2 * values as u64, bytes: 4 * values as u64 };
        let (constants, fields) = (Vec::new(), Vec::new());
        Self { name, source, constants, fields, threads, extra: Extra::Nothing, cost, scratch: 0 }
    }

    pub fn constants(mut self, constants: &[(&'static str, usize)]) -> Self {
        self.constants.extend(constants);
        self
    }

    /// Numbers the `choices` as constants, and sets the constant `name` to the `chosen` one.
    pub fn choice(mut self, name: &'static str, choices: &[&'static str], chosen: &str) -> Self {
        let number = choices.iter().position(|&choice| choice == chosen).expect("a listed choice");
        self.constants.push((name, number));
        self.constants.extend(choices.iter().copied().zip(0..));
        self
    }

    pub fn fields(mut self, fields: &[(&'static str, usize)]) -> Self {
        self.fields.extend(fields);
        self
    }

    pub fn binding(self, extra: Extra) -> Self {
        Self { extra, ..self }
    }

    pub fn compile(&self, gpu: &Gpu, networks: usize) -> Result<Dispatch> {
        let (groups, tile) = match self.threads {
            Threads::Each(threads) => (threads.div_ceil(EACH_THREADS), None),
            Threads::Groups(groups) => (groups, None),
            Threads::Tiles(shape, pieces) => {
                let tile = tile_for(gpu, shape, pieces * networks)?;
                (tiles(tile, shape) * pieces, Some(tile))
            }
        };
        let variant: Vec<usize> = self.constants.iter().map(|&(_, value)| value).collect();
        let tile_name = tile.map(|tile| format!(" {tile}")).unwrap_or_default();
        let name = format!("network {} {variant:?}{tile_name}", self.name);
        let kernel = gpu.kernel(&name, || self.text(tile))?;
        let own = self.fields.iter().map(|&(_, value)| value as u32);
        let immediates = FRAME.iter().map(|_| 0).chain(own).collect();
        Ok(Dispatch { kernel, immediates, groups, extra: self.extra, cost: self.cost })
    }

    fn text(&self, tile: Option<Tile>) -> String {
        let shared = [
            ("RELU", Activation::Relu as usize),
            ("SIGMOID", Activation::Sigmoid as usize),
            ("TANH", Activation::Tanh as usize),
            ("STEP_WORDS", STEP_WORDS),
            ("EXAMPLE_WORDS", EXAMPLE_WORDS),
            ("EACH_THREADS", EACH_THREADS),
            ("ROW_THREADS", ROW_THREADS),
        ];
        let mut text = String::new();
        for (name, value) in shared.iter().chain(&self.constants) {
            let _ = writeln!(text, "const {name} = {value}u;");
        }
        let fields = FRAME.into_iter().chain(self.fields.iter().map(|&(name, _)| name));
        let fields: String = fields.map(|name| format!("{name}: u32, ")).collect();
        let main = match (tile, self.threads) {
            (Some(tile), _) => tiled(tile, Combine::Multiply),
            (_, Threads::Groups(_)) => shader!("reduce").into(),
            _ => shader!("each").into(),
        };
        format!("{text}struct Parameters {{ {fields}}}\n{}{main}{}", shader!("common"), self.source)
    }
}

fn tiles(tile: Tile, [rows, columns]: [usize; 2]) -> usize {
    rows.div_ceil(tile.rows(0)) * columns.div_ceil(tile.rows(1))
}

/// The adapter's best tile where `copies` of the product fill a large card with it, and otherwise
/// the smallest, which makes the most workgroups.
fn tile_for(gpu: &Gpu, shape: [usize; 2], copies: usize) -> Result<Tile> {
    const GROUPS_TO_FILL: usize = 256;
    const NARROWEST: usize = 64;
    if shape[0].min(shape[1]) < NARROWEST || tiles(TILES[1], shape) * copies < GROUPS_TO_FILL {
        return Ok(TILES[0]);
    }
    let fills = |tile: &Tile| {
        let is_narrow = shape[0] < tile.rows(0) || shape[1] < tile.rows(1);
        tile.fits(gpu) && !is_narrow && tiles(*tile, shape) * copies >= GROUPS_TO_FILL
    };
    Ok([best_tile(gpu, Combine::Multiply)?, TILES[1]].into_iter().find(fills).unwrap_or(TILES[0]))
}
