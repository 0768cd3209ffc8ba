use super::*;

const DOUBLE: &str = "
    var<immediate> count: u32;
    @group(0) @binding(0) var<storage, read_write> values: array<u32>;
    @compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < count { values[id.x] *= 2u; }
    }";

/// Doubles the first three, then the first two, of four numbers.
fn double_twice(gpu: &Gpu) -> Result<Option<Vec<u32>>> {
    let (kernel, values) = (&gpu.kernel("double", || DOUBLE.into())?, gpu.upload(&[1u32, 2, 3, 4]));
    let mut commands = Commands::new(gpu);
    for parameters in [3u32, 2] {
        let buffers = &[values.bind()];
        commands.launch(&Launch {
            kernel,
            buffers,
            parameters,
            workgroups: [1, 1],
            cost: Cost::default(),
        })?;
    }
    commands.read(&values, 4).map(Some)
}

/// `auto` as it is once it has started a GPU, which here may be a software one.
fn automatic() -> Option<Device> {
    let device = before_start(1e13)?;
    device.started(&adapters()[0]).unwrap();
    Some(device)
}

/// `auto` on a machine whose GPU has been measured at so many multiply-adds per second and thread.
fn before_start(gpu: f64) -> Option<Device> {
    for_tests()?;
    let gpu = gpu * rayon::current_num_threads() as f64;
    let speeds = Speeds { start_seconds: 0.5, wait_seconds: 1e-5, gpu, core: 8e10 };
    let device = Device::open(Choice::Auto, None).unwrap();
    device.shared.hardware.set(Some((adapters().remove(0), speeds))).unwrap();
    Some(device)
}

#[test]
fn a_group_of_fits_pays_for_the_start_together_and_a_slow_gpu_is_never_started() {
    let (Some(fast), Some(slow)) = (before_start(1e13), before_start(5e10)) else { return };
    let takes_gpu =
        |device: Device, saving| device.offload(saving, double_twice).unwrap().is_some();
    let small_group = fast.for_group(2);
    assert!(!takes_gpu(slow.for_group(100), 100.0) && slow.running_gpu().is_none());
    assert!(!takes_gpu(small_group.clone(), 0.2) && fast.running_gpu().is_none());
    assert!(takes_gpu(fast.for_group(10), 0.2));
    assert!(!takes_gpu(small_group, 0.2) && takes_gpu(fast.for_group(2), 0.2));
    assert!(!takes_gpu(fast.for_group(1000), 0.001));
}

#[test]
fn measured_speeds_are_positive_and_finite() {
    let Some(device) = for_tests() else { return };
    let speeds = Speeds::measure(device.running_gpu().unwrap(), 0.0).unwrap();
    let Speeds { start_seconds, wait_seconds, gpu, core } = speeds;
    assert!([start_seconds, wait_seconds, gpu, core].iter().all(|it| it.is_normal() && *it > 0.0));
}

#[test]
fn a_gpu_that_is_lost_in_mid_run_loses_no_finished_fit() {
    use crate::experiment::{Experiment, Folder, Plan, Progress, Status};
    struct Saboteur<'a>(&'a Device);
    impl Progress for Saboteur<'_> {
        fn start(&self, _: &str, model: &str) {
            if model == "second" {
                self.0.running_gpu().unwrap().device.destroy();
            }
        }
    }
    let [Some(lost), Some(sound)] = [for_tests(), for_tests()] else { return };
    let folder = tempfile::tempdir().unwrap();
    let text = "device = 'gpu'\ndata.generate = { rows = 300, columns = 8 }\nevaluation.folds = 3\n\
                model = [{ learner = 'knn' }, { learner = 'knn', name = 'second', metric = 'cosine' }]";
    let experiment = Experiment::parse(text, &folder.path().join("e.toml")).unwrap();
    let run = |device: &Device, progress: &dyn Progress| {
        let plan = Plan::new(&experiment, device.memory()).unwrap();
        let summary =
            plan.run(device, &Folder::open(folder.path(), []).unwrap(), progress).unwrap();
        (summary.reused, Vec::from_iter(summary.results.iter().map(|entry| entry.status)))
    };
    assert_eq!(run(&lost, &Saboteur(&lost)), (0, vec![Status::Ok, Status::Failed]));
    assert_eq!(run(&sound, &()), (3, vec![Status::Ok; 2]));
}

