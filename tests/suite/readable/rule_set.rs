use super::{drawn, lines};
use crate::fitted::{accuracy, answers, classes, csv, fit};
use crate::support::Sandbox;
use crate::uci;

#[test]
fn a_conjunction_becomes_one_rule_and_a_default() {
    let line = |row: usize| {
        let (pain, age) = (["no", "yes"][row % 2], row / 2 % 100);
        let is_ill = pain == "yes" && (30..60).contains(&age);
        format!("{pain},{age},{}", if is_ill { "hospital" } else { "home" })
    };
    let model = fit("rule_set", "", &classes(&csv("pain,age,go", 2000, line)));
    let expected = [
        "IF pain = yes AND age in (29.5, 59.5] THEN go = hospital (300 covered, 0 wrongly)",
        "ELSE go = home (1700 covered, 0 wrongly)",
    ];
    assert_eq!(lines(&model), expected);
}

#[test]
fn noise_is_pruned_away() {
    let class = |x: [f64; 4]| match x {
        [a, ..] if a >= 0.8 => "rare",
        [_, b, c, _] if b < 0.5 && c >= 0.3 => "middling",
        _ => "common",
    };
    let noisy = drawn(1, 3000, |x, noise| (if noise > 0.85 { "rare" } else { class(x) }).into());
    let model = fit("rule_set", "", &classes(&noisy));
    assert!(lines(&model).len() <= 6, "{:#?}", lines(&model));
    assert!(accuracy(&model, &classes(&drawn(2, 1000, |x, _| class(x).into()))) > 0.97);

    let coin = classes(&drawn(1, 1000, |_, noise| (noise > 0.4).to_string()));
    assert_eq!(lines(&fit("rule_set", "", &coin)).len(), 1);
}

#[test]
fn a_missing_cell_meets_no_comparison() {
    let line = |x: usize| if x < 99 { format!("{x},{}", x > 70) } else { ",false".into() };
    let data = classes(&csv("x,y", 100, line));
    assert_eq!(answers(&fit("rule_set", "", &data), &data)[98..], [1.0, 0.0]);
}

#[test]
fn that_a_cell_is_missing_can_be_a_condition() {
    let line = |x: usize| if x.is_multiple_of(4) { ",gone".into() } else { format!("{x},here") };
    let (sandbox, model) = (Sandbox::new(), fit("rule_set", "", &classes(&csv("x,y", 100, line))));
    model.save(sandbox.path("m")).unwrap();
    let shown = sandbox.bakeoff(&["show", "m", "--format", "rules"]).succeeded().stdout;
    assert!(shown.contains("IF x is missing THEN y = gone (25 covered, 0 wrongly)"), "{shown}");
}

#[test]
fn heavy_rows_give_no_more_rules() {
    let mut data = classes(&drawn(1, 1000, |x, noise| (x[0] + noise > 0.9).to_string()));
    let plain = lines(&fit("rule_set", "", &data)).len();
    data.rows.weights = Some(vec![1024.0; 1000].into());
    assert_eq!(lines(&fit("rule_set", "", &data)).len(), plain);
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn it_keeps_up_with_jrip() {
    assert!(uci::mean_accuracy("learner = 'rule_set'") >= 74.93 - 1.5);
}
