//! Each op as kernel launches, and where one network's values lie.

use super::kernels::{Draft, Extra, ROW_THREADS, Threads, shader};
use crate::device::Cost;
use crate::ops::network::{
    Activation, Affine, INPUTS, Loss, Map, Norm, Op, Optimizer, Pool, Pooling, Program, Slot,
};

/// Loop iterations that one launch may ask of a thread. Mesa 22's lavapipe stops at 65,535.
const MOST_ITERATIONS: usize = 1 << 14;

/// Offsets in one network's cells.
pub struct Layout<'a> {
    program: &'a Program,
    slots: Vec<usize>,
    /// The gradient, which the optimiser's two memories and then the scratch follow.
    gradient: usize,
}

/// Which of a layer's three products is meant, with the slots that it reads and writes.
enum Product {
    Forward { x: Slot, y: Slot },
    Input { x: Slot, dx: Slot, dy: Slot },
    Weights { x: Slot, dy: Slot, add: bool },
}

fn bits(value: f32) -> usize {
    value.to_bits() as usize
}

impl<'a> Layout<'a> {
    pub fn new(program: &'a Program) -> Self {
        let mut end = 0;
        let place = |width: &usize| {
            let next = end + (width * program.batch).next_multiple_of(32);
            std::mem::replace(&mut end, next)
        };
        let slots = program.widths.iter().map(place).collect();
        Self { program, slots, gradient: end }
    }

    fn scratch(&self) -> usize {
        self.gradient + 3 * self.program.trained
    }

    /// How many cells one network has.
    pub fn cells(&self) -> usize {
        let drafts = self.program.passes.iter().flatten().flat_map(|op| self.lower(op));
        (self.scratch() + drafts.map(|draft| draft.scratch).max().unwrap_or(0)).next_multiple_of(32)
    }

    fn values(&self, slot: Slot) -> usize {
        self.program.batch * self.program.widths[slot]
    }

    /// Gathers the batch's rows that lie among `table_rows` rows from `first_row` on.
    pub fn gather(
        &self,
        sparse: bool,
        columns: usize,
        first_row: usize,
        table_rows: usize,
    ) -> Draft {
        let values = self.values(INPUTS);
        Draft::new("gather", shader!("gather"), Threads::Each(values), 2 * values)
            .constants(&[("SPARSE", sparse.into())])
            .fields(&[("y", self.slots[INPUTS]), ("width", self.program.widths[INPUTS])])
            .fields(&[("columns", columns), ("first_row", first_row), ("table_rows", table_rows)])
    }

    /// The launches of any op but [`Op::Gather`], whose launches depend on the table.
    pub fn lower(&self, op: &Op) -> Vec<Draft> {
        let (at, trained) = (&self.slots, self.program.trained);
        match *op {
            Op::Gather => Vec::new(),
            Op::Affine { layer, activation, x, y } => {
                self.product(layer, activation, Product::Forward { x, y })
            }
            Op::InputGradient { layer, activation, x, dx, dy } => {
                self.product(layer, activation, Product::Input { x, dx, dy })
            }
            Op::WeightGradient { layer, x, dy, add } => {
                self.product(layer, Activation::Linear, Product::Weights { x, dy, add })
            }
            Op::Pool { pool, x, y } => vec![self.pool(pool, Activation::Linear, x, y, None)],
            Op::PoolGradient { pool, activation, x, dx, dy } => {
                vec![self.pool(pool, activation, x, dy, Some(dx))]
            }
            Op::Normalise { norm, activation, moments, x, y } => {
                self.normalise(norm, activation, moments, [x, y], None)
            }
            Op::NormaliseGradient { norm, moments, x, dx, dy } => {
                self.normalise(norm, Activation::Linear, Some(moments), [x, dx], Some(dy))
            }
            Op::Map { map, x, y } => vec![self.map(map, x, y)],
            Op::Loss { loss, y, dy } => vec![self.loss(loss, y, dy).binding(Extra::Results)],
            Op::Output { y } => vec![
                Draft::new(
                    "output",
                    shader!("output"),
                    Threads::Each(self.values(y)),
                    2 * self.values(y),
                )
                .fields(&[("y", at[y]), ("width", self.program.widths[y])])
                .binding(Extra::Results),
            ],
            Op::Update { optimizer, ref parameters } => {
                let (len, is_adam) = (parameters.len(), optimizer == Optimizer::Adam);
                let streamed = if is_adam { 7 * len } else { 5 * len };
                vec![
                    Draft::new("update", shader!("update"), Threads::Each(len), streamed)
                        .constants(&[
                            ("ADAM", is_adam.into()),
                            ("EPSILON", bits(Optimizer::ADAM_EPSILON)),
                        ])
                        .constants(&[("FORGET", bits((1.0 - Optimizer::ADAM_MEMORY) as f32))])
                        .fields(&[
                            ("first", parameters.start),
                            ("len", len),
                            ("gradient", self.gradient),
                        ])
                        .fields(&[
                            ("mean", self.gradient + trained),
                            ("square", self.gradient + 2 * trained),
                        ]),
                ]
            }
            Op::Blend { from, to, len } => {
                vec![Draft::new("blend", shader!("blend"), Threads::Each(len), 3 * len).fields(&[
                    ("goal", from),
                    ("moved", to),
                    ("len", len),
                ])]
            }
            Op::Correct { classes } => self.correct(classes),
        }
    }

