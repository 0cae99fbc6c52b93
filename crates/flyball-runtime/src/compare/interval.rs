//! How far a figure from a few cases may be from the truth.

use serde::Serialize;

/// The normal distribution has 95% of its weight within this many deviations.
const Z: f64 = 1.96;

/// A measured figure, and a range that holds the true one about 19 times in 20.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Interval {
    /// What was measured.
    pub value: f64,
    /// The low end.
    pub low: f64,
    /// The high end.
    pub high: f64,
}

impl Interval {
    /// Wilson's interval for a share, which holds for few tries too.
    pub(super) fn of_share(hits: usize, tries: usize) -> Option<Self> {
        let (n, value) = (tries as f64, hits as f64 / tries as f64);
        let centre = value + Z * Z / (2.0 * n);
        let reach = Z * (value * (1.0 - value) / n + Z * Z / (4.0 * n * n)).sqrt();
        let end = |end: f64| (end / (1.0 + Z * Z / n)).clamp(0.0, 1.0);
        (tries > 0).then(|| Self { value, low: end(centre - reach), high: end(centre + reach) })
    }

    /// Student's interval for the mean of amounts that cannot be negative. One amount shows no spread.
    pub(super) fn of_mean(amounts: &[f64]) -> Option<Self> {
        let n = amounts.len() as f64;
        let (value, freedom) = (amounts.iter().sum::<f64>() / n, (n - 1.0).max(1.0));
        let variance = amounts.iter().map(|it| (it - value).powi(2)).sum::<f64>() / freedom;
        // This is within 1% of Student's quantile.
        let t = Z
            + 2.37 / freedom
            + 2.82 / freedom.powi(2)
            + 1.7 / freedom.powi(3)
            + 3.85 / freedom.powi(4);
        let reach = t * (variance / n).sqrt();
        (n > 0.0).then(|| Self { value, low: (value - reach).max(0.0), high: value + reach })
    }

    /// The ends are divided crosswise, which errs on the wide side. `None` if the divisor is zero.
    pub(super) fn divided_by(self, other: Self) -> Option<Self> {
        (other.value > 0.0).then(|| Self {
            value: self.value / other.value,
            low: self.low / other.high,
            high: self.high / other.low,
        })
    }
}

#[test]
fn intervals_match_the_textbook_values() {
    let ends = |it: Option<Interval>| it.map(|it| format!("{:.2} to {:.2}", it.low, it.high));
    assert_eq!(ends(Interval::of_share(8, 10)).unwrap(), "0.49 to 0.94");
    assert_eq!(ends(Interval::of_share(0, 10)).unwrap(), "0.00 to 0.28");
    assert_eq!(ends(Interval::of_mean(&[1.0, 2.0, 3.0, 4.0, 5.0])).unwrap(), "1.04 to 4.96");
    assert_eq!((Interval::of_share(0, 0), Interval::of_mean(&[])), (None, None));
}
