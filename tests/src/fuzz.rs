//! Seeded mutation of valid texts, to show that no input makes a parser panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

const NUMBERS: &[&str] = &[
    "0",
    "1",
    "2",
    "3",
    "-1",
    "0.5",
    "1e308",
    "1e-320",
    "4294967295",
    "9223372036854775807",
    "18446744073709551615",
    "99999999999999999999999",
];
const MARKS: &[&str] = &[
    "", " ", "\n", "\r\n", "\0", "\u{1}", "\u{feff}", "é", "🦀", "\"", "\\", "[", "]", "{", "}",
    ",", ".", "/", "*", "=", "null", "true", "nan", "[]", "{}",
];

/// Gives `parse` each sample, then changed copies of them: 2,000, or `FLYBALL_FUZZ_ROUNDS`. It says
/// whether it took the text.
///
/// # Panics
///
/// With the text, if `parse` panics or refuses a sample; and if it takes all of the copies or none,
/// as they would then test little.
#[track_caller]
pub fn fuzz(samples: &[&str], parse: impl Fn(&str) -> bool) {
    samples.iter().for_each(|sample| assert!(parse(sample), "a sample is refused:\n{sample}"));
    let rounds =
        std::env::var("FLYBALL_FUZZ_ROUNDS").map_or(2000, |it| it.parse().expect("a number"));
    let is_taken = |seed: &u64| {
        let mut random = Rng::with_seed(*seed);
        let sample = samples[random.usize(..samples.len())].to_owned();
        let text = (0..random.u8(1..4)).fold(sample, |text, _| changed(&text, &mut random));
        let parsed = catch_unwind(AssertUnwindSafe(|| parse(&text)));
        parsed.unwrap_or_else(|_| panic!("seed {seed} panics on:\n{text}"))
    };
    let taken = (0..rounds).filter(is_taken).count() as u64;
    assert!(0 < taken && taken < rounds, "{taken} of {rounds} were taken");
}

/// Most changes keep the syntax, so that they reach what comes after it.
fn changed(text: &str, random: &mut Rng) -> String {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut pieces: Vec<_> = match random.u8(..4) {
        0 => text.split_inclusive('\n').collect(),
        _ => text
            .split_inclusive(|c| !is_word(c))
            .flat_map(|it| <[_; 2]>::from(it.split_at(it.trim_end_matches(|c| !is_word(c)).len())))
            .collect(),
    };
    pieces.retain(|piece| !piece.is_empty());
    let Some(last) = pieces.len().checked_sub(1) else {
        return MARKS[random.usize(..MARKS.len())].into();
    };
    let (at, other) = (random.usize(..=last), random.usize(..=last));
    let number = (at..=last).find(|at| pieces[*at].bytes().all(|byte| byte.is_ascii_digit()));
    match (random.u8(..8), number) {
        (0..3, Some(at)) => pieces[at] = NUMBERS[random.usize(..NUMBERS.len())],
        (3, _) => pieces.swap(at, other),
        (4, _) => pieces.insert(at, pieces[other]),
        (5, _) => pieces[at] = pieces[other],
        (6, _) => drop(pieces.remove(at)),
        _ => pieces.insert(at, MARKS[random.usize(..MARKS.len())]),
    }
    pieces.concat()
}