#[test]
fn launches_queue_up_in_one_submit_with_their_own_parameters() {
    let Some(device) = for_tests() else { return };
    let (job, idle) = (device.for_job(), device.for_job());
    assert_eq!(job.offload(0.0, double_twice).unwrap().unwrap(), [4, 8, 6, 4]);
    let expected =
        Counters { dispatches: 2, submits: 1, readbacks: 1, bytes_uploaded: 16, bytes_read: 16 };
    assert_eq!(device.counters(), expected);
    assert_eq!([&device, &job, &idle].map(|device| device.used().kind), ["gpu", "gpu", "cpu"]);
}

#[test]
fn profiling_counts_each_kernel_and_changes_no_result() {
    let Some(device) = for_tests() else { return };
    let (result, times) = device.profile(|| device.offload(0.0, double_twice));
    assert_eq!(result.unwrap().unwrap(), [4, 8, 6, 4]);
    assert!(times.iter().all(|time| time.name == "double" && time.launches == 2));
}

#[test]
fn auto_starts_no_gpu_for_small_work_and_never_a_software_one() {
    let device = Device::open(Choice::Auto, None).unwrap();
    assert_eq!(device.offload(0.001, double_twice).unwrap(), None);
    assert!(device.shared.gpu.get().is_none());
    let has_hardware = adapters().iter().any(|adapter| !adapter.is_software());
    assert_eq!(device.offload(100.0, double_twice).unwrap().is_some(), has_hardware);
}

#[test]
fn auto_hands_over_to_the_cpu_when_the_gpu_is_lost() {
    let Some(device) = automatic() else { return };
    assert!(device.offload(1.0, double_twice).unwrap().is_some());
    device.running_gpu().unwrap().device.destroy();
    assert_eq!(device.offload(1.0, double_twice).unwrap(), None);
    assert!(device.fallback_reason().unwrap().contains("failed"));
    assert_eq!(
        device.offload(1.0, |_| -> Result<Option<()>> { Err(Error::failed("asked again")) }),
        Ok(None)
    );
}

#[test]
fn a_search_finishes_on_the_cpu_when_the_gpu_is_lost() {
    use crate::base::{Encoding, Table, View};
    use crate::ops::{Metric, NeighbourIndex};
    let Some(device) = automatic() else { return };
    // Long enough that `auto` would send it to the GPU.
    let (rows, columns) = (3000 * rayon::current_num_threads(), 64);
    let cells = (0..rows * columns).map(|cell| (cell as f32).sin()).collect();
    let table = Arc::new(Table::dense(rows, columns, cells));
    let rows = View::whole(table, Encoding::identity(columns).into());
    device.running_gpu().unwrap().device.destroy();
    let near = NeighbourIndex::new(&rows, Metric::Manhattan, 1).search(&device, &rows).unwrap();
    assert!((0..rows.len()).all(|row| near.of(row)[0].distance == 0.0));
    assert!(device.fallback_reason().is_some());
}

#[test]
fn auto_survives_a_driver_that_panics() {
    let Some(device) = automatic() else { return };
    assert_eq!(
        device.offload(1.0, |_| -> Result<Option<()>> { panic!("as `poll` may") }),
        Ok(None)
    );
    assert!(device.fallback_reason().is_some());
}

#[test]
fn a_chosen_gpu_that_is_lost_is_an_error() {
    let Some(device) = for_tests() else { return };
    device.running_gpu().unwrap().device.destroy();
    assert_eq!(device.offload(0.0, double_twice).unwrap_err().kind(), ErrorKind::Gpu);
}

#[test]
fn a_measurement_is_made_once_and_a_damaged_record_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let ask = |answer: u32| {
        let device = for_tests()?;
        device.running_gpu()?.remembered_in(Some(folder.path()), "question", || Ok(answer)).ok()
    };
    let Some(first) = ask(1) else { return };
    assert_eq!((first, ask(2)), (1, Some(1)));
    let record = std::fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap();
    std::fs::write(record.path(), "{").unwrap();
    assert_eq!((ask(3), ask(4)), (Some(3), Some(3)));
}
