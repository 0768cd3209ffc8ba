//! A saved model's predictions as CSV.

use super::text::spreadsheet_safe;
use crate::base::Prediction;
use crate::learners::Outputs;

/// The header line: `prediction`, and then `p_CLASS` for each class if probabilities are wanted.
pub fn header(classes: &[String], outputs: Outputs) -> Vec<u8> {
    let classes = classes.iter().filter(|_| outputs.probabilities);
    let names: Vec<String> = classes.map(|class| format!("p_{class}")).collect();
    lines(|out| out.serialize(("prediction", names)))
}

/// One line for each row.
pub fn rows(classes: &[String], prediction: &Prediction) -> Vec<u8> {
    lines(|out| match prediction {
        Prediction::Values(values) => values.iter().try_for_each(|value| out.serialize(value)),
        Prediction::Classes { labels, probabilities } => {
            let classes: Vec<_> = classes.iter().map(|class| spreadsheet_safe(class)).collect();
            labels.iter().enumerate().try_for_each(|(row, &label)| {
                let shares = probabilities.as_ref().map(|all| all.row(row).to_vec());
                out.serialize((&classes[label as usize], shares.unwrap_or_default()))
            })
        }
    })
}

fn lines(write: impl FnOnce(&mut csv::Writer<Vec<u8>>) -> csv::Result<()>) -> Vec<u8> {
    let mut out = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    write(&mut out).expect("rows of one length go into memory");
    out.into_inner().expect("memory needs no flushing")
}
