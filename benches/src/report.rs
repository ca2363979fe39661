//! Repeated measurements, and the table that shows them.

use std::fmt;

/// How often each measurement is repeated: `BENCH_ROUNDS`, or five.
pub fn rounds() -> usize {
    std::env::var("BENCH_ROUNDS").ok().and_then(|rounds| rounds.parse().ok()).unwrap_or(5)
}

/// Whether to run the part called `name`: all run unless the command line names some.
pub fn wanted(name: &str) -> bool {
    let mut names = std::env::args().skip(1).peekable();
    names.peek().is_none() || names.any(|wanted| wanted == name)
}

/// Starts a table.
pub fn section(title: &str) {
    println!("\n### {title}\n");
    println!("| Work | Ours | Beside | Theirs | Ratio | Target |\n|---|---|---|---|---|---|");
}

/// Measures each contender once a round, so that the machine's noise falls on all alike.
pub fn take_turns<const N: usize>(contenders: [&mut dyn FnMut() -> f64; N]) -> [Samples; N] {
    let mut samples = [(); N].map(|()| Samples::default());
    for round in 0..rounds() {
        for turn in 0..N {
            let which = (turn + round) % N;
            samples[which].push(contenders[which]());
        }
    }
    samples
}

/// What a row should reach.
#[derive(Debug, Clone, Copy)]
pub enum Target {
    None,
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    fn verdict(self, value: f64) -> String {
        let (sign, bound, is_met) = match self {
            Self::None => return String::new(),
            Self::AtLeast(bound) => ('≥', bound, value >= bound),
            Self::AtMost(bound) => ('≤', bound, value <= bound),
        };
        format!("{sign} {bound}: {}", if is_met { "met" } else { "MISSED" })
    }
}

/// One figure from each round. It prints as the median, with the least and the most.
#[derive(Debug, Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn push(&mut self, value: f64) {
        self.0.push(value);
    }

    /// The value that `part` of the samples do not exceed.
    pub fn quantile(&self, part: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let place = (sorted.len().saturating_sub(1) as f64 * part).round() as usize;
        sorted.get(place).copied().unwrap_or(f64::NAN)
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// Combines two measurements round by round.
    pub fn with(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| combine(*a, *b)).collect())
    }

    /// Prints a row with no peer; the target is for the figure itself.
    pub fn print(&self, work: &str, unit: &str, target: Target) {
        println!("| {work} | {self} {unit} | | | | {} |", target.verdict(self.median()));
    }

    /// Prints a row for a cost, such as a time. The ratio is theirs ÷ ours: higher is better.
    pub fn print_cost(&self, work: &str, unit: &str, peer: (&str, &Self), target: Target) {
        self.print_ratio(work, unit, peer, &peer.1.with(self, |a, b| a / b), target);
    }

    /// Prints a row for a rate. The ratio is ours ÷ theirs: higher is better.
    pub fn print_rate(&self, work: &str, unit: &str, peer: (&str, &Self), target: Target) {
        self.print_ratio(work, unit, peer, &self.with(peer.1, |a, b| a / b), target);
    }

    fn print_ratio(
        &self,
        work: &str,
        unit: &str,
        peer: (&str, &Self),
        ratio: &Self,
        target: Target,
    ) {
        let ((name, theirs), verdict) = (peer, target.verdict(ratio.median()));
        println!("| {work} | {self} {unit} | {name} | {theirs} | {ratio} | {verdict} |");
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, median, most] = [0.0, 0.5, 1.0].map(|part| self.quantile(part));
        let digits = [100.0, 10.0].iter().filter(|bound| median.abs() < **bound).count();
        write!(f, "{median:.digits$} ({least:.digits$}–{most:.digits$})")
    }
}
