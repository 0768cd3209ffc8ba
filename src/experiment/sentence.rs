//! Puts the outcome of pairwise tests into words.

use super::baseline::BASELINE;

/// Says who shares the lead among `names`, which come best first, and whom they beat. If the
/// baseline is among them, some model must beat it.
pub(super) fn sentence<'a>(names: &[&'a str], beats: impl Fn(&'a str, &'a str) -> bool) -> String {
    let mut top: Vec<&str> = Vec::new();
    for &name in names.iter().filter(|&&it| it != BASELINE) {
        if top.iter().all(|&other| !beats(other, name)) {
            top.push(name);
        }
    }
    let (by_all, mut by_some): (Vec<&str>, Vec<&str>) =
        (names.iter().filter(|it| !top.contains(it)))
            .partition(|&&it| top.iter().all(|&other| beats(other, it)));
    let mut parts = Vec::new();
    if top.len() > 1 {
        parts.push(format!("{} cannot be told apart", listed(&top)));
    }
    if !by_all.is_empty() {
        let subject = match top.len() {
            1 => format!("{} beats", top[0]),
            2 => "both beat".into(),
            _ => "all beat".into(),
        };
        parts.push(format!("{subject} {}", listed(&by_all)));
    }
    let is_baseline_left = by_some.extract_if(.., |it| *it == BASELINE).count() > 0;
    by_some.retain(|it| beats(names[0], it));
    if !by_some.is_empty() {
        let also = if by_all.is_empty() { "" } else { "also " };
        parts.push(format!("{} {also}beats {}", names[0], listed(&by_some)));
    }
    if is_baseline_left {
        let winners: Vec<&str> = names.iter().copied().filter(|it| beats(it, BASELINE)).collect();
        let verb = if winners.len() == 1 { "is" } else { "are" };
        parts.push(format!("only {} {verb} shown to beat the baseline", listed(&winners)));
    }
    parts.join("; ")
}

fn listed(names: &[&str]) -> String {
    const MOST_NAMED: usize = 8;
    let spoken =
        |&name: &&str| if name == BASELINE { "the baseline".into() } else { name.to_owned() };
    let mut words: Vec<String> = names.iter().map(spoken).collect();
    if words.len() > MOST_NAMED + 1 {
        words.splice(MOST_NAMED.., [format!("{} more", names.len() - MOST_NAMED)]);
    }
    match words.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => words.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sentence_says_no_more_than_the_tests() {
        let names = ["svm", "logistic", "tree", BASELINE];
        let place = |name| names.iter().position(|it| *it == name).unwrap();
        let said =
            |wins: &[(usize, usize)]| sentence(&names, |a, b| wins.contains(&(place(a), place(b))));
        assert_eq!(
            said(&[(1, 3)]),
            "svm, logistic and tree cannot be told apart; only logistic is shown to beat the baseline"
        );
        assert_eq!(
            said(&[(1, 2), (0, 3), (1, 3)]),
            "svm and logistic cannot be told apart; both beat the baseline"
        );
        assert_eq!(said(&[(0, 1), (0, 2), (0, 3)]), "svm beats logistic, tree and the baseline");
        assert_eq!(
            said(&[(0, 2), (0, 3), (1, 2), (1, 3)]),
            "svm and logistic cannot be told apart; both beat tree and the baseline"
        );
        assert_eq!(
            said(&[(0, 2), (0, 3), (1, 3)]),
            "svm and logistic cannot be told apart; both beat the baseline; svm also beats tree"
        );
    }
}