    fn product(&self, layer: Affine, activation: Activation, product: Product) -> Vec<Draft> {
        let (at, pixels) = (&self.slots, self.program.batch * layer.input.pixels());
        let (mode, [x, dy, out], add) = match product {
            Product::Forward { x, y } => ("FORWARD", [at[x], 0, at[y]], false),
            Product::Input { x, dx, dy } => ("INPUT", [at[x], at[dy], at[dx]], false),
            Product::Weights { x, dy, add } => {
                ("WEIGHTS", [at[x], at[dy], self.gradient + layer.first], add)
            }
        };
        let (channels, columns, padding) = match product {
            Product::Input { .. } => {
                (layer.outputs, layer.input.channels, layer.mirrored_padding())
            }
            _ => (layer.input.channels, layer.outputs, layer.padding()),
        };
        let taps = layer.filter[0] * layer.filter[1] * channels;
        let (rows, terms) = match product {
            Product::Weights { .. } => (taps + 1, pixels),
            _ => (pixels, taps),
        };
        let (outputs, piece_terms) = (rows * columns, piece_terms(rows * columns, terms));
        let pieces = terms.div_ceil(piece_terms).max(1);

        let draft = |name, source, threads, values| {
            Draft::new(name, source, threads, values)
                .choice("MODE", &["FORWARD", "INPUT", "WEIGHTS"], mode)
                .constants(&[
                    ("DENSE", layer.is_dense().into()),
                    ("IN_PIECES", (pieces > 1).into()),
                ])
                .constants(&[("HEIGHT", layer.input.height), ("WIDTH", layer.input.width)])
                // All dense layers share one kernel, which has no use for this.
                .constants(&[("CHANNELS", if layer.is_dense() { 1 } else { channels.max(1) })])
                .constants(&[
                    ("FILTER_WIDTH", layer.filter[1]),
                    ("PAD_TOP", padding[0]),
                    ("PAD_LEFT", padding[1]),
                ])
                .fields(&[
                    ("x", x),
                    ("dy", dy),
                    ("out", out),
                    ("first", layer.first),
                    ("add", add.into()),
                ])
                .fields(&[
                    ("taps", taps),
                    ("columns", columns),
                    ("activation", activation as usize),
                ])
                .fields(&[
                    ("pieces", pieces),
                    ("piece_terms", piece_terms),
                    ("scratch", self.scratch()),
                ])
        };
        let moved = pixels * (layer.input.channels + layer.outputs) + layer.parameters();
        let threads = Threads::Tiles([rows, columns], pieces);
        let mut tiles = draft("product", shader!("product", "tiles"), threads, moved);
        tiles.cost = Cost { operations: 2 * (outputs * terms) as u64, ..tiles.cost };
        if pieces == 1 {
            return vec![tiles];
        }
        tiles.scratch = pieces * outputs;
        vec![
            tiles,
            draft("pieces", shader!("product", "pieces"), Threads::Each(outputs), pieces * outputs),
        ]
    }

    /// Given `dx`, `y` holds the gradient.
    fn pool(
        &self,
        pool: Pool,
        activation: Activation,
        x: Slot,
        y: Slot,
        dx: Option<Slot>,
    ) -> Draft {
        let (at, input) = (&self.slots, pool.input);
        let moved = self.values(y) + self.values(x) + dx.map_or(0, |dx| self.values(dx));
        Draft::new("pool", shader!("pool"), Threads::Each(self.values(y)), moved)
            .constants(&[
                ("MAX", (pool.pooling == Pooling::Max).into()),
                ("BACKWARD", dx.is_some().into()),
            ])
            .fields(&[("x", at[x]), ("y", at[y]), ("dx", at[dx.unwrap_or(x)]), ("size", pool.size)])
            .fields(&[
                ("height", input.height),
                ("width", input.width),
                ("channels", input.channels),
            ])
            .fields(&[("activation", activation as usize)])
    }

