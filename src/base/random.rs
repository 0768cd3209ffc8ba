//! Random numbers with an address: a draw depends on (seed, purpose, index), never on scheduling.

use rand::SeedableRng;

/// A named generator, so that streams stay the same across versions and platforms.
pub type Generator = rand_chacha::ChaCha8Rng;

/// The stream of draws at one address.
pub fn stream(seed: u64, purpose: &str, index: u64) -> Generator {
    let mut address = blake3::Hasher::new();
    address.update(&seed.to_le_bytes());
    address.update(&index.to_le_bytes());
    address.update(purpose.as_bytes());
    Generator::from_seed(address.finalize().into())
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::stream;

    #[test]
    fn each_part_of_the_address_matters() {
        let draw = |seed, purpose, index| stream(seed, purpose, index).random::<u64>();
        assert_eq!(draw(1, "folds", 0), draw(1, "folds", 0));
        for other in [draw(2, "folds", 0), draw(1, "rows", 0), draw(1, "folds", 1)] {
            assert_ne!(draw(1, "folds", 0), other);
        }
    }
}
