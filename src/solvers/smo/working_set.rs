//! Chooses the variables that a round works on.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::Problem;
use crate::ops::smo_round::{Leaders, WAYS};

/// A variable in the working set.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub place: usize,
    pub side: usize,
    pub residual: f64,
    /// Rounds since it was last an offender.
    age: u32,
}

/// For each sum constraint, the highest score that can rise and the lowest that can fall.
#[derive(Clone, Copy, Debug)]
pub struct Extremes([(f64, f64); 2]);

impl Default for Extremes {
    fn default() -> Self {
        Self([(f64::NEG_INFINITY, f64::INFINITY); 2])
    }
}

impl Extremes {
    pub fn among(problem: &Problem, leaders: &Leaders) -> Self {
        let mut extremes = Self::default();
        for (way, leaders) in leaders.iter().enumerate() {
            let (highest, lowest) = &mut extremes.0[problem.group(way / 2)];
            let scores = leaders.iter().map(|leader| leader.residual + problem.shift(way / 2));
            if way % 2 == 0 {
                *highest = scores.fold(*highest, f64::max);
            } else {
                *lowest = scores.fold(*lowest, f64::min);
            }
        }
        extremes
    }

    /// How far the optimality conditions are from holding.
    pub fn gap(&self) -> f64 {
        self.0.iter().map(|(highest, lowest)| highest - lowest).fold(f64::NEG_INFINITY, f64::max)
    }

    /// Each side's best estimate of the score that its free variables have at the optimum.
    pub fn levels(&self, problem: &Problem) -> [f64; 2] {
        [0, 1].map(|side| match self.0[problem.group(side)] {
            (highest, lowest) if highest.is_finite() && lowest.is_finite() => {
                (highest + lowest) / 2.0
            }
            (highest, lowest) => {
                [highest, lowest].into_iter().find(|end| end.is_finite()).unwrap_or(0.0)
            }
        })
    }
}

/// Fills a third of the set with the worst offenders and keeps old members in the rest, free ones
/// first, which stops variables from zigzagging in and out. Those that stay keep their
/// seats, and so their kernel values.
pub fn renew(
    members: &mut Vec<Member>,
    problem: &Problem,
    leaders: &Leaders,
    extremes: &Extremes,
    size: usize,
    is_free: impl Fn(&Member) -> bool,
) {
    // One queue for each constraint and direction, by how far each is past the other direction's extreme.
    let mut queues: [Vec<(f64, Member)>; WAYS] = Default::default();
    for (way, leaders) in leaders.iter().enumerate() {
        let (side, falls) = (way / 2, way % 2);
        let (highest, lowest) = extremes.0[problem.group(side)];
        queues[2 * problem.group(side) + falls].extend(leaders.iter().map(|leader| {
            let score = leader.residual + problem.shift(side);
            let member =
                Member { place: leader.place as usize, side, residual: leader.residual, age: 0 };
            (if falls == 0 { score - lowest } else { highest - score }, member)
        }));
    }
    let by_offence = |a: &(f64, Member), b: &(f64, Member)| {
        b.0.total_cmp(&a.0).then((a.1.place, a.1.side).cmp(&(b.1.place, b.1.side)))
    };
    for queue in &mut queues {
        if queue.len() > size {
            queue.select_nth_unstable_by(size, by_offence);
            queue.truncate(size);
        }
        queue.sort_unstable_by(by_offence);
    }
    let in_turn = (0..size).flat_map(|rank| queues.iter().filter_map(move |queue| queue.get(rank)));
    let mut offenders = in_turn.clone().filter(|entry| entry.0 > 0.0).map(|entry| entry.1);

    let seats: Vec<_> = members.iter().map(|member| (member.side, member.place)).collect();
    members.iter_mut().for_each(|member| member.age += 1);
    members.sort_by_cached_key(|member| (!is_free(member), member.age));
    let mut set = HashMap::with_capacity_and_hasher(size, FixedState::default());
    let mut fill = |until: usize, from: &mut dyn Iterator<Item = Member>| {
        while set.len() < until
            && let Some(member) = from.next()
        {
            set.entry((member.side, member.place)).or_insert(member);
        }
    };
    fill(size / 3, &mut offenders);
    fill(size, &mut members.drain(..));
    fill(size, &mut offenders);
    fill(size, &mut in_turn.map(|entry| entry.1));
    let seated: Vec<_> = seats.iter().map(|seat| set.remove(seat)).collect();
    let mut newcomers: Vec<_> = set.into_values().collect();
    newcomers.sort_unstable_by_key(|member| (member.side, member.place));
    let mut newcomers = newcomers.into_iter();
    members.extend(seated.into_iter().filter_map(|member| member.or_else(|| newcomers.next())));
    members.extend(newcomers);
}
