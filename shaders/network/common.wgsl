// common: what every network kernel starts with. src/ops/network/gpu writes `Parameters` and the
//           constants in capitals from the lists that it fills them with.
// Shapes    Each network of the stack owns one stretch of `cells` (its slots, gradient, optimiser
//           memory and scratch) and one of `weights`. `plan` holds a Step for each step and network,
//           and an Example for each row that they take.
// Tiling    Workgroups are numbered network after network, `groups` for each, so that a stack of
//           small networks fills a card. A network with no rows in this step does nothing.

struct Step {
    rows: u32,
    seed: u32,
    rate: f32,
    correction: f32,
    momentum: f32,
    l2: f32,
    dropout: f32,
    blend: f32,
    seen: f32,
    // Where its examples start in `plan`, and its yield in `results`.
    examples: u32,
    results: u32,
}

struct Example {
    table_row: u32,
    outcome: f32,
    weight: f32,
}

var<immediate> p: Parameters;
@group(0) @binding(0) var<storage, read_write> cells: array<f32>;
@group(0) @binding(1) var<storage, read_write> weights: array<f32>;
@group(0) @binding(2) var<storage, read> plan: array<u32>;

var<private> network: u32;
var<private> own_cells: u32;
var<private> own_weights: u32;
var<private> now: Step;

fn planned(place: u32) -> f32 {
    return bitcast<f32>(plan[place]);
}

// Finds this workgroup's network and step, and returns its number among that network's.
fn enter(group: vec3u) -> u32 {
    // Naming both keeps them in every kernel's layout.
    _ = arrayLength(&cells);
    _ = arrayLength(&weights);
    network = (p.first_group + group.x) / p.groups;
    own_cells = network * p.cells;
    own_weights = network * p.weights;
    let at = p.step + network * STEP_WORDS;
    now = Step(
        plan[at], plan[at + 1u], planned(at + 2u), planned(at + 3u), planned(at + 4u), planned(at + 5u),
        planned(at + 6u), planned(at + 7u), planned(at + 8u), plan[at + 9u], plan[at + 10u],
    );
    return (p.first_group + group.x) % p.groups;
}

fn example(row: u32) -> Example {
    let at = now.examples + row * EXAMPLE_WORDS;
    return Example(plan[at], planned(at + 1u), planned(at + 2u));
}

fn cell(place: u32) -> f32 {
    return cells[own_cells + place];
}

fn set_cell(place: u32, value: f32) {
    cells[own_cells + place] = value;
}

fn weight(place: u32) -> f32 {
    return weights[own_weights + place];
}

fn set_weight(place: u32, value: f32) {
    weights[own_weights + place] = value;
}

const LOWEST = -3e38;

fn sigmoid(sum: f32) -> f32 {
    return 1.0 / (1.0 + exp(-max(sum, -30.0)));
}

fn activate(activation: u32, sum: f32) -> f32 {
    switch activation {
        case RELU: { return select(sum, 0.0, sum < 0.0); }
        case SIGMOID: { return sigmoid(sum); }
        // Metal's tanh goes wrong far from zero.
        case TANH: { return tanh(clamp(sum, -15.0, 15.0)); }
        default: { return sum; }
    }
}

// `gradient` times the activation's slope where it gave `output`.
fn sloped(activation: u32, output: f32, gradient: f32) -> f32 {
    switch activation {
        case RELU: { return select(0.0, gradient, output > 0.0); }
        case SIGMOID: { return gradient * output * (1.0 - output); }
        case TANH: { return gradient * (1.0 - output * output); }
        default: { return gradient; }
    }
}
