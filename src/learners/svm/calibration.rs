//! From decision values to classes and probabilities.
//!
//! Each pair's probability is a sigmoid of its decision value, as in Platt (1999), but with a slope
//! for each side of zero in place of an intercept, so that it crosses one half where the decision
//! does. Pairs are coupled by the second method of Wu, Lin and Weng (2004).

/// A decision value for a row that its machine did not see.
pub struct HeldOut {
    pub decision: f64,
    pub is_first_class: bool,
    pub weight: f64,
}

/// The slopes for positive and for negative decision values.
pub type Slopes = [f64; 2];

/// A slope never falls to zero, so that probabilities still rank rows as decision values do.
const SLOPES: std::ops::RangeInclusive<f64> = 1e-3..=1e3;
const LEAST_PROBABILITY: f64 = 1e-7;

/// The slopes that maximise the likelihood of Platt's smoothed labels.
pub fn fit_slopes(rows: &[HeldOut]) -> Slopes {
    let firsts = rows.iter().filter(|row| row.is_first_class).count() as f64;
    let smoothed = [1.0 / (rows.len() as f64 - firsts + 2.0), (firsts + 1.0) / (firsts + 2.0)];
    let best_slope = |rows: Vec<&HeldOut>| {
        let derivative = |slope: f64| -> f64 {
            let error = |row: &HeldOut| {
                sigmoid(slope * row.decision) - smoothed[usize::from(row.is_first_class)]
            };
            rows.iter().map(|row| row.weight * row.decision * error(row)).sum()
        };
        // The loss is convex in the slope, so its derivative crosses zero once.
        let (mut low, mut high) = (*SLOPES.start(), *SLOPES.end());
        for _ in 0..20 {
            let middle = (low * high).sqrt();
            *(if derivative(middle) > 0.0 { &mut high } else { &mut low }) = middle;
        }
        (!rows.is_empty()).then(|| (low * high).sqrt())
    };
    let [above, below] = [1.0, -1.0]
        .map(|sign| best_slope(rows.iter().filter(|row| sign * row.decision > 0.0).collect()));
    [above.or(below).unwrap_or(1.0), below.or(above).unwrap_or(1.0)]
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// Every pair of `classes` classes, in the order of their machines.
pub fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

/// The class that wins most pairs. The earlier class wins a tie.
pub fn winner(classes: usize, decisions: &[f64]) -> usize {
    let mut votes = vec![0; classes];
    pairs(classes).zip(decisions).for_each(|((first, second), &decision)| {
        votes[if decision > 0.0 { first } else { second }] += 1
    });
    (0..classes).rev().max_by_key(|&class| votes[class]).unwrap_or(0)
}

/// Scores that rank rows for each class without calibration: its votes, with its summed decision
/// values breaking ties.
pub fn ranking_scores(classes: usize, decisions: &[f64]) -> Vec<f64> {
    if let [decision] = *decisions {
        return vec![decision, -decision];
    }
    let mut tallies = vec![(0.0, 0.0); classes];
    for ((first, second), &decision) in pairs(classes).zip(decisions) {
        tallies[if decision > 0.0 { first } else { second }].0 += 1.0;
        tallies[first].1 += decision;
        tallies[second].1 -= decision;
    }
    tallies
        .into_iter()
        .map(|(votes, sum): (f64, f64)| votes + sum / (3.0 * (sum.abs() + 1.0)))
        .collect()
}

/// Each class's probability. None is above that of `winner`.
pub fn probabilities(
    classes: usize,
    decisions: &[f64],
    slopes: &[Slopes],
    winner: usize,
) -> Vec<f64> {
    let logits = decisions
        .iter()
        .zip(slopes)
        .map(|(&decision, slopes)| decision * slopes[usize::from(decision < 0.0)]);
    if classes == 2 {
        return logits.flat_map(|logit| [sigmoid(logit), sigmoid(-logit)]).collect();
    }
    let mut shares = couple(
        classes,
        logits.map(|logit| sigmoid(logit).clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY)),
    );
    put_first(&mut shares, winner);
    shares
}

/// Minimises the sum over pairs of `(r_ji p_i - r_ij p_j)^2` on the simplex, one class at a time.
fn couple(classes: usize, pairwise: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut form = vec![0.0; classes * classes];
    for ((i, j), first) in pairs(classes).zip(pairwise) {
        let second = 1.0 - first;
        form[i * classes + i] += second * second;
        form[j * classes + j] += first * first;
        (form[i * classes + j], form[j * classes + i]) = (-first * second, -first * second);
    }
    let mut shares = vec![1.0 / classes as f64; classes];
    let slope = |shares: &[f64], class: usize| {
        form[class * classes..][..classes].iter().zip(shares).map(|(a, b)| a * b).sum::<f64>()
    };
    for _ in 0..if classes > 1 { 100 } else { 0 } {
        let value: f64 = (0..classes).map(|class| shares[class] * slope(&shares, class)).sum();
        let mut moved: f64 = 0.0;
        for class in 0..classes {
            let change = (value - slope(&shares, class)) / form[class * classes + class];
            shares[class] = (shares[class] + change).max(0.0);
            moved = moved.max(change.abs());
            let total: f64 = shares.iter().sum();
            shares.iter_mut().for_each(|share| *share /= total);
        }
        if moved < 1e-6 {
            break;
        }
    }
    shares
}

/// The least change that makes `winner` the likeliest: it is pooled with the classes above it.
fn put_first(shares: &mut [f64], winner: usize) {
    let mut rivals: Vec<usize> = (0..shares.len())
        .filter(|&class| class != winner && shares[class] >= shares[winner])
        .collect();
    rivals.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
    let (mut level, mut pooled) = (shares[winner], 0);
    while pooled < rivals.len() && shares[rivals[pooled]] >= level {
        level += (shares[rivals[pooled]] - level) / (pooled + 2) as f64;
        pooled += 1;
    }
    // A sliver stays with the winner, so that taking the largest column finds it.
    const SLIVER: f64 = 1e-9;
    rivals[..pooled].iter().for_each(|&rival| shares[rival] = level * (1.0 - SLIVER));
    shares[winner] = level * (1.0 + SLIVER * pooled as f64);
}
