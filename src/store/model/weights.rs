//! Tables of collation weights, as `weights/generate.py` reads them from a MySQL server.

use std::sync::LazyLock;

/// Consecutive characters that share all weights but the last, which rises by `step` with each.
struct Run {
    first: u32,
    count: u32,
    step: u32,
    weights: Box<[u16]>,
}

/// The weights of one character: none if it is ignored, several if it expands.
#[derive(Clone, Copy, Default)]
pub(super) struct CharWeights {
    leading: &'static [u16],
    last: Option<u16>,
}

impl PartialEq for CharWeights {
    /// Comparing the slices would call `memcmp`, which is slow for empty ones on some CPUs.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.last == other.last && self.leading.iter().eq(other.leading)
    }
}

impl Iterator for CharWeights {
    type Item = u16;

    #[inline]
    fn next(&mut self) -> Option<u16> {
        self.leading.split_off_first().copied().or_else(|| self.last.take())
    }
}

/// The characters of up to two bytes, which are found without a search.
const NEAR: u32 = 0x800;

/// One collation's weights.
pub(super) struct WeightTable {
    runs: Vec<Run>,
    /// For each character below [`NEAR`], how many runs start at or before it.
    near: Vec<u16>,
    /// The weights of the printable ASCII characters, in order.
    printable: Vec<u16>,
    /// The [`code`](Self::code) of each printable ASCII character. Any other byte has an odd number.
    pub codes: [u8; 256],
    /// No ASCII character has more than one weight.
    pub ascii: [Option<u16>; 128],
    /// Whether every weight fits in a byte.
    pub narrow: bool,
}

impl WeightTable {
    fn parse(text: &str) -> Self {
        let parse_run = |line: &str| {
            let mut fields =
                line.split(' ').map(|field| u32::from_str_radix(field, 16).expect("hex"));
            let [first, count, step] = [(); 3].map(|()| fields.next().expect("three fields"));
            Run { first, count, step, weights: fields.map(|weight| weight as u16).collect() }
        };
        let runs: Vec<Run> =
            text.lines().filter(|line| !line.starts_with('#')).map(parse_run).collect();
        let narrow = runs.iter().all(|run| run.last_weight(run.first + run.count - 1) < Some(256));
        let started = |code| runs.partition_point(|run| run.first <= code) as u16;
        let near = (0..NEAR).map(started).collect();
        let mut table =
            Self { runs, near, printable: Vec::new(), codes: [1; _], ascii: [None; _], narrow };
        table.ascii = std::array::from_fn(|code| table.run(code as u32)?.last_weight(code as u32));
        let printable = (0x20..0x7F).filter_map(|byte| Some((byte, table.ascii[byte]?)));
        table.printable = printable.clone().map(|(_, weight)| weight).collect();
        table.printable.sort_unstable();
        table.printable.dedup();
        for (byte, weight) in printable {
            table.codes[byte] = table.code(weight);
        }
        table
    }

    #[inline]
    fn run(&self, code: u32) -> Option<&Run> {
        let started = match self.near.get(code as usize) {
            Some(&started) => started.into(),
            None => self.runs.partition_point(|run| run.first <= code),
        };
        self.runs[..started].last().filter(|run| code - run.first < run.count)
    }

    /// A byte in the order of `weight`. An even one stands for a printable ASCII character, and an
    /// odd one for all the weights between two of them.
    #[inline]
    pub fn code(&self, weight: u16) -> u8 {
        let place = match self.printable.last() {
            Some(&last) if weight > last => Err(self.printable.len()),
            _ => self.printable.binary_search(&weight),
        };
        place.map_or_else(|above| 2 * above + 1, |at| 2 * at + 2) as u8
    }

    /// `None` for a character outside the character set.
    #[inline(always)]
    pub fn get(&'static self, character: char) -> Option<CharWeights> {
        if let Some(&last) = self.ascii.get(character as usize) {
            return Some(CharWeights { leading: &[], last });
        }
        let run = self.run(character.into())?;
        let leading = &run.weights[..run.weights.len().saturating_sub(1)];
        Some(CharWeights { leading, last: run.last_weight(character.into()) })
    }

    /// A character outside the character set weighs more than any inside it.
    #[inline(always)]
    pub fn weigh(&'static self, character: char) -> CharWeights {
        self.get(character).unwrap_or(CharWeights { leading: &[], last: Some(u16::MAX) })
    }
}

impl Run {
    #[inline]
    fn last_weight(&self, code: u32) -> Option<u16> {
        Some(self.weights.last()? + ((code - self.first) * self.step) as u16)
    }
}

macro_rules! tables {
    ($($name:ident = $file:literal;)*) => {$(
        pub(super) static $name: LazyLock<WeightTable> =
            LazyLock::new(|| WeightTable::parse(include_str!(concat!("weights/", $file, ".txt"))));
    )*};
}

tables! {
    UCA_9 = "utf8mb4_0900_ai_ci";
    UCA_4 = "utf8mb4_unicode_ci";
    GENERAL = "utf8mb4_general_ci";
    LATIN1_SWEDISH = "latin1_swedish_ci";
    LATIN1_BIN = "latin1_bin";
}
