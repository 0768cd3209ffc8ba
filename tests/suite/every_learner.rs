//! The tests that being registered puts a learner under.

use std::sync::{Arc, Mutex};

use bakeoff::base::random::stream;
use bakeoff::base::{Prediction, SparseRows, Table, Target, Task, View};
use bakeoff::data::{self, Dataset, Generate, Source};
use bakeoff::device::Device;
use bakeoff::learners::{AnyLearner, Context, Examples, Fold, Outputs};
use bakeoff::metrics::{Metric, Truth};
use bakeoff::pipeline::registry::{self, Entry, LEARNERS};
use bakeoff::pipeline::{Recipe, TrainedModel};
use rand::RngExt;
use rand::seq::SliceRandom;
use serde_json::Value;

use crate::support::Sandbox;

const FULL: Outputs = Outputs::with_probabilities(true);

fn outputs(task: Task) -> Outputs {
    Outputs::with_probabilities(task == Task::Classification)
}

/// Runs `test` on each learner and each of its tasks.
fn each_learner(test: impl Fn(&Entry, Task)) {
    for entry in LEARNERS {
        for &task in entry.tasks {
            println!("{} for {task}", entry.name);
            test(entry, task);
        }
    }
}

fn default(entry: &Entry) -> Recipe {
    Recipe::new(entry.name, toml::Table::new()).unwrap()
}

/// The defaults, and then each word that a setting takes and a half of each whole number. A learner
/// with epochs or trials gets few, because a software GPU takes seconds over a whole fit.
fn variants(entry: &Entry) -> Vec<Recipe> {
    fn words(schema: &Value) -> Vec<toml::Value> {
        let options = ["oneOf", "anyOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
        schema["const"]
            .as_str()
            .map(Into::into)
            .into_iter()
            .chain(options.flat_map(words))
            .collect()
    }
    let mut brief = toml::toml! { epochs = 1 trials = 1000 };
    brief.retain(|key, _| registry::properties(&entry.schema()).any(|it| it.0 == key));
    let mut recipes = vec![Recipe::new(entry.name, brief.clone()).unwrap()];
    for (key, schema) in registry::properties(&entry.schema()) {
        let half = schema["default"].as_i64().map(|number| (number / 2).into());
        // A setting with no default has no word but "none", which has a test of its own.
        let words = if schema["default"].is_null() { Vec::new() } else { words(schema) };
        for value in words.into_iter().chain(half) {
            // Counts cannot be negative, as generated numbers are.
            let needs_counts = value.as_str() == Some("multinomial");
            let mut settings = brief.clone();
            settings.insert(key.into(), value);
            settings.extend(needs_counts.then(|| ("scale".into(), "minmax".into())));
            recipes.extend(Recipe::new(entry.name, settings));
        }
    }
    recipes
}

/// Those of the [`variants`] that fit `task`.
fn variants_for(entry: &Entry, task: Task) -> Vec<Recipe> {
    let suits =
        |it: &Recipe| it.learner.tasks().contains(&task) && it.learner.idle_setting().is_none();
    variants(entry).into_iter().filter(suits).collect()
}

fn generated(task: Task, rows: usize) -> Dataset {
    let classes = (task == Task::Classification).then_some(3);
    let generate = Some(Generate { rows, columns: Some(8), classes, ..Generate::default() });
    data::load(&Source { generate, ..Source::default() }, None, 1).unwrap()
}

fn from_csv(text: &str, task: Task) -> Dataset {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", text);
    data::load(&Source { task: Some(task), ..Source::file(sandbox.path("d.csv")) }, None, 1)
        .unwrap()
}

/// 240 rows with holes, a constant column, an empty one, and a level that only the last row has.
/// The target follows `colour` and `size`.
fn messy(task: Task) -> Dataset {
    let mut random = stream(1, "messy", 0);
    let mut text = String::from("colour,size,noise,constant,late,y\n");
    for row in 0..240 {
        let (colour, size) = (random.random_range(0..3), random.random_range(0.0..1.0));
        let y = colour + usize::from(size > 0.5);
        let colour = if row == 239 { "unseen" } else { ["red", "green", "blue"][colour] };
        let mut holed = |cell: String| if random.random_bool(0.05) { String::new() } else { cell };
        let (colour, size) = (holed(colour.into()), holed(format!("{size:.3}")));
        let late = if row < 200 { String::new() } else { (row % 7).to_string() };
        text += &format!("{colour},{size},{},0.1,{late},{y}\n", random.random_range(0..9));
    }
    from_csv(&text, task)
}

/// The same cells, stored sparsely.
pub fn sparse(mut data: Dataset) -> Dataset {
    let mut rows = SparseRows::default();
    (0..data.rows.x.rows()).for_each(|row| rows.push_row(data.rows.x.row(row).entries()));
    data.rows.x = Arc::new(Table::sparse(data.rows.x.columns(), rows));
    data
}

fn weighted(mut data: Dataset) -> Dataset {
    data.rows.weights = Some((0..data.rows.y.rows()).map(|row| (row % 4) as f64 / 2.0).collect());
    data
}

fn all_kinds(task: Task) -> [Dataset; 4] {
    [generated(task, 240), messy(task), sparse(messy(task)), weighted(messy(task))]
}

fn context(device: &Device) -> Context {
    Context::new(device.clone(), 7)
}

/// Trains on the rows before `cut`, and tests the rest.
fn fold_at(recipe: &Recipe, data: &Dataset, cut: usize, device: &Device) -> Fold {
    let rows = (0..cut as u32).collect();
    let train =
        recipe.prepared(&context(device), &Examples::of(&data.schema, &data.rows, rows)).unwrap();
    let test = View { rows: (cut as u32..data.rows.y.rows() as u32).collect(), ..train.x.clone() };
    Fold { context: context(device), train, test }
}

fn fold(recipe: &Recipe, data: &Dataset) -> Fold {
    fold_at(recipe, data, data.rows.y.rows() * 3 / 4, &Device::cpu())
}

fn predict(recipe: &Recipe, fold: &Fold) -> Prediction {
    let model = recipe.learner.fit(&fold.context, &fold.train).unwrap();
    let outputs = outputs(fold.train.y.task());
    let prediction = model.predict(&fold.context.device, &fold.test, outputs).unwrap();
    assert_eq!((prediction.rows(), prediction.check_finite()), (fold.test.len(), Ok(())));
    prediction
}

/// How much better than chance the test rows are predicted: 0 is a guess and 1 is perfect.
fn skill(recipe: &Recipe, data: &Dataset) -> f64 {
    let fold = fold(recipe, data);
    let truth = Truth::new(data.rows.y.select(&fold.test.rows), None, &data.schema.outcome);
    let metric = if truth.y.task() == Task::Regression { Metric::R2 } else { Metric::Kappa };
    truth.score(&[metric], &predict(recipe, &fold), 0..fold.test.len())[0].unwrap()
}

/// Each row's answer: its class and probabilities, or its value.
fn answers(prediction: &Prediction) -> Vec<Vec<f64>> {
    match prediction {
        Prediction::Values(values) => values.iter().map(|&value| vec![value]).collect(),
        Prediction::Classes { labels, probabilities } => (labels.iter())
            .zip(probabilities.as_ref().unwrap().rows())
            .map(|(&label, shares)| [vec![label.into()], shares.to_vec()].concat())
            .collect(),
    }
}

#[track_caller]
fn assert_close(a: &Prediction, b: &Prediction) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-4 * (1.0 + a.abs());
    for (a, b) in answers(a).iter().zip(&answers(b)) {
        assert!(a.iter().zip(b).all(is_close), "{a:?} is not {b:?}");
    }
}

