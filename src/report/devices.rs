//! The devices that `--device` can name.

use bytesize::ByteSize;

use super::text::columns;
use crate::device::{Adapter, cpu_name};

/// The CPU and each adapter with its limits, and what `auto` makes of them.
pub fn list(adapters: &[Adapter]) -> String {
    let headings =
        ["device", "name", "kind", "driver", "buffer", "workgroup"].map(String::from).to_vec();
    let cpu = vec!["cpu".into(), cpu_name()];
    let gpus = adapters.iter().enumerate().map(|(number, adapter)| {
        vec![
            format!("gpu:{number}"),
            adapter.name.clone(),
            adapter.kind.into(),
            format!("{}, {}", adapter.backend, adapter.driver),
            ByteSize(adapter.binding_bytes).to_string(),
            format!(
                "{}, {} threads",
                ByteSize(adapter.workgroup_bytes.into()),
                adapter.workgroup_threads
            ),
        ]
    });
    let automatic = match adapters.iter().position(|adapter| !adapter.is_software()) {
        Some(number) => {
            format!("`auto` uses gpu:{number} for large jobs, and the CPU for small ones.")
        }
        None => "There is no hardware GPU, so `auto` uses the CPU.".into(),
    };
    format!("{}\n{automatic}\n", columns([headings, cpu].into_iter().chain(gpus), []))
}
