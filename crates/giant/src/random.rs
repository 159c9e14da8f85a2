//! The draws of Python's `random.Random`, so that a seed means the same circuit in both languages.

pub struct Random(rand_mt::Mt);

impl Random {
    pub fn new(seed: u32) -> Self {
        Self(rand_mt::Mt::new_with_key([seed]))
    }

    /// As `randrange`.
    pub fn below(&mut self, limit: usize) -> usize {
        loop {
            let draw = (self.0.next_u32() >> (limit as u32).leading_zeros()) as usize;
            if draw < limit {
                return draw;
            }
        }
    }

    /// As `random`.
    pub fn fraction(&mut self) -> f64 {
        let (high, low) = (self.0.next_u32() >> 5, self.0.next_u32() >> 6);
        (f64::from(high) * 2f64.powi(26) + f64::from(low)) / 2f64.powi(53)
    }

    /// As `choice`.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// The place in a ring of `len` that step number `step` works on.
    pub fn place(&mut self, step: usize, len: usize) -> usize {
        (step / 8 + self.below(16)) % len
    }

    /// Another place in that ring: mostly near, sometimes far.
    pub fn neighbour(&mut self, at: usize, len: usize) -> usize {
        let distance = (1.0 - self.fraction()).powf(-1.0 / 0.7) as u128;
        (at + 1 + (distance % (len as u128 - 1)) as usize) % len
    }
}
