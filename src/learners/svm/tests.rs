//! Fits against LIBSVM and against the optimality conditions, recomputed in f64.

use std::process::Command;
use std::sync::Mutex;

use ndarray::{Array2, ArrayView1};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::*;
use crate::base::random::stream;
use crate::data::{Dataset, Scale};
use crate::device::{Choice, for_tests, for_tests_within};

const KERNELS: [Kernel; 4] = [Kernel::Linear, Kernel::Polynomial, Kernel::Rbf, Kernel::Sigmoid];
const GAMMA: f64 = 0.05;

/// Overlapping classes, or a noisy curved target.
struct Case {
    x: Array2<f32>,
    y: Vec<f64>,
    task: Task,
    train: Examples,
}

impl Case {
    fn new(task: Task, rows: usize, columns: usize) -> Self {
        let mut random = stream(1, "svm", rows as u64);
        let mut normal = || random.sample::<f32, _>(StandardNormal);
        let x = Array2::from_shape_simple_fn((rows, columns), || normal() + 0.3);
        let outcome = |row: ArrayView1<'_, f32>| {
            let value = f64::from(row[0] - 0.4 * row[1] * row[1] + 0.5 * normal());
            if task == Task::Regression { value } else { f64::from(value > 0.0) }
        };
        let y = x.rows().into_iter().map(outcome).collect();
        Self::of(x, y, task)
    }

    fn of(x: Array2<f32>, y: Vec<f64>, task: Task) -> Self {
        let Dataset { schema, rows, .. } = match task {
            Task::Regression => Dataset::from_values(x.view(), y.clone()),
            Task::Classification => Dataset::from_classes(x.view(), y.iter().map(f64::to_string)),
        }
        .unwrap();
        let all: Vec<u32> = (0..y.len() as u32).collect();
        let train = Examples::of(&schema, &rows, all).encoded(Scale::None);
        Self { x, y, task, train }
    }

    fn fit(&self, svm: &Svm, device: &Device) -> SvmModel {
        svm.fit(&Context::new(device.clone(), 1), &self.train).unwrap()
    }

    /// The first machine's decision value at each training row.
    fn decisions(&self, model: &SvmModel, device: &Device) -> Vec<f64> {
        let origin = model.0.members[0].1.target_units.0;
        let decisions = model.0.decisions(device, &self.train.x).unwrap();
        decisions.row(0).iter().map(|decision| origin + decision).collect()
    }

    /// The first machine's coefficient for each training row, in the user's units.
    fn coefficients(&self, model: &SvmModel) -> Vec<f64> {
        let (svm, learned) = &model.0.members[0];
        let gain = if svm.kernel == Kernel::Linear { model.0.placement.gain.powi(2) } else { 1.0 };
        let mut coefficients = vec![0.0; self.y.len()];
        for term in &learned.machines[0].terms {
            let row = model.0.support.rows[term.point as usize];
            coefficients[row as usize] = term.coefficient * gain;
        }
        coefficients
    }

    fn kernel(&self, svm: &Svm, a: usize, b: usize) -> f64 {
        let pairs = (self.x.row(a).into_iter().zip(self.x.row(b)))
            .map(|(&a, &b)| (f64::from(a), f64::from(b)));
        let (gamma, product) = (svm.gamma.unwrap_or(1.0), pairs.clone().map(|(a, b)| a * b).sum());
        match svm.kernel {
            Kernel::Linear => product,
            Kernel::Rbf => (-gamma * pairs.map(|(a, b)| (a - b).powi(2)).sum::<f64>()).exp(),
            Kernel::Polynomial => (gamma * product + svm.coef0).powi(svm.degree as i32),
            Kernel::Sigmoid => (gamma * product + svm.coef0).tanh(),
        }
    }

    /// The kernel expansion at each training row.
    fn expansion(&self, svm: &Svm, coefficients: &[f64]) -> Vec<f64> {
        let terms = || coefficients.iter().enumerate().filter(|term| *term.1 != 0.0);
        let at = |row| terms().map(|(other, size)| size * self.kernel(svm, row, other)).sum();
        (0..self.y.len()).into_par_iter().map(at).collect()
    }

    /// The dual objective, as LIBSVM states it.
    fn objective(&self, svm: &Svm, coefficients: &[f64]) -> f64 {
        let with = |other: &[f64]| coefficients.iter().zip(other).map(|(a, b)| a * b).sum::<f64>();
        let quadratic = with(&self.expansion(svm, coefficients)) / 2.0;
        let size: f64 = coefficients.iter().map(|coefficient| coefficient.abs()).sum();
        match (self.task, svm.nu) {
            (Task::Classification, None) => quadratic - size,
            (Task::Classification, Some(nu)) => {
                quadratic * (nu * self.y.len() as f64 / size).powi(2)
            }
            (Task::Regression, None) => quadratic - with(&self.y) + svm.epsilon * size,
            (Task::Regression, Some(_)) => quadratic - with(&self.y),
        }
    }

    /// Holds a C-SVC or epsilon-SVR fit to the conditions that define its optimum.
    #[track_caller]
    fn assert_optimal(&self, svm: &Svm, device: &Device) {
        let model = self.fit(svm, device);
        assert_eq!(model.unconverged(), None, "{svm:?}");
        let (coefficients, decisions) = (self.coefficients(&model), self.decisions(&model, device));
        assert!(coefficients.iter().sum::<f64>().abs() < 1e-7 * svm.c, "{svm:?}");
        let expansion = self.expansion(svm, &coefficients);
        let slack = 2.0 * svm.tol;
        for (row, (&coefficient, &decision)) in coefficients.iter().zip(&decisions).enumerate() {
            let drift = (decision - expansion[row]) - (decisions[0] - expansion[0]);
            assert!(drift.abs() < slack, "{svm:?}: row {row} drifts by {drift}");
            let loss = match self.task {
                Task::Classification => 1.0 - (1.0 - 2.0 * self.y[row]) * decision,
                Task::Regression => (self.y[row] - decision).abs() - svm.epsilon,
            };
            let bound = svm.c * self.train.weights.as_ref().map_or(1.0, |weights| weights[row]);
            let share = coefficient.abs() / bound;
            assert!(
                share <= 1.0 + 1e-9
                    && (loss < slack || share > 1.0 - 1e-9)
                    && (loss > -slack || share == 0.0),
                "{svm:?}: row {row} has loss {loss} at {share} of its bound"
            );
        }
    }

    /// LIBSVM's objective, and its answer for each training row.
    fn by_libsvm(&self, svm: &Svm) -> (f64, Vec<f64>) {
        let folder = tempfile::tempdir().unwrap();
        let line = |(row, y): (ArrayView1<'_, f32>, &f64)| {
            let cells = row.iter().zip(1..).map(|(cell, column)| format!(" {column}:{cell}"));
            format!("{y}{}\n", cells.collect::<String>())
        };
        let rows: String = self.x.rows().into_iter().zip(&self.y).map(line).collect();
        std::fs::write(folder.path().join("rows"), rows).unwrap();
        let run = |program: &str, arguments: &str| {
            let mut command = Command::new(program);
            let output = command.current_dir(folder.path()).args(arguments.split(' ')).output();
            String::from_utf8(output.expect("LIBSVM is installed").stdout).unwrap()
        };
        let formulation = 3 * u8::from(self.task == Task::Regression) + u8::from(svm.nu.is_some());
        let kernel = KERNELS.iter().position(|&kernel| kernel == svm.kernel).unwrap();
        let (Svm { c, coef0, epsilon, .. }, nu) = (svm, svm.nu.unwrap_or(0.5));
        let log = run(
            "svm-train",
            &format!(
                "-s {formulation} -t {kernel} -g {GAMMA} -r {coef0} -c {c} -n {nu} -p {epsilon} \
                 -e 0.00001 rows model"
            ),
        );
        let logged = |name: &str| -> Option<f64> {
            log.split_once(name)?.1.split([',', '\n']).next()?.parse().ok()
        };
        run("svm-predict", "rows model answers");
        let answers = std::fs::read_to_string(folder.path().join("answers")).unwrap();
        // Under nu-SVC it logs the objective after scaling the variables by what it calls C.
        let objective = logged("obj = ").unwrap() / logged("C = ").unwrap_or(1.0).powi(2);
        (objective, answers.lines().map(|answer| answer.parse().unwrap()).collect())
    }
}

