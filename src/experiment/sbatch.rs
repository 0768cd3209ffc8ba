//! The user's options for `sbatch`.

use std::ffi::OsString;

/// The options that ask for GPUs or say how they are used. Each takes a value.
const OF_GPUS: [&str; 11] = [
    "--gres",
    "--gres-flags",
    "--gpus",
    "--gpus-per-node",
    "--gpus-per-socket",
    "--gpus-per-task",
    "--gpu-bind",
    "--gpu-freq",
    "--cpus-per-gpu",
    "--mem-per-gpu",
    "--ntasks-per-gpu",
];

/// The `options` for a job that needs no GPU. It keeps the cores and the memory of one.
pub(super) fn without_gpus(options: &[OsString]) -> Vec<OsString> {
    let (mut words, mut kept) = (options.iter(), Vec::new());
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let (name, joined) = match (text.strip_prefix("-G"), text.split_once('=')) {
            (Some(count), _) => ("--gpus", Some(count).filter(|it| !it.is_empty())),
            (None, Some((name, value))) => (name, Some(value)),
            (None, None) => (&*text, None),
        };
        if !OF_GPUS.contains(&name) {
            kept.push(word.clone());
            continue;
        }
        let value = joined.or_else(|| words.next()?.to_str()).unwrap_or_default();
        kept.extend(in_place_of(name, value).map(OsString::from));
    }
    kept
}

/// What is left of one of the options [`OF_GPUS`].
fn in_place_of(name: &str, value: &str) -> Option<String> {
    match name {
        "--cpus-per-gpu" => Some(format!("--cpus-per-task={value}")),
        "--mem-per-gpu" => Some(format!("--mem={value}")),
        "--gres" => {
            // `mps` and `shard` are parts of a GPU.
            let is_gpu = |it: &str| matches!(it.split(':').next(), Some("gpu" | "mps" | "shard"));
            let others: Vec<&str> = value.split(',').filter(|it| !is_gpu(it)).collect();
            (!others.is_empty()).then(|| format!("--gres={}", others.join(",")))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_concerns_gpus_is_taken_out() {
        let words = |line: &str| Vec::from_iter(line.split_whitespace().map(OsString::from));
        for (given, left) in [
            ("--partition=gpu --gres=gpu:1 --mem=16G", "--partition=gpu --mem=16G"),
            ("--gres gpu:a100:2,tmp:5G -p gpu", "--gres=tmp:5G -p gpu"),
            ("-G 2 -G2 --gpus=2 --gpus-per-node 1 --gpu-bind=closest -c 4", "-c 4"),
            ("--gpus=1 --mem-per-gpu 8G --cpus-per-gpu=4", "--mem=8G --cpus-per-task=4"),
        ] {
            assert_eq!(without_gpus(&words(given)), words(left));
        }
    }
}
