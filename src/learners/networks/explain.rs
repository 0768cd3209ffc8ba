//! A network's layers and its training, for `bakeoff show`.

use super::NetworkModel;
use crate::data::{Outcome, Units};
use crate::learners::linear_models::coefficients::{Term, terms};
use crate::learners::{Cell, Loading, Section};
use crate::ops::network::{Activation, Image};
use crate::solvers::LossCurve;
use crate::solvers::network::{Layer, Network};

pub fn sections(model: &NetworkModel, under: &Loading) -> Vec<Section> {
    let is_linear = model.network.layers.len() == 1;
    let learned = if is_linear { weights(model, under) } else { layers(&model.network) };
    vec![learned, training(&model.curves)]
}

/// The weights of a network with one layer, in the user's units.
fn weights(model: &NetworkModel, under: &Loading) -> Section {
    let (title, outputs, units) = match &under.schema.outcome {
        Outcome::Classes { names, .. } => {
            ("Weights of each class's score", &names[..], Units::PLAIN)
        }
        Outcome::Values => ("Weights", std::slice::from_ref(&under.schema.target), model.units),
    };
    let weight = |feature: usize, output: usize| {
        units.unit * f64::from(model.parameters[feature * outputs.len() + output])
    };
    let row = |name: &str, cell: &dyn Fn(usize) -> Cell| {
        [name.into()].into_iter().chain((0..outputs.len()).map(cell)).collect()
    };
    let terms = terms(under);
    let is_centred = terms.iter().any(|term| term.is_centred);
    let bias = |output| {
        let to_origin: f64 = terms.iter().map(|it| it.origin * weight(it.place - 1, output)).sum();
        let bias = units.origin + weight(terms.len(), output) + to_origin;
        if is_centred { Cell::level(bias) } else { bias.into() }
    };
    let of_term = |term: &Term| {
        row(&term.name, &|output| (term.per_unit * weight(term.place - 1, output)).into())
    };
    let rows = [row("(bias)", &bias)].into_iter().chain(terms.iter().map(of_term));
    let headings = ["term"].into_iter().chain(outputs.iter().map(String::as_str));
    Section::table(title, headings, rows)
}

fn layers(network: &Network) -> Section {
    let shape = |Image { height, width, channels }| match height * width {
        1 => Cell::Text(channels.to_string()),
        _ => Cell::Text(format!("{height} x {width} x {channels}")),
    };
    let row = |&layer: &Layer| {
        let kind = match layer {
            Layer::Affine(layer, _) if layer.is_dense() => "dense".into(),
            Layer::Affine(layer, _) => {
                format!("convolution {} x {}", layer.filter[0], layer.filter[1])
            }
            Layer::Norm(..) => "batch normalisation".into(),
            Layer::Pool(pool) | Layer::Unpool(pool) => {
                format!("{:?} pooling by {}", pool.pooling, pool.size)
            }
            Layer::Dropout(_) => "dropout".into(),
        };
        let kind = match layer.activation() {
            Activation::Linear => kind,
            activation => format!("{kind}, {activation:?}"),
        };
        vec![Cell::Text(kind.to_lowercase()), shape(layer.output()), layer.parameters().into()]
    };
    let input = vec!["input".into(), shape(network.input)];
    let rows = [input].into_iter().chain(network.layers.iter().map(row));
    Section::table("Layers", ["layer", "output", "parameters"], rows)
}

fn training(curves: &[LossCurve]) -> Section {
    let row = |LossCurve { phase, training, validation, kept }: &LossCurve| {
        let losses = [training, validation].into_iter().filter_map(|losses| losses.get(kept - 1));
        let counts = [phase.as_str().into(), training.len().into(), (*kept).into()];
        counts.into_iter().chain(losses.map(|&loss| loss.into())).collect()
    };
    let rows: Vec<Vec<Cell>> = curves.iter().map(row).collect();
    let headings = ["phase", "epochs", "kept epoch", "its training loss", "its held-out loss"];
    Section::table("Training", headings.into_iter().take(rows[0].len()), rows)
}
