//! Simulates whole sweeps, and counts false alarms and catches in `compare`, `ab` and `history`.
//! `SWEEPS=1000 cargo test --release --test alarms -- --nocapture` prints the figures of the docs.

use benchrun_core::stats::{
    Matched, Series, Verdict, changes, confirm, is_suspect, paired_speedup, steps,
};
use fastrand::Rng;

const CELLS: usize = 1000;

fn sweeps() -> usize {
    std::env::var("SWEEPS").map_or(60, |count| count.parse().expect("SWEEPS is a count"))
}

/// Each is a standard deviation, in logarithms of time.
#[derive(Clone, Copy)]
struct Noise {
    name: &'static str,
    jitter: f64,
    /// Each cell's jitter is up to this many times more or less.
    variety: f64,
    /// The share of samples that are 30% to 300% slower.
    outliers: f64,
    /// Of a process's own offset.
    process: f64,
    /// Of an offset that all the cells of a run share.
    drift: f64,
}

const JITTER: Noise = Noise {
    name: "1% in each sample",
    jitter: 0.01,
    variety: 1.0,
    outliers: 0.0,
    process: 0.0015,
    drift: 0.0,
};
const PROCESS: Noise = Noise {
    name: "1% in each sample and 1% in each process",
    process: 0.01,
    ..JITTER
};
const DRIFT: Noise = Noise {
    name: "those, and 1% in each run",
    drift: 0.01,
    ..PROCESS
};
const ROUGH: Noise = Noise {
    name: "1% to 25% in each sample, and 5% outliers",
    jitter: 0.05,
    variety: 5.0,
    outliers: 0.05,
    ..JITTER
};
const BUSY: Noise = Noise {
    name: "5% in each sample and 5% in each process",
    jitter: 0.05,
    process: 0.05,
    ..JITTER
};

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

impl Noise {
    fn of_one_cell(self, rng: &mut Rng) -> Self {
        let jitter = self.jitter * self.variety.powf(2.0 * rng.f64() - 1.0);
        Self { jitter, ..self }
    }

    fn samples(self, rng: &mut Rng, time_s: f64) -> Vec<f64> {
        let offset = self.process * normal(rng);
        let sample = |_| {
            let is_outlier = rng.f64() < self.outliers;
            let delay = if is_outlier {
                1.3 + 2.7 * rng.f64()
            } else {
                1.0
            };
            delay * time_s * (offset + self.jitter * normal(rng)).exp()
        };
        (0..24).map(sample).collect()
    }
}

/// `truth` gives each cell's new time over its old.
fn compare(rng: &mut Rng, noise: Noise, count: usize, truth: fn(usize) -> f64) -> Vec<Verdict> {
    let [then, now] = [(); 2].map(|()| (noise.drift * normal(rng)).exp());
    let cell = |index| {
        let noise = noise.of_one_cell(rng);
        Matched {
            family: index % 2,
            old: vec![noise.samples(rng, then)],
            new: vec![noise.samples(rng, now * truth(index))],
            allowance: 0.0,
        }
    };
    let cells: Vec<_> = (0..count).map(cell).collect();
    let found = changes(&cells, 0.05).cells;
    found.iter().map(|change| change.verdict).collect()
}

fn ab(rng: &mut Rng, noise: Noise, threshold: f64, truth: fn(usize) -> f64) -> Vec<Verdict> {
    let cells: Vec<_> = (0..CELLS).map(|_| noise.of_one_cell(rng)).collect();
    let mut pair = |index: usize| {
        let [old, new] = [1.0, truth(index)].map(|time_s| cells[index].samples(rng, time_s));
        paired_speedup(&[(&new, &old)])
    };
    let is_suspect = |&index: &usize| {
        let first = pair(index);
        is_suspect(first.value, first.interval(), threshold)
    };
    let suspects: Vec<_> = (0..CELLS).filter(is_suspect).collect();
    let mut verdicts = vec![Verdict::Same; CELLS];
    for &index in &suspects {
        let mut ratios = Vec::new();
        verdicts[index] = loop {
            ratios.push(pair(index).value);
            if let Some(change) = confirm(&ratios, suspects.len(), threshold) {
                break change.verdict;
            }
        };
    }
    verdicts
}