fn with_kernel(kernel: Kernel) -> Svm {
    // These offsets keep the sigmoid's problem close to convex, so that it has one optimum.
    let coef0 = if kernel == Kernel::Sigmoid { -1.0 } else { 1.0 };
    Svm { kernel, gamma: Some(GAMMA), coef0, ..Svm::default() }
}

fn tasks_and_kernels() -> impl Iterator<Item = (Task, Svm)> {
    Svm::TASKS.iter().flat_map(|&task| KERNELS.map(|kernel| (task, with_kernel(kernel))))
}

fn devices() -> Vec<Device> {
    [Some(Device::cpu()), for_tests()].into_iter().flatten().collect()
}

#[test]
#[ignore = "needs svm-train and svm-predict from LIBSVM"]
fn every_formulation_and_kernel_agrees_with_libsvm() {
    let devices = devices();
    for ((task, svm), nu) in
        tasks_and_kernels().flat_map(|it| [(it.clone(), None), (it, Some(0.6))])
    {
        let (case, svm) = (Case::new(task, 700, 6), Svm { nu, ..svm });
        let (expected, answers) = case.by_libsvm(&svm);
        for device in &devices {
            let model = case.fit(&svm, device);
            let objective = case.objective(&svm, &case.coefficients(&model));
            assert!((objective / expected - 1.0).abs() < 1e-3, "{svm:?}: {objective}, {expected}");
            for (decision, &answer) in case.decisions(&model, device).into_iter().zip(&answers) {
                let agrees = match task {
                    Task::Regression => (decision - answer).abs() < 0.02,
                    _ => decision.abs() < 0.02 || (decision > 0.0) == (answer == 0.0),
                };
                assert!(agrees, "{task} {svm:?}: {decision} against {answer}");
            }
        }
    }
}

