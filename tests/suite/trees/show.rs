//! `bakeoff show` for a tree.

use super::single::PATIENTS;
use super::*;

fn shown(data: &str, flags: &[&str]) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", data);
    sandbox.bakeoff(&["train", "d.csv", "-l", "tree", "-o", "m"]).succeeded();
    sandbox.bakeoff(&[&["show", "m"], flags].concat()).succeeded().stdout
}

#[test]
fn text_is_indented_and_can_be_cut_short() {
    let tree = " pain = no: home (3 rows, 100% pure)\n pain = yes\n \
                |   temperature = low: home (2 rows, 100% pure)\n |   temperature = high: hospital (4 rows, 100% pure)\n";
    let text = shown(PATIENTS, &[]);
    assert!(text.contains(tree) && text.contains("Column importances"), "{text}");
    assert!(
        shown(PATIENTS, &["--depth", "1"]).contains(" pain = yes: hospital (6 rows, 66.6% pure)\n")
    );
}

#[test]
fn a_rule_has_one_condition_for_a_column_in_the_users_units() {
    let rules = shown("x,y\n0.1,a\n0.2,b\n0.3,b\n0.7,c\n0.9,c\n,c\n", &["--format", "rules"]);
    let expected = "IF x <= 0.15 THEN y = a (1 row, 100% pure)\nIF x in (0.15, 0.5] THEN y = b (2 rows, 100% pure)\n\
                    IF x > 0.5 or missing THEN y = c (3 rows, 100% pure)\n";
    assert_eq!(rules, expected);
    let rules =
        shown("day,y\n2024-03-01,1.5\n2024-03-01,2.5\n2024-03-03,7.5\n", &["--format", "rules"]);
    assert!(rules.starts_with("IF day <= 2024-03-02 THEN y = 2 (2 rows, sd 0.5)\n"), "{rules}");
}

#[test]
fn names_stay_text_in_a_drawing() {
    let data = "\"<b>&\"\"\\\",y\n1,</svg>\n1,</svg>\n2,b\n";
    let svg = shown(data, &["--format", "svg"]);
    assert!(
        svg.contains(">&lt;b&gt;&amp;&quot;\\</text>") && svg.matches("</svg>").count() == 1,
        "{svg}"
    );
    let dot = shown(data, &["--format", "dot"]);
    assert!(dot.contains(r#"0 [label="<b>&amp;\"\\\n3 rows, 66.6% pure""#), "{dot}");
    assert!(dot.contains("0 -> 1 [label=\"<= 1.5\"];"), "{dot}");
}

#[test]
fn only_a_single_tree_is_drawn() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", PATIENTS);
    sandbox.bakeoff(&["train", "d.csv", "-l", "forest", "-o", "m"]).succeeded();
    sandbox.bakeoff(&["show", "m", "--format", "svg"]).refused(&["need a single tree"]);
}

#[test]
fn a_members_tree_or_rules_do_not_pass_for_the_ensembles() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", PATIENTS);
    let members = "members=['tree','rule_set']";
    sandbox.bakeoff(&["train", "d.csv", "-l", "voting", "--set", members, "-o", "m"]).succeeded();
    for flag in ["--format=rules", "--format=dot", "--depth=1"] {
        sandbox.bakeoff(&["show", "m", flag]).refused(&["a single tree", "the learner is voting"]);
    }
}