    /// Given `dy`, `out` takes the gradient.
    fn normalise(
        &self,
        norm: Norm,
        activation: Activation,
        moments: Option<Slot>,
        [x, out]: [Slot; 2],
        dy: Option<Slot>,
    ) -> Vec<Draft> {
        let (at, channels, values) = (&self.slots, norm.image.channels, self.values(x));
        let parts = (4 * values / channels).isqrt().max(1);
        let read = if dy.is_some() { 2 * values } else { values };
        let stage = |stage, threads, moved| Draft {
            scratch: 2 * parts * channels,
            ..Draft::new("normalise", shader!("normalise"), Threads::Each(threads), moved)
                .choice("STAGE", &["PARTS", "TOTALS", "APPLY"], stage)
                .constants(&[("BACKWARD", dy.is_some().into())])
                .constants(&[("EPSILON", bits(Norm::EPSILON)), ("MOMENTUM", bits(Norm::MOMENTUM))])
                .fields(&[("x", at[x]), ("out", at[out]), ("dy", at[dy.unwrap_or(x)])])
                .fields(&[
                    ("moments", at[moments.unwrap_or(x)]),
                    ("running", moments.is_none().into()),
                ])
                .fields(&[("first", norm.first), ("gradient", self.gradient + norm.first)])
                .fields(&[
                    ("pixels", norm.image.pixels()),
                    ("channels", channels),
                    ("parts", parts),
                ])
                .fields(&[("scratch", self.scratch()), ("activation", activation as usize)])
        };
        let apply = stage("APPLY", values, read + values);
        if moments.is_none() {
            return vec![apply];
        }
        vec![
            stage("PARTS", parts * channels, read),
            stage("TOTALS", channels, 2 * parts * channels),
            apply,
        ]
    }

    fn map(&self, map: Map, x: Slot, y: Slot) -> Draft {
        let (chosen, variant) = match map {
            Map::Activate(activation) => ("ACTIVATE", activation as usize),
            Map::Sample(activation) => ("SAMPLE", activation as usize),
            Map::Slope(activation) => ("SLOPE", activation as usize),
            Map::Dropout { salt } => ("DROPOUT", salt as usize),
            Map::Weigh { negate } => ("WEIGH", negate.into()),
        };
        Draft::new("map", shader!("map"), Threads::Each(self.values(x)), 2 * self.values(x))
            .choice("MAP", &["ACTIVATE", "SAMPLE", "SLOPE", "DROPOUT", "WEIGH"], chosen)
            .fields(&[("x", self.slots[x]), ("y", self.slots[y]), ("variant", variant)])
            .fields(&[("width", self.program.widths[x])])
    }

    fn loss(&self, loss: Loss, y: Slot, dy: Slot) -> Draft {
        let (rows, values) = (self.program.batch, self.values(y));
        let by_row = |chosen| {
            Draft::new("loss", shader!("loss"), Threads::Each(rows), 2 * values).choice(
                "LOSS",
                &["CROSS_ENTROPY", "BRIER", "SQUARED"],
                chosen,
            )
        };
        let draft = match loss {
            Loss::CrossEntropy => by_row("CROSS_ENTROPY"),
            Loss::Brier => by_row("BRIER"),
            Loss::Squared => by_row("SQUARED"),
            Loss::Reconstruction(x) => Draft::new(
                "reconstruction",
                shader!("reconstruction"),
                Threads::Groups(rows),
                3 * values,
            )
            .fields(&[("x", self.slots[x])]),
        };
        draft.fields(&[
            ("y", self.slots[y]),
            ("dy", self.slots[dy]),
            ("width", self.program.widths[y]),
        ])
    }

    fn correct(&self, classes: usize) -> Vec<Draft> {
        let (width, batch) = (self.program.widths[INPUTS], self.program.batch);
        let rows = (MOST_ITERATIONS / ((classes + 1) * (width / ROW_THREADS + 3))).clamp(1, batch);
        let launch = |first: usize| {
            Draft::new("correct", shader!("correct"), Threads::Groups(1), rows * classes * width)
                .fields(&[("x", self.slots[INPUTS]), ("width", width), ("classes", classes)])
                .fields(&[("first_row", first), ("end_row", first + rows)])
                .binding(Extra::Results)
        };
        (0..batch).step_by(rows).map(launch).collect()
    }
}

/// How many of a product's terms one workgroup sums: few enough to fill a card when the outputs
/// alone would not. Every tile's depth divides it.
fn piece_terms(outputs: usize, terms: usize) -> usize {
    const SHORTEST: usize = 192;
    const SUMS_TO_FILL: usize = 1 << 19;
    let pieces = (terms / SHORTEST).min(SUMS_TO_FILL / outputs.max(1)).clamp(1, 512);
    terms.div_ceil(pieces).clamp(1, 4 * MOST_ITERATIONS).next_multiple_of(16)
}