#[test]
fn weighted_fits_are_optimal_on_both_devices() {
    let devices = devices();
    for (task, svm) in tasks_and_kernels() {
        let mut case = Case::new(task, 500, 5);
        case.train.weights = Some((0..500).map(|row| 0.25 + f64::from(row % 5)).collect());
        devices.iter().for_each(|device| case.assert_optimal(&svm, device));
    }
}

#[test]
fn fits_are_optimal_either_side_of_each_panel_and_block() {
    let devices = devices();
    for (rows, columns) in [(31, 2), (33, 17), (127, 16), (129, 33), (257, 3), (1025, 15)] {
        let case = Case::new(Task::Regression, rows, columns);
        devices.iter().for_each(|device| case.assert_optimal(&with_kernel(Kernel::Rbf), device));
    }
}

#[test]
fn few_rows_of_many_columns_are_optimal() {
    for (task, svm) in tasks_and_kernels() {
        let svm = Svm { gamma: svm.gamma.map(|_| 0.002), ..svm };
        devices().iter().for_each(|device| Case::new(task, 70, 500).assert_optimal(&svm, device));
    }
}

#[test]
fn a_cache_of_a_few_lines_gives_the_same_fit() {
    let (case, svm) = (Case::new(Task::Classification, 1200, 5), with_kernel(Kernel::Rbf));
    let tight = Device::open(Choice::Cpu, Some(200_000)).unwrap();
    let [ample, tight] = [Device::cpu(), tight].map(|it| case.decisions(&case.fit(&svm, &it), &it));
    assert_eq!(ample, tight);
    for_tests_within(1 << 20).inspect(|device| case.assert_optimal(&svm, device));
}

#[test]
fn a_sharp_kernel_on_far_rows_is_optimal() {
    let Case { x, y, task, .. } = Case::new(Task::Classification, 300, 2);
    let far = Array2::from_shape_fn(x.dim(), |at| x[at] + 3000.0 * (at.0 % 2) as f32);
    let (case, svm) = (Case::of(far, y, task), Svm { gamma: Some(2.0), ..Svm::default() });
    devices().iter().for_each(|device| case.assert_optimal(&svm, device));
}

#[test]
fn sparse_fits_are_optimal() {
    for (task, svm) in tasks_and_kernels() {
        let Case { mut x, y, .. } = Case::new(task, 400, 120);
        x.indexed_iter_mut()
            .filter(|((row, column), _)| *column > 0 && (row + column) % 40 != 0)
            .for_each(|(_, cell)| *cell = 0.0);
        let mut case = Case::of(x, y, task);
        case.train.x = case.train.x.copied(true);
        assert!(Training::new(&case.train, true).points.table.is_sparse());
        case.assert_optimal(&svm, &Device::cpu());
    }
}

#[test]
fn hard_linear_fits_are_optimal() {
    for &task in Svm::TASKS {
        let Case { x, y, .. } = Case::new(task, 3000, 6);
        let uneven = x * ndarray::array![1.0, 30.0, 0.01, 200.0, 1.0, 1.0];
        let svm = Svm { c: 10.0, ..with_kernel(Kernel::Linear) };
        let case = Case::of(uneven, y, task);
        let model = case.fit(&svm, &Device::cpu());
        assert_eq!(model.unconverged(), None);
        // No dual objective is below minus the primal one, so a small gap proves both optimal.
        let decisions = case.decisions(&model, &Device::cpu());
        let loss = |(decision, y): (&f64, &f64)| match task {
            Task::Classification => (1.0 - (1.0 - 2.0 * y) * decision).max(0.0),
            Task::Regression => ((y - decision).abs() - svm.epsilon).max(0.0),
        };
        let primal = svm.c * decisions.iter().zip(&case.y).map(loss).sum::<f64>();
        let dual = case.objective(&svm, &case.coefficients(&model));
        assert!((primal + dual).abs() < 1e-3 * primal, "{task}: {primal} and {dual}");
    }
}