/// Holds two fits to the learner's `solver_tolerance`, or to `otherwise` if it has none.
#[track_caller]
fn assert_agree(
    recipe: &Recipe,
    a: &Prediction,
    b: &Prediction,
    otherwise: fn(&Prediction, &Prediction),
) {
    let tolerance = recipe.learner.solver_tolerance();
    if tolerance == 0.0 {
        return otherwise(a, b);
    }
    // A class may flip where two are all but equally likely, so only the probabilities are held.
    let (first, spread) = match a {
        Prediction::Classes { .. } => (1, 1.0),
        Prediction::Values(values) => (0, ndarray::aview1(values).std(0.0).max(1.0)),
    };
    for (a, b) in answers(a).iter().zip(&answers(b)) {
        let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * spread;
        assert!(
            a.iter().zip(b).skip(first).all(is_close),
            "{:?}: {a:?} is not {b:?}",
            recipe.learner
        );
    }
}

#[test]
fn settings_are_documented_and_survive_a_round_trip() {
    for entry in LEARNERS {
        for (key, schema) in registry::properties(&entry.schema()) {
            assert!(schema["description"].is_string(), "`{key}` of {} has no help", entry.name);
        }
        assert_eq!(default(entry).learner.idle_setting(), None);
        for recipe in variants(entry) {
            let again = Recipe::new(entry.name, recipe.settings()).unwrap();
            assert_eq!(again.settings(), recipe.settings());
        }
    }
}

