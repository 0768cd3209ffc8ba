//! Model tables inside others, and the dotted keys that reach into them.

use bakeoff::pipeline::keys::with_dots_expanded;
use serde_json::Value;

use super::*;

fn run(model: &str) -> (Sandbox, crate::support::Ended) {
    let sandbox = Sandbox::new();
    sandbox.write(
        "d.csv",
        csv("u,v,y", 80, |row| format!("{},{},{}", row % 2, row / 2 % 2, (row + row / 2) % 2)),
    );
    sandbox.write(
        "e.toml",
        format!("[[data]]\npath = 'd.csv'\n[[model]]\nlearner = 'adaboost'\n{model}\n"),
    );
    let ended = sandbox.bakeoff(&["run", "e.toml", "--out", "out"]);
    (sandbox, ended)
}

#[test]
fn a_dotted_key_reaches_inside_with_or_without_quotes() {
    let results = |sandbox: &Sandbox, folder: &str| -> Vec<Value> {
        let summary: Value =
            serde_json::from_str(&sandbox.read(&format!("{folder}/summary.json"))).unwrap();
        let of = |it: &Value| {
            serde_json::json!([it["settings"]["base"], it["metrics"]["accuracy"]["mean"]])
        };
        summary["results"].as_array().unwrap().iter().map(of).collect()
    };
    for key in ["base.max_depth", "'base.max_depth'"] {
        let (sandbox, ended) =
            run(&format!("rounds = 1\nbase.criterion = 'entropy'\ngrid = {{ {key} = [1, 2] }}"));
        ended.succeeded();
        let found = results(&sandbox, "out");
        assert_eq!(
            (&found[1][0]["max_depth"], &found[1][0]["criterion"]),
            (&2.into(), &"entropy".into())
        );
        // Only a tree of two levels finds an exclusive or.
        assert!(found[0][1].as_f64().unwrap() < 0.6 && found[1][1] == 1.0);
        sandbox.bakeoff(&["run", "out/resolved.toml", "--out", "again"]).succeeded();
        assert_eq!(results(&sandbox, "again"), found);
    }
}

#[test]
fn a_fault_inside_points_at_its_line() {
    let cases = [
        (
            "[model.base]\nlearner = 'tree'\nmax_dept = 2",
            ["`base`: unknown key `max_dept`; did you mean `max_depth`?", "e.toml:7"],
        ),
        ("rounds = 2\nbase = 'tre'", ["did you mean `tree`?", "e.toml:6"]),
        (
            "[model.grid]\n'base.max_depth' = [\n1,\n0]",
            ["expected a whole number from 1", "e.toml:8"],
        ),
        ("grid = { 'bas.max_depth' = [1] }", ["did you mean `base`?", "e.toml:5"]),
        (
            "base = { learner = 'knn', grid = { k = [1] } }",
            ["belongs to the outer model", "e.toml:5"],
        ),
        ("base = 3", ["expected a learner's name", "e.toml:5"]),
        ("base = { learner = 'knn', p = 3 }", ["`p` has no effect", "e.toml:5"]),
    ];
    for (model, parts) in cases {
        run(model).1.refused(&parts);
    }
}

#[test]
fn a_member_has_its_own_scaling_and_ensembles_nest() {
    // Unscaled, the noise in `u` drowns `v`.
    let data = |shift| {
        classes(&csv("u,v,y", 60, |row| {
            format!("{},0.00{},{}", (row + shift) * 1000, row % 2 + 1, row % 2)
        }))
    };
    let score = |settings: &str| accuracy(&fit("adaboost", settings, &data(0)), &data(1));
    assert_eq!(score("base = { learner = 'knn', k = 1 }"), 1.0);
    assert_eq!(score("base = { learner = 'adaboost', base = { learner = 'knn', k = 1 } }"), 1.0);
    assert!(score("base = { learner = 'knn', k = 1, scale = 'none' }") < 0.1);
    assert!(score("scale = 'none'\nbase = { learner = 'knn', k = 1 }") < 0.1);
}

#[test]
fn a_number_in_a_dotted_key_is_a_place_in_a_list() {
    let expanded = |text: &str| with_dots_expanded(text.parse().unwrap(), Ok);
    let expected = "members = ['tree', { learner = 'knn', k = 3 }]".parse().unwrap();
    assert_eq!(expanded("'members.2.k' = 3\nmembers = ['tree', 'knn']"), Ok(expected));
    assert!(
        expanded("'members.0.k' = 3\nmembers = ['knn']")
            .unwrap_err()
            .message
            .contains("from 1 to 1")
    );
}