#[test]
fn huge_unscaled_columns_reach_the_optimum() {
    let x = ndarray::array![[1e5], [2e5], [3e5], [4e5]];
    let case = Case::of(x, vec![0.0, 1.0, 0.0, 1.0], Task::Classification);
    let model = case.fit(&with_kernel(Kernel::Linear), &Device::cpu());
    assert_eq!(model.unconverged(), None);
    for (decision, expected) in case.decisions(&model, &Device::cpu()).iter().zip([3, 1, -1, -3]) {
        assert!((decision - f64::from(expected) / 3.0).abs() < 0.002, "{decision}");
    }
}

#[test]
fn a_fit_lost_in_rounding_says_so() {
    let Case { x, y, task, .. } = Case::new(Task::Classification, 60, 2);
    let svm = Svm { gamma: Some(1.0), ..with_kernel(Kernel::Polynomial) };
    let model = Case::of(x + 500.0, y, task).fit(&svm, &Device::cpu());
    assert!(model.unconverged().unwrap().contains("scale the columns"));
}

#[test]
fn probabilities_agree_with_the_class_of_a_lone_row() {
    let x = Array2::from_shape_fn((10, 1), |(row, _)| if row == 0 { -9.0 } else { row as f32 });
    let case = Case::of(x, (0..10).map(|row| f64::from(row > 0)).collect(), Task::Classification);
    for device in devices() {
        let (model, ends) = (case.fit(&Svm::default(), &device), case.train.x.select([0, 9]));
        let Ok(Prediction::Classes { labels, probabilities: Some(shares) }) =
            model.predict(&device, &ends, Outputs::with_probabilities(true))
        else {
            panic!("classes have probabilities");
        };
        assert_eq!(labels, [0, 1]);
        assert!(shares[(0, 0)] > 0.5 && shares[(1, 1)] > 0.5, "{shares}");
    }
}

#[test]
fn probabilities_are_calibrated_on_new_rows() {
    let mut case = Case::new(Task::Classification, 4000, 4);
    let test = case.train.x.select(1500..4000);
    case.train.x = case.train.x.select(0..1500);
    case.train.y = case.train.y.select(&case.train.x.rows);
    let model = case.fit(&Svm::default(), &Device::cpu());
    let Ok(Prediction::Classes { probabilities: Some(shares), .. }) =
        model.predict(&Device::cpu(), &test, Outputs::with_probabilities(true))
    else {
        panic!("classes have probabilities");
    };
    let mut bins = [(0.0, 0.0); 4];
    for (share, y) in shares.column(1).iter().zip(&case.y[1500..]) {
        let bin = &mut bins[(share * 3.999) as usize];
        *bin = (bin.0 + share - y, bin.1 + 1.0);
    }
    assert!(bins.iter().all(|(error, count)| (error / count).abs() < 0.08), "{bins:?}");
}

#[test]
fn an_infeasible_nu_names_the_most_that_it_can_be() {
    let x = Array2::from_shape_fn((10, 1), |(row, _)| row as f32);
    let case = Case::of(x, (0..10).map(|row| f64::from(row > 1)).collect(), Task::Classification);
    let svm = Svm { nu: Some(0.5), ..Svm::default() };
    let error = svm.fit(&Context::new(Device::cpu(), 1), &case.train).unwrap_err();
    assert!(error.to_string().contains("0.400 at most"), "{error}");
}

#[test]
fn a_grid_agrees_with_separate_fits_and_shares_its_reads() {
    let case = Case::new(Task::Regression, 400, 4);
    let grid: Vec<Svm> = [0.1, 0.3, 1.0]
        .into_iter()
        .flat_map(|gamma| [3.0, 0.3].map(|c| Svm { c, gamma: Some(gamma), ..Svm::default() }))
        .collect();
    for device in devices() {
        let (context, test) = (Context::new(device.clone(), 1), case.train.x.clone());
        let fold = Fold { context, train: case.train.clone(), test };
        let swept = Mutex::new(Vec::new());
        Svm::sweep(&Vec::from_iter(&grid), &[fold], Outputs::default(), &|_, member, result| {
            swept.lock().unwrap().push((member, result.unwrap().prediction));
        });
        let shared = device.counters();
        for (member, prediction) in swept.into_inner().unwrap() {
            let Prediction::Values(values) = prediction else { panic!("the target is a number") };
            let alone = case.decisions(&case.fit(&grid[member], &device), &device);
            assert!(values.iter().zip(alone).all(|(a, b)| (a - b).abs() < 0.01));
        }
        assert!(2 * shared.readbacks <= device.counters().readbacks - shared.readbacks);
    }
}