fn share(trials: usize, mut trial: impl FnMut(&mut Rng) -> bool) -> f64 {
    let mut rng = Rng::with_seed(0);
    (0..trials).filter(|_| trial(&mut rng)).count() as f64 / trials as f64
}

fn has_alarm(verdicts: &[Verdict]) -> bool {
    verdicts.contains(&Verdict::Slower) || verdicts.contains(&Verdict::Faster)
}

#[test]
fn few_unchanged_sweeps_raise_any_alarm() {
    for noise in [JITTER, PROCESS, DRIFT, ROUGH, BUSY] {
        let rate = share(sweeps(), |rng| {
            has_alarm(&compare(rng, noise, CELLS, |_| 1.0))
        });
        println!("compare, false alarms: {rate:.3} with {}", noise.name);
        assert!(rate <= 0.05, "{}", noise.name);
    }
}

#[test]
fn few_small_unchanged_sweeps_raise_any_alarm() {
    for (noise, count) in [(PROCESS, 1), (ROUGH, 4), (PROCESS, 8), (BUSY, 50)] {
        let rate = share(10 * sweeps(), |rng| {
            has_alarm(&compare(rng, noise, count, |_| 1.0))
        });
        println!("compare, {count} cells: {rate:.3} with {}", noise.name);
        assert!(rate <= 0.05, "{count} cells, {}", noise.name);
    }
}

#[test]
fn one_cell_in_a_thousand_that_is_a_tenth_slower_is_caught() {
    let truth = |index| if index == 0 { 1.1 } else { 1.0 };
    for noise in [JITTER, PROCESS, DRIFT] {
        let is_caught = |rng: &mut Rng| compare(rng, noise, CELLS, truth)[0] == Verdict::Slower;
        let rate = share(sweeps(), is_caught);
        println!("compare, caught: {rate:.3} with {}", noise.name);
        assert!(rate >= if noise.drift > 0.0 { 0.85 } else { 0.95 });
    }
}

#[test]
fn a_change_to_many_cells_is_not_taken_for_noise() {
    let truths: [fn(usize) -> f64; 4] = [
        |_| 1.1,
        |index| 1.1 + 0.01 * index as f64,
        |index| 1.0 + (index % 2) as f64 * (0.1 + 0.01 * index as f64),
        |index| if index % 4 < 2 { 0.8 } else { 1.2 },
    ];
    for truth in truths {
        let verdicts = compare(&mut Rng::with_seed(0), JITTER, 40, truth);
        for (index, verdict) in verdicts.into_iter().enumerate() {
            assert_eq!(verdict == Verdict::Slower, truth(index) > 1.0);
        }
    }
}

#[test]
fn an_allowance_never_narrows_an_interval_or_makes_an_alarm() {
    let mut rng = Rng::with_seed(0);
    for _ in 0..500 {
        let truth = 1.0 + 0.4 * rng.f64();
        let [old, new] = [1.0, truth].map(|time_s| ROUGH.samples(&mut rng, time_s));
        let [plain, allowed] = [0.0, 0.1 * rng.f64()].map(|allowance| {
            let cell = Matched {
                family: 0,
                old: vec![old[..6].to_vec()],
                new: vec![new[..6].to_vec()],
                allowance,
            };
            changes(&[cell], 0.03).cells[0]
        });
        assert!(allowed.interval.unwrap()[1] >= plain.interval.unwrap()[1]);
        assert!([plain.verdict, Verdict::Unsure].contains(&allowed.verdict));
    }
}

#[test]
fn a_real_change_under_the_threshold_is_no_alarm() {
    let truth = |index| if index < 5 { 1.03 } else { 1.0 };
    let verdicts = compare(&mut Rng::with_seed(0), JITTER, 100, truth);
    assert!(verdicts.iter().all(|&verdict| verdict == Verdict::Same));
}

