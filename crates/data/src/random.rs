//! Random choices, drawn as the original's C++ library draws them, so that a seed gives the same choices.

use rand_mt::Mt;

pub(crate) struct Random {
    seed: u32,
    /// Made at the first draw: seeding takes as long as a tenth of decoding a small image.
    generator: Option<Box<Mt>>,
}

/// A seed that depends on both numbers.
pub(crate) fn mixed(seed: u32, salt: u32) -> u32 {
    let spread = |bits: u64| (bits ^ (bits >> 31)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (spread(spread(u64::from(seed) << 32 | u64::from(salt))) >> 32) as u32
}

impl Random {
    pub fn new(seed: u32) -> Self {
        Self { seed, generator: None }
    }

    fn word(&mut self) -> u32 {
        self.generator.get_or_insert_with(|| Box::new(Mt::new(self.seed))).next_u32()
    }

    /// From 0 to `most`, inclusive.
    pub fn up_to(&mut self, most: usize) -> usize {
        let choices = most as u64 + 1;
        let width = u64::from(u32::MAX) / choices;
        if width == 0 {
            return ((u64::from(self.word()) << 32 | u64::from(self.word())) % choices) as usize;
        }
        loop {
            let choice = u64::from(self.word()) / width;
            if choice < choices {
                return choice as usize;
            }
        }
    }

    /// From 0 to 1.
    pub fn fraction(&mut self) -> f32 {
        self.word() as f32 / 2f32.powi(32)
    }

    pub fn between(&mut self, low: f32, high: f32) -> f32 {
        self.fraction() * (high - low) + low
    }

    /// From `-reach` to `reach`.
    pub fn around_zero(&mut self, reach: f32) -> f32 {
        self.between(-reach, reach)
    }

    pub fn coin(&mut self) -> bool {
        self.word();
        self.word() < 1 << 31
    }

    /// Two independent standard normal numbers, by the polar method.
    pub fn normal_pair(&mut self) -> [f32; 2] {
        loop {
            let (x, y) = (self.around_zero(1.0), self.around_zero(1.0));
            let square = x * x + y * y;
            if square > 0.0 && square <= 1.0 {
                return [y, x].map(|coordinate| coordinate * (-2.0 * square.ln() / square).sqrt());
            }
        }
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for position in 1..items.len() {
            items.swap(position, self.up_to(position));
        }
    }
}
