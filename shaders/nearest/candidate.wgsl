// `Candidate` in src/ops/nearest/shortlist.rs: a row whose distance lies from `low` to `high`.
struct Candidate {
    low: f32,
    high: f32,
    row: u32,
}
