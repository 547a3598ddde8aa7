//! Seeded chance for the fuzzers. `REMIT_SEED` picks other cases, and `REMIT_FUZZ` multiplies their number.

pub struct Dice(blake3::OutputReader);

fn setting(name: &str) -> usize {
    std::env::var(name).map_or(1, |number| number.parse().unwrap())
}

pub fn rounds(usual: usize) -> std::ops::Range<usize> {
    0..usual * setting("REMIT_FUZZ")
}

impl Dice {
    pub fn seeded() -> Self {
        Self(blake3::Hasher::new().update(&setting("REMIT_SEED").to_le_bytes()).finalize_xof())
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.fill(&mut bytes);
        bytes
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.bytes(4).into_iter().fold(0, |number, byte| number << 8 | usize::from(byte)) % end
    }

    /// Changes, adds, drops or repeats some bytes at one place, and returns that place.
    pub fn damage(&mut self, bytes: &mut Vec<u8>) -> usize {
        let at = self.below(bytes.len());
        let end = bytes.len().min(at + 1 + self.below(6).pow(3));
        match self.below(5) {
            0 => bytes[at] ^= 1 << self.below(8),
            1 => bytes[at] = b"09\n +-\\\"\xff"[self.below(9)],
            2 => drop(bytes.splice(at..at, *b"99999999999999999999")),
            3 => drop(bytes.drain(at..end)),
            _ => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
        }
        at
    }
}
