//! What this process may use: the memory that is free, and the cores, memory and GPUs that a Slurm
//! job has been granted.

use std::env;
use std::sync::LazyLock;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The bytes that were free when this was first asked, on the machine, in the process's cgroup and
/// in its Slurm job.
pub(crate) fn free_memory() -> u64 {
    static FREE: LazyLock<u64> = LazyLock::new(|| {
        let per_cpu = || Some(slurm("SLURM_MEM_PER_CPU")? * slurm("SLURM_CPUS_ON_NODE")?);
        let in_job = slurm("SLURM_MEM_PER_NODE").or_else(per_cpu).map(|mebibytes| mebibytes << 20);
        let Ok(mut system) = System::new() else { return in_job.unwrap_or(super::USUAL_MEMORY) };
        system.refresh_memory();
        let in_cgroup = sysinfo::get_current_pid().ok().and_then(|own| {
            let nothing = ProcessRefreshKind::nothing().without_tasks();
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, nothing);
            // Its `free_memory` would count the page cache as taken.
            system.process(own)?.cgroup_limits().map(|it| it.total_memory.saturating_sub(it.rss))
        });
        let known = [Some(system.available_memory()), in_cgroup, in_job].into_iter().flatten();
        known.filter(|&bytes| bytes > 0).min().unwrap_or(super::USUAL_MEMORY)
    });
    *FREE
}

/// The cores of this process's Slurm job, if it is in one.
pub(crate) fn granted_cores() -> Option<usize> {
    slurm("SLURM_CPUS_PER_TASK").or_else(|| slurm("SLURM_CPUS_ON_NODE")).map(|it| it as usize)
}

/// The node's numbers for the GPUs of this process's Slurm job, if it is in one.
pub(super) fn granted_gpus() -> Option<Vec<usize>> {
    env::var_os("SLURM_JOB_ID")?;
    let list =
        env::var("SLURM_STEP_GPUS").or_else(|_| env::var("SLURM_JOB_GPUS")).unwrap_or_default();
    Some(list.split(',').filter_map(|number| number.parse().ok()).collect())
}

/// Those of a node's visible GPUs, which are given by their PCI addresses, that have the `granted`
/// numbers. Vulkan knows nothing of the variables by which Slurm hides the others from CUDA.
pub(super) fn among<'a>(mut addresses: Vec<&'a str>, granted: &[usize]) -> Vec<&'a str> {
    addresses.sort_unstable();
    addresses.dedup();
    // A cgroup has then hidden the others already.
    if addresses.len() <= granted.len() {
        return addresses;
    }
    granted.iter().filter_map(|&number| addresses.get(number).copied()).collect()
}

fn slurm(variable: &str) -> Option<u64> {
    env::var(variable).ok()?.parse().ok().filter(|&number| number > 0)
}

#[cfg(test)]
mod tests {
    use super::among;

    #[test]
    fn a_job_sees_the_gpus_of_its_numbers_unless_the_others_are_hidden() {
        assert_eq!(among(vec!["0:c1", "0:01", "0:81", "0:41"], &[1, 3]), ["0:41", "0:c1"]);
        assert_eq!(among(vec!["0:c1"], &[3]), ["0:c1"]);
        assert!(among(vec!["0:c1"], &[]).is_empty());
    }
}