#[test]
fn few_unchanged_ab_runs_raise_any_alarm() {
    for (noise, threshold) in [(PROCESS, 0.02), (BUSY, 0.05)] {
        let rate = share(sweeps() / 3, |rng| {
            has_alarm(&ab(rng, noise, threshold, |_| 1.0))
        });
        println!("ab, false alarms: {rate:.3} with {}", noise.name);
        assert!(rate <= 0.05, "{}", noise.name);
    }
}

#[test]
fn a_cell_that_has_two_times_is_seldom_convicted() {
    // At worst, one process of each pair has the slower time.
    let rate = share(100 * sweeps(), |rng| {
        let mut ratios = Vec::new();
        loop {
            let luck = if rng.bool() { 0.07 } else { -0.07 };
            ratios.push((luck + JITTER.process * normal(rng)).exp());
            if let Some(change) = confirm(&ratios, 1, 0.02) {
                break has_alarm(&[change.verdict]);
            }
        }
    });
    println!("ab, false alarms: {rate:.3} for a cell with two times");
    assert!(rate <= 0.02);
}

#[test]
fn ab_catches_a_slowdown_just_past_the_threshold() {
    let small: fn(usize) -> f64 = |index| if index == 0 { 1.03 } else { 1.0 };
    let large: fn(usize) -> f64 = |index| if index == 0 { 1.1 } else { 1.0 };
    for (noise, threshold, truth) in [(JITTER, 0.02, small), (PROCESS, 0.05, large)] {
        let rate = share(sweeps(), |rng| {
            ab(rng, noise, threshold, truth)[0] == Verdict::Slower
        });
        println!("ab, {} caught: {rate:.3} with {}", truth(0), noise.name);
        assert!(rate >= 0.95, "{}", noise.name);
    }
}

/// Nights differ by 1%. `truth` gives each one's time.
fn series(rng: &mut Rng, nights: usize, truth: impl Fn(usize) -> f64) -> Series {
    let time = |night| truth(night) * (0.01 * normal(rng)).exp();
    Series {
        times_s: (0..nights).map(time).collect(),
        own_error: 0.002,
    }
}

#[test]
fn few_unchanged_histories_show_any_step() {
    for nights in [2, 5, 30] {
        let rate = share(sweeps() / 3, |rng| {
            let all: Vec<_> = (0..CELLS).map(|_| series(rng, nights, |_| 1.0)).collect();
            steps(&all, 0.05).iter().any(|found| !found.is_empty())
        });
        println!("history, false alarms: {rate:.3} over {nights} runs");
        assert!(rate <= 0.05, "{nights} runs");
    }
}

#[test]
fn a_step_is_found_at_the_run_where_it_began() {
    let mut rng = Rng::with_seed(0);
    let start = |cell: usize| 1 + cell % 363;
    let stepped = |cell| {
        series(
            &mut rng,
            365,
            |night| if night < start(cell) { 1.0 } else { 1.1 },
        )
    };
    let found = steps(&(0..CELLS).map(stepped).collect::<Vec<_>>(), 0.05);
    let is_exact = |&cell: &usize| matches!(found[cell][..], [step] if step.start == start(cell));
    let exact = (0..CELLS).filter(is_exact).count();
    println!("history, exact: {exact} of {CELLS}");
    assert!(exact >= 950);
}

#[test]
fn one_bad_night_is_no_step_but_three_are_two() {
    let mut rng = Rng::with_seed(0);
    let all = [1, 3].map(|length| {
        let is_bad = |night| (100..100 + length).contains(&night);
        series(&mut rng, 365, |night| if is_bad(night) { 1.5 } else { 1.0 })
    });
    let found = steps(&all, 0.05);
    assert!(found[0].is_empty());
    let starts: Vec<_> = found[1].iter().map(|step| step.start).collect();
    assert_eq!(starts, [100, 103]);
}