#[test]
fn none_unsets_an_optional_setting_unless_it_reads_as_off_or_as_no_limit() {
    for entry in LEARNERS {
        for (key, schema) in registry::properties(&entry.schema()) {
            if !schema["default"].is_null() && key != "patience" {
                continue;
            }
            let given =
                Recipe::new(entry.name, [(key.into(), "none".into())].into_iter().collect());
            let mut expected = default(entry).settings();
            match key {
                "epochs" | "patience" | "trials" => {
                    assert!(given.unwrap_err().message.contains("write a large number"));
                    continue;
                }
                "early_stopping" => expected.insert(key.into(), false.into()),
                "penalty" | "mu" | "dont_care" => expected.insert(key.into(), 0.0.into()),
                _ => None,
            };
            assert_eq!(given.unwrap().settings(), expected, "`{key}` of {}", entry.name);
            assert_eq!(schema["anyOf"][1]["const"], "none", "`{key}` of {}", entry.name);
        }
    }
}

#[test]
fn a_fit_repeats_exactly_at_any_thread_count() {
    each_learner(|entry, task| {
        for data in [generated(task, 3000), messy(task)] {
            let [one, seven] = [1, 7].map(|threads| {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
                let recipe = default(entry);
                pool.install(|| predict(&recipe, &fold(&recipe, &data)))
            });
            assert_eq!(one, seven);
        }
    });
}

#[test]
fn a_sweep_equals_separate_fits() {
    each_learner(|entry, task| {
        let mut recipes = variants_for(entry, task);
        recipes.sort_by_key(|recipe| recipe.learner.share_key());
        let shares = |a: &Recipe, b: &Recipe| {
            a.learner.share_key().is_some() && a.learner.share_key() == b.learner.share_key()
        };
        for (group, data) in
            recipes.chunk_by(shares).flat_map(|it| all_kinds(task).map(|data| (it, data)))
        {
            let folds = [120, 180].map(|cut| fold_at(&group[0], &data, cut, &Device::cpu()));
            let learners: Vec<&dyn AnyLearner> = group.iter().map(|it| &*it.learner).collect();
            let swept = Mutex::new(Vec::new());
            learners[0].sweep(&learners, &folds, outputs(task), &|fold, member, result| {
                swept.lock().unwrap().push((fold, member, result.unwrap().prediction));
            });
            let mut swept = swept.into_inner().unwrap();
            swept.sort_by_key(|&(fold, member, _)| (fold, member));
            let pairs = (0..folds.len())
                .flat_map(|fold| (0..group.len()).map(move |member| (fold, member)));
            let separate: Vec<_> =
                pairs.map(|(f, m)| (f, m, predict(&group[m], &folds[f]))).collect();
            assert_eq!(swept.len(), separate.len());
            for (swept, separate) in swept.iter().zip(&separate) {
                assert_eq!((swept.0, swept.1), (separate.0, separate.1));
                assert_agree(&group[swept.1], &swept.2, &separate.2, |a, b| assert_eq!(a, b));
            }
        }
    });
}

#[test]
fn an_answer_depends_on_no_other_row_and_no_earlier_call() {
    each_learner(|entry, task| {
        for data in all_kinds(task) {
            let recipe = default(entry);
            let Fold { context, train, test } = fold(&recipe, &data);
            let model = recipe.learner.fit(&context, &train).unwrap();
            let ask =
                |x: &View| answers(&model.predict(&context.device, x, outputs(task)).unwrap());
            let together = ask(&test);
            for row in (0..test.len()).rev() {
                assert_eq!(ask(&test.select([row]))[0], together[row]);
            }
            assert_eq!(ask(&test.select([])).len(), 0);
            assert_eq!(ask(&test), together);
        }
    });
}

#[test]
fn the_class_is_the_likeliest_whatever_is_asked_for() {
    for entry in LEARNERS.iter().filter(|entry| entry.tasks.contains(&Task::Classification)) {
        let task = Task::Classification;
        let kinds = all_kinds(task);
        for (recipe, data) in
            variants_for(entry, task).iter().flat_map(|it| kinds.iter().map(move |data| (it, data)))
        {
            let Fold { context, train, test } = fold(recipe, data);
            let model = recipe.learner.fit(&context, &train).unwrap();
            let full = answers(&model.predict(&context.device, &test, FULL).unwrap());
            let labels = full.iter().map(|answer| answer[0] as u32).collect();
            let plain = model.predict(&context.device, &test, Outputs::default()).unwrap();
            assert_eq!(plain, Prediction::Classes { labels, probabilities: None });
            for answer in &full {
                let (best, shares) = (answer[1 + answer[0] as usize], &answer[1..]);
                assert!(shares.iter().all(|share| (0.0..=best).contains(share)), "{answer:?}");
                assert!((shares.iter().sum::<f64>() - 1.0).abs() < 1e-6, "{answer:?}");
            }
        }
    }
}

#[test]
fn it_beats_the_baseline_on_every_kind_of_data() {
    each_learner(|entry, task| {
        for data in all_kinds(task).into_iter().skip(1).chain([generated(task, 2000)]) {
            let skill = skill(&default(entry), &data);
            assert!(skill > 0.25, "{skill}");
        }
    });
}

#[test]
fn shuffled_labels_score_at_chance() {
    each_learner(|entry, task| {
        let mut data = generated(task, 2000);
        let mut order: Vec<u32> = (0..2000).collect();
        order.shuffle(&mut stream(1, "shuffle", 0));
        data.rows.y = data.rows.y.select(&order);
        let skill = skill(&default(entry), &data);
        assert!(skill < 0.1, "{skill}");
    });
}

#[test]
fn sparse_rows_give_the_answers_of_dense_ones() {
    each_learner(|entry, task| {
        let recipe = Recipe::new(entry.name, toml::toml! { scale = "none" }).unwrap();
        let [dense, sparse] = [generated(task, 240), sparse(generated(task, 240))]
            .map(|data| predict(&recipe, &fold(&recipe, &data)));
        assert_agree(&recipe, &dense, &sparse, assert_close);
    });
}

#[test]
fn weights_matter_and_a_row_of_no_weight_does_not() {
    each_learner(|entry, task| {
        let (recipe, mut data) = (default(entry), weighted(generated(task, 240)));
        let expected = predict(&recipe, &fold(&recipe, &data));
        let relabelled: Vec<u32> = (0..240).map(|row| if row % 4 == 0 { 1 } else { row }).collect();
        data.rows.y = data.rows.y.select(&relabelled);
        assert_eq!(predict(&recipe, &fold(&recipe, &data)), expected);

        data.rows.weights = Some((0..240).map(|row| f64::from(row % 4 != 0)).collect());
        assert_ne!(predict(&recipe, &fold(&recipe, &data)), expected);
    });
}

#[test]
fn tiny_data_gives_answers_or_an_error() {
    each_learner(|entry, task| {
        let data = from_csv("x,y\n7,0\n7,0\n7,1\n7,1\n7,1\n7,1\n7,0\n3,2\n", task);
        for recipe in variants_for(entry, task) {
            for cut in 1..7 {
                let fold = fold_at(&recipe, &data, cut, &Device::cpu());
                if recipe.learner.fit(&fold.context, &fold.train).is_ok() {
                    // The last class is absent from these rows, but still has its column.
                    let width = if task == Task::Classification { 4 } else { 1 };
                    assert_eq!(answers(&predict(&recipe, &fold))[0].len(), width);
                }
            }
        }
        let recipe = default(entry);
        let fold = fold_at(&recipe, &data, 7, &Device::cpu());
        assert!(matches!(fold.train.y, Target::Values(_) | Target::Classes { count: 3, .. }));
        predict(&recipe, &fold);
    });
}

#[test]
fn a_saved_model_gives_the_same_answers_and_bytes() {
    each_learner(|entry, task| {
        let kinds = all_kinds(task);
        for (recipe, data) in
            variants_for(entry, task).iter().flat_map(|it| kinds.iter().map(move |data| (it, data)))
        {
            let fit = || TrainedModel::fit(recipe, data, &context(&Device::cpu())).unwrap();
            let (model, bytes) = (fit(), fit().to_bytes().unwrap());
            let loaded = TrainedModel::from_bytes(&bytes).unwrap().on(&Device::cpu());
            assert!(model.to_bytes().unwrap() == bytes && loaded.to_bytes().unwrap() == bytes);
            let ask =
                |model: &TrainedModel| model.predict_table(data.rows.x.clone(), outputs(task));
            assert_eq!(ask(&loaded).unwrap(), ask(&model).unwrap());
            assert_eq!(loaded.unconverged(), model.unconverged());
        }
    });
}

#[test]
fn the_gpu_agrees_with_the_cpu() {
    let Some(gpu) = bakeoff::device::for_tests() else { return };
    each_learner(|entry, task| {
        let kinds = all_kinds(task);
        for (recipe, data) in
            variants_for(entry, task).iter().flat_map(|it| kinds.iter().map(move |data| (it, data)))
        {
            let [on_cpu, on_gpu] = [&Device::cpu(), &gpu]
                .map(|device| predict(recipe, &fold_at(recipe, data, 180, device)));
            assert_agree(recipe, &on_cpu, &on_gpu, assert_close);
        }
    });
}
